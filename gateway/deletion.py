"""Deletes one session, with the sessions of its assignments. Memory and jobs stay.

Every step can be run twice, and the row that lists it goes last, so a second try finishes it.
"""

import asyncio
from collections.abc import Collection

from agents.providers.cli.copies import remove_copies, sessions_named_in
from agents.workspace import Workspace
from config.home import Home
from config.settings import WEB
from sessions.removal import remove_tree
from sessions.storage import Storage


async def delete_stored(home: Home, storage: Storage, key: str, now: float) -> None:
    """No turn may be running in it."""
    keys = {key, *await storage.assignments.sessions_under([key])}
    await storage.workflows.end(key, None)
    await storage.approvals.forget_session(key)
    transcripts = await storage.sessions.transcripts(*keys)
    await remove_files(home, storage, keys, transcripts, now)
    await storage.history.forget_transcripts(key)
    match key.split(":"):
        case ["agent", _, channel, "direct", chat] if channel == WEB:
            await storage.web_chat.forget(chat)
    await storage.assignments.forget(keys)  # And with them every trace, and the list's rows.


async def remove_files(
    home: Home, storage: Storage, keys: Collection[str], transcripts: Collection[str], now: float
) -> None:
    def remove_backend_copies() -> None:
        remove_copies(home.backends, sessions_named_in(storage.sessions.entries(transcripts)))

    await asyncio.to_thread(remove_backend_copies)
    await storage.sessions.erase(keys, transcripts, now)
    for key in keys:
        workspace = Workspace(home.workspace(key))
        for path in (workspace.root, workspace.outside_mark):
            await asyncio.to_thread(remove_tree, path)
