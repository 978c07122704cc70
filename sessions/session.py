"""One conversation: its current transcript, in memory and on disk."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

from sessions.messages import Entry, SettingChange
from sessions.shelf import Backing, Unseen
from sessions.transcript import Transcript
from sessions.transcript_format import Header


class Journal(Protocol):
    """A transcript that can be added to."""

    @property
    def transcript(self) -> Transcript: ...

    async def append(self, *entries: Entry, sync: bool = True) -> None: ...


class Scratch:
    """A copy of a transcript, whose additions are never stored."""

    def __init__(self, original: Transcript) -> None:
        self.transcript = Transcript(original.entries)

    async def append(self, *entries: Entry, sync: bool = True) -> None:
        for entry in entries:
            self.transcript.add(entry)


class Session:
    """Shared by all turns of one session key. Nothing is stored until something is appended."""

    def __init__(
        self, header: Header, backing: Backing, on_write: Callable[["Session"], None]
    ) -> None:
        self.header = header
        self.is_throwaway = False
        """Then what is appended stays in memory."""
        self.transcript = Transcript()
        self.damaged_lines: list[int] = []
        self._backing = backing
        self._on_write = on_write
        self._lock = asyncio.Lock()

    @property
    def key(self) -> str:
        return self.header.key

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        return self._backing.size

    async def load(self) -> None:
        if self._backing.may_be_ahead:
            await self._exclusively(self._load)

    async def append(self, *entries: Entry, sync: bool = True) -> None:
        """Store entries. Leave out `sync` only for those that a replay would write again."""
        if self.is_throwaway:
            self._add(entries)
        else:
            await self._exclusively(lambda: self._append(entries, sync))

    async def reset(self, cause: str, now: float) -> None:
        """Close the transcript and begin another with the same settings, once per `cause`."""
        await self._exclusively(lambda: self._reset(cause, now))

    async def abandon(self, now: float) -> None:
        """Let go of the transcript, and be as a session that was never written to."""

        async def abandon() -> None:
            self._start_over(Header.first(self.key, now), ())
            self._backing.let_go(self.header)

        await self._exclusively(abandon)

    async def idle(self) -> None:
        """Wait for any write that a cancelled turn left running."""
        async with self._lock:
            pass

    async def _exclusively(self, change: Callable[[], Coroutine[Any, Any, None]]) -> None:
        # A thread cannot be cancelled, so the change runs to its end: otherwise a `/stop`
        # would leave on disk what is not in memory.
        await self._lock.acquire()
        task = asyncio.create_task(change())
        task.add_done_callback(lambda _: self._lock.release())
        await asyncio.shield(task)

    async def _load(self) -> None:
        if self._backing.may_be_ahead:
            self._take_in(await self._backing.catch_up(self.header))

    async def _append(self, entries: Sequence[Entry], sync: bool) -> None:
        self._take_in(await self._backing.append(self.header, entries, sync))
        self._add(entries)
        self._on_write(self)

    async def _reset(self, cause: str, now: float) -> None:
        await self._load()
        if self.header.cause == cause:
            return
        header, settings = self.header.next(cause, now), self.transcript.settings
        entries = [SettingChange({**settings}, at=now)] if settings else []
        await self._backing.begin(header, entries)
        self._start_over(header, entries)
        self._on_write(self)

    def _take_in(self, unseen: Unseen | None) -> None:
        if unseen and unseen.header:
            self._start_over(unseen.contents.header_or(unseen.header), unseen.contents.entries)
            self.damaged_lines = unseen.contents.damaged_lines
        elif unseen:
            self._add(unseen.contents.entries)

    def _start_over(self, header: Header, entries: Sequence[Entry]) -> None:
        self.header, self.transcript, self.damaged_lines = header, Transcript(entries), []

    def _add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self.transcript.add(entry)
