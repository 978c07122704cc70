"""The daemon in a process of its own, forked from one that has already imported the libraries.

Importing them is nearly all of a start, and tests that kill the daemon start it many times.
"""

import multiprocessing
import os
import sys
from pathlib import Path

from tests.standins.serving import until

NETWORK = Path("/proc/thread-self/ns/net")


def _network():
    return NETWORK.readlink() if NETWORK.exists() else None


_USUAL_NETWORK = _network()
multiprocessing.set_forkserver_preload(
    ["gateway.cli", "gateway.daemon", "telegram", "openai", "channels.discord", "channels.slack"]
)


class Daemon:
    """As much of `asyncio.subprocess.Process` as tests need."""

    def __init__(self, environment, log, prepare=None):
        """`prepare` is called in the new process, before the daemon starts."""
        # A test in a network namespace of its own needs a process that starts there.
        context = multiprocessing.get_context(
            "forkserver" if _network() == _USUAL_NETWORK else "spawn"
        )
        self._process = context.Process(target=_run, args=(environment, log, prepare))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    async def wait(self):
        assert await until(lambda: self.returncode is not None, 60), "it did not end"
        return self.returncode


def _run(environment, log, prepare):
    from gateway.cli import main

    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = environment.get("PYTHONPATH", "").split(os.pathsep)
    sys.argv[:] = ["tidegate"]
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if prepare:
        prepare()
    main()
