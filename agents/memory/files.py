"""Note files, which people edit with whatever editor they have. Only `read_lines` is async."""

import asyncio
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote, unquote

import aiofiles

from config.text import BYTE_ORDER_MARK, decoded, encoding_of
from sessions.files import replace_durably, sync_folder
from sessions.transcripts.jsonl import stamp_of

CURATED = "MEMORY.md"
"""People write this file. The agent's notes go into a file per day beside it."""
OUTSIDE_MARK = "(after outside content)"
"""Stands in the line of a note that was saved after outside content, until a person removes it."""
MAX_FILE_BYTES = 20_000_000
MAX_FILE_NOTES = 100_000

_BLOCK_BYTES = 1 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PART = re.compile(r"(.+)\.part([0-9]+)")
_AUTHOR = re.compile(r"\(written by (\S+)\) ")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Line:
    """One note, as it is written."""

    written: str

    @classmethod
    def of(cls, text: str, author: str = "", *, outside: bool) -> "Line":
        signature = f"(written by {quote(author, safe=':+@')}) " if author else ""
        return cls(f"- {signature}{f'{OUTSIDE_MARK} ' if outside else ''}{text}")

    @property
    def text(self) -> str:
        return self._words.removeprefix(f"{OUTSIDE_MARK} ")

    @property
    def outside(self) -> bool:
        return OUTSIDE_MARK in self._words

    def signed(self) -> tuple[str, "Line"]:
        """Returns the author that a line of a space begins with, or "", and the rest of it."""
        if found := _AUTHOR.match(self._words):
            return unquote(found[1]), Line(f"- {self._words[found.end() :]}")
        return "", self

    @property
    def _words(self) -> str:
        return " ".join(self.written.split()).removeprefix("- ")


def note_files(folder: Path) -> list[Path]:
    """Returns the note files, newest first, without the hidden files that editors leave."""
    return [folder / name for name in sorted(stamps_in(folder), reverse=True)]


def stamps_in(folder: Path) -> dict[str, str]:
    """Returns the stamp of each note file by its name. Every message asks, so it makes no paths."""
    try:
        with os.scandir(folder) as entries:
            notes = (e for e in entries if e.name.endswith(".md") and not e.name.startswith("."))
            return {entry.name: stamp_of(entry.path) for entry in notes if _is_file(entry)}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}


def _is_file(entry: os.DirEntry[str]) -> bool:
    # For a loop of links, the entry's own method raises.
    return Path(entry).is_file() if entry.is_symlink() else entry.is_file()


async def read_lines(path: Path) -> list[Line]:
    try:
        async with aiofiles.open(path, "rb") as file:
            content = await file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return []
    return await asyncio.to_thread(_first_lines, path, content)


def lines_of(path: Path) -> list[Line]:
    """Returns the same as `read_lines`, for a thread that reads many files."""
    try:
        with path.open("rb") as file:
            return _first_lines(path, file.read(MAX_FILE_BYTES + 1))
    except FileNotFoundError:
        return []


def _first_lines(path: Path, content: bytes) -> list[Line]:
    """Returns the notes that are within the limits. The file keeps the others."""
    lines = list(islice(_lines(content[:MAX_FILE_BYTES]), MAX_FILE_NOTES + 1))
    if len(content) <= MAX_FILE_BYTES and len(lines) <= MAX_FILE_NOTES:
        return lines
    most = f"{MAX_FILE_BYTES // 1_000_000} MB or {MAX_FILE_NOTES:,} notes"
    log.warning("%s has over %s, so its end is not read. Split it into several files.", path, most)
    return lines[:-1]


def _lines(content: bytes) -> Iterator[Line]:
    return (Line(line) for line in decoded(content).split("\n") if line.strip())


def add_line(path: Path, line: Line) -> None:
    """Appends a note in the file's encoding, or to its next part if it could not be read back."""
    content = _start_of(path)
    lines = list(islice(_lines(content), MAX_FILE_NOTES))
    # The note is there already if a crash came between writing it and clearing it as pending.
    addition = b"" if line in lines else _encoded_to_follow(content, line)
    if addition and (len(lines) == MAX_FILE_NOTES or len(content + addition) > MAX_FILE_BYTES):
        addition = None
    if addition is None:  # Converting the file would destroy it if its encoding was misjudged.
        return add_line(_next_part(path), line)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(addition)
        file.flush()
        os.fsync(file.fileno())
    return sync_folder(path.parent)


def _next_part(path: Path) -> Path:
    """Returns `NAME.part2.md` for `NAME.md`, `NAME.part3.md` for that, and so on."""
    found = _PART.fullmatch(path.stem)
    name, number = (found[1], int(found[2])) if found else (path.stem, 1)
    return path.with_name(f"{name}.part{number + 1}.md")


