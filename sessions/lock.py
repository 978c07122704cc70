"""One process per home. The system releases the lock when its holder dies, however it dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import orjson

from config.errors import SetupError
from config.home import Home

NAME = "daemon.json"
VERSION = 1


@dataclass(frozen=True)
class Holder:
    """The process that holds the home, and how to reach it if it serves HTTP."""

    pid: int
    url: str | None = None
    token: str | None = None
    version: int = VERSION


class HomeInUse(SetupError):
    def __init__(self, home: Home, holder: Holder | None) -> None:
        process = f" (process {holder.pid})" if holder else ""
        super().__init__(
            f"Another Tidegate{process} is using {home.root}. Stop it, or set TIDEGATE_HOME to "
            "another folder."
        )
        self.holder = holder


@dataclass(frozen=True)
class HomeLock:
    _file: BinaryIO

    def announce(self, holder: Holder) -> None:
        self._file.truncate(0)
        self._file.write(orjson.dumps(holder))
        self._file.flush()


@contextmanager
def lock_home(home: Home) -> Iterator[HomeLock]:
    home.prepare()
    with (home.root / NAME).open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HomeInUse(home, _read_holder(file)) from None
        lock = HomeLock(file)
        lock.announce(Holder(os.getpid()))
        try:
            yield lock
        finally:
            file.truncate(0)


def is_held(home: Home) -> bool:
    try:
        with (home.root / NAME).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def holder_of(home: Home) -> Holder | None:
    """The running gateway that serves HTTP for this home, if there is one."""
    if not is_held(home):
        return None
    with (home.root / NAME).open("rb") as file:
        holder = _read_holder(file)
    return holder if holder and holder.url else None


def _read_holder(file: BinaryIO) -> Holder | None:
    file.seek(0)
    try:
        return Holder(**orjson.loads(file.read()))
    except (ValueError, TypeError):
        return None
