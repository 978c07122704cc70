"""`home_v1` is a home as format version 1 stored it. Every release opens it, so never change it."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from sessions.sqlite import SqliteDatabase
from tests.harness import MEMBER, STRANGER, texts
from tests.standins.model import ToolCall

HOME, STORED_AT = Path(__file__).with_name("home_v1"), 1798233506


@pytest.fixture
def stored(world):
    shutil.copytree(HOME, world.home.root, dirs_exist_ok=True)
    world.skipped = STORED_AT - time.time()
    world.telegram.number_messages_from(1000)  # The inbox knows the earlier ids.
    return world


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "moved into PostgreSQL"])
async def test_all_that_it_holds_goes_on(stored, moved, request):
    world = stored
    if moved:
        world.configure(storage={"url": request.getfixturevalue("postgres").new_database()})
        assert (await world.command("migrate")).status == 0
    await world.start()
    assert await world.replies(1, MEMBER) == ["echo mk000001"]
    assert await world.replies(1, STRANGER) == ["This reply was never sent."]
    assert "Role: member" in await world.ask("/whoami", STRANGER)
    assert "Thinking: high" in await world.ask("/status")
    assert "Check the mooring" in await world.ask("/jobs")
    assert "You know boats." in await world.ask("/agents show skipper")
    assert "Gaivota" in await world.ask("/memory")
    assert "$0.0" in await world.ask("/usage")

    calls = [ToolCall("recall", {"query": "tidal"}), ToolCall("read_file", {"path": "list.txt"})]
    world.model.script += [calls, "Welcome back."]
    assert await world.ask("Where were we?") == "Welcome back."
    *_, recalled, listed = texts(world.model.requests[-1], "tool")
    assert "about three metres" in recalled and "oars" in listed
    assert "Noted, and saved in list.txt." in texts(world.model.requests[-1], "assistant")


async def test_once_opened_it_has_the_tables_of_a_new_home(stored, tmp_path):
    """So a table can change only through a migration."""
    tables = []
    for path in (stored.home.database, tmp_path / "new.db"):
        await (await SqliteDatabase.open(path)).aclose()
        with closing(sqlite3.connect(path)) as db:
            tables.append(sorted(db.execute("SELECT name, sql FROM sqlite_master")))
    assert tables[0] == tables[1]
