"""The routes of the console's Sessions page."""

import asyncio
from datetime import UTC, datetime

import pytest

from agents import prompts
from gateway.http.console.history.turns import cost_of_calls
from sessions.model.envelope import Address, Incoming
from sessions.model.messages import UserMessage
from sessions.stores.traces import Activity, Span
from sessions.stores.web_chat import WebMessage
from sessions.transcripts.display import lines_of
from tests.gateway.features.scheduling import rows
from tests.standins.model import Answer, Failure, ToolCall
from tests.support.console import api_as, chat
from tests.support.harness import MEMBER, OWNER, STRANGER, TOKEN, texts

ANA, BEN = (f"agent:main:telegram:direct:{chat}" for chat in (OWNER, MEMBER))


async def keys(api, **query):
    return [each["key"] for each in (await api("sessions", **query))["items"]]


def traces_of(world, *words):
    """The files of the home that hold any of these words, in their name or inside."""
    files = (path for path in world.home.root.rglob("*") if path.is_file())
    whole = {path.name: str(path).encode() + path.read_bytes() for path in files}
    return [name for name, content in whole.items() if any(w.encode() in content for w in words)]


@pytest.mark.slow
async def test_sessions_are_listed_by_their_last_use_a_page_at_a_time(world, api):
    await chat(world, "one", "First.")
    await chat(world, "two", "Second.", chat=MEMBER)
    assert await keys(api) == [BEN, ANA]
    await chat(world, "three", Failure(400))

    first = await api("sessions", limit=1)
    (ana,), rest = first["items"], await api("sessions", limit=1, cursor=first["next"])
    assert (ana["key"], ana["person"], ana["failed"]) == (ANA, "Ana", True)
    assert [each["preview"] for each in rest["items"]] == ["Second."] and rest["next"] is None
    await api("sessions", status=400, cursor="nonsense")


@pytest.mark.slow
async def test_sessions_that_no_turn_has_listed_are_listed_and_searched(world, api):
    for key, at in (("agent:main:slack:direct:new", 2000), ("agent:main:slack:direct:old", 1000)):
        session = await world.gateway.storage.sessions.get(key, world.clock())
        for number in range(5):
            await session.append(UserMessage(str(number)), sync=False)
            await session.reset(str(number), at)
        await session.append(UserMessage(f"The harbour in {at}", key, at=at))
    await world.stop()
    for path in (*world.home.root.glob("state.db*"), world.home.root / "sessions/sessions.json"):
        path.unlink()
    assert (await world.command("repair")).status == 0
    await world.start()
    await world.serve()

    listed = (await api("sessions"))["items"]
    assert [(each["key"][-3:], each["active"]) for each in listed] == [("new", 2000), ("old", 1000)]
    found = await api("sessions/search", q="1000 harbours")
    assert [hit["session"]["title"] for hit in found["items"]] == ["old"] and found[
        "unsearched"
    ] == 0
    pages = [await api("sessions/transcript", key=key, conversation=n + 1) for n in range(5)]
    assert [page["part"]["lines"][0]["text"] for page in pages] == list("01234")


@pytest.mark.slow
async def test_search_finds_people_keys_and_words_from_before_a_reset(world, api):
    await chat(world, "Where is the lighthouse?", "North.")
    await chat(world, "/new")
    await chat(world, "hello", "Hello.", chat=MEMBER)

    (hit,) = (await api("sessions/search", q="LIGHTHOUSE"))["items"]
    assert (hit["session"]["key"], hit["number"], hit["newest"]["speaker"]) == (ANA, 1, "person")
    for text, named in (("Ben", [BEN]), (str(OWNER), [ANA]), ("%", []), ('"\0*', [])):
        assert await keys(api, name=text) == named
    assert (await api("sessions/search", q='"\0*'))["items"] == []
    assert (await api("sessions/transcript", key=ANA))["part"]["lines"] == []
    earlier = (await api("sessions/transcript", key=ANA, conversation=1))["part"]
    assert [line["text"] for line in earlier["lines"]] == ["Where is the lighthouse?", "North."]
    await api("sessions/transcript", status=404, key=ANA, conversation=3)


@pytest.mark.slow
async def test_a_transcript_is_paged_from_its_end_and_leads_to_each_turn_s_trace(world, api):
    write = ToolCall("write_file", {"path": "a", "content": "tide " * 3000})
    await chat(world, "Note it", [write], "Noted.")
    await chat(world, "Thanks", "Welcome.")

    lines, query = [], {}
    while query is not None:
        page = (await api("sessions/transcript", key=ANA, limit=2, **query))["part"]
        lines[:0], query = page["lines"], page["earlier"] and {"before": page["earlier"]}
    assert lines == (await api("sessions/transcript", key=ANA, before=10**30))["part"]["lines"]
    kinds = ["person", "call", "result", "agent", "person", "agent"]
    assert [line["kind"] for line in lines] == kinds

    detail = await api("turn", id=lines[0]["turn"])
    assert detail["spans"][-1]["stage"] == "delivery" and detail["lines"] == lines[:4]
    turn = detail["turn"]
    assert (turn["model_calls"], turn["tool_calls"], turn["cost"]) == (2, 1, "$0.0008")
    newest = await api("sessions/turns", key=ANA, limit=1)
    rest = await api("sessions/turns", key=ANA, limit=1, cursor=newest["next"])
    assert rest == {"items": [turn], "next": None}
    await api("turn", status=404, id="none")

    end = (await api("sessions/transcript", key=ANA))["part"]["later"]
    await chat(world, "/undo")
    added = (await api("sessions/transcript", key=ANA, after=end))["part"]
    assert added["undone"] == [lines[-1]["turn"]] and len(added["lines"]) == 1
    assert (await api("sessions/transcript", key=ANA, after=2**40))["part"]["lines"] == []


