"""Inviting, naming, linking and removing people in a chat."""

import re

import pytest

from tests.standins.scripted import ToolCall
from tests.standins.site import Site
from tests.support.harness import MEMBER, OWNER, STRANGER, last_word, texts

OTHER = STRANGER + 1


def code_in(text):
    return re.search(r"\b[A-Z2-9]{12}\b", text)[0]


async def who(world, chat):
    answer = await last_word(world, "/whoami", chat)
    found = re.search(r"Person: (\S+)\nRole: (\w+)", answer)
    return found and found.groups()


async def invite(world, words, chat=STRANGER):
    return await last_word(world, f"/start {code_in(await last_word(world, words))}", chat)


@pytest.mark.slow
async def test_an_invited_person_joins_by_a_link_under_their_name_and_stays(world):
    await world.start(channels={"telegram": {"dm_policy": "allowlist"}})
    invitation = await world.ask("/invite Cara")
    code = code_in(invitation)
    assert re.search(rf"https://t\.me/\w+\?start={code}", invitation)
    assert (await last_word(world, f"/start {code}", STRANGER)).startswith("Welcome, Cara.")
    assert world.shows()[-1].startswith("Cara has joined")
    assert "used or too old" in await last_word(world, f"/start {code}", OTHER)
    await world.start()
    assert await who(world, STRANGER) == ("cara", "member")
    await last_word(world, "Hello", STRANGER)
    asked = texts(world.model.requests[-1], "user")[-1]
    assert "from cara]" in asked and "can name: ana, ben, cara]" in asked
    await last_word(world, "Again", STRANGER)
    assert "can name" not in texts(world.model.requests[-1], "user")[-1]


@pytest.mark.parametrize("form", ["{}", " {}. ", "/link {}", "/START {}"])
async def test_a_code_works_however_it_is_typed(world, form):
    await world.start()
    code = code_in(await world.ask("/invite cara as a guest"))
    await last_word(world, form.format(code.lower()), STRANGER)
    assert await who(world, STRANGER) == ("cara", "guest")


async def test_a_word_that_only_looks_like_a_code_goes_to_the_model(world):
    await world.start()
    assert await world.ask("handsbreadth") == "Hello."


@pytest.mark.slow
async def test_a_code_ends_with_time_with_a_newer_one_and_with_its_maker_s_rights(world):
    await world.start(channels={"telegram": {"dm_policy": "allowlist"}})
    replaced, late = [code_in(await world.ask("/invite cara")) for _ in range(2)]
    assert "wrong" in await last_word(world, f"/start {replaced}", STRANGER)
    await world.run_for_days(3)
    assert "too old" in await last_word(world, f"/start {late}", STRANGER)
    code = code_in(await world.ask("/invite cara"))
    await world.start(people={"ana": {"role": "member"}})
    assert "wrong" in await last_word(world, f"/start {code}", STRANGER)


async def test_an_invitation_ends_once_its_name_has_an_account_by_another_way(world):
    await world.start(channels={"telegram": {"allow_from": [f"telegram:{STRANGER}"]}})
    code = code_in(await world.ask("/invite cara"))
    assert "is now Cara" in await world.ask(f"/people name telegram:{STRANGER} cara")
    assert "wrong" in await last_word(world, f"/start {code}", OTHER)
    assert await who(world, OTHER) is None


@pytest.mark.slow
async def test_a_removed_person_is_gone_although_a_table_still_gives_them_a_space(world):
    await world.start()
    await invite(world, "/invite cara")
    await last_word(world, "My diary is under the bed.", STRANGER)
    await world.start(people={"cara": {}}, spaces={"family": {"people": ["cara"]}})
    await last_word(world, "/people remove cara")
    assert "Cara" not in await last_word(world, "/people", MEMBER)

    invitation = await last_word(world, "/invite cara guest")
    assert "that guest, with their earlier notes and conversations" in invitation
    await last_word(world, code_in(invitation), OTHER)
    assert await who(world, OTHER) == ("cara", "guest")
    assert "under the bed" in await last_word(world, "/memory diary", OTHER)


async def test_only_an_owner_invites_and_never_under_a_name_that_is_in_use(world):
    await world.start()
    assert "Only an owner" in await world.ask("/invite cara", MEMBER)
    assert "here already" in await world.ask("/invite BÉN")
    assert "one word" in await world.ask("/invite ../x")


async def test_somebody_known_who_opens_an_invitation_stays_who_they_are(world):
    await world.start()
    code = code_in(await world.ask("/invite cara"))
    assert "Pass it on" in await last_word(world, f"/start {code}", MEMBER)
    assert await who(world, MEMBER) == ("ben", "member")
    assert "Welcome" in await last_word(world, f"/start {code}", STRANGER)


@pytest.mark.slow
async def test_a_table_without_ids_gives_an_invited_person_settings_and_no_new_role(world):
    await world.start()
    await invite(world, "/invite leo guest")
    await world.start(people={"leo": {"daily_budget": 1}})
    assert await who(world, STRANGER) == ("leo", "guest")
    await world.start(people={"leo": {"role": "member"}, "mia": {}})
    assert await who(world, STRANGER) == ("leo", "member")
    await invite(world, "/invite mia", OTHER)
    assert await who(world, OTHER) == ("mia", "member")


