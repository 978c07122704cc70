"""One transcript in a JSONL file. Every call here blocks."""

import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO

from sessions.files import keep_damaged, replace_durably, sync_folder
from sessions.messages import Entry
from sessions.transcript_format import Contents, Header, as_lines
from sessions.transcript_reader import TranscriptReader

SUFFIX = ".jsonl"

log = logging.getLogger(__name__)


class TranscriptFile(TranscriptReader):
    def __init__(self, folder: Path, session_id: str) -> None:
        self.path = folder / f"{session_id}{SUFFIX}"
        self.name = str(self.path)
        self._seen: tuple[int, int] | None = None

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    @property
    def size(self) -> int:
        """When it was last read or added to. This alone does not block."""
        return self._seen[0] if self._seen else 0

    def read(self) -> Contents:
        """Everything readable. A damaged line stays where it is; a torn last one is moved out."""
        try:
            *lines, tail = self.path.read_bytes().split(b"\n")
        except FileNotFoundError:
            self._seen = None
            return Contents(self.name)
        contents = Contents(self.name)
        contents.take_all(lines)
        if tail:
            self._mend_tail(tail, whole=contents.take(tail))
        if contents.damaged_lines:
            log.warning("%s: skipped damaged lines %s", self.path, contents.damaged_lines[:20])
        self._seen = _stamp(self.path.stat())
        return contents

    def changed(self) -> bool:
        """Whether the file differs from what was read and appended here."""
        try:
            return _stamp(self.path.stat()) != self._seen
        except FileNotFoundError:
            return self._seen is not None

    def create(self, header: Header, entries: Sequence[Entry]) -> None:
        """It appears whole or not at all."""
        replace_durably(self.path, as_lines(header, *entries))

    def append(self, header: Header, entries: Sequence[Entry], *, sync: bool) -> None:
        """All of them, or after an `OSError` none."""
        lines = as_lines(*entries)
        with self.path.open("ab", buffering=0) as file:
            start = file.tell()
            unwritten = memoryview(lines if start else as_lines(header) + lines)
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
                if sync:
                    os.fsync(file.fileno())
                if not start:
                    sync_folder(self.path.parent)
            except OSError:
                file.truncate(start)
                raise
            self._seen = _stamp(os.fstat(file.fileno()))

    def _mend_tail(self, tail: bytes, *, whole: bool) -> None:
        """End the file at a line break, or the next entry would be damaged too."""
        with self.path.open("ab") as file:
            if whole:
                file.write(b"\n")
            else:
                copy = keep_damaged(self.path, tail)
                file.truncate(file.tell() - len(tail))
                log.warning("%s: its last line was cut short, and is kept in %s", self.path, copy)


def stamp_of(path: str | Path) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116  (A search asks this of every transcript.)
    except FileNotFoundError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def remove_transcripts(folder: Path, ids: Collection[str]) -> None:
    """Along with their damaged parts, and any drafts of those."""
    for path in list(folder.iterdir()):
        if path.name.lstrip(".").partition(SUFFIX)[0] in ids:
            path.unlink(missing_ok=True)
    sync_folder(folder)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