@pytest.mark.slow
async def test_deleting_a_session_stops_its_turn_and_leaves_nothing_of_it(world, api):
    await chat(world, "hello", "Hello.")
    steps = [ToolCall("write_file", {"path": "a", "content": "zebra"})], "Done."
    task = [ToolCall("delegate", {"task": "count zebras"})]
    await chat(world, "zebra", *steps, chat=MEMBER)
    await chat(world, "more", task, "Seven zebras.", "Seven.", chat=MEMBER)
    assert (await api("sessions/search", q="zebra"))["items"] and len(await keys(api)) == 3
    world.model.script.append(Answer("zebra", gate=asyncio.Event()))
    world.say("again", MEMBER)
    await world.requests(7)
    assert (await api("sessions/turns", key=BEN))["items"][0]["state"] == "running"

    await api("sessions", "DELETE", key=BEN)
    await world.settled()
    assert await keys(api) == [ANA] and traces_of(world, "zebra", BEN) == []
    await api("sessions", "DELETE", status=404, key=BEN)
    await chat(world, "anew", "Hello.", chat=MEMBER)
    assert len(texts(world.model.requests[-1], "user")) == 1
    assert (await api("sessions/search", q="anew"))["items"]


@pytest.mark.slow
async def test_a_person_who_is_forgotten_leaves_the_list_and_the_owner_s_search(world, api):
    await chat(world, "zebra", "Yes.", chat=MEMBER)
    assert (await api("sessions/search", q="zebra"))["items"]
    await chat(world, "/forget everything", chat=MEMBER)
    ((code,),) = rows(world, "SELECT code FROM erasures")
    await chat(world, f"/forget everything {code}", chat=MEMBER)
    assert await keys(api) == [] and traces_of(world, "zebra", BEN) == []


@pytest.mark.slow
async def test_a_member_gets_their_own_sessions_and_no_sign_of_any_other(world, api):
    await world.start(channels={"telegram": {"groups": ["-5"]}})
    await world.serve()
    for who in (OWNER, MEMBER):
        task = [ToolCall("delegate", {"task": f"count zebras of {who}"})]
        await chat(world, "zebra", task, "Seven.", "Seven.", chat=who)
    world.telegram.say_in(-5, MEMBER, "zebra", mention=True)
    await world.settled()
    await chat(world, "again", Failure(401), chat=MEMBER)
    everything = await keys(api)

    async with api_as(world, MEMBER) as member:
        own = await keys(member)
        assert len(everything) == 5 and own == [key for key in everything if key.startswith(BEN)]
        assert await keys(member, name="agent") == own and await keys(member, name="ana") == []
        found = await member("sessions/search", q="zebra")
        assert [each["session"]["key"] for each in found["items"]] == [BEN]
        assert (found["total"], found["unsearched"], found["next"]) == (1, 0, None)
        assert (await api("sessions/search", q="zebra"))["total"] == 3

        async def refusals(key, turn):
            return [
                await member("sessions/transcript", status=404, key=key),
                await member("sessions/turns", status=404, key=key),
                await member("sessions", "DELETE", 404, key=key),
                await member("turn", status=404, id=turn),
                await member("sessions/search/hits", q="zebra", key=key, conversation=1),
            ]

        for key in set(everything) - set(own):
            turn = (await api("sessions/turns", key=key))["items"][0]["id"]
            assert await refusals(key, turn) == await refusals("none", "none")

        turns = (await member("sessions/turns", key=BEN))["items"]
        (failed,) = (each["id"] for each in turns if each["state"] == "failed")
        assert "left out the detail" in str(await api("turn", id=failed))
        assert "left out the detail" not in str(await member("turn", id=failed))
        (task,) = (await member("turn", id=turns[-1]["id"]))["tasks"]
        assert (await member("turn", id=task["turn"]))["lines"][-1]["text"] == "Seven."
        await member("sessions", "DELETE", key=BEN)
    assert await keys(api) == [key for key in everything if key not in own]


