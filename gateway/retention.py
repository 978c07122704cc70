"""Removes what is older than `[retention]` allows."""

import asyncio
from contextlib import suppress
from pathlib import Path

from agents.tools.errors import ToolError
from agents.workspace import RECEIVED, Workspace
from gateway.wiring.parts import Base
from sessions.backup import remove_abandoned_copies


async def prune(base: Base) -> None:
    now, retention = base.clock(), base.settings.retention
    await base.storage.prune(now, retention)
    await asyncio.to_thread(remove_abandoned_copies, base.home.root, now - 3600)
    for root in await asyncio.to_thread(_with_attachments, base.home.root / "workspaces"):
        with suppress(ToolError):  # A command may have made something else of that folder.
            await Workspace(root).drop_received(now - retention.attachment_days * 86_400)


def _with_attachments(workspaces: Path) -> list[Path]:
    return [folder.parent for folder in workspaces.glob(f"*/{RECEIVED}")]
