"""The channel behind the HTTP API. A caller reads its answer from the turn, so nothing is sent."""

import asyncio

from channels.contract import Accept, Capabilities, Channel, Health, Rejected
from sessions.envelope import Address, Attachment, Piece


class ApiChannel(Channel):
    capabilities = Capabilities(reachable=False)

    @property
    def health(self) -> Health:
        return Health(True, "ready")

    async def receive(self, accept: Accept) -> None:
        """There is nothing to fetch: programs bring their messages to the gateway."""
        await asyncio.Event().wait()

    def render(self, markdown: str) -> list[Piece]:
        return []

    async def send(self, address: Address, piece: Piece, key: str) -> str:
        raise Rejected("a program cannot be written to")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        raise Rejected("the API carries no files")

    async def close(self) -> None:
        """Nothing is held open."""
