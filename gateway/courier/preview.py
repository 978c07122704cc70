"""The one unfinished answer that a chat shows. Its worker decides when."""

import secrets
import string
from contextlib import suppress
from dataclasses import dataclass

from channels.contract import Rejected, SendError, TryLater
from gateway.courier.link import Link
from sessions.envelope import Address
from sessions.outbox import Outbox, Parcel, ShownPreview

TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-:"


@dataclass(frozen=True)
class Draft:
    turn: str
    text: str
    interval: float
    """Seconds until the next may be shown."""


class ChatPreview:
    def __init__(
        self, address: Address, link: Link, outbox: Outbox, shown: ShownPreview | None
    ) -> None:
        self.shown = shown
        self._address = address
        self._link = link
        self._outbox = outbox
        self._failed_turn: str | None = None
        self._key: str | None = None

    async def show(self, draft: Draft) -> None:
        """Raises `TryLater`. After any other failure, the turn has no more previews."""
        if draft.turn == self._failed_turn:
            return
        text = draft.text[: self._link.channel.capabilities.longest_preview]
        # An unfinished word could be the start of a secret, which masking would not know.
        text = text.rstrip(TOKEN_CHARACTERS)
        shown = self._message_of(draft.turn)
        if not shown:
            if not text.strip():
                return
            await self.remove()
        piece = (await self._link.render(f"{text}…"))[0]
        self._key = self._key or secrets.token_hex(12)
        try:
            message_id = await self._link.channel.preview(self._address, piece, self._key, shown)
        except TryLater:
            raise
        except SendError:
            self._failed_turn = draft.turn
            return
        if message_id and message_id != shown:
            self.shown = ShownPreview(draft.turn, message_id)
            await self._outbox.record_preview(self._address, self.shown)

    async def finish_as(self, parcel: Parcel) -> bool:
        """Whether the preview could be turned into this piece."""
        if (shown := self._message_of(parcel.turn)) and not parcel.piece.file:
            with suppress(Rejected):  # The person may have deleted the preview.
                await self._link.channel.edit(self._address, shown, parcel.piece)
                return True
        return False

    async def remove(self) -> None:
        if shown := self.shown:
            with suppress(SendError):
                await self._link.channel.delete(self._address, shown.message_id)
            self.shown = self._key = None
            await self._outbox.record_preview(self._address, None)

    def start_afresh(self, *, replaced: bool) -> None:
        """A piece has been dealt with, so the next draft is another one."""
        self._key = None
        if replaced:
            self.shown = None

    def _message_of(self, turn: str) -> str | None:
        return self.shown.message_id if self.shown and self.shown.turn == turn else None
