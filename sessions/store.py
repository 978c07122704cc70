"""Finds sessions by key, and keeps the recently used ones parsed."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from weakref import WeakValueDictionary

from config.timing import wait_for
from sessions.index import Index, load_index, save_index
from sessions.messages import Entry
from sessions.outage import Outage
from sessions.session import Session, new_id
from sessions.transcript_file import Header, TranscriptFile, remove_transcripts, stamps

CACHED, CACHED_BYTES = 256, 32_000_000
"""So many idle sessions stay parsed, unless their files add up to more. The newest always does."""
LINES_AT_ONCE, BYTES_AT_ONCE = 1000, 1_000_000
SAVE_DELAY = 2.0
"""New sessions of the same few seconds share one rewrite of the index."""

log = logging.getLogger(__name__)


class SessionStore:
    def __init__(self, folder: Path, index: Index, outage: Outage) -> None:
        self._outage = outage
        self._folder = folder
        self._index = index
        # While any turn holds a session, the next turn must get that same object.
        self._live: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._recent: OrderedDict[str, tuple[Session, int]] = OrderedDict()
        self._recent_bytes = 0
        self._unsaved = False
        self._saving: asyncio.Task[None] | None = None
        self._one_save = asyncio.Lock()
        self._closing = asyncio.Event()

    @classmethod
    async def open(cls, folder: Path, outage: Outage) -> "SessionStore":
        return cls(folder, await asyncio.to_thread(load_index, folder), outage)

    @classmethod
    async def for_reading(cls, folder: Path) -> "SessionStore":
        """As it is now. It is safe beside a running daemon, so long as nothing is written."""
        return cls(folder, await asyncio.to_thread(load_index, folder, save=False), Outage(folder))

    async def get(self, key: str, now: float) -> Session:
        """The key's session. A new one leaves no trace until it is written to."""
        session = self._live.get(key)
        if session is None:
            if entry := self._index.sessions.get(key):
                header = Header(entry.id, key, entry.generation, entry.created)
            else:
                header = Header(new_id(), key, 0, now)
            session = Session(self._folder, header, self._outage, self._written, stored=bool(entry))
            self._live[key] = session
        await session.load()
        if key in self._index.sessions:  # A group's is read for each message that it overhears.
            self._keep(session)
        return session

    def stored_keys(self) -> list[str]:
        return list(self._index.sessions)

    def began(self, key: str) -> float:
        """When the key's current transcript did, or 0 if it has none."""
        entry = self._index.sessions.get(key)
        return entry.created if entry else 0

    def throwaway(self, key: str, now: float) -> Session:
        """One for a single turn, which never has a file. It must not be reset."""
        session = Session(
            self._folder, Header(new_id(), key, 0, now), self._outage, self._written, stored=False
        )
        session.is_throwaway = True
        return session

    def transcripts(self, key: str) -> list[str]:
        """The ids of the key's stored transcripts, closed ones included."""
        entry = self._index.sessions.get(key)
        return [*entry.earlier, entry.id] if entry else []

    async def adopt(self, key: str, transcript: str, entries: list[Entry], created: float) -> None:
        """Store a transcript from elsewhere, once. It counts as closed if the key has another."""
        if transcript not in (known := self.transcripts(key)):
            header = Header(transcript, key, -1 if known else 0, created)
            await asyncio.to_thread(self.file(transcript).create, header, entries)
            self._add_to_index(header)

    def file(self, transcript: str) -> TranscriptFile:
        return TranscriptFile(self._folder, transcript)

    def stamps(self, transcripts: Iterable[str]) -> dict[str, str]:
        """It blocks."""
        return stamps(self._folder, transcripts)

    def entries(self, transcripts: Iterable[str]) -> Iterator[Entry]:
        """It blocks."""
        for file in map(self.file, transcripts):
            start, is_last = 0, False
            while not is_last:
                part = file.read_part(start, 0, LINES_AT_ONCE, BYTES_AT_ONCE)
                start, is_last = part.end, part.is_last
                yield from part.entries

    async def erase(self, keys: Iterable[str], transcripts: Collection[str], now: float) -> None:
        """Remove these sessions with all their transcripts, and these transcripts."""
        doomed = set(transcripts)
        for key in keys:
            if session := self._live.get(key):
                doomed.add(session.header.id)
                await session.abandon(now)
            doomed.update(self.transcripts(key))
            self._index.sessions.pop(key, None)
            self._let_go(key)
        await asyncio.to_thread(remove_transcripts, self._folder, doomed)
        await self._save()

    async def aclose(self) -> None:
        for session in list(self._live.values()):
            await session.idle()
        self._closing.set()
        if self._saving:
            await self._saving

    def _keep(self, session: Session) -> None:
        self._let_go(session.key)
        self._recent[session.key] = session, session.size
        self._recent_bytes += session.size
        while len(self._recent) > (CACHED if self._recent_bytes <= CACHED_BYTES else 1):
            self._let_go(next(iter(self._recent)))

    def _let_go(self, key: str) -> None:
        _, size = self._recent.pop(key, (None, 0))
        self._recent_bytes -= size

    def _written(self, session: Session) -> None:
        self._keep(session)
        entry = self._index.sessions.get(session.key)
        if entry is None or entry.id != session.header.id:
            self._add_to_index(session.header)

    def _add_to_index(self, header: Header) -> None:
        self._index.add(header)
        self._unsaved = True
        self._saving = self._saving or asyncio.create_task(self._save_soon())

    async def _save_soon(self) -> None:
        while self._unsaved:
            await wait_for(self._closing, SAVE_DELAY)
            self._unsaved = False
            try:
                await self._save()
            except OSError as error:
                log.warning("The session index was not saved, and will be rebuilt: %s", error)
        self._saving = None

    async def _save(self) -> None:
        async with self._one_save:
            await asyncio.to_thread(save_index, self._folder, Index({**self._index.sessions}))
