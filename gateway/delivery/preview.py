"""Shows, edits and removes the preview of an unfinished answer. The chat's worker decides when."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace

from channels.contract import Rejected, SendError, TryLater
from config.secrets import without_last_word
from gateway.delivery.channel_link import ChannelLink
from sessions.model.envelope import Address, RenderedMessage
from sessions.stores.outbox import Outbox, OutboxItem, ShownPreview


@dataclass(frozen=True)
class PreviewText:
    turn: str
    text: str
    interval: float
    """The next preview may be shown after this many seconds."""
    reply_ref: str


class ChatPreview:
    """A chat's preview message.

    Its id is always read from the outbox, as any node may change it.
    """

    def __init__(
        self, address: Address, link: ChannelLink, outbox: Outbox, *, is_shown: bool
    ) -> None:
        self.is_shown = is_shown
        """Whether the chat shows a preview, as far as this process knows."""
        self._address = address
        self._link = link
        self._outbox = outbox
        self._failed_turn: str | None = None
        self._key: str | None = None

    async def show(self, draft: PreviewText) -> None:
        """Shows or updates the preview.

        It lets `TryLater` through. After any other failure, the turn gets no more previews.
        """
        if draft.turn == self._failed_turn:
            return
        text, rendered = await self._fitted(draft.text)
        rendered = replace(rendered, reply_ref=draft.reply_ref)
        stored = await self._outbox.preview(self._address)
        shown = (
            stored.message_id if stored and stored.is_ours and stored.turn == draft.turn else None
        )
        if not shown:
            if not text.strip():
                return
            await self.remove(stored)
        self._key = self._key or secrets.token_hex(12)
        try:
            message_id = await self._link.channel.preview(self._address, rendered, self._key, shown)
        except TryLater:
            raise
        except SendError:
            self._failed_turn = draft.turn
            return
        if message_id and message_id != shown:
            self.is_shown = True
            await self._outbox.record_preview(self._address, draft.turn, message_id)

    async def finish_as(self, item: OutboxItem) -> bool:
        """Edits the preview into the item's final message.

        Returns False if that is not possible.
        """
        shown = item.preview
        if shown is None or shown.turn != item.turn or item.rendered.file:
            return False
        # If another node made the preview, its late edit could overwrite the final message. But
        # once that node has begun to send the item, no such edit is under way, and the preview may
        # already be the final message.
        if shown.is_ours or item.uncertain:
            with suppress(Rejected):  # The person may have deleted the preview.
                await self._link.channel.edit(self._address, shown.message_id, item.rendered)
                return True
        return False

    async def remove(self, shown: ShownPreview | None) -> None:
        if shown:
            with suppress(SendError):
                await self._link.channel.delete(self._address, shown.message_id)
            self.start_afresh(replaced=True)
            await self._outbox.forget_preview(self._address, shown)

    def start_afresh(self, *, replaced: bool) -> None:
        """Makes the next preview a new message, after an outbox item was sent or set aside."""
        self._key = None
        if replaced:
            self.is_shown = False

    async def _fitted(self, text: str) -> tuple[str, RenderedMessage]:
        """Returns as much of the text as fits one message with an ellipsis, and that message.

        A crash can leave a preview in the chat, where only the ellipsis tells it from the answer.
        """
        length = self._link.channel.capabilities.longest_preview
        while True:
            text = without_last_word(text[:length])
            first, *rest = await self._link.render(f"{text}…")
            if not rest:
                return text, first
            length = min(len(first.plain), len(text) * 9 // 10)
