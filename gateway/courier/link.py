"""A channel, with what its chats share."""

import asyncio
from dataclasses import dataclass, field

from channels.contract import Channel
from config.secrets import Secrets
from gateway.allowance import Allowance
from sessions.envelope import Piece

LONGEST_QUICK_TEXT = 1000
"""Rendering more than this could hold up the event loop."""
TYPING_SIGNS = 20
"""A second, over all chats. Platforms count them against the same limits as replies."""


@dataclass(frozen=True)
class Link:
    channel: Channel
    secrets: Secrets
    previews: Allowance
    typing_signs: Allowance = field(default_factory=lambda: Allowance.per_second(TYPING_SIGNS))

    async def render(self, markdown: str) -> list[Piece]:
        """Everything bound for a chat passes here, so this is where secrets are masked."""
        markdown = self.secrets.mask(markdown)
        if len(markdown) <= LONGEST_QUICK_TEXT:
            return self.channel.render(markdown)
        return await asyncio.to_thread(self.channel.render, markdown)
