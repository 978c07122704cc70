"""Puts a backup into a home. Nothing there changes until the whole of it is unpacked and sound."""

import gzip
import json
import math
import os
import shutil
import sqlite3
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, cast

import orjson

from config.errors import SetupError
from sessions.db.sqlite import migrate
from sessions.maintenance.backup import DATABASE, MANIFEST, NEVER_REPLACED, VERSION, Manifest
from sessions.removal import remove_abandoned_scratch, scratch_folder

MAX_HEADER_BYTES = 100_000
"""The longest path in a backup has a quarter of this."""
NOT_A_BACKUP = "That is not a file that `tidegate backup` wrote."
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, OverflowError, ValueError)
"""The last two come from a time or a name that no file can have."""


def restore(root: Path, source: IO[bytes], *, replace: bool) -> tuple[Manifest, Path | None]:
    """Returns the backup's manifest, and the folder that holds the home's earlier contents.

    It blocks, and needs the home's lock.
    """
    earlier = [path for path in root.iterdir() if not _stays(path.name)]
    if earlier and not replace:
        raise SetupError(
            f"{root} is not empty. Add --replace to move what it holds into a folder there, "
            "or set TIDEGATE_HOME to another."
        )
    remove_abandoned_scratch(root)
    with scratch_folder(root) as staging:
        manifest = _unpack(source, staging)
        if (staging / DATABASE).exists():
            _prepare_database(staging / DATABASE, manifest)
        os.sync()
        aside = root / f"replaced-{time.time_ns()}" if earlier else None
        with ExitStack() as undo:  # A half-restored home would start with data missing.
            if aside:
                aside.mkdir(mode=0o700)
                undo.callback(aside.rmdir)
                _move(earlier, aside, undo)
            _move(list(staging.iterdir()), root, undo)
            undo.pop_all()
    return manifest, aside


@dataclass
class _HeaderLimit:
    """Limits what is read for one member's header, which `tarfile` loads whole."""

    file: gzip.GzipFile
    room: float = MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if self.room <= 0:
            raise tarfile.TarError("a file's header is too long")
        self.room -= size
        return self.file.read(size)


def _members(tar: tarfile.TarFile, content: _HeaderLimit) -> Iterator[tarfile.TarInfo]:
    """Yields each further member, and makes `tarfile` forget it, so that memory does not grow."""
    while member := tar.next():
        content.room = math.inf
        yield member
        content.room = MAX_HEADER_BYTES
        tar.members, tar.pax_headers = [], {}  # type: ignore[attr-defined]


def _unpack(source: IO[bytes], folder: Path) -> Manifest:
    try:
        with gzip.open(source) as plain, TemporaryFile("w+", dir=folder) as links:
            content = _HeaderLimit(plain)
            with tarfile.open(fileobj=cast(IO[bytes], content), mode="r|") as tar:
                manifest = _manifest(tar)
                for member in _members(tar, content):
                    if member.issym():
                        print(json.dumps([member.name, member.linkname]), file=links)
                    else:
                        _extract(tar, member, _place(folder, member.name))
            while plain.read(1 << 20):  # The checksum is at the very end.
                pass
            links.seek(0)  # Links come last, so that nothing is written through one.
            for name, target in map(json.loads, links):
                _place(folder, name).symlink_to(target)
    except _DAMAGE as error:
        raise SetupError(
            f"The backup is damaged or is none ({error}). Nothing was changed."
        ) from None
    return manifest


def _manifest(tar: tarfile.TarFile) -> Manifest:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == MANIFEST and first.isreg() else None
    try:
        values = orjson.loads(content.read(10_000) if content else b"")
        if values["version"] > VERSION:
            raise SetupError("The backup was written by a newer Tidegate. Upgrade to restore it.")
        return Manifest(float(values["created"]), bool(values["live"]))
    except (ValueError, LookupError, TypeError):
        raise SetupError(NOT_A_BACKUP) from None


def _place(folder: Path, name: str) -> Path:
    parts = PurePosixPath(name).parts
    place = folder.joinpath(*parts)
    leads_out = name.startswith("/") or ".." in parts or not parts or _stays(parts[0])
    if leads_out or not place.parent.resolve().is_relative_to(folder.resolve()):
        raise SetupError(f"{NOT_A_BACKUP} It holds the path {name!r}.")
    return place


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, place: Path) -> None:
    if member.isdir():
        place.mkdir(mode=0o700)
    elif member.isreg() and (content := tar.extractfile(member)):
        with place.open("xb") as file:
            shutil.copyfileobj(content, file)
        place.chmod(0o600 | member.mode & 0o100)
        os.utime(place, (member.mtime, member.mtime))


def _prepare_database(path: Path, manifest: Manifest) -> None:
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            if (verdict := db.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            migrate(db, path)
            # Otherwise a browser that has logged out since the backup would be logged in again.
            db.execute("DELETE FROM passes")
            if manifest.live:
                db.execute("UPDATE inbox SET restored = 1 WHERE message IS NOT NULL")
                db.execute("UPDATE outbox SET uncertain = 1 WHERE state = 'pending'")
    except sqlite3.DatabaseError as error:
        raise SetupError(
            f"The backup's database is damaged ({error}). Nothing was changed."
        ) from None


def _move(paths: list[Path], folder: Path, undo: ExitStack) -> None:
    for path in sorted(paths):
        try:
            undo.callback(path.rename(folder / path.name).rename, path)
        except OSError as error:
            raise SetupError(
                f"{path} cannot be moved ({error.strerror}), so nothing was changed. If it is "
                "read-only or mounted on its own, restore into an empty folder instead."
            ) from None


def _stays(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in (*NEVER_REPLACED, "tidegate-*.tar.gz"))
