import asyncio
import json
import sys
from pathlib import Path

import pytest

from tests.agents.tools.mcp.rig import is_running
from tests.support.harness import eventually

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can find orphans")


async def about(user, server="box"):
    return json.loads(await user.text(f"{server}:about"))


@pytest.mark.slow
async def test_each_person_has_a_process_and_folder_unless_it_is_shared(rig, box, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "k-1")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:word@127.0.0.1:1")
    ana = rig.start(box=box.table(env={"COLOUR": "red"}), hall=box.table(shared=True))
    ben = rig.user("ben")

    assert [await user.text("box:count") for user in (ana, ana, ben)] == ["1", "2", "1"]
    assert [await user.text("hall:count") for user in (ana, ben)] == ["1", "2"]
    hers, his = await about(ana), await about(ben)
    assert hers["env"]["COLOUR"] == "red" and not {"ACME_KEY", "HTTPS_PROXY"} & hers["env"].keys()
    folders = {Path(path) for each in (hers, his) for path in (each["cwd"], each["env"]["HOME"])}
    assert len(folders) == 4 and all(f.is_relative_to(rig.home.root / "mcp") for f in folders)

    await rig.mcp.forget("ana")

    assert not is_running(hers["pid"])
    assert {f for f in folders if f.exists()} == {Path(his["cwd"]), Path(his["env"]["HOME"])}
    assert [await user.text("box:count") for user in (ana, ben)] == ["1", "2"]


@pytest.mark.slow
async def test_an_idle_server_is_closed_and_starts_again_in_an_empty_folder(rig, box):
    ana = rig.start(box=box.table(idle_minutes=0.02))
    first = await about(ana)
    planted, login = Path(first["cwd"]) / ".npmrc", Path(first["env"]["HOME"]) / "login"
    planted.touch()
    login.touch()

    await eventually(lambda: not is_running(first["pid"]))

    assert (await about(ana))["pid"] != first["pid"]
    assert (planted.exists(), login.exists()) == (False, True)


@pytest.mark.slow
async def test_at_the_limit_an_idle_connection_makes_room_and_a_stopped_call_leaves_one_usable(
    rig, box
):
    ana = rig.start(box=box.table(max_connections=1))
    ben, hers = rig.user("ben"), await about(ana)
    call = asyncio.create_task(ana.use("box:hang"))
    await eventually(lambda: len(box.heard("tools/call")) == 2)

    assert "`max_connections` are busy" in (await ben.use("box:count")).text
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await about(ana) == hers
    (cancelled,) = box.heard("notifications/cancelled")
    assert cancelled["params"]["requestId"] == box.heard("tools/call")[1]["id"]

    assert await ben.text("box:count") == "1"
    assert not is_running(hers["pid"])


@pytest.mark.slow
async def test_a_call_that_breaks_or_times_out_is_not_repeated(rig, box, caplog):
    ana = rig.start(box=box.table(timeout_s=1.5))

    crashed, hung = await ana.use("box:crash"), await ana.use("box:hang")

    assert "Outcome unknown" in crashed.text and "its program ended" in crashed.text
    assert "Outcome unknown" in hung.text and "within 1.5 s" in hung.text
    assert await ana.text("box:count") == "1"
    called = [call["params"]["name"] for call in box.heard("tools/call")]
    assert called == ["crash", "hang", "count"]
    assert "Out of cheese." in caplog.text


@pytest.mark.slow
@pytest.mark.usefixtures("under_a_cap")
async def test_bad_servers_hold_up_no_other_and_are_left_to_rest(rig, box):
    bad = {fault: rig.standin(fault).starts(fault) for fault in ("dead", "babbling", "endless")}
    ana = rig.start(
        box=box.table(),
        deaf=rig.standin("deaf").starts("deaf").table(wait_s=3),
        missing={"command": "no-such-program"},
        **{name: each.table(retry_s=100) for name, each in bad.items()},
    )

    found = await ana.search("echo")

    assert found.startswith("box:echo\n")
    for reason in (
        "dead is unavailable: its program ended",
        "deaf is unavailable: it is still starting",
        "babbling is unavailable: it sent far too much",
        "endless is unavailable: it sent a message of over 16 MB",
        "missing is unavailable: its `command` was not found",
    ):
        assert reason in found
    # A call waits for its server again. A search that did so too would end after the call.
    call = asyncio.create_task(ana.use("deaf:count"))
    await asyncio.sleep(0.1)
    assert "it can be tried again in" in await ana.search("echo") and not call.done()
    assert "it is still starting" in (await call).text
    assert [len(each.heard("started")) for each in bad.values()] == [1, 1, 1]
    assert rig.mcp.describe("dead") == "failed, as its program ended"


@pytest.mark.slow
async def test_a_server_that_never_answers_is_given_up_and_later_tried_again(rig, box):
    ana = rig.start(box=box.starts("deaf").table(timeout_s=1, retry_s=0.001))
    assert "did not answer within 1 s" in (await ana.use("box:count")).text

    box.starts("")
    await asyncio.sleep(0.002)

    assert await ana.text("box:count") == "1"


@on_linux
@pytest.mark.slow
async def test_shutdown_ends_even_a_child_that_left_the_group_and_ignores_signals(rig, box):
    ana = rig.start(box=box.table())
    pids = [(await about(ana))["pid"], await ana.text("box:spawn", stubborn=True)]
    assert all(map(is_running, pids))

    await rig.mcp.aclose()

    assert not any(map(is_running, pids))
    assert "the gateway is stopping" in (await ana.use("box:count")).text
