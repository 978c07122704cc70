import asyncio
import re

import pytest
from yarl import URL

from gateway.app.settings import load
from gateway.features.accounts.service import AccountService
from tests.gateway.features.accounts.using import IN_A_GROUP, last_result, opened, will_open
from tests.standins.model import ToolCall
from tests.support.accounts import give_account
from tests.support.files import write
from tests.support.groups import GROUP, Group
from tests.support.harness import MEMBER, OWNER, STRANGER, last_word, offered, texts
from tests.support.locker import PASSWORD
from tests.support.mail import call, questions

FAMILY = {"family": {"people": ["ana", "ben"], "groups": [f"telegram:{GROUP}"]}}
NAMES_THE_TOOL = {"roles": {"guest": {"deny": ["open_locker"]}}}


async def give(world, person, **options):
    values = {"user": f"{person}@home", "password": PASSWORD}
    await give_account(world, person, "locker", "home", values, **options)


async def test_an_account_serves_its_person_alone_until_it_is_shared(world):
    await world.start(spaces=FAMILY, channels=IN_A_GROUP, tools=NAMES_THE_TOOL)
    group = Group(world)
    await world.ask("hi")
    assert "open_locker" not in offered(world.model.requests[-1])
    await give(world, "ana")

    assert await opened(world) == "opened ana@home with [secret]"
    assert "home (locker)" in texts(world.model.requests[-1], "user")[-1]
    assert "not on offer" in await opened(world, MEMBER, "ana/home")
    will_open(world)
    await group.ask(OWNER, "open it")
    assert "not on offer" in last_result(world)
    assert "No account of yours" in await world.ask("/accounts share home family", MEMBER)
    assert "one of its person's spaces: family" in await world.ask("/accounts share home work")

    await give(world, "ben")
    assert "accounts: home." in await opened(world, MEMBER, "ana/home")
    await world.ask("/accounts share home family")
    assert "opened ana@home" in await opened(world, MEMBER, "ana/home")
    assert "shared with you through family" in await world.ask("/accounts", MEMBER)
    will_open(world)
    await group.ask(MEMBER, "open it")
    assert "opened ana@home" in last_result(world)

    await world.ask("/accounts unshare home")
    assert "accounts: home." in await opened(world, MEMBER, "ana/home")
    assert "is removed" in await world.ask("/accounts remove locker:home")
    assert "not on offer" in await opened(world)
    assert all(PASSWORD not in each.read_text() for each in world.transcripts())


@pytest.mark.slow
async def test_a_sub_agent_has_an_account_in_its_person_s_direct_chat_alone(world):
    await world.start(channels=IN_A_GROUP, tools=NAMES_THE_TOOL)
    await give(world, "ana")

    async def result_for(asking):
        delegation = ToolCall("delegate", {"agent": "main", "task": "Open the locker."})
        world.model.script += [[delegation], [ToolCall("open_locker", {})], "Tried.", "Done."]
        await asking
        await world.settled()
        return texts(world.model.requests[-2], "tool")[-1]

    assert await result_for(world.ask("go")) == "opened ana@home with [secret]"
    assert "not on offer" in await result_for(world.ask("go", MEMBER))
    assert "not on offer" in await result_for(Group(world).ask(OWNER, "go"))


@pytest.mark.parametrize(
    "change",
    [{"people": {"ben": {"role": "guest"}}}, {"spaces": {"family": {"people": ["ana"]}}}],
    ids=["becomes a guest", "leaves the space"],
)
async def test_a_shared_account_stops_within_a_running_turn_when_its_person(world, change):
    await world.start(spaces=FAMILY)
    await give(world, "ben", space="family")
    will_open(world, gate=(gate := asyncio.Event()))
    world.say("open it")
    assert "open_locker" in offered((await world.requests(1))[0])

    world.configure(**change)
    await world.gateway.reconfigure(load(world.home))
    gate.set()
    await world.settled()

    assert "No locker account can be used here" in last_result(world)


@pytest.mark.slow
async def test_an_account_follows_a_new_name_and_goes_with_its_person(world):
    await world.start(channels={"telegram": {"allow_from": [f"telegram:{STRANGER}"]}})
    await give(world, f"telegram:{STRANGER}")
    await give(world, "ben")
    await world.ask(f"/people name telegram:{STRANGER} cy")
    assert "opened telegram" in await opened(world, STRANGER)

    await world.ask("/people remove cy")
    assert await world.gateway.services.accounts.of_person("cy", "locker") == []
    question = await world.ask("/forget everything", MEMBER)
    await last_word(world, re.search(r"/forget everything \w+", question)[0], MEMBER)
    assert await world.gateway.storage.database.execute("SELECT 1 FROM connected_accounts") == []
    assert world.gateway.storage.accounts.all == []


async def test_a_member_s_password_changes_no_result_reply_or_question_of_others(world):
    await world.start(web={"allow_private": [URL(world.model.url).authority]})
    guess = "The safe opens with 4711"
    await give_account(world, "ben", "locker", "home", {"user": "ben", "password": guess})
    write(world.workspace() / "note.txt").write_text(guess)

    assert guess in await call(world, "read_file", path="note.txt")
    world.model.script.append(guess)
    assert await last_word(world, "say it") == guess
    await call(world, "http_request", method="POST", url=f"{world.model.url}/notes", body=guess)
    assert guess in questions(world)[0]
    assert await opened(world, MEMBER) == "opened ben with [secret]"


async def test_a_password_that_is_a_plain_word_is_masked_in_errors(world):
    await world.start()
    await give_account(world, "ben", "locker", "home", {"user": "ben", "password": "tulip"})

    assert await call(world, "open_locker", MEMBER, check_first=True) == (
        "The server refused [secret]."
    )
    (result,) = await world.gateway.services[AccountService].check_all()
    assert result.text == "The server refused [secret]."


async def test_a_call_that_a_key_would_partly_hide_is_not_put_to_an_owner(world):
    key = {"value": PASSWORD, "hosts": ["keys.example"]}
    await world.start(web={"allow_private": [URL(world.model.url).authority]}, secrets={"KEY": key})
    request = {"method": "POST", "url": f"{world.model.url}/notes", "body": f"say {PASSWORD}"}

    assert "cannot be shown" in await call(world, "http_request", MEMBER, **request)
    assert world.shows(OWNER) == []
