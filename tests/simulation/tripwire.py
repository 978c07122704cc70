"""Kills the daemon at the n-th durable write, as SQLite and the operating system see them."""

import os
import signal
import sqlite3
import sys


def arm(countdown):
    """Each write counts twice: just before it, and just after. 0 in `countdown` disarms it."""

    def trip():
        if countdown.value > 0:
            countdown.value -= 1
            if not countdown.value:
                os.kill(os.getpid(), signal.SIGKILL)

    class Connection(sqlite3.Connection):
        def __enter__(self):
            self.changes_before = self.total_changes
            return super().__enter__()

        def __exit__(self, *error):
            writes = self.total_changes != self.changes_before
            if writes:
                trip()
            super().__exit__(*error)
            if writes:
                trip()

    connect, fsync = sqlite3.connect, os.fsync

    def tripping_fsync(descriptor):
        fsync(descriptor)
        trip()

    def before_opening(event, arguments):
        if event == "open" and str(arguments[0]).endswith(".jsonl") and arguments[2] & os.O_APPEND:
            trip()

    sqlite3.connect = lambda *given, **more: connect(*given, **more, factory=Connection)
    os.fsync = tripping_fsync
    sys.addaudithook(before_opening)
