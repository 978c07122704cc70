"""Looks for damage in a home without mending any, so the gateway may be running. It blocks."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from config.errors import SetupError
from config.home import Home
from sessions.sqlite import BUSY_SECONDS
from sessions.transcript_file import SUFFIX, TranscriptFile


def database_faults(home: Home) -> list[str]:
    try:
        with closing(sqlite3.connect(home.database, BUSY_SECONDS)) as db:
            return [row for (row,) in db.execute("PRAGMA integrity_check(3)") if row != "ok"]
    except sqlite3.Error as error:
        return [str(error)]


def transcript_faults(home: Home) -> Iterator[tuple[Path, str]]:
    """Each transcript, and what is wrong with it if anything is."""
    folder = home.root / "sessions"
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        try:
            contents = TranscriptFile(folder, path.stem).inspect()
        except FileNotFoundError:  # It was deleted meanwhile.
            continue
        except OSError as error:
            yield path, f"cannot be read ({error.strerror})"
        except SetupError:
            yield path, "was written by a newer Tidegate"
        else:
            lines = ", ".join(map(str, contents.damaged_lines[:5]))
            headless = "" if contents.header else "has no header"
            yield path, f"has damage in line {lines}" if lines else headless