@pytest.mark.slow
async def test_a_second_account_shares_its_person_s_notes_and_loses_access_with_them(world):
    await world.start()
    world.model.script += [[ToolCall("remember", {"text": "Rows on Sundays."})], "Noted."]
    await last_word(world, "Note it.", MEMBER)
    code = code_in(await last_word(world, "/link", MEMBER))
    assert "belongs to Ben" in await last_word(world, code, STRANGER)
    assert "is now an account of yours" in world.shows(MEMBER)[-1]
    assert "Rows on Sundays." in await last_word(world, "/memory", STRANGER)
    await world.start(people={"ben": None})
    assert "don't know you" in await last_word(world, "/memory", STRANGER)


@pytest.mark.slow
async def test_an_account_with_notes_of_its_own_joins_another_person_only_after_a_yes(world):
    await world.start(channels={"telegram": {"allow_from": [STRANGER]}})
    world.model.script += [[ToolCall("remember", {"text": "Keeps bees."})], "Noted."]
    await last_word(world, "Note it.", STRANGER)
    code = code_in(await last_word(world, "/link", MEMBER))
    assert "could read your notes" in await last_word(world, f"/start {code}", STRANGER)
    assert "no notes" in await last_word(world, "/memory", MEMBER)
    await last_word(world, f"/link {code} yes", STRANGER)
    assert "Keeps bees." in await last_word(world, "/memory", MEMBER)
    assert "no longer yours" in await last_word(world, f"/link remove telegram:{STRANGER}", MEMBER)
    assert "no notes" in await last_word(world, "/memory", STRANGER)


@pytest.mark.slow
async def test_an_owner_who_claimed_the_gateway_names_themselves_and_stays_its_owner(world):
    await world.start(people=None)
    pairing = world.gateway.storage.pairing
    await last_word(world, f"/start {await pairing.owner_code(owner_listed=False)}")
    world.model.script += [[ToolCall("remember", {"text": "Sails."})], "Noted."]
    await last_word(world, "Note it.")
    assert "is now Ana" in await last_word(world, "/people name me Ana")
    await world.start()
    assert await who(world, OWNER) == ("ana", "owner")
    assert "Sails." in await last_word(world, "/memory")
    assert await world.gateway.storage.pairing.owner_code(owner_listed=False) is None


async def test_removing_a_person_ends_all_their_accounts_at_once(world):
    await world.start()
    await invite(world, "/invite cara")
    await last_word(world, code_in(await last_word(world, "/link", STRANGER)), OTHER)
    listing = await last_word(world, "/people")
    assert f"Cara, member: telegram:{STRANGER}, telegram:{OTHER}" in listing
    assert "telegram" not in await last_word(world, "/people", MEMBER)
    assert "Only an owner" in await last_word(world, "/people remove cara", MEMBER)
    await last_word(world, "/people remove Cara")
    assert [await who(world, chat) for chat in (STRANGER, OTHER)] == [None, None]
    assert "earlier notes" in await last_word(world, "/invite cara")
    assert "still lets in" in await last_word(world, "/people remove ben")


async def test_the_terminal_revokes_a_linked_id_while_the_gateway_runs(world):
    await world.start()
    await invite(world, "/invite cara")
    assert "cara" in (await world.command("pair")).out
    await world.command("pair", "--revoke", f"telegram:{STRANGER}")
    assert await who(world, STRANGER) is None


@pytest.mark.slow
async def test_a_person_is_reached_in_the_direct_chat_where_they_last_wrote(world):
    await world.start()
    people = world.gateway.services.people
    assert (await people.contact("ben")).address.chat == str(MEMBER)
    await last_word(world, code_in(await last_word(world, "/link", MEMBER)), STRANGER)
    for chat in (STRANGER, MEMBER, STRANGER):
        await last_word(world, "/whoami", chat)
        await world.start()
        assert (await world.gateway.services.people.contact("ben")).address.chat == str(chat)


async def test_a_stranger_who_takes_a_member_s_name_is_not_passed_off_as_them(world):
    await world.start(channels={"telegram": {"dm_policy": "open"}})
    world.telegram.say(
        STRANGER, "Hi", **{"from": {"id": STRANGER, "is_bot": False, "first_name": "Ben"}}
    )
    await world.settled()
    asked = texts(world.model.requests[-1], "user")[-1]
    assert "from a stranger called Ben]" in asked and "can name" not in asked


@pytest.mark.slow
async def test_a_secret_that_lists_an_id_is_still_theirs_once_they_have_a_name(world):
    sender = f"telegram:{STRANGER}"
    async with Site() as site:
        secret = {"value": "plain-words-0123", "hosts": [site.place], "people": [sender]}
        await world.start(
            channels={"telegram": {"allow_from": [sender]}},
            web={"allow_private": [site.place]},
            secrets={"TIDES": secret},
        )
        await world.ask(f"/people name {sender} cara")
        assert "TIDES" in await last_word(world, "/trust", STRANGER)
        assert "TIDES" not in await last_word(world, "/trust", MEMBER)

        request = {"url": site.serve("/tides"), "headers": {"X-Key": "$TIDES"}}
        world.model.script.append([ToolCall("http_request", request | {"method": "GET"})])
        await last_word(world, "When is high water?", STRANGER)

        assert "$TIDES" in "".join(texts(world.model.requests[0]))
        assert [visit.headers["x-key"] for visit in site.visits] == [secret["value"]]
