"""A reply as text that only ever grows, for a reader that cannot take anything back."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass, field

from agents.events import Block, Event, Events, Restart, TextDelta
from agents.providers.errors import ModelError
from agents.speech import Speech
from config.timing import Clock
from gateway.calls.cutter import Cutter
from gateway.facts import Candidate
from gateway.turn import Reply, Turn
from sessions.messages import Fragment
from sessions.session import Session

PARAGRAPH = "\n\n"


@dataclass
class Listener:
    cutter: Cutter
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    model: str = ""
    """The one that is writing now."""
    _unread: list[str] = field(default_factory=list)
    _open: str = ""
    """What has been heard of the message that is being written."""
    _has_words: bool = False
    """Some of that message has been told."""
    _gap: str = ""
    """Goes before the next text, if more comes."""
    _told: set[str] = field(default_factory=set)
    """The keys of blocks, which a reply repeats when it is opened again."""

    @property
    def has_news(self) -> bool:
        return bool(self._unread)

    def take(self) -> str:
        text, self._unread = "".join(self._unread), []
        self.changed.clear()
        return text

    async def follow(self, turn: Turn, clock: Clock) -> Events:
        self.model = turn[Candidate].model.ref
        try:
            async with aclosing(turn[Reply].open()) as events:
                async for event in events:
                    self._hear(event)
                    yield event
        except ModelError:
            if self._open.strip():
                await self._record(turn, clock())
            raise

    async def _record(self, turn: Turn, now: float) -> None:
        """Store what was told, so that the next model continues it instead of starting again."""
        session = turn[Session]
        await session.append(Fragment(self._open, turn=turn.id, at=now))
        self._told.add(Speech.of(session.transcript.of_turn(turn.id)).blocks[-1].key)
        self._open = ""

    def _hear(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._add(event.text)
            case Restart():
                self._catch_up(event.text)
            case Block() if event.key not in self._told:
                self._told.add(event.key)
                self._catch_up(event.text)
                self._end_message()

    def _catch_up(self, whole: str) -> None:
        if not whole.startswith(self._open):  # Such as text that turned out to be thinking.
            self._end_message()
        self._add(whole[len(self._open) :])

    def _end_message(self) -> None:
        self._tell(self.cutter.end())
        if self._has_words:
            self._gap = PARAGRAPH
        self._open, self._has_words = "", False

    def _add(self, text: str) -> None:
        self._open += text
        self._tell(self.cutter.feed(text))

    def _tell(self, text: str) -> None:
        if text:
            self._unread.append(self._gap + text)
            self._gap, self._has_words = "", self._has_words or not text.isspace()
            self.changed.set()