@pytest.mark.slow
async def test_a_group_is_found_by_name_beside_many_hits_and_names_its_speakers(world, api):
    await world.start(channels={"telegram": {"groups": ["-5"]}})
    await world.serve()
    world.telegram.say_in(-5, STRANGER, "It flew off")
    world.telegram.say_in(-5, MEMBER, "a plover", mention=True)
    await world.settled()
    await chat(world, "hello", "Hello.")
    session = await world.gateway.storage.sessions.get(ANA, 0)
    await session.append(*(UserMessage("plover", "id", at=world.clock() + n) for n in range(35)))

    first = await api("sessions/search", q="plover", limit=1)
    (group,) = (await api("sessions/search", q="plover", cursor=first["next"]))["items"]
    assert (first["total"], first["items"][0]["more"]) == (2, 34)
    hits = await api("sessions/search/hits", q="plover", key=ANA, conversation=1, cursor="30")
    assert len(hits["items"]) == 5 and hits["next"] is None

    key = group["session"]["key"]
    assert group["session"]["title"] == "Group5" and await keys(api, name="GRÖUP5") == [key]
    lines = (await api("sessions/transcript", key=key))["part"]["lines"]
    assert [(line["kind"], line["name"], line["text"]) for line in lines[:2]] == [
        ("overheard", f"User{STRANGER}", "It flew off"),
        ("person", "Ben", "a plover"),
    ]


@pytest.mark.slow
async def test_a_specialist_s_run_has_its_own_agent_and_is_linked_with_its_parent(world, api):
    await world.start(agents={"scout": {"description": "Scouts."}})
    await world.serve()
    write = ToolCall("write_file", {"path": "a", "content": "café\nthé"})
    delegate = ToolCall("delegate", {"task": "Look", "agent": "scout"})
    await chat(world, "go", [delegate], [write], "Seen.", "Done.")

    (turn,) = (await api("sessions/turns", key=ANA))["items"]
    (task,) = (await api("turn", id=turn["id"]))["tasks"]
    (listed,) = (await api("sessions", name="look"))["items"]
    run = await api("turn", id=task["turn"])
    assert [each["agent"] for each in (task, listed, run["session"])] == ["scout"] * 3
    assert (run["parent"], listed["root"], task["status"]) == (turn["id"], ANA, "done")
    assert run["lines"][1]["text"] == "path: a\ncontent:\n  café\n  thé"


@pytest.mark.slow
async def test_a_job_s_run_links_to_the_turn_in_which_it_fell_due(world, api):
    job = ToolCall("schedule", {"action": "add", "every": "2h", "prompt": "Check the tide"})
    await chat(world, "Keep checking", [job], "I will.")
    await api(f"jobs/{(await api('jobs'))['items'][0]['id']}/run", "POST")
    await world.replies(2)
    await world.settled()
    (run,) = (await api("sessions", name="check the tide"))["items"]
    (turn,) = (await api("sessions/turns", key=run["key"]))["items"]
    parent = await api("turn", id=(await api("turn", id=turn["id"]))["parent"])
    assert [(task["kind"], task["turn"]) for task in parent["tasks"]] == [("job", turn["id"])]


@pytest.mark.slow
async def test_a_web_chat_is_listed_and_found_under_its_title(world, api):
    storage, key = world.gateway.storage, "agent:main:web:direct:main"
    await storage.web_chat.add("main", WebMessage("1", 1, "question", "hello"))
    await storage.traces.save("1", key, 1, [], failed=False)
    await storage.web_chat_list.rename("main", "Tide tables")
    (found,) = (await api("sessions", name="tables"))["items"]
    assert (found["key"], found["title"], found["channel"]) == (key, "Tide tables", "web chat")


def test_a_message_that_recorded_no_sender_is_headed_by_the_name_that_the_model_got():
    preface = prompts.preface(datetime.now(UTC), "Zoë, from next door", ["[a, from b]"], "guest")
    (line,) = lines_of([UserMessage("hi", "id", preface)], ())
    assert line.name == "Zoë, from next door"


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([("ok", None, False), ("overloaded", 0, False)], "price unknown"),
        ([("ok", 10**9, False), ("timeout", 10**9, True)], "$2.00 (1 estimated)"),
        ([("ok", 10**9, False), ("ok", None, False)], "$1.00 (1 of unknown price)"),
    ],
)
def test_a_turn_s_cost_marks_estimates_and_unknown_prices(calls, words):
    made = (Activity("model", "m", 0, 1, how, cost=cost, estimated=e) for how, cost, e in calls)
    assert cost_of_calls(list(made)) == words


@pytest.mark.slow
async def test_a_secret_in_the_trace_of_a_running_turn_is_masked(world, api):
    traces = world.gateway.intake.traces
    trace = traces.begin(Incoming("running", Address("telegram", "1"), "telegram:1", ""), 0)
    trace.session = ANA
    trace.spans.append(Span("agent", notes=[(f"sent {TOKEN}", f"bad key {TOKEN}")]))
    shown = await api("turn", id="running")
    await traces.end(trace)
    assert shown["turn"]["state"] == "running"
    assert shown["spans"][0]["notes"] == [["sent [secret]", "bad key [secret]"]]
