"""Writes and reads one transcript's JSONL file. Every call here blocks."""

import logging
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sessions.files import keep_damaged, replace_durably, sync_folder
from sessions.model.messages import Entry, Undo
from sessions.transcripts.format import Contents, Header, Record, as_lines

CHUNK = 1 << 20
FIRST_STEP_BACK = 4096

SUFFIX = ".jsonl"

log = logging.getLogger(__name__)


@dataclass
class TranscriptPart:
    entries: list[Entry]
    end: int
    checksum: int
    """The checksum of all the bytes before `end`."""
    is_last: bool = True


class TranscriptReader(ABC):
    name: str

    @abstractmethod
    def open(self) -> BinaryIO:
        """Raises `FileNotFoundError` if there is no such transcript."""

    def inspect(self) -> Contents:
        """Returns the header and the damaged lines. An unfinished last line is not damage."""
        contents = Contents(self.name)
        with self.open() as file:
            for number, line in enumerate(file, start=1):
                if line.strip() and not contents.take(line) and line.endswith(b"\n"):
                    contents.damaged_lines.append(number)
                contents.entries.clear()
        return contents

    def read_header(self) -> Header | None:
        contents = Contents(self.name)
        with suppress(FileNotFoundError), self.open() as file:
            contents.take(file.readline())
        return contents.header

    def read_first(self, count: int) -> list[Entry]:
        """Returns the first `count` entries that can be read."""
        contents = Contents(self.name)
        with suppress(FileNotFoundError), self.open() as file:
            while len(contents.entries) < count and (line := file.readline()):
                contents.take(line)
        return contents.entries

    def read_part(
        self, start: int, checksum: int, most_lines: int, most_bytes: int
    ) -> TranscriptPart:
        """Reads whole lines from `start` on, up to the limits."""
        contents = Contents(self.name)
        part = TranscriptPart(contents.entries, start, checksum)
        with suppress(FileNotFoundError), self.open() as file:
            file.seek(start)
            for count, line in enumerate(file, start=1):
                if not (contents.take(line) or line.endswith(b"\n")):
                    break
                part.end, part.checksum = part.end + len(line), zlib.crc32(line, part.checksum)
                if count >= most_lines or part.end - start >= most_bytes:
                    part.is_last = False
                    break
        return part

    def read_back(
        self, end: int | None, most_lines: int, most_bytes: int
    ) -> tuple[list[Entry], int]:
        """Returns the entries just before `end`, or the last ones, and their offset.

        The offset is 0 if no entry is earlier.
        """
        contents = Contents(self.name)
        with suppress(FileNotFoundError), self.open() as file:
            size = file.seek(0, os.SEEK_END)
            start = end = size if end is None else min(end, size)
            data, lines, step = b"", list[bytes](), FIRST_STEP_BACK
            # The first line read may be only the end of a line, unless it begins the file.
            while (
                start
                and len(lines) <= most_lines + 1
                and (len(lines) < 2 or len(data) < most_bytes)
            ):
                step, start = min(step, start), max(0, start - step)
                file.seek(start)
                data = file.read(step) + data
                lines, step = data.splitlines(keepends=True), step * 2
            taken = (
                lines if start == 0 and len(lines) <= most_lines + 1 else lines[1:][-most_lines:]
            )
            for line in taken:
                contents.take(line)
            return contents.entries, end - sum(map(len, taken))
        return [], 0

    def undone_turns(self, start: int = 0) -> set[str]:
        """Returns the turns that the lines from `start` on take back."""
        contents = Contents(self.name)
        with suppress(FileNotFoundError), self.open() as file:
            file.seek(start)
            contents.take_all(line for line in file if b'"undo"' in line)
        return {turn for each in contents.entries if isinstance(each, Undo) for turn in each.turns}

    def checksum(self, end: int) -> int:
        checksum = 0
        with suppress(FileNotFoundError), self.open() as file:
            while chunk := file.read(min(CHUNK, end - file.tell())):
                checksum = zlib.crc32(chunk, checksum)
        return checksum


class TranscriptFile(TranscriptReader):
    def __init__(self, folder: Path, session_id: str) -> None:
        self.path = folder / f"{session_id}{SUFFIX}"
        self.name = str(self.path)
        self._seen: tuple[int, int] | None = None
        self._is_name_synced = False
        """Whether the folder has been synced, without which a power cut can lose a new file."""

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    @property
    def size(self) -> int:
        """The size when the file was last read or appended to. This alone does not block."""
        return self._seen[0] if self._seen else 0

    @property
    def stamp(self) -> str:
        """What `stamp_of` gave when the file was last read or appended to."""
        return " ".join(map(str, self._seen or ()))

    def read(self) -> Contents:
        """Returns all that can be read. A damaged line stays; a torn last line is moved out."""
        contents, tail = Contents(self.name), b""
        try:
            file = self.open()
        except FileNotFoundError:
            self._seen = None
            return contents
        with file:
            for number, line in enumerate(file, start=1):
                if not line.endswith(b"\n"):
                    tail = line
                elif line.strip() and not contents.take(line):
                    contents.damaged_lines.append(number)
        if tail:
            self._mend_tail(tail, whole=contents.take(tail))
        if contents.damaged_lines:
            log.warning("%s: skipped damaged lines %s", self.path, contents.damaged_lines[:20])
        self._seen = _stamp(self.path.stat())
        return contents

    def changed(self) -> bool:
        """Returns whether the file differs from what was read and appended here."""
        try:
            return _stamp(self.path.stat()) != self._seen
        except FileNotFoundError:
            return self._seen is not None

    def create(self, header: Header, entries: Sequence[Entry]) -> None:
        """Writes the file, which appears whole or not at all."""
        replace_durably(self.path, as_lines(header, *entries))

    def append(self, header: Header, entries: Sequence[Record], *, sync: bool) -> None:
        """Appends all the entries, or none if it raises `OSError`."""
        lines = as_lines(*entries)
        # Every turn comes here twice, and a file object would add three system calls.
        file = os.open(self.name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            start = os.lseek(file, 0, os.SEEK_END)
            unwritten = memoryview(lines if start else as_lines(header) + lines)
            self._is_name_synced &= start > 0
            try:
                while unwritten:
                    unwritten = unwritten[os.write(file, unwritten) :]
                if sync:
                    self._sync(file)
            except OSError:
                os.ftruncate(file, start)
                raise
            self._seen = _stamp(os.fstat(file))
        finally:
            os.close(file)

    def _sync(self, file: int) -> None:
        os.fsync(file)
        if not self._is_name_synced:
            sync_folder(self.path.parent)
            self._is_name_synced = True

    def _mend_tail(self, tail: bytes, *, whole: bool) -> None:
        """Ends the file at a line break, since the next entry would otherwise be damaged too."""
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
    """Removes the transcripts, the saved copies of their damaged parts, and temporary files."""
    for path in list(folder.iterdir()):
        if path.name.lstrip(".").partition(SUFFIX)[0] in ids:
            path.unlink(missing_ok=True)
    sync_folder(folder)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
