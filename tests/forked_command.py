"""A `tidegate` command in a process of its own, forked as the daemon is in `forked.py`."""

import asyncio
import multiprocessing
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.forked  # noqa: F401 (it says what the server of forks imports beforehand)


async def run_forked(arguments, environment, stdin, seconds):
    """Its exit status, standard output and standard error."""
    with TemporaryDirectory() as folder:
        streams = given, out, err = [Path(folder, name) for name in ("in", "out", "err")]
        given.write_bytes(stdin.encode())
        context = multiprocessing.get_context("forkserver")
        process = context.Process(target=_run, args=(arguments, environment, streams))
        process.start()
        await asyncio.to_thread(_end, process, seconds)
        return process.exitcode, out.read_bytes().decode(), err.read_bytes().decode()


def _end(process, seconds):
    process.join(seconds)
    if process.is_alive():
        process.kill()
        raise TimeoutError("the command did not end")


def _run(arguments, environment, streams):
    from gateway.cli import main

    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = environment.get("PYTHONPATH", "").split(os.pathsep)
    sys.argv[:] = ["tidegate", *arguments]
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)  # multiprocessing has put the null device in its place.
    main()
