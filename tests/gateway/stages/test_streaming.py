"""What the chat shows while the agent runs."""

import asyncio
import time
from itertools import pairwise

import pytest

from gateway.delivery.service import TYPING_DELAY
from tests.standins.model import Answer, ToolCall
from tests.support.harness import OWNER, eventually, texts

FIRST = "First paragraph. " * 40 + "\n\n"


def streaming(mode):
    return {"telegram": {"streaming": mode}}


@pytest.fixture(autouse=True)
def previews_are_messages(world):
    world.telegram.refuse_drafts = True


def calls(world, *methods):
    return [call for call in world.telegram.calls if call.method in methods]


async def previewing(world, answer):
    gate = asyncio.Event()
    world.model.script.appendleft(Answer(**answer, gate=gate))
    world.say("go")
    await world.replies(1)
    return gate


@pytest.mark.slow
async def test_typing_shows_until_the_answer_and_nothing_else_does(world):
    await world.start()
    gate = asyncio.Event()
    world.model.script.append(Answer("The tide is in.", gate=gate))
    world.say("go")
    await eventually(lambda: calls(world, "sendchataction"))
    gate.set()
    await world.replies(1)
    assert [seen.text for seen in world.telegram.chats[OWNER].sightings] == ["The tide is in."]


@pytest.mark.slow
async def test_off_shows_nothing_but_the_answer(world):
    await world.start(channels=streaming("off"))
    world.model.script.append(Answer("The tide is in.", delay=0.6))
    await world.ask("go")
    assert calls(world, "sendchataction") == []


@pytest.mark.slow
async def test_a_preview_turns_into_the_answer(world):
    await world.start(channels=streaming("preview"))
    gate = await previewing(world, {"text": "The **tide** is in."})
    assert world.shows() == ["The tide is in.…"]
    gate.set()
    await world.settled()
    assert world.shows() == ["The tide is in."]
    assert len(calls(world, "sendmessage")) == 1


async def test_a_preview_that_overflows_a_message_still_ends_in_an_ellipsis(world):
    await world.start(channels=streaming("preview"))
    world.model.chunks = 1
    paragraph = "🌊 " * 500  # Telegram counts each wave as two characters.
    gate = await previewing(world, {"text": f"{paragraph}\n\n" * 4})
    (preview,) = world.shows()
    gate.set()
    await world.settled()

    assert preview.endswith("…") and preview.count("🌊") >= 500
    assert "".join(world.shows()).count("🌊") == 2000


@pytest.mark.slow
async def test_a_preview_that_goes_away_by_itself_is_followed_by_the_answer(world):
    world.telegram.refuse_drafts = False
    await world.start(channels=streaming("preview"))
    gate = asyncio.Event()
    world.model.script.append(Answer("The tide is in.", gate=gate))
    world.say("go")
    await eventually(lambda: calls(world, "sendmessagedraft"))
    assert world.shows() == []
    gate.set()
    await world.settled()
    assert world.shows() == ["The tide is in."] and not calls(world, "editmessagetext")


@pytest.mark.slow
async def test_previews_are_paced_and_the_newest_wins(world):
    await world.start(channels=streaming("preview"))
    world.model.chunks, world.model.chunk_delay = 60, 0.05
    world.model.script.append("word. " * 60)
    world.say("go")
    await world.settled()
    *previews, _ = calls(world, "sendmessage", "editmessagetext")
    assert len(previews) >= 2
    assert all(later.at - earlier.at >= 0.95 for earlier, later in pairwise(previews))
    assert world.shows() == [("word. " * 60).strip()]


@pytest.mark.slow
async def test_a_failed_model_s_preview_is_replaced_by_the_fallback_s_answer(world):
    await world.start(channels=streaming("preview"), models={"fallbacks": ["acme/small"]})
    world.model.script.append("Ebb.")
    gate = await previewing(world, {"text": "Half of it, ", "breaks": True})
    gate.set()
    await world.settled()
    (reply,) = world.shows()
    assert reply.endswith("Ebb.") and "Half" not in reply


@pytest.mark.parametrize("drafts", [False, True], ids=["in a message", "in a draft"])
@pytest.mark.slow
async def test_stop_keeps_what_was_shown_in_the_chat_and_the_history(world, drafts):
    world.telegram.refuse_drafts = not drafts
    await world.start(channels=streaming("preview"))
    world.model.script.append(Answer("Half of it, ", gate=asyncio.Event()))
    world.say("go")
    await eventually(lambda: world.shows() or calls(world, "sendmessagedraft"))
    world.say("/stop")
    await world.settled()
    assert world.shows() == ["Half of it,\n\n(Stopped here.)", "Stopped."]

    await world.start()
    await world.ask("And the rest?")
    *_, kept, mark, _question = texts(world.model.requests[-1])
    assert kept.strip() == "Half of it," and "The person stopped that request" in mark


@pytest.mark.slow
async def test_an_interrupted_answer_keeps_what_was_shown(world):
    await world.start(channels=streaming("preview"), queue={"mode": "interrupt"})
    await previewing(world, {"text": "Try:\n```sh\nls -l\n"})
    world.say("mk000001")
    await world.settled()
    kept, answer = world.telegram.chats[OWNER].messages.values()
    assert (kept.text, answer.text) == ("Try:\n\nls -l\n\n(Stopped here.)", "echo mk000001")


@pytest.mark.slow
async def test_a_stopped_answer_does_not_end_in_the_start_of_a_secret(world):
    key = "sk-test-0123456789abcdef"
    await world.start(channels=streaming("preview"), providers={"acme": {"api_keys": [key]}})
    await previewing(world, {"text": f"It is {key[:-3]}"})
    world.say("/stop")
    await world.settled()
    assert world.shows()[0] == "It is\n\n(Stopped here.)"


