"""Reads parts of a transcript, which may be growing meanwhile. Every call here blocks."""

import os
import zlib
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from sessions.messages import Entry
from sessions.transcript_format import Contents, Header

CHUNK = 1 << 20
FIRST_STEP_BACK = 4096


@dataclass
class Stretch:
    entries: list[Entry]
    end: int
    checksum: int
    """Of all the bytes before `end`."""
    is_last: bool = True


class TranscriptReader(ABC):
    name: str

    @abstractmethod
    def open(self) -> BinaryIO:
        """Raises `FileNotFoundError` if there is no such transcript."""

    def inspect(self) -> Contents:
        """Its header and damaged lines. A last line without an end may still be being written."""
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

    def read_part(self, start: int, checksum: int, most_lines: int, most_bytes: int) -> Stretch:
        """Whole lines from `start` on."""
        contents = Contents(self.name)
        part = Stretch(contents.entries, start, checksum)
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
        """The lines before `end`, or the last, and where they start: 0 if no entry is earlier."""
        contents = Contents(self.name)
        with suppress(FileNotFoundError), self.open() as file:
            size = file.seek(0, os.SEEK_END)
            start = end = size if end is None else min(end, size)
            data, lines, step = b"", list[bytes](), FIRST_STEP_BACK
            # Unless it is the file's, the first line read may be only the end of one.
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

    def checksum(self, end: int) -> int:
        checksum = 0
        with suppress(FileNotFoundError), self.open() as file:
            while chunk := file.read(min(CHUNK, end - file.tell())):
                checksum = zlib.crc32(chunk, checksum)
        return checksum
