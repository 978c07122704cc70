"""A session is one conversation. The store finds it by its key, and caches the recent ones."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Protocol
from weakref import WeakValueDictionary

from config.allocator import return_free_memory
from sessions.model.messages import Compaction, Entry, ImageTrim, Resumed, SettingChange, Undo
from sessions.transcripts.backend import TranscriptBackend, TranscriptStorage, Unseen
from sessions.transcripts.format import VERSION, Header, as_lines
from sessions.transcripts.index import IndexEntry
from sessions.transcripts.jsonl import TranscriptReader
from sessions.transcripts.transcript import Transcript

CACHED, CACHED_BYTES = 256, 32_000_000
"""This many idle sessions stay parsed, within this many bytes. The newest always stays."""
LARGE_BYTES = 1_000_000
"""A transcript of this size is abridged in memory, and is slow to read again."""
BYTES_PER_CALL_ID = 50
LINES_AT_ONCE, BYTES_AT_ONCE = 1000, 1_000_000


class Journal(Protocol):
    """A transcript that can be added to."""

    @property
    def transcript(self) -> Transcript: ...

    async def append(self, *entries: Entry, sync: bool = True) -> None: ...


class ScratchJournal:
    """A copy of a transcript, whose additions are never stored."""

    def __init__(self, original: Transcript) -> None:
        self.transcript = original.copy()

    async def append(self, *entries: Entry, sync: bool = True) -> None:
        for entry in entries:
            self.transcript.add(entry)


class Session:
    """Shared by all turns of one session key. Nothing is stored until something is appended."""

    def __init__(
        self,
        header: Header,
        storage: TranscriptStorage,
        reader_of: Callable[[str], TranscriptReader],
        on_write: Callable[["Session"], None],
    ) -> None:
        self.header = header
        self.is_throwaway = False
        """If True, what is appended stays in memory."""
        self.transcript = Transcript()
        self.damaged_lines: list[int] = []
        self._storage = storage
        self._reader_of = reader_of
        self._on_write = on_write
        self._dropped_bytes = 0
        self._is_loading = False
        self._lock = asyncio.Lock()

    @property
    def key(self) -> str:
        return self.header.key

    @property
    def size(self) -> int:
        """The stored size in bytes."""
        return self._storage.size

    @property
    def size_in_memory(self) -> int:
        """The stored size of what the transcript holds in memory."""
        return self.size - self._dropped_bytes

    def is_unedited(self, stamp: str) -> bool:
        """Returns whether the stored transcript with this stamp is the one that is in memory."""
        return not self._lock.locked() and stamp == self._storage.stamp

    async def load(self) -> None:
        if self._storage.may_be_ahead or self._is_loading:
            await self._exclusively(self._load)

    async def append(self, *entries: Entry, sync: bool = True) -> None:
        """Stores entries. Turn off `sync` only for those that a replay would write again."""
        if self.is_throwaway:
            self._add(entries)
        else:
            await self._exclusively(lambda: self._append(entries, sync))

    async def reset(self, cause: str, now: float) -> None:
        """Closes the transcript and begins another with the same settings, once per `cause`."""
        await self._exclusively(lambda: self._reset(cause, now))

    async def resume(self, transcript: str, created: float, cause: str, now: float) -> None:
        """Closes the transcript, and goes on in an earlier one with the present settings."""
        await self._exclusively(lambda: self._resume(transcript, created, cause, now))

    async def abandon(self, now: float) -> None:
        """Drops the transcript, so that the session is like one that was never written to."""

        async def abandon() -> None:
            self._start_over(Header.first(self.key, now), ())
            self._storage.detach(self.header)

        await self._exclusively(abandon)

    async def idle(self) -> None:
        """Waits for any write that a cancelled turn left running."""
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
        if self._storage.may_be_ahead:
            await self._merge(await self._storage.catch_up(self.header))

    async def _append(self, entries: Sequence[Entry], sync: bool) -> None:
        # A further header says that the lines after it are of a later version.
        header = replace(self.header, version=VERSION) if self.header.version < VERSION else None
        records = [header, *entries] if header else entries
        self.header = header or self.header
        await self._merge(await self._storage.append(self.header, records, sync), entries)
        self._on_write(self)

    async def _reset(self, cause: str, now: float) -> None:
        await self._load()
        if self.header.cause == cause:
            return
        header, settings = self.header.next(cause, now), self.transcript.settings
        entries = [SettingChange({**settings}, at=now)] if settings else []
        await self._storage.begin(header, entries)
        self._start_over(header, entries)
        self._on_write(self)

    async def _resume(self, transcript: str, created: float, cause: str, now: float) -> None:
        await self._load()
        if self.header.id == transcript:
            return
        header = Header(transcript, self.key, self.header.generation + 1, created, cause)
        await self._storage.resume(
            header, [Resumed({**self.transcript.settings}, turn=cause, at=now)]
        )
        self._start_over(header, ())
        await self._load()
        self._on_write(self)

    async def _merge(self, unseen: Unseen | None, appended: Sequence[Entry] = ()) -> None:
        entries = unseen.contents.entries if unseen else []
        entries += appended
        if unseen and unseen.header:
            await self._replace(unseen.contents.header_or(unseen.header), entries)
            self.damaged_lines = unseen.contents.damaged_lines
        elif self.transcript.is_abridged and any(isinstance(each, Undo) for each in entries):
            self._storage.rewind(self.header)  # What was summarised may come back into sight.
            await self._load()
        else:
            # Another node may have closed and resumed the transcript, which changes its header.
            self.header = unseen.contents.header_or(self.header) if unseen else self.header
            self._add(entries)
            if self.size >= LARGE_BYTES and any(map(_hides_something, entries)):
                self._dropped_bytes = self._abridge(self.header, self.transcript)

    async def _replace(self, header: Header, entries: list[Entry]) -> None:
        """Starts over with these entries. It empties the list of a large transcript."""
        if self.size < LARGE_BYTES:
            self._start_over(header, entries)
            return

        def build() -> tuple[Transcript, int]:
            transcript = Transcript(entries)
            entries.clear()
            dropped_bytes = self._abridge(header, transcript)
            return_free_memory()
            return transcript, dropped_bytes

        self._is_loading = True
        try:
            transcript, dropped_bytes = await asyncio.to_thread(build)
        finally:
            self._is_loading = False
        self.header, self.transcript, self._dropped_bytes = header, transcript, dropped_bytes

    def _abridge(self, header: Header, transcript: Transcript) -> int:
        """Returns how many of the stored bytes the transcript no longer holds."""
        transcript.abridge(self._reader_of(header.id).read_first)
        held = len(as_lines(*transcript.entries)) + transcript.call_count * BYTES_PER_CALL_ID
        return max(0, self.size - held)

    def _start_over(self, header: Header, entries: Sequence[Entry]) -> None:
        self.header, self.transcript, self.damaged_lines = header, Transcript(entries), []
        self._dropped_bytes = 0

    def _add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self.transcript.add(entry)


def _hides_something(entry: Entry) -> bool:
    return isinstance(entry, Compaction | ImageTrim | Undo)


class SessionStore:
    def __init__(self, backend: TranscriptBackend) -> None:
        self._backend = backend
        # While any turn holds a session, the next turn must get that same object.
        self._live: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._recent: OrderedDict[str, tuple[Session, int]] = OrderedDict()
        self._recent_bytes = 0

    async def get(self, key: str, now: float) -> Session:
        """Returns the key's session. A new one leaves no trace until it is written to."""
        session = self._live.get(key)
        if session is None:
            session = self._live[key] = self._new(key, now)
        await session.load()
        # Reads count as use, since a group's session is read for every message there.
        if session.size:
            self._cache(session)
        return session

    def throwaway(self, key: str, now: float) -> Session:
        """Returns a session for a single turn, which is never stored. It must not be reset."""
        session = self._new(key, now)
        session.is_throwaway = True
        return session

    async def index(self, keys: Collection[str] | None = None) -> dict[str, IndexEntry]:
        """Returns the entries of those keys that have a transcript, or of all sessions."""
        return await self._backend.index(keys)

    async def transcripts(self, *keys: str) -> list[str]:
        """Returns the ids of the sessions' transcripts. A session's closed ones come first."""
        return [each for entry in (await self.index(keys)).values() for each in entry.transcripts]

    async def adopt(self, key: str, transcript: str, entries: list[Entry], created: float) -> None:
        """Imports a transcript, once. It counts as closed if the session has another."""
        if transcript not in (known := await self.transcripts(key)):
            await self._backend.create(
                Header(transcript, key, -1 if known else 0, created), entries
            )

    def file(self, transcript: str) -> TranscriptReader:
        return self._backend.file(transcript)

    def stamps(self, transcripts: Iterable[str]) -> dict[str, str]:
        """Returns for each transcript a text that changes when the transcript does. It blocks."""
        return self._backend.stamps(transcripts)

    def entries(self, transcripts: Iterable[str]) -> Iterator[Entry]:
        """Yields every entry of these transcripts. It blocks."""
        for file in map(self.file, transcripts):
            start, is_last = 0, False
            while not is_last:
                part = file.read_part(start, 0, LINES_AT_ONCE, BYTES_AT_ONCE)
                start, is_last = part.end, part.is_last
                yield from part.entries

    async def erase(self, keys: Collection[str], transcripts: Collection[str], now: float) -> None:
        """Removes these sessions with all their transcripts, and also the given transcripts."""
        doomed = set(transcripts)
        for key in keys:
            if session := self._live.get(key):
                doomed.add(session.header.id)
                await session.abandon(now)
            self._evict(key)
        await self._backend.remove(keys, {*doomed, *await self.transcripts(*keys)})

    async def aclose(self) -> None:
        for session in list(self._live.values()):
            await session.idle()
        await self._backend.aclose()

    def _new(self, key: str, now: float) -> Session:
        return Session(*self._backend.storage(key, now), self._backend.file, self._cache)

    def _cache(self, session: Session) -> None:
        self._evict(session.key)
        self._recent[session.key] = session, session.size_in_memory
        self._recent_bytes += session.size_in_memory
        if len(self._recent) > CACHED:
            # A crowd of small sessions does not push out one that is slow to read again.
            older = islice(self._recent.items(), CACHED // 2)
            small = (key for key, (each, _) in older if each.size < LARGE_BYTES)
            self._evict(next(small, next(iter(self._recent))))
        while len(self._recent) > 1 and self._recent_bytes > CACHED_BYTES:
            self._evict(next(iter(self._recent)))

    def _evict(self, key: str) -> None:
        _, size = self._recent.pop(key, (None, 0))
        self._recent_bytes -= size
