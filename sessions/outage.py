"""While storage takes no writes, work waits for it. Failing would leave nowhere to say so."""

import asyncio
import errno
import logging
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from config.errors import SetupError
from config.timing import wait_for

T = TypeVar("T")

RETRY_SECONDS = 0.5
ROOM = 1 << 20
"""With this many bytes free, a write that fails has itself to blame, and holds nobody up."""

log = logging.getLogger(__name__)


class Unavailable(SetupError):
    """Storage cannot be reached, which is no fault of the write that found it so."""


class Deposed(Unavailable):
    """This node of a cluster was taken for dead. It can never write again."""

    def __init__(self) -> None:
        super().__init__("This node was silent for too long, so others have taken over its work.")


class Outage(ABC):
    """The wait has no limit but shutdown. Meanwhile, no platform is acknowledged."""

    def __init__(self) -> None:
        self.reason = ""
        """Empty while all is well. It is shown without a login."""
        self._given_up = asyncio.Event()
        self._given_up.set()  # A command would rather fail at once.

    @abstractmethod
    async def outlast(self, write: Callable[[], Awaitable[T]]) -> T:
        """`write` must leave nothing behind when it fails."""

    def has_ended_work(self, error: BaseException) -> bool:
        """The process is stopping, and leaves what it could not store to the next."""
        return isinstance(error, Unavailable) and self._given_up.is_set()

    def be_patient(self) -> None:
        self._given_up.clear()

    def give_up(self) -> None:
        self._given_up.set()


class FullDisk(Outage):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._one_watch = asyncio.Lock()

    async def outlast(self, write: Callable[[], Awaitable[T]]) -> T:
        had_room = False
        while True:
            try:
                return await write()
            except Exception as error:
                if not _may_lack_room(error) or self._given_up.is_set():
                    raise
                if not await self._wait_for_room():
                    if had_room:
                        raise
                    had_room = True  # It may have been freed since the write failed.

    async def _wait_for_room(self) -> bool:
        """Whether there was none at first."""
        waited = bool(self.reason)
        async with self._one_watch:
            if waited and not self.reason:
                return True
            while not self._given_up.is_set() and (why := await asyncio.to_thread(self._try_room)):
                if not self.reason:
                    log.error("Nothing is answered until %s can be written: %s", self._folder, why)
                self.reason, waited = f"The disk takes no writes: {why}. Free some space.", True
                await wait_for(self._given_up, RETRY_SECONDS)
            if self.reason and not self._given_up.is_set():
                log.warning("%s can be written again.", self._folder)
            self.reason = ""
        return waited

    def _try_room(self) -> str | None:
        try:
            with tempfile.TemporaryFile(dir=self._folder) as file:
                file.write(os.urandom(ROOM))  # Zeros would take no room where files are compressed.
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            return error.strerror or str(error)
        return None


def _may_lack_room(error: Exception) -> bool:
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return True
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
