"""Finds sessions by key, and keeps the recently used ones parsed."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from weakref import WeakValueDictionary

from sessions.index import IndexEntry
from sessions.messages import Entry
from sessions.session import Session
from sessions.shelf import Shelf
from sessions.transcript_format import Header
from sessions.transcript_reader import TranscriptReader

CACHED, CACHED_BYTES = 256, 32_000_000
"""So many idle sessions stay parsed, unless their files add up to more. The newest always does."""
LINES_AT_ONCE, BYTES_AT_ONCE = 1000, 1_000_000


class SessionStore:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        # While any turn holds a session, the next turn must get that same object.
        self._live: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._recent: OrderedDict[str, tuple[Session, int]] = OrderedDict()
        self._recent_bytes = 0

    async def get(self, key: str, now: float) -> Session:
        """The key's session. A new one leaves no trace until it is written to."""
        session = self._live.get(key)
        if session is None:
            session = self._live[key] = Session(*self._shelf.backing(key, now), self._keep)
        await session.load()
        if session.size:  # A group's is read for each message that it overhears.
            self._keep(session)
        return session

    def throwaway(self, key: str, now: float) -> Session:
        """One for a single turn, which is never stored. It must not be reset."""
        session = Session(*self._shelf.backing(key, now), self._keep)
        session.is_throwaway = True
        return session

    async def index(self, keys: Collection[str] | None = None) -> dict[str, IndexEntry]:
        """Those of these keys that have a transcript, or all."""
        return await self._shelf.index(keys)

    async def transcripts(self, *keys: str) -> list[str]:
        """The ids of their stored transcripts. A key's closed ones come first."""
        return [each for entry in (await self.index(keys)).values() for each in entry.transcripts]

    async def adopt(self, key: str, transcript: str, entries: list[Entry], created: float) -> None:
        """Store a transcript from elsewhere, once. It counts as closed if the key has another."""
        if transcript not in (known := await self.transcripts(key)):
            await self._shelf.create(Header(transcript, key, -1 if known else 0, created), entries)

    def file(self, transcript: str) -> TranscriptReader:
        return self._shelf.file(transcript)

    def stamps(self, transcripts: Iterable[str]) -> dict[str, str]:
        """For each, a text that changes when it does. It blocks."""
        return self._shelf.stamps(transcripts)

    def entries(self, transcripts: Iterable[str]) -> Iterator[Entry]:
        """It blocks."""
        for file in map(self.file, transcripts):
            start, is_last = 0, False
            while not is_last:
                part = file.read_part(start, 0, LINES_AT_ONCE, BYTES_AT_ONCE)
                start, is_last = part.end, part.is_last
                yield from part.entries

    async def erase(self, keys: Collection[str], transcripts: Collection[str], now: float) -> None:
        """Remove these sessions with all their transcripts, and these transcripts."""
        doomed = set(transcripts)
        for key in keys:
            if session := self._live.get(key):
                doomed.add(session.header.id)
                await session.abandon(now)
            self._let_go(key)
        await self._shelf.remove(keys, {*doomed, *await self.transcripts(*keys)})

    async def aclose(self) -> None:
        for session in list(self._live.values()):
            await session.idle()
        await self._shelf.aclose()

    def _keep(self, session: Session) -> None:
        self._let_go(session.key)
        self._recent[session.key] = session, session.size
        self._recent_bytes += session.size
        while len(self._recent) > (CACHED if self._recent_bytes <= CACHED_BYTES else 1):
            self._let_go(next(iter(self._recent)))

    def _let_go(self, key: str) -> None:
        _, size = self._recent.pop(key, (None, 0))
        self._recent_bytes -= size
