"""Tries a limit under a cap: at the limit, just past it, and far past it."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.capping import capped

MB, MIB = 1_000_000, 1 << 20


@dataclass(frozen=True)
class Limit:
    takes: Callable[[int], object]
    """Tries an input of this size. It returns False, or raises `refusal`, unless all is taken."""
    most: int
    far: int
    refusal: type[Exception] | tuple[()] = ()
    seconds: int = 15
    megabytes: int = 600

    def check(self, tmp_path, monkeypatch):
        def is_taken(size):
            (folder := tmp_path / str(size) / "tides").mkdir(parents=True)
            monkeypatch.chdir(folder)
            with capped(self.seconds, self.megabytes):
                try:
                    taken = self.takes(size)
                    taken = asyncio.run(taken) if inspect.iscoroutine(taken) else taken
                except self.refusal:
                    return False
            return taken is not False

        assert is_taken(self.most)
        assert not is_taken(self.most + 1)
        assert not is_taken(self.far)


class Limits(list):
    """The parameters of one test."""

    def add(self, most, **rest):
        def register(takes):
            self.append(pytest.param(Limit(takes, most, **rest), id=takes.__name__))

        return register


def file_of(name, text="", size=None):
    """Up to `size`, the text is followed by spaces. Far beyond, the file is sparse."""
    with (path := Path(name).absolute()).open("wb") as file:
        file.write(text.encode().ljust(min(size or 0, 30 * MB)))
        file.truncate(size)
    return path


def stream_of(start, size):
    yield start
    for at in range(len(start), size, 65_536):
        yield b"x" * min(65_536, size - at)
