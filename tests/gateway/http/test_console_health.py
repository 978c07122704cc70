"""The routes of the console's Health page."""

import re

import pytest

from sessions.model.envelope import Address, File, RenderedMessage
from tests.gateway.features.scheduling import quiet
from tests.standins.model import Failure, ToolCall
from tests.support import plugins
from tests.support.console import api_as, chat
from tests.support.harness import MEMBER, OWNER, STRANGER, eventually


@pytest.mark.slow
async def test_a_key_in_cooldown_is_shown_and_waiting_strangers_are_counted(world, api):
    await chat(world, "hi", Failure(401))
    for stranger in (STRANGER, STRANGER + 1):
        await world.ask("hi", stranger)
    health = await api("health")
    assert health["keys"][0]["rests"][0]["reason"] == "key refused" and "'k1'" not in str(health)
    assert health["strangers"] == 2


def words_of(node):
    return node if isinstance(node, str) else "".join(map(words_of, node["children"]))


@pytest.mark.slow
async def test_an_approval_is_worded_as_in_the_chat_and_runs_the_call_once(world, api):
    await chat(world, "hi", "Hi.")
    await chat(world, "pay", [ToolCall("pay", {"whom": "ada"})], chat=MEMBER)
    (asked,) = (await api("health"))["approvals"]
    paragraphs = [words_of(each) for each in asked["body"]]
    assert paragraphs[:2] == ["For ben, I want to use the tool pay.", "whom: ada"]
    assert "\n\n".join(paragraphs) in world.shows()[-1]

    await api(f"approvals/{asked['id']}", "POST", body={"verdict": "once"})
    again = await api(f"approvals/{asked['id']}", "POST", 409, {"verdict": "once"})
    await quiet(world)
    assert "answered already" in again["detail"] and plugins.events(world, MEMBER) == ["pay ada"]


@pytest.mark.slow
async def test_a_request_that_is_for_a_member_to_answer_is_kept_from_the_console(world, api):
    await chat(world, "pay", [ToolCall("pay", {"whom": "myself"})], chat=MEMBER)
    request = re.search(r"/approve (\w+)", world.shows(MEMBER)[-1])[1]
    assert (await api("health"))["approvals"] == []
    await api(f"approvals/{request}", "POST", 404, {"verdict": "once"})


@pytest.mark.slow
async def test_a_reply_that_was_set_aside_is_sent_once_on_a_retry_unless_its_file_is_gone(
    world, api
):
    world.telegram.fail("sendmessage", 403, times=2)  # The reply, and the notice of its failure.
    await chat(world, "hi", "The tide is in.")
    outbox, address = world.gateway.storage.outbox, Address("telegram", "7")
    await outbox.commit("t", address, {"f": RenderedMessage("", "", file=File("a", b"x"))}, (), 0)
    await outbox.set_aside(await outbox.claim(address), "too large")
    file, words = (await api("undelivered"))["items"]
    assert words["text"] == "The tide is in." and world.shows() == []

    await api(f"undelivered/{words['seq']}/retry", "POST")
    await eventually(world.shows)
    await world.settled()
    for each in (words, file):
        await api(f"undelivered/{each['seq']}/retry", "POST", 404)
    assert world.shows() == ["The tide is in."] and (await api("undelivered"))["items"] == [file]


async def test_undelivered_replies_are_paged_and_a_dismissed_one_leaves_the_status(world, api):
    for text in ("One.", "Two.", "Three."):
        world.telegram.fail("sendmessage", 403, times=2)
        await chat(world, "hi", text)
    first = await api("undelivered", limit=2)
    rest = await api("undelivered", limit=2, cursor=first["next"])
    replies = first["items"] + rest["items"]
    assert [each["text"] for each in replies] == ["Three.", "Two.", "One."] and not rest["next"]
    assert replies[0]["recipient"] == "Ana in Telegram"
    assert "Undelivered replies: 3" in await world.ask("/status")

    for each in replies:
        await api(f"undelivered/{each['seq']}", "DELETE")
    await api(f"undelivered/{replies[0]['seq']}", "DELETE", 404)
    await api(f"undelivered/{replies[0]['seq']}/retry", "POST", 404)
    assert "Undelivered" not in await world.ask("/status")
    assert (await api("undelivered"))["items"] == []


@pytest.mark.slow
async def test_an_undelivered_link_is_shown_without_its_code(world, api):
    world.telegram.fail("sendmessage", 403, times=2)
    await chat(world, "/console", chat=MEMBER)
    (reply,) = (await api("undelivered"))["items"]
    assert "/login#..." in reply["text"] and not re.search("[0-9a-f]{48}", str(reply))


@pytest.mark.slow
async def test_an_owner_answers_their_own_requests_and_not_those_of_the_tokens_holder(
    world, with_plugin
):
    people = {"ana": {"ids": [f"telegram:{OWNER}"]}, "ben": {"role": "owner"}}
    people["ben"]["ids"] = [f"telegram:{MEMBER}", "terminal:owner"]
    await world.start(people=people)
    await world.serve()
    for person in (OWNER, MEMBER):
        await chat(world, "pay", [ToolCall("pay", {"whom": "myself"})], chat=person)
    hers, his = (re.search(r"/approve (\w+)", world.shows(each)[-1])[1] for each in (OWNER, MEMBER))
    async with api_as(world, OWNER) as ana:
        assert [each["id"] for each in (await ana("health"))["approvals"]] == [hers]
        await ana(f"approvals/{his}", "POST", 404, {"verdict": "once"})
        await ana(f"approvals/{hers}", "POST", body={"verdict": "once"})
    await quiet(world)
    assert (plugins.events(world, OWNER), plugins.events(world, MEMBER)) == (["pay myself"], [])
