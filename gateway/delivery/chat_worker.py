"""The worker that writes to one chat, one call at a time, so that everything stays in order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from agents.loop.events import Block
from channels.contract import RESENT_MARK, Rejected, SendError, SendOutcome, TryLater, Uncertain
from channels.kit.backoff import Backoff
from channels.markdown import code, plain
from config.concurrency.timing import wait_for
from gateway.app.clock import WatchedClock
from gateway.delivery.channel_link import ChannelLink
from gateway.delivery.preview import ChatPreview, PreviewText
from sessions.model.envelope import Address
from sessions.stores.outbox import Outbox, OutboxItem, Sender

BACKOFF = Backoff(first=0.5, longest=15)
GIVE_UP_SECONDS = 86_400
UNCERTAIN_BACKOFF = Backoff(first=0.5, longest=600, factor=11)
MAX_UNCERTAIN_RETRIES = 4
"""Each attempt may leave a duplicate, so there are few, spread out to outlast an outage."""
FIRST_PREVIEW_DELAY = 0.3
"""An answer that is finished within this many seconds gets no preview."""
FAILURE_NOTICE = "failure of"
"""The prefix of the name of an outbox item that reports that another could not be sent."""
SENDING = "Sending replies"

SendNotice = Callable[[Address, str, Block, str], Awaitable[None]]
"""Queues a notice for any chat, as a part of a turn. The last argument is its text for an owner."""

log = logging.getLogger(__name__)


class ChatWorker:
    """Sends a chat's outbox items at once, and between them previews at the channel's pace."""

    def __init__(
        self,
        address: Address,
        link: ChannelLink,
        outbox: Outbox,
        send_notice: SendNotice,
        clock: WatchedClock,
        *,
        has_preview: bool,
    ) -> None:
        self.draft: PreviewText | None = None
        self.preview = ChatPreview(address, link, outbox, is_shown=has_preview)
        self.caught_up = asyncio.Event()
        """It is set when nothing is left to send, or when the platform is refusing it."""
        self._address = address
        self._link = link
        self._outbox = outbox
        self._send_notice = send_notice
        self._clock = clock
        self._has_items = asyncio.Event()
        self._preview_due = time.monotonic() + FIRST_PREVIEW_DELAY
        self._refused_until = 0.0
        self.caught_up.set()

    def notify(self) -> None:
        """Tells the worker that there is something new in the outbox."""
        if time.monotonic() >= self._refused_until:
            self.caught_up.clear()
        self._has_items.set()

    async def run(self) -> None:
        """Sends outbox items and previews, and returns when none is left."""
        while self._has_items.is_set() or self.draft:
            try:
                if self._has_items.is_set() or await wait_for(
                    self._has_items, self._until_preview()
                ):
                    await self._empty_outbox()
                elif self.draft:
                    await self._show(self.draft)
            except Exception as error:
                if self._outbox.database.outage.has_ended_work(error):
                    return
                log.exception("Sending to %s failed, and will be tried again", self._address)
                self.draft = None
                await asyncio.sleep(BACKOFF.longest)
                self._has_items.set()

    async def _empty_outbox(self) -> None:
        self._has_items.clear()
        failures: list[SendError] = []
        await self._wait_out_refusal()
        has_more = True
        while has_more and (item := await self._outbox.claim(self._address)):
            try:
                message_id = await self._send(item)
            except SendError as error:
                failures.append(error)
                if not self._should_give_up(item, failures):
                    self._link.failing.failed(SENDING, error, self._address)
                    await self._back_off(item, failures)
                    continue
                self.preview.start_afresh(replaced=False)
                await self._set_aside(item, error)
            else:
                self._link.failing.clear(SENDING)
                if not item.is_revision:
                    self.preview.start_afresh(replaced=True)
                has_more = await self._outbox.mark_sent(item, self._address, message_id)
            failures.clear()
            self._link.failing.clear(SENDING, self._address)
        if not self._has_items.is_set():
            self.caught_up.set()

    async def _send(self, item: OutboxItem) -> str | None:
        """Returns the platform's id for the message, if it was sent as a new one just now."""
        if item.replaces:
            with suppress(Rejected):  # The person may have deleted the message.
                await self._link.channel.edit(self._address, item.replaces, item.rendered)
                return None
        if await self.preview.finish_as(item):
            return None
        await self.preview.remove(item.preview)
        rendered, outcome = item.rendered, await self._outcome(item)
        if outcome is SendOutcome.UNKNOWN:
            # A voice note cannot carry the mark, and its words have gone ahead of it as text.
            if rendered.file and rendered.file.voice:
                return None
            rendered = replace(
                rendered, markup=RESENT_MARK + rendered.markup, plain=RESENT_MARK + rendered.plain
            )
        if outcome is SendOutcome.LANDED:
            return None
        return await self._link.channel.send(
            self._address, replace(rendered, turn=item.turn), item.key
        )

    async def _outcome(self, item: OutboxItem) -> SendOutcome:
        """Returns what became of the earlier attempts to send this item."""
        if not item.uncertain:
            return SendOutcome.SAFE_TO_REPEAT
        try:
            return await self._link.channel.reconcile(self._address, item.key, item.created)
        except (Rejected, Uncertain):
            return SendOutcome.UNKNOWN

    async def _set_aside(self, item: OutboxItem, error: SendError) -> None:
        if item.name.startswith(FAILURE_NOTICE):  # The failure that it reports is already recorded.
            await self._outbox.mark_sent(replace(item, preview=None), self._address)
            return
        log.error("A reply to %s is set aside: %s", self._address, error)
        # One chat may refuse for reasons of its own, so this counts until any chat takes a reply.
        self._link.failing.failed(SENDING, error)
        reason = self._link.secrets.mask(str(error))
        what = item.rendered.file.name if item.rendered.file else "one of my replies"
        sender = item.sender or Sender(self._address, what)
        problem = f"I could not send {plain(sender.what)}"
        if isinstance(error, Uncertain):
            problem = f"I do not know whether {plain(sender.what)} arrived"
        cause = "refused it" if isinstance(error, Rejected) else "is not working properly"
        # The notice is stored first, so that a crash cannot lose it. All the messages of one reply
        # share one notice.
        key = f"{FAILURE_NOTICE} {item.name.rpartition('.')[0]}"
        notice = Block(f"{problem}, since the chat app {cause}.", key)
        await self._send_notice(sender.address, item.turn, notice, f"{problem}: {code(reason)}")
        await self._outbox.set_aside(item, reason)

    def _should_give_up(self, item: OutboxItem, failures: list[SendError]) -> bool:
        return (
            isinstance(failures[-1], Rejected)
            or _count_uncertain(failures) > MAX_UNCERTAIN_RETRIES
            or self._clock.trusted() - item.created > GIVE_UP_SECONDS
        )

    async def _back_off(self, item: OutboxItem, failures: list[SendError]) -> None:
        error = failures[-1]
        if len(failures) == 1:
            log.warning("A reply to %s will be tried again: %s", self._address, error)
        if not isinstance(error, Uncertain):
            await self._outbox.mark_refused(item)
        self._has_items.clear()
        self.caught_up.set()
        if not self._note_refusal(error):
            # A newer reply suggests that the chat is reachable again.
            await wait_for(self._has_items, _pause_after(failures))
        await self._wait_out_refusal()

    def _note_refusal(self, error: SendError) -> bool:
        """Records how long the platform asked us to wait. Returns False if it named no time."""
        if not (isinstance(error, TryLater) and error.retry_after):
            return False
        self._refused_until = time.monotonic() + min(error.retry_after, GIVE_UP_SECONDS)
        return True

    async def _wait_out_refusal(self) -> None:
        if (seconds := self._refused_until - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    def _until_preview(self) -> float:
        return max(self._preview_due, self._refused_until) - time.monotonic()

    async def _show(self, draft: PreviewText) -> None:
        if self._link.previews.take(time.monotonic()):
            self.draft = None
            try:
                await self.preview.show(draft)
            except TryLater as error:
                self._note_refusal(error)
        self._preview_due = time.monotonic() + draft.interval
        # The worker stays alive for the interval, so that a later preview is paced too.
        await wait_for(self._has_items, draft.interval)


def _count_uncertain(failures: list[SendError]) -> int:
    return sum(isinstance(error, Uncertain) for error in failures)


def _pause_after(failures: list[SendError]) -> float:
    if isinstance(failures[-1], Uncertain):
        return UNCERTAIN_BACKOFF.pause(_count_uncertain(failures))
    return BACKOFF.pause(len(failures))
