"""One conversation: its current transcript, in memory and on disk."""

import asyncio
import uuid
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from sessions.messages import Entry, SettingChange
from sessions.outage import Outage
from sessions.transcript import Transcript
from sessions.transcript_file import Contents, Header, TranscriptFile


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
    """Shared by all turns of one session key. It has no file until something is appended."""

    def __init__(
        self,
        folder: Path,
        header: Header,
        outage: Outage,
        on_write: Callable[["Session"], None],
        *,
        stored: bool,
    ) -> None:
        self.header = header
        self.is_throwaway = False
        """Then what is appended stays in memory."""
        self.transcript = Transcript()
        self.damaged_lines: list[int] = []
        self._folder = folder
        self._file = TranscriptFile(folder, header.id)
        self._outage = outage
        self._on_write = on_write
        self._loaded = not stored
        self._lock = asyncio.Lock()

    @property
    def key(self) -> str:
        return self.header.key

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        return self._file.size

    async def load(self) -> None:
        if not self._loaded:
            await self._exclusively(self._load)

    async def append(self, *entries: Entry, sync: bool = True) -> None:
        """Store entries. Leave out `sync` only for those that a replay would write again."""
        if self.is_throwaway:
            for entry in entries:
                self.transcript.add(entry)
        else:
            await self._exclusively(lambda: self._append(entries, sync))

    async def reset(self, cause: str, now: float) -> None:
        """Close the transcript and begin another with the same settings, once per `cause`."""
        await self._exclusively(partial(self._reset, new_id(), cause, now))

    async def abandon(self, now: float) -> None:
        """Let go of the transcript, and be as a session that was never written to."""

        async def abandon() -> None:
            header = Header(new_id(), self.key, 0, now)
            self._file = TranscriptFile(self._folder, header.id)
            self._adopt(Contents(header))

        await self._exclusively(abandon)

    async def idle(self) -> None:
        """Wait for any write that a cancelled turn left running."""
        async with self._lock:
            pass

    async def _exclusively(self, change: Callable[[], Coroutine[Any, Any, None]]) -> None:
        # A thread cannot be cancelled, so the change runs to its end: otherwise a `/stop`
        # would leave on disk what is not in memory.
        await self._lock.acquire()
        task = asyncio.create_task(self._outage.outlast(change))
        task.add_done_callback(lambda _: self._lock.release())
        await asyncio.shield(task)

    async def _load(self) -> None:
        if not self._loaded:
            self._adopt(await asyncio.to_thread(self._file.read))

    async def _append(self, entries: Sequence[Entry], sync: bool) -> None:
        def write() -> Contents | None:
            # After a failed write, or somebody's edit, the file is the truth.
            contents = self._file.read() if self._file.changed() else None
            self._file.append(self.header, entries, sync=sync)
            return contents

        if contents := await asyncio.to_thread(write):
            self._adopt(contents)
        for entry in entries:
            self.transcript.add(entry)
        self._on_write(self)

    async def _reset(self, fresh_id: str, cause: str, now: float) -> None:
        if self.header.cause == cause:
            return
        header = Header(fresh_id, self.key, self.header.generation + 1, now, cause)
        settings = self.transcript.settings
        entries = [SettingChange({**settings}, at=now)] if settings else []
        file = TranscriptFile(self._folder, header.id)
        await asyncio.to_thread(file.append, header, entries, sync=True)
        self._file = file
        self._adopt(Contents(header, [*entries]))
        self._on_write(self)

    def _adopt(self, contents: Contents) -> None:
        # A damaged header must not turn this into another session.
        if (stored := contents.header) and (stored.id, stored.key) == (self._file.id, self.key):
            self.header = stored
        self.transcript = Transcript(contents.entries)
        self.damaged_lines = contents.damaged_lines
        self._loaded = True


def new_id() -> str:
    return uuid.uuid4().hex
