"""Transcripts as files in one folder, which only this process writes to."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from config.concurrency.batching import in_shared_thread
from config.concurrency.timing import wait_for
from sessions.db.outage import Outage
from sessions.model.messages import Entry
from sessions.transcripts.backend import TranscriptStorage, Unseen
from sessions.transcripts.format import Header, Record
from sessions.transcripts.index import Index, IndexEntry, load_index, mark_resumed, save_index
from sessions.transcripts.jsonl import SUFFIX, TranscriptFile, remove_transcripts, stamp_of

SAVE_DELAY = 2.0
"""Sessions that begin within this many seconds share one rewrite of the index."""

log = logging.getLogger(__name__)


class FileBackend:
    def __init__(self, folder: Path, index: Index, outage: Outage) -> None:
        self.outage = outage
        self._folder = folder
        self._index = index
        self._unsaved = False
        self._saving: asyncio.Task[None] | None = None
        self._one_save = asyncio.Lock()
        self._closing = asyncio.Event()

    @classmethod
    async def open(cls, folder: Path, outage: Outage, *, to_write: bool) -> "FileBackend":
        """Opens the folder. Without `to_write`, that is safe beside a running daemon.

        The index is then a snapshot, and does not follow the daemon's changes.
        """
        return cls(folder, await asyncio.to_thread(load_index, folder, save=to_write), outage)

    def storage(self, key: str, now: float) -> tuple[Header, TranscriptStorage]:
        entry = self._index.sessions.get(key)
        header = Header(entry.id, key, entry.generation, entry.created) if entry else None
        header = header or Header.first(key, now)
        return header, _FileStorage(self, self.file(header.id), may_be_ahead=bool(entry))

    async def index(self, keys: Collection[str] | None = None) -> dict[str, IndexEntry]:
        every = self._index.sessions
        return dict(every) if keys is None else {key: every[key] for key in keys if key in every}

    def file(self, transcript: str) -> TranscriptFile:
        return TranscriptFile(self._folder, transcript)

    def stamps(self, transcripts: Iterable[str]) -> dict[str, str]:
        return {each: stamp_of(f"{self._folder}/{each}{SUFFIX}") for each in transcripts}

    async def create(self, header: Header, entries: Sequence[Entry]) -> None:
        await asyncio.to_thread(self.file(header.id).create, header, entries)
        self.note(header)

    async def remove(self, keys: Collection[str], transcripts: Collection[str]) -> None:
        for key in keys:
            self._index.sessions.pop(key, None)
        await asyncio.to_thread(remove_transcripts, self._folder, transcripts)
        await self._save()

    async def aclose(self) -> None:
        self._closing.set()
        if self._saving:
            await self._saving

    def note(self, header: Header) -> None:
        """Adds the transcript to the index after a write, if it is not there yet."""
        entry = self._index.sessions.get(header.key)
        if entry is None or entry.id != header.id:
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


class _FileStorage:
    def __init__(self, backend: FileBackend, file: TranscriptFile, *, may_be_ahead: bool) -> None:
        self.may_be_ahead = may_be_ahead
        self._backend = backend
        self._file = file

    @property
    def size(self) -> int:
        return self._file.size

    @property
    def stamp(self) -> str:
        return self._file.stamp

    async def catch_up(self, header: Header) -> Unseen:
        contents = await self._backend.outage.retry_until_stored(
            lambda: asyncio.to_thread(self._file.read)
        )
        self.may_be_ahead = False
        return Unseen(contents, header)

    async def append(self, header: Header, entries: Sequence[Record], sync: bool) -> Unseen | None:
        def write() -> Unseen | None:
            # After a failed write, or somebody's edit, the file is the truth.
            unseen = Unseen(self._file.read(), header) if self._file.changed() else None
            self._file.append(header, entries, sync=sync)
            return unseen

        def write_if_unchanged() -> bool:
            if is_unchanged := not self._file.changed():
                self._file.append(header, entries, sync=False)
            return is_unchanged

        async def store() -> Unseen | None:
            # Only a sync, or reading the file again, takes long enough to need its own thread.
            if not sync and await in_shared_thread(write_if_unchanged):
                return None
            return await asyncio.to_thread(write)

        unseen = await self._backend.outage.retry_until_stored(store)
        self._backend.note(header)
        return unseen

    async def begin(self, header: Header, entries: Sequence[Entry]) -> None:
        file = self._backend.file(header.id)
        await self._backend.outage.retry_until_stored(
            lambda: asyncio.to_thread(file.append, header, entries, sync=True)
        )
        self._file, self.may_be_ahead = file, False
        self._backend.note(header)

    async def resume(self, header: Header, entries: Sequence[Entry]) -> None:
        file = self._backend.file(header.id)

        def write() -> None:
            file.read()  # This mends a torn last line.
            file.append(header, [header, *entries], sync=True)
            mark_resumed(file.path.parent, header)  # Until this is stored, it stays closed.

        await self._backend.outage.retry_until_stored(lambda: asyncio.to_thread(write))
        self._file, self.may_be_ahead = file, True
        self._backend.note(header)

    def rewind(self, header: Header) -> None:
        self._file, self.may_be_ahead = self._backend.file(header.id), True

    def detach(self, header: Header) -> None:
        self._file, self.may_be_ahead = self._backend.file(header.id), False
