"""Caps, judged by the provider's own bill, and the reports of what was spent."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from tests.agents.media.samples import silence
from tests.standins.billing import Billing
from tests.standins.model import Answer, Failure, ToolCall
from tests.support.console import charge
from tests.support.harness import MEMBER, OWNER, STRANGER, eventually, last_word
from tests.support.spending import CENT, PRICES, limits, spent


@pytest.fixture
async def paid(world):
    """The default model, at a cent for 100 tokens of output. Its answers cost ten cents."""
    async with Billing(0, 100) as model:
        model.writes = 10 * CENT
        world.configure(
            providers={"acme": {"base_url": f"{model.url}/v1", "api_keys": ["k1", "k2"]}},
            models={"catalog": {"acme/big": PRICES}},
        )
        yield model


def set_clock(world, *moment):
    world.skipped += datetime(*moment, tzinfo=UTC).timestamp() - world.clock()


@pytest.mark.slow
async def test_the_last_answer_is_as_long_as_the_cap_affords_and_then_only_commands_work(
    world, paid
):
    await world.start(budgets={"daily": 0.25})
    for _ in range(3):
        await world.tell("hi")
    assert limits(paid) == [25 * CENT, 15 * CENT, 5 * CENT]

    reply = await world.ask("hi")
    assert "daily spending cap of $0.25 is used up" in reply and "budgets.daily" in reply
    assert paid.bill == pytest.approx(0.25)
    assert "Overall daily cap: $0.25 of $0.25" in await world.ask("/usage")

    await world.start(budgets={"daily": 1})
    assert await world.ask("hi") == "Hello."
    assert paid.requests[-1].key == "k1"  # No key was put in cooldown.


@pytest.mark.slow
async def test_one_person_s_cap_leaves_the_others_alone_and_can_be_their_own(world, paid):
    await world.start(budgets={"per_person_daily": 0.1}, people={"ana": {"daily_budget": 5}})
    await world.ask("hi", MEMBER)
    await world.settled()
    assert "your daily spending cap of $0.10 is used up" in await world.ask("hi", MEMBER)
    assert (await world.replies(1))[0].startswith("Ben has used up their daily budget of $0.10.")
    assert [await world.ask("hi"), await world.ask("hi")] == ["Hello.", "Hello."]


@pytest.mark.slow
async def test_what_somebody_spent_before_they_had_a_name_counts_against_their_cap(world, paid):
    admitted = {"telegram": {"allow_from": [f"telegram:{STRANGER}"]}}
    await world.start(budgets={"per_person_daily": 0.1}, channels=admitted)
    await last_word(world, "hi", STRANGER)
    assert "is now Cara" in await last_word(world, f"/people name telegram:{STRANGER} cara")

    usage = await last_word(world, "/usage", STRANGER)
    assert "Today: $0.10" in usage and "Own daily cap: $0.10 of $0.10" in usage
    assert "cap of $0.10 is used up" in await last_word(world, "hi", STRANGER)
    assert paid.bill == pytest.approx(0.1)

    await charge(world, "cara", "acme/big", 0.2)
    assert "cara: 2 calls" in await last_word(world, "/usage", OWNER)
    report = json.loads((await world.command("usage", "--json")).out)
    assert [(row["person"], row["cost"]) for row in report["rows"]] == [("cara", 0.3)]


@pytest.mark.parametrize(
    ("cap", "day"), [("daily", 14), ("monthly", 31), ("per_person_monthly", 31)]
)
async def test_a_cap_starts_afresh_at_the_owner_s_midnight(world, paid, cap, day):
    await world.start(budgets={cap: 0.1}, timezone="Asia/Tokyo")
    set_clock(world, 2031, 3, 14, 1)
    await world.tell("hi")
    set_clock(world, 2031, 3, day, 14, 59)
    assert "used up" in await world.tell("hi")
    set_clock(world, 2031, 3, day, 15, 1)
    await world.tell("hi")
    assert len(paid.requests) == 2


@pytest.mark.slow
async def test_sender_and_owner_are_warned_once_at_four_fifths_and_the_owner_told_of_the_end(
    world, paid
):
    await world.start(budgets={"monthly": 1})
    await world.ask("/help")
    for count in range(1, 13):
        world.say("hi", MEMBER)
        await world.settled()
        assert len(world.shows()) == 1 + (count >= 8) + (count >= 11)
    warning = "Warning: 80% of the shared monthly spending cap is spent ($0.80 of $1.00)."
    assert world.shows()[1].startswith(warning) and world.shows(MEMBER)[8].startswith(warning)
    assert "Model calls are being refused" in world.shows()[2]
    assert len(world.shows(MEMBER)) == 13


async def test_a_call_that_only_another_s_reservation_blocks_waits_and_is_not_cut_short(
    world, paid
):
    await world.start(budgets={"daily": 0.5})
    gate = asyncio.Event()
    paid.script.append(Answer("Slow.", gate=gate))
    world.say("hi", MEMBER)
    await eventually(lambda: paid.requests)
    world.say("mk000001")
    running = world.gateway.intake.traces.running
    await eventually(lambda: [trace.spans[-1].stage for trace in running] == ["delivery"] * 2)
    await world.ask("/trace")
    assert len(paid.requests) == 1
    gate.set()
    await world.settled()
    assert world.shows()[-1] == "echo mk000001" and limits(paid) == [50 * CENT, 40 * CENT]
    assert "of waiting for other calls" in await world.ask("/trace")


@pytest.mark.slow
async def test_a_hundred_turns_and_a_kill_among_them_stay_under_the_cap(world):
    chats, gate = range(2000, 2100), asyncio.Event()
    entry = {"input_price": 10, "output_price": 100, "max_output_tokens": 10 * CENT}
    async with Billing(10, 100) as model:
        model.respond = lambda _: Answer("Hi.", gate=gate if len(model.requests) > 10 else None)
        await world.spawn(
            providers={"acme": {"base_url": f"{model.url}/v1"}},
            models={"catalog": {"acme/big": entry}},
            budgets={"daily": 5},
            queue={"max_concurrent_runs": 100},
            channels={"telegram": {"dm_policy": "open"}},
        )
        for chat in chats:
            world.say("hi", chat)
        # Calls that are reserved but unsent at the kill are forfeited, and never billed.
        await eventually(lambda: len(model.requests) >= 35)
        await world.kill()
        gate.set()
        await world.start()
        await eventually(lambda: all(world.shows(chat) for chat in chats))
        await world.settled()

    assert 3.5 < model.bill <= await spent(world) <= 5
    assert sum("spending cap of" in world.shows(chat)[0] for chat in chats) > 50


@pytest.mark.parametrize("failure", [Failure(401), Failure(400), Failure(503)])
async def test_a_refused_call_is_free(world, paid, failure):
    await world.start(
        budgets={"daily": 100},
        providers={"ollama": {"base_url": f"{world.model.url}/v1", "api_keys": []}},
        models={"fallbacks": ["ollama/x"]},
    )
    paid.failures.append(failure)
    await world.ask("hi")
    assert paid.requests and await spent(world) == 0


@pytest.mark.parametrize("ending", ["breaks", "times out", "is stopped"])
@pytest.mark.slow
async def test_a_call_that_never_reports_its_usage_cannot_pass_the_cap(world, paid, ending):
    paid.writes = None
    await world.start(budgets={"daily": 0.5}, providers={"acme": {"timeout_s": 0.5}})
    broken = Answer(calls=[ToolCall("write_file", {"path": "a", "content": "x" * 99})], breaks=True)
    paid.script.append(broken if ending == "breaks" else Answer(delay=600))
    world.say("hi")
    if ending == "is stopped":
        await eventually(lambda: paid.requests)
        await world.ask("/stop")
    await world.settled()
    assert "used up" in await world.ask("again")
    assert paid.bill == await spent(world) == 0.5
    assert "1 estimated" in await world.ask("/usage")


async def test_a_summary_is_refused_rather_than_cut_short_by_a_cap(world, paid):
    await world.start(budgets={"daily": 0.15})
    await world.ask("hi")
    assert "too little left" in await world.ask("/compact")
    assert len(paid.requests) == 1


async def test_a_server_that_reports_no_usage_is_not_taken_for_free(world, paid):
    paid.reports_usage = False
    paid.script.append("x" * 1000)
    await world.start()
    await world.ask("hi")
    assert await spent(world) >= 0.1


async def test_every_step_summary_and_classification_is_counted(world, paid):
    routing = {"small": "acme/big", "classifier": "acme/big"}
    await world.start(budgets={"daily": 100}, models={"routing": routing})
    paid.script += ["hard", [ToolCall("list_files")], "Empty.", "A summary."]
    await world.ask("hi")
    assert "Summarised" in await world.ask("/compact")
    assert len(paid.requests) == 4 and await spent(world) == pytest.approx(paid.bill)


async def test_the_silent_turn_before_a_compaction_is_counted(world, paid):
    await world.start(budgets={"daily": 100})
    paid.script.append(Answer("Long.", input_tokens=95_000))
    await world.ask("hi")
    await world.ask("hi")
    assert len(paid.requests) == 3 and await spent(world) == pytest.approx(0.3)


@pytest.mark.slow
async def test_a_voice_note_is_counted_and_at_the_cap_is_not_uploaded(world, paid):
    ears = {"catalog": {"acme/ears": {"minute_price": 6}}}
    await world.start(budgets={"daily": 1.5}, models=ears, media={"transcription": "acme/ears"})
    for _ in range(2):
        note = world.telegram.offer_file("n.wav", "audio/wav", silence(0.2), kind="voice")
        world.telegram.say(OWNER, "", **note)
        await world.settled()
    assert len(paid.uploads) == 1 and await spent(world) == pytest.approx(1.1)
    assert "spending cap of $1.50 has too little left" in world.shows()[-1]


@pytest.mark.slow
async def test_an_unknown_price_shows_as_unknown_and_under_a_cap_names_the_key(world):
    await world.start()
    await world.ask("hi")
    for report in (await world.ask("/usage"), await world.ask("/trace")):
        assert "$" not in report
    assert "price unknown" in await world.ask("/usage")

    await world.start(budgets={"monthly": 10})
    assert 'models.catalog."acme/big".input_price' in await world.ask("hi")
    assert len(world.model.requests) == 1

    await world.start(models={"catalog": {"acme/big": PRICES}})
    assert 'models.catalog."acme/small".input_price' in await world.ask("/fast hi")


async def test_at_the_cap_a_free_fallback_answers(world, paid):
    await world.start(
        budgets={"daily": 0},
        providers={"ollama": {"base_url": f"{world.model.url}/v1"}},
        models={"fallbacks": ["ollama/qwen3"]},
    )
    assert await world.ask("hi") == (
        "(ollama/qwen3 is answering, since acme/big failed (over a spending cap).)\n\nHello."
    )
    assert paid.requests == [] and limits(world.model) == [None]


async def test_a_model_that_takes_no_output_limit_must_fit_the_cap_at_its_longest(world, paid):
    await world.start(budgets={"daily": 1})
    refusal = Failure(400, message="Unknown parameter: max_tokens or max_completion_tokens")
    paid.respond = lambda request: refusal if b'"max_' in request.raw else None
    assert "has too little left" in await world.ask("hi")
    assert paid.bill == 0


@pytest.mark.slow
async def test_usage_is_reported_by_person_model_and_day_but_only_their_own_to_a_member(
    world, paid
):
    await world.start()
    for chat, text in ((OWNER, "hi"), (MEMBER, "hi"), (MEMBER, "hi"), (MEMBER, "/fast hi")):
        await world.ask(text, chat)

    everybody, own = await world.ask("/usage"), await world.ask("/usage", MEMBER)
    today = str(datetime.now(UTC).date())
    assert "ana: 1 call" in everybody and "ben: 3 calls" in everybody
    assert "acme/big: 3 calls" in everybody and f"{today}: 4 calls" in everybody
    assert "ana" not in await world.ask("/usage ben") and "Only" in await world.ask(
        "/usage ana", MEMBER
    )
    assert "ana" not in own and "$0.20 (1 of unknown price)" in own

    report = json.loads((await world.command("usage", "--json")).out)
    assert [(r["day"], r["person"], r["model"], r["cost"]) for r in report["rows"]] == [
        (today, "ana", "acme/big", 0.1),
        (today, "ben", "acme/big", 0.2),
        (today, "ben", "acme/small", None),
    ]
    table = (await world.command("usage", "--by", "model")).out.splitlines()
    assert table[1].startswith("acme/big") and table[1].endswith("$0.30")
    assert table[2].endswith("price unknown")


async def test_moving_resets_no_cap_and_its_end_is_told_on_the_person_s_clock(world, paid):
    await world.start(budgets={"per_person_daily": 0.1, "monthly": 9})
    set_clock(world, 2031, 3, 14, 20)
    await world.ask("hi", MEMBER)
    await world.settled()
    await world.ask("/timezone Tokyo", MEMBER)
    assert "starts afresh at 09:00 your time" in await world.ask("hi", MEMBER)
    await world.ask("/timezone Lima", MEMBER)
    assert "afresh on 31 March at 19:00 your time" in await world.ask("/usage", MEMBER)
    assert len(paid.requests) == 1
