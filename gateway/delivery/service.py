"""Commits replies to the outbox, and runs a worker for each chat that has something to send."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from agents.loop.events import Block
from channels.contract import Capabilities, Channel, Health, SendError
from channels.kit.health import FailingWork
from channels.markdown import code
from config.concurrency.limiter import TokenBucket
from config.concurrency.task_set import TaskSet
from config.secrets import Secrets
from gateway.app.clock import WatchedClock
from gateway.delivery.channel_link import ChannelLink
from gateway.delivery.chat_worker import ChatWorker
from gateway.delivery.preview import PreviewText
from sessions.model.envelope import Address, Button, File, Incoming, RenderedMessage
from sessions.stores.outbox import DeliveryOutcome, Outbox, Question, Sender

TYPING_DELAY = 0.25
"""A quicker answer gets no typing indicator, which could arrive after it."""
FLUSH_SECONDS = 3
OUTCOME_SECONDS = 20


class DeliveryService:
    def __init__(self, outbox: Outbox, secrets: Secrets, clock: WatchedClock) -> None:
        self._links: dict[str, ChannelLink] = {}
        self._secrets = secrets
        self.explain: Callable[[Address, str, str], Awaitable[str]] | None = None
        """Chooses between a plain and a detailed wording for a chat. Each config sets it anew."""
        self._outbox = outbox
        self._clock = clock
        self._workers: dict[Address, ChatWorker] = {}
        self._worker_tasks: dict[Address, asyncio.Task[None]] = {}
        self._idle_with_preview: set[Address] = set()
        """The chats that still show a preview, but have no worker now."""
        self._tasks = TaskSet()

    def use(self, channels: Mapping[str, Channel]) -> None:
        """Sends through these adapters from now on. One that is left out serves until `release`."""
        for name, channel in channels.items():
            if name in self._links:
                self._links[name].channel = channel
            else:
                previews = TokenBucket.per_second(channel.capabilities.previews_per_second)
                self._links[name] = ChannelLink(channel, self._secrets, previews, FailingWork(name))

    async def release(self, name: str, channel: Channel) -> None:
        """Lets the sends of an adapter that is about to be closed finish, for a short time.

        If no other adapter has replaced it, what is left waits in the outbox until one does.
        """
        await self._flush([address for address in self._workers if address.channel == name])
        if name in self._links and self._links[name].channel is channel:
            del self._links[name]
            for address in [address for address in self._workers if address.channel == name]:
                self._workers.pop(address).caught_up.set()
                self._worker_tasks.pop(address).cancel()

    async def resume(self) -> None:
        """Resumes sending what another process left in the outbox."""
        self._idle_with_preview = await self._outbox.chats_with_previews()
        for address in await self._outbox.waiting_chats():
            self.nudge(address)

    def nudge(self, address: Address) -> None:
        """Wakes the chat's worker, because the outbox may hold something new for it."""
        if address.channel in self._links:
            self._worker(address).notify()

    async def post(
        self,
        address: Address,
        turn: str,
        block: Block,
        settling: Sequence[str] = (),
        *,
        sender: Sender | None = None,
        reply_ref: str = "",
    ) -> int:
        """Queues a text for delivery, and returns the number of messages that it was split into.

        If it cannot be delivered, `sender` is told, or without one the chat itself.
        """
        self.withdraw_preview(address, turn)
        messages = await self._render(address, block)
        await self._commit(address, turn, block.key, messages, settling, sender, reply_ref)
        return len(messages)

    async def post_question(
        self,
        address: Address,
        turn: str,
        text: str,
        choices: Block,
        sender: Sender | None,
        reply_ref: str,
    ) -> None:
        """Queues a text and the choices that follow it, so that `revise` can change them later.

        If they do not fit one message, the choices get the last one to themselves.
        """
        messages = await self._render(address, replace(choices, text=f"{text}\n\n{choices.text}"))
        if len(messages) > 1:
            messages = await self._render(address, Block(text))
            messages += await self._render(address, choices)
        await self._commit(
            address, turn, choices.key, messages, (), sender, reply_ref, is_question=True
        )

    async def questions(self, turn: str) -> list[Question]:
        posted = await self._outbox.questions(turn)
        return [each for each in posted if self.serves(each.address.channel)]

    async def revise(self, question: Question, key: str, outcome: str, text: str) -> None:
        """Queues an edit that takes a question's buttons away, and shows `outcome` above `text`.

        Where the text stands in earlier messages, it is left as it is.
        """
        address, link = question.address, self._links[question.address.channel]
        messages = await link.render(f"{outcome}\n\n{text}") if question.is_whole else []
        if len(messages) != 1:
            messages = await link.render(outcome)
        name = f"{key} of {question.seq}"
        await self._commit(address, question.turn, name, messages, (), None, "", revises=question)

    async def post_file(
        self,
        address: Address,
        turn: str,
        key: str,
        file: File,
        caption: str,
        sender: Sender | None,
        reply_ref: str,
    ) -> None:
        first, *rest = await self._links[address.channel].render(caption) or [
            RenderedMessage("", "")
        ]
        messages = [replace(first, file=file), *rest]
        await self._commit(address, turn, key, messages, (), sender, reply_ref)

    async def outcome(self, address: Address, turn: str, key: str) -> DeliveryOutcome:
        """Waits a little for the platform, and returns what has become of a posted message."""
        with suppress(TimeoutError):
            async with asyncio.timeout(OUTCOME_SECONDS):
                await self.caught_up(address)
        return await self.outcome_so_far(turn, key)

    async def outcome_so_far(self, turn: str, key: str) -> DeliveryOutcome:
        return await self._outbox.outcome(turn, f"{key}.")

    async def retry(self, seq: int) -> bool:
        """Queues an outbox item again after it was set aside. Returns False if it cannot be."""
        address = await self._outbox.requeue(seq)
        if address and self.serves(address.channel):
            self.nudge(address)
        return address is not None

    def serves(self, channel: str) -> bool:
        return channel in self._links and self._links[channel].channel.capabilities.reachable

    def sending_problem(self, channel: str) -> Health | None:
        """Returns the channel's health if its replies keep failing, and otherwise None."""
        link = self._links[channel]
        why = link.failing.problem
        return Health(False, link.secrets.mask(why), background=True) if why else None

    def capabilities(self, address: Address) -> Capabilities:
        return self._links[address.channel].channel.capabilities

    def largest_file(self, address: Address) -> int:
        return self.capabilities(address).largest_file

    def preview(self, message: Incoming, markdown: str) -> None:
        """Shows an unfinished answer when the channel's pace allows. The newest text wins."""
        address = message.address
        limits = self._links[address.channel].channel.capabilities
        interval = (message.group and limits.group_preview_interval) or limits.preview_interval
        if interval and (
            markdown or address in self._workers or address in self._idle_with_preview
        ):
            self._worker(address).draft = PreviewText(
                message.id, markdown, interval, message.reply_ref
            )

    def withdraw_preview(self, address: Address, turn: str) -> None:
        worker = self._workers.get(address)
        if worker and worker.draft and worker.draft.turn == turn:
            worker.draft = None

    @contextmanager
    def typing(self, address: Address) -> Iterator[None]:
        started: list[asyncio.Task[None]] = []
        timer = asyncio.get_running_loop().call_later(
            TYPING_DELAY, lambda: started.append(self._tasks.spawn(self._keep_typing(address)))
        )
        try:
            yield
        finally:
            timer.cancel()
            for task in started:
                task.cancel()

    async def caught_up(self, address: Address) -> None:
        """Waits until the chat has been sent all that is queued for it, or refuses it."""
        if worker := self._workers.get(address):
            await worker.caught_up.wait()

    async def aclose(self) -> None:
        """Waits briefly, then stops the workers. Unsent items stay in the outbox for a restart."""
        await self._flush(list(self._workers))
        await self._tasks.cancel()
        self._workers.clear()

    async def _flush(self, chats: Sequence[Address]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                for address in chats:
                    await self.caught_up(address)

    async def _render(self, address: Address, block: Block) -> list[RenderedMessage]:
        link = self._links[address.channel]
        text, buttons = block.text, block.buttons
        if link.channel.capabilities.marks_forwards:
            buttons = buttons[: link.channel.capabilities.buttons]
        elif buttons:
            text += f"\n\n{_how_to_press(buttons)}"
        messages = await link.render(text)
        if block.aside:
            messages = [replace(rendered, aside=True) for rendered in messages]
        if messages and buttons:
            messages[-1] = replace(messages[-1], buttons=buttons)
        return messages

    async def _commit(
        self,
        address: Address,
        turn: str,
        key: str,
        messages: list[RenderedMessage],
        settling: Sequence[str],
        sender: Sender | None,
        reply_ref: str,
        *,
        is_question: bool = False,
        revises: Question | None = None,
    ) -> None:
        named = {
            f"{key}.{number}": replace(rendered, reply_ref=reply_ref) if reply_ref else rendered
            for number, rendered in enumerate(messages)
        }
        try:
            await self._outbox.commit(
                turn,
                address,
                named,
                settling,
                self._clock(),
                sender,
                is_question=is_question,
                revises=revises,
            )
        finally:  # The commit goes through even if the turn is cancelled.
            self.nudge(address)

    async def _send_notice(self, address: Address, turn: str, notice: Block, detailed: str) -> None:
        if self.serves(address.channel):
            text = (
                await self.explain(address, notice.text, detailed) if self.explain else notice.text
            )
            await self.post(address, turn, replace(notice, text=text))

    def _worker(self, address: Address) -> ChatWorker:
        if address not in self._workers:
            link, has_preview = self._links[address.channel], address in self._idle_with_preview
            self._idle_with_preview.discard(address)
            self._workers[address] = ChatWorker(
                address, link, self._outbox, self._send_notice, self._clock, has_preview=has_preview
            )
            self._worker_tasks[address] = self._tasks.spawn(self._work(address))
        return self._workers[address]

    async def _work(self, address: Address) -> None:
        await self._workers[address].run()
        del self._worker_tasks[address]
        if self._workers.pop(address).preview.is_shown:
            self._idle_with_preview.add(address)

    async def _keep_typing(self, address: Address) -> None:
        link = self._links.get(address.channel)  # A reload may have removed the channel.
        while link and (interval := link.channel.capabilities.typing_interval):
            if link.typing_indicators.take(time.monotonic()):
                with suppress(SendError):
                    await link.channel.typing(address)
            await asyncio.sleep(interval)


def _how_to_press(buttons: Sequence[Button]) -> str:
    """Returns instructions for a platform where a reply or a reaction replaces a button press."""
    labels = [code(button.label.lower()) for button in buttons]
    return f"Reply to this message with {' or '.join(labels)}. A 👍 on it means {labels[0]}."