async def test_blocks_that_were_sent_are_marked_as_stopped_and_stay_in_order(world):
    await world.start(channels=streaming("blocks"))
    await previewing(world, {"text": f"{FIRST}Second\n"})
    world.say("/stop")
    await world.settled()
    assert world.shows() == [FIRST.strip(), "(Stopped here.)", "Stopped."]
    await world.ask("And the rest?")
    *_, kept, mark, _question = texts(world.model.requests[-1])
    assert kept.strip() == FIRST.strip() and "The person stopped that request" in mark


@pytest.mark.slow
async def test_an_answer_whose_preview_was_deleted_is_sent_anew(world):
    await world.start(channels=streaming("preview"))
    gate = await previewing(world, {"text": "The tide is in."})
    world.telegram.chats[OWNER].messages.clear()
    gate.set()
    assert await world.replies(1) == ["The tide is in."]


@pytest.mark.slow
async def test_a_preview_never_shows_the_start_of_a_secret(world):
    key = "sk-test-0123456789abcdef"
    await world.start(channels=streaming("preview"), providers={"acme": {"api_keys": [key]}})
    gate = await previewing(world, {"text": f"It is {key}, again {key[:-3]}"})
    assert world.shows() == ["It is [secret], again …"]
    gate.set()


@pytest.mark.slow
async def test_a_dead_channel_does_not_hold_the_lane(world):
    await world.start(channels=streaming("preview"), queue={"mode": "followup"})
    world.telegram.stall_after_accepting(1)
    gate = await previewing(world, {"text": "The tide is in."})
    world.say("next")
    gate.set()
    await world.requests(2)
    assert world.shows() == ["The tide is in.…"]


@pytest.mark.slow
async def test_finished_blocks_go_out_while_the_model_writes(world):
    await world.start(channels=streaming("blocks"))
    gate = await previewing(world, {"text": f"{FIRST}Second paragraph."})
    assert world.shows() == [FIRST.strip()]
    gate.set()
    await world.settled()
    assert world.shows() == [FIRST.strip(), "Second paragraph."]
    await world.ask("thanks")
    assert texts(world.model.requests[-1], "assistant") == [f"{FIRST}Second paragraph."]


@pytest.mark.slow
async def test_a_block_is_sent_as_soon_as_the_next_paragraph_begins(world):
    await world.start(channels=streaming("blocks"))
    world.model.chunks, world.model.chunk_delay = len(FIRST) + 7, 0.001
    gate = await previewing(world, {"text": f"{FIRST}Second."})
    assert world.shows() == [FIRST.strip()]
    gate.set()


async def test_after_a_broken_stream_the_next_model_continues_behind_the_sent_block(world):
    await world.start(channels=streaming("blocks"), models={"fallbacks": ["acme/small"]})
    world.model.script += [Answer(f"{FIRST}Lost wor", breaks=True), "Second paragraph."]
    world.say("go")
    await world.settled()
    first, second = world.shows()
    assert first == FIRST.strip() and second.endswith(")\n\nSecond paragraph.")
    assert texts(world.model.requests[-1], "assistant") == [FIRST]


async def test_verbose_reports_each_tool(world):
    await world.start()
    world.model.script += [[ToolCall("list_files"), ToolCall("read_file", {"path": "x"})], "Done."]
    world.say("/verbose on look")
    listed, failed, done = await world.replies(3)
    assert listed.startswith("list_files: ok,") and "empty" not in listed
    assert "failed" in failed and "x does not exist" in failed
    assert done == "Done."


async def test_a_step_keeps_its_letters_and_line_breaks_and_says_when_it_is_cut(world):
    await world.start()
    write = ToolCall("write_file", {"path": "café", "content": "one\ntwo\n" * 500})
    world.model.script += [[write], [ToolCall("read_file", {"path": "café"})], "Done."]
    world.say("/verbose full look")
    written, read, _ = await world.replies(3)
    assert written.startswith("write_file path: café, content: one two one")
    assert read.startswith("read_file path: café: ok")
    assert "one\ntwo\n" * 40 in read and "characters left out" in read


async def test_reasoning_is_shown_only_when_asked_for(world):
    await world.start()
    world.model.script += [Answer("Yes.", thinking="Let me see.")] * 2
    world.say("is it?")
    world.say("/reasoning on is it?")
    assert await world.replies(3) == ["Yes.", "Let me see.", "Yes."]


async def test_reasoning_can_stream_into_the_preview(world):
    await world.start(channels=streaming("preview"))
    gate = asyncio.Event()
    world.model.script.append(Answer(thinking="Let me see.", gate=gate))
    assert await world.ask("/reasoning stream is it?") == "Let me see.…"
    gate.set()


@pytest.mark.slow
async def test_typing_indicators_are_paced_over_all_chats(world):
    await world.start(channels={"telegram": {"dm_policy": "open"}})
    gate = asyncio.Event()
    world.model.respond = lambda _: Answer("Done.", gate=gate)
    earliest = time.monotonic() + TYPING_DELAY
    for chat in range(1, 51):
        world.say("go", chat)
    await world.requests(50)
    await asyncio.sleep(0.4)  # Unpaced, every chat would have its indicator by now.
    await eventually(lambda: len(calls(world, "sendchataction")) >= 20)
    signs = calls(world, "sendchataction")
    gate.set()
    # The first sign can arrive late, so the time counts from when it could first be sent.
    assert 20 <= len(signs) <= 21 + 20 * (signs[-1].at - earliest)
