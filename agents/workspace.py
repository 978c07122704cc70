"""A session's folder, which no path and no link leads out of.

Sandboxed commands change it while the gateway works in it. So a path that has been checked is
then opened one folder at a time, following no link.
"""

import asyncio
import os
import re
import stat
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePath
from typing import BinaryIO, TypeVar
from weakref import WeakValueDictionary

import aiofiles

from agents.tools.errors import ToolError

T = TypeVar("T")

RECEIVED = "inbox"
RESULTS = "results"
MOST_RECEIVED_BYTES = 1_000_000_000
MOST_RESULTS = 50
LONGEST_STEM = 50
"""In characters of up to 4 bytes, so that a name stays within a file system's 255."""
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_THREADS = ThreadPoolExecutor(4, "workspace")
"""Of their own, so that a long search never holds up the writing of transcripts."""
_TURNS: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Workspace:
    """Its plain methods block, and are for `run` to call."""

    root: Path

    async def run(self, path: str, work: Callable[[], T]) -> T:
        async with self._in_turn(path):
            return await asyncio.get_running_loop().run_in_executor(_THREADS, work)

    async def read(self, path: str, most: int) -> bytes:
        def opener(*_: object) -> int:
            return self._descriptor(path)

        async with (
            self._in_turn(path),
            aiofiles.open(path, "rb", opener=opener, executor=_THREADS) as file,
        ):
            return await file.read(most)

    async def write(self, path: str, content: bytes) -> None:
        await self.run(path, lambda: self.replace(path, content))

    async def save_received(self, name: str, content: bytes) -> str:
        """Store a file under a safe form of its name, and return its path."""
        return await self.run(RECEIVED, lambda: self._save_received(name, content))

    async def drop_received(self, before: float) -> None:
        """Remove the files that people sent, unless they have changed since then."""

        def drop() -> None:
            with self.folder(RECEIVED) as folder:
                for name, status in _entries(folder):
                    if status.st_mtime < before and not stat.S_ISDIR(status.st_mode):
                        os.unlink(name, dir_fd=folder)

        await self.run(RECEIVED, drop)

    async def save_result(self, name: str, content: bytes) -> str:
        """Store a tool's whole output in place of the oldest, and return its path."""

        def save() -> None:
            self.replace(f"{RESULTS}/{name}", content)
            with self.folder(RESULTS) as folder:
                oldest_first = sorted(_entries(folder), key=lambda entry: entry[1].st_mtime_ns)
                for old, _ in oldest_first[:-MOST_RESULTS]:
                    with suppress(OSError):
                        os.unlink(old, dir_fd=folder)

        await self.run(RESULTS, save)
        return f"{RESULTS}/{name}"

    @property
    def outside_mark(self) -> Path:
        """Beside the folder, where no command can remove it. No workspace's name ends so."""
        return self.root.with_name(f"{self.root.name}=outside")

    async def mark_outside_content(self) -> None:
        def mark() -> None:
            self.root.parent.mkdir(parents=True, exist_ok=True)
            self.outside_mark.touch()

        await asyncio.to_thread(mark)

    async def holds_outside_content(self) -> bool:
        signs = (self.outside_mark, self.root / RECEIVED)
        return await asyncio.to_thread(lambda: any(map(os.path.lexists, signs)))

    def open(self, path: str) -> BinaryIO:
        return os.fdopen(self._descriptor(path), "rb")

    def replace(self, path: str, content: bytes, *, executable: bool = False) -> None:
        """Leave the old content or the new, never a mixture."""
        *folders, name = self._parts(path) or (".",)
        draft = f".{uuid.uuid4().hex}.tmp"
        with self._descend(folders, create=True) as folder:
            with suppress(FileNotFoundError):
                mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
                if stat.S_ISDIR(mode):
                    raise ToolError(f"{path} is a folder. Name a file.")
                executable = executable or bool(mode & stat.S_IXUSR)
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700 if executable else 0o600
            try:
                with os.fdopen(os.open(draft, flags, mode, dir_fd=folder), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                with suppress(OSError):
                    os.unlink(draft, dir_fd=folder)
                raise
            os.fsync(folder)

    @contextmanager
    def folder(self, path: str, *, create: bool = False) -> Iterator[int]:
        """Its descriptor."""
        with self._descend(list(self._parts(path)), create=create) as folder:
            yield folder

    @asynccontextmanager
    async def _in_turn(self, path: str) -> AsyncIterator[None]:
        """One job at a time for each workspace. Errors name the path as the model did."""
        try:
            async with _TURNS.setdefault(self.root, asyncio.Lock()):
                yield
        except FileNotFoundError:
            raise ToolError(f"{path} does not exist. Try list_files.") from None
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None

    def _descriptor(self, path: str) -> int:
        *folders, name = self._parts(path) or (".",)
        with self._descend(folders, create=False) as folder:
            return open_regular(folder, name, path)

    def _parts(self, path: str) -> tuple[str, ...]:
        self.root.mkdir(parents=True, exist_ok=True)
        root = self.root.resolve()
        try:
            target = (root / path).resolve()
        except (ValueError, RuntimeError):  # A NUL character, or links that form a loop.
            raise ToolError(f"{path!r} is not a usable path.") from None
        if not target.is_relative_to(root):
            raise ToolError(f"{path} is outside the workspace. Use a relative path inside it.")
        return target.relative_to(root).parts

    @contextmanager
    def _descend(self, names: list[str], *, create: bool) -> Iterator[int]:
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, 0o700, dir_fd=folder)
                parent, folder = folder, os.open(name, FOLDER, dir_fd=folder)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)

    def _save_received(self, name: str, content: bytes) -> str:
        with self.folder(RECEIVED, create=True) as folder:
            sizes = {each: status.st_size for each, status in _entries(folder)}
        if sum(sizes.values()) + len(content) > MOST_RECEIVED_BYTES:
            raise ToolError(f"the folder {RECEIVED} holds {MOST_RECEIVED_BYTES / 1e9:g} GB already")
        safe = PurePath(re.sub(r"[^\w.-]+", "_", name).strip("._-") or "file")
        stem, suffix = safe.stem[:LONGEST_STEM], safe.suffix[:10]
        for number in count(1):
            name = f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}"
            if name not in sizes:
                self.replace(f"{RECEIVED}/{name}", content)
                break
            # The same file again, as after a restart, gets the name that it had.
            if sizes[name] == len(content) and self._holds(f"{RECEIVED}/{name}", content):
                break
        return f"{RECEIVED}/{name}"

    def _holds(self, path: str, content: bytes) -> bool:
        with suppress(OSError, ToolError), self.open(path) as file:
            return file.read(len(content) + 1) == content
        return False


def open_regular(folder: int, name: str, shown_as: str) -> int:
    # Opening a pipe would otherwise wait for its writer, for ever.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ToolError(f"{shown_as} is a folder or a special file. Name a plain file.")
    return descriptor


def _entries(folder: int) -> list[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        return [(entry.name, entry.stat(follow_symlinks=False)) for entry in entries]