def _encoded_to_follow(content: bytes, line: Line) -> bytes | None:
    """Returns the bytes to append, or None if the file would not then read back correctly."""
    if not content:
        return f"{line.written}\n".encode()
    codec = encoding_of(content)
    try:
        content.decode(codec)
    except UnicodeDecodeError:  # The file is damaged, or its encoding was misjudged.
        return None
    text = decoded(content, keep_line_ends=True)
    ending = "\r\n" if "\r" in text else "\n"
    separator = ending if text and not text.endswith(("\r", "\n")) else ""
    added = f"{separator}{line.written}{ending}"
    addition = added.encode(codec, errors="replace")
    return addition if decoded(content + addition, keep_line_ends=True) == text + added else None


def remove_lines(paths: Iterable[Path], is_unwanted: Callable[[Line], bool]) -> None:
    """Removes notes, also past the limits, and leaves every other byte as it was."""
    for file in map(_NoteFile, paths):
        if file.has(is_unwanted):
            file.rewrite(raw for raw, text in file.lines() if not is_unwanted(Line(text)))


def replace_lines(paths: Iterable[Path], is_old: Callable[[Line], bool], new: Line) -> None:
    """Puts a note in the place of others, and leaves every other byte as it was."""
    for file in map(_NoteFile, paths):
        if not file.has(is_old):
            continue
        changed = partial(_replaced, file, is_old, new)
        codec = file.codec_with(raw for raw, _ in changed())
        if all(_text(raw, codec) == text for raw, text in changed()):
            file.rewrite(raw for raw, _ in changed())
        else:  # The file's encoding cannot hold the new words.
            add_line(_next_part(file.path), new)
            remove_lines([file.path], is_old)


class _NoteFile:
    """Reads and rewrites a file line by line, so that it may have any size."""

    def __init__(self, path: Path) -> None:
        self.path, start = path, _start_of(path)
        self.codec = encoding_of(start)
        mark = BYTE_ORDER_MARK.encode(self.codec, errors="ignore")
        self._mark = mark if start.startswith(mark) else b""

    def lines(self) -> Iterator[tuple[bytes, str]]:
        """Yields each line with its ending, and its text. One too long to read comes in pieces."""
        with self.path.open("rb") as file:
            file.seek(len(self._mark))
            rest = b""
            while lines := _split(rest + (block := file.read(_BLOCK_BYTES)), self.codec):
                # The last line may go on in the next block.
                may_go_on = len(block) == _BLOCK_BYTES and len(lines[-1]) <= MAX_FILE_BYTES
                rest = lines.pop() if may_go_on else b""
                yield from ((raw, _text(raw, self.codec)) for raw in lines)

    def has(self, is_wanted: Callable[[Line], bool]) -> bool:
        try:
            return any(is_wanted(Line(text)) for _, text in self.lines())
        except FileNotFoundError:
            return False

    def codec_with(self, lines: Iterable[bytes]) -> str:
        """Returns the encoding in which the file would be read if it had these lines."""
        start = bytearray(self._mark)
        for raw in lines:
            start += raw
            if len(start) >= MAX_FILE_BYTES:
                break
        return encoding_of(bytes(start[:MAX_FILE_BYTES]))

    def rewrite(self, lines: Iterable[bytes]) -> None:
        target = self.path.resolve()
        mode = target.stat().st_mode
        replace_durably(target, chain([self._mark], lines))
        target.chmod(mode)


def _replaced(
    file: _NoteFile, is_old: Callable[[Line], bool], new: Line
) -> Iterator[tuple[bytes, str]]:
    for raw, text in file.lines():
        if is_old(Line(text)):
            old, words = raw.decode(file.codec, "replace"), _laid_out_as(text, new)
            ending = old[len(old.rstrip("\r\n")) :]
            yield (words + ending).encode(file.codec, "replace"), words
        else:
            yield raw, text


def _laid_out_as(old: str, new: Line) -> str:
    """Returns the new line with the old one's indentation, and a bullet only if that had one."""
    indentation = old[: len(old) - len(old.lstrip())]
    has_bullet = old.lstrip().startswith("- ")
    return indentation + (new.written if has_bullet else new.written.removeprefix("- "))


def _split(content: bytes, codec: str) -> list[bytes]:
    """Returns the lines with their endings. A last character that was cut short comes alone."""
    if (width := len("\n".encode(codec))) == 1:
        return content.splitlines(keepends=True)
    end = len(content) // width * width
    lines = _LINE.findall(content[:end].decode(codec, "surrogatepass"))
    cut_short = [content[end:]] if end < len(content) else []
    return [line.encode(codec, "surrogatepass") for line in lines] + cut_short


def _text(line: bytes, codec: str) -> str:
    # Each line is decoded alone, since a damaged file as a whole may decode to fewer lines.
    return line.decode(codec, "replace").replace("\0", "").rstrip("\r\n")


def _start_of(path: Path) -> bytes:
    """Returns as much of the file as is read for its notes."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        return b""
