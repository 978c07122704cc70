import asyncio
import time
from dataclasses import replace
from itertools import count

import pytest

from channels.contract import Rejected, SendOutcome, TooLarge, TryLater, Uncertain
from channels.discord.spec import SPEC
from sessions.model.envelope import Address, Button, File, RenderedMessage, Voice
from tests.platforms.discord import Bot
from tests.standins.discord import BOT, GENERAL, Discord, Fault, buttons_of

HERE = Address("discord", GENERAL)
HELLO = RenderedMessage("hello", "hello")
KEY, OTHER_KEY = "k" * 24, "o" * 24
CREATE = r"POST /channels/\d+/messages"
NOTES = ("notes.txt", "text/plain; charset=utf-8", b"High tide at noon.")


@pytest.fixture
async def bot(tmp_path):
    async with Bot.open(tmp_path) as bot:
        yield bot


async def test_it_sends_without_receiving_and_logs_in_once(bot):
    thread = bot.server.open_thread()
    await asyncio.gather(
        bot.channel.send(HERE, HELLO, KEY),
        bot.channel.send(replace(HERE, thread=thread), RenderedMessage("in", "in"), OTHER_KEY),
        bot.channel.typing(replace(HERE, thread=thread)),
    )
    assert (bot.server.shows(GENERAL), bot.server.shows(thread)) == (["hello"], ["in"])
    assert bot.server.count(f"POST /channels/{thread}/typing") == 1
    assert bot.server.count("GET /users/@me") == 1 and not bot.server.identifies


async def test_a_preview_is_edited_into_the_reply_and_neither_pings(bot):
    (first,), (last,) = bot.channel.render("@everyone"), bot.channel.render("`<@1> <@&2>` @here")
    shown = await bot.channel.preview(HERE, first, KEY, None)
    assert await bot.channel.preview(HERE, last, KEY, shown) == shown
    await bot.channel.edit(HERE, shown, replace(last, buttons=(Button("Yes", "yes"),)))
    (message,) = bot.server.sent(GENERAL)
    assert bot.server.shows(GENERAL) == ["<@1> <@&2> @here"] and len(buttons_of(message)) == 1
    assert not bot.server.pings


async def test_a_second_preview_with_the_same_key_leaves_the_finished_one_alone(bot):
    first = await bot.channel.preview(HERE, HELLO, KEY, None)
    assert await bot.channel.preview(HERE, HELLO, KEY, None) != first


async def test_a_deleted_message_can_be_deleted_but_not_edited(bot):
    shown = await bot.channel.send(HERE, HELLO, KEY)
    await bot.channel.delete(HERE, shown)
    await bot.channel.delete(HERE, shown)
    with pytest.raises(Rejected, match="Unknown Message"):
        await bot.channel.edit(HERE, shown, HELLO)


async def test_all_the_buttons_fit_even_with_long_labels_and_equal_texts(bot):
    buttons = (Button("x" * 90, "y" * 64),) * SPEC.capabilities.buttons
    await bot.channel.send(HERE, replace(HELLO, buttons=buttons), KEY)
    assert len(buttons_of(bot.server.sent(GENERAL)[0])) == 25


async def test_refused_markup_is_resent_as_text(bot):
    await bot.channel.send(HERE, RenderedMessage("x" * 2001, "2*3*4"), KEY)
    assert bot.server.shows(GENERAL) == ["2*3*4"]


@pytest.mark.parametrize(
    ("status", "body", "failure", "words"),
    [
        (403, {"code": 50013, "message": "Missing Permissions"}, Rejected, "Give the bot Send"),
        (403, {"code": 50007, "message": "Cannot send"}, Rejected, "blocked"),
        (413, None, Rejected, "too large"),
        (401, {"code": 0}, TryLater, "token"),
        (403, None, TryLater, "proxy"),
        (302, None, TryLater, "api_url"),
        (429, None, TryLater, "rate limit"),
        (503, None, TryLater, "503"),
        (502, None, Uncertain, "502"),
        (200, None, Uncertain, "not Discord's"),
        (200, {}, Uncertain, "no message"),
    ],
)
async def test_a_failure_is_reported_honestly_after_one_attempt(bot, status, body, failure, words):
    bot.server.faults.append(Fault(CREATE, status, body))
    with pytest.raises(failure, match=words):
        await bot.channel.send(HERE, HELLO, KEY)
    assert bot.server.count(CREATE) == 1
    await bot.channel.send(HERE, HELLO, KEY)
    assert bot.server.shows(GENERAL) == ["hello"]


async def test_sends_keep_within_the_rate_bucket_that_discord_announces(bot):
    bot.server.pace = 0.02
    for letter in "abc":
        await bot.channel.send(HERE, HELLO, letter * 24)
    assert len(bot.server.shows(GENERAL)) == 3 and not bot.server.refused


async def test_a_call_that_is_cancelled_at_any_moment_holds_up_no_later_one(bot):
    for passes in count():
        call = asyncio.create_task(bot.channel.typing(HERE))
        for _ in range(passes):
            await asyncio.sleep(0)
        was_running = call.cancel()
        await asyncio.wait([call])
        await bot.channel.typing(HERE)
        if not was_running:
            break
    assert passes > 3 and call.result() is None


async def test_a_global_rate_limit_holds_back_every_chat(bot):
    bot.server.faults.append(Fault(CREATE, 429, {"retry_after": 500.5, "global": True}))
    for address in (HERE, Address("discord", bot.server.direct(1))):
        with pytest.raises(TryLater) as refusal:
            await bot.channel.send(address, HELLO, KEY)
        assert 400 < refusal.value.retry_after <= 500.5
    assert bot.server.count(CREATE) == 1


async def test_sending_recovers_from_an_outage_at_login(bot):
    await bot.server.go_down()
    with pytest.raises(TryLater, match="cannot be reached"):
        await bot.channel.send(HERE, HELLO, KEY)
    await bot.server.come_back()
    await bot.channel.send(HERE, HELLO, KEY)
    assert bot.server.shows(GENERAL) == ["hello"]


async def test_a_send_that_landed_unanswered_is_repeated_without_a_copy_after_a_restart(bot):
    channel, since = await bot.make(transfer=0.2), time.time()
    rendered = replace(HELLO, file=File("a.txt", b"a"))
    bot.server.faults.append(Fault(CREATE, lands=True))
    with pytest.raises(Uncertain):
        await channel.send(HERE, rendered, KEY)
    channel = await bot.make()
    assert await channel.reconcile(HERE, KEY, since) is SendOutcome.SAFE_TO_REPEAT
    sent = await channel.send(HERE, rendered, KEY)
    assert [message["id"] for message in bot.server.sent(GENERAL)] == [sent]


async def test_once_the_nonce_is_forgotten_only_the_bots_silence_makes_a_repeat_safe(bot):
    async def outcome():
        return await bot.channel.reconcile(HERE, KEY, time.time() - 3600)

    assert await outcome() is SendOutcome.UNKNOWN  # as when the bot may not read history
    bot.server.say(BOT, "long before", GENERAL, bot=True, ago=7200)
    bot.server.say(1, "since", GENERAL, ago=3000)
    assert await outcome() is SendOutcome.SAFE_TO_REPEAT
    bot.server.say(BOT, "perhaps this", GENERAL, bot=True, ago=2000)
    assert await outcome() is SendOutcome.UNKNOWN
    for _ in range(100):
        bot.server.say(1, "burying it", GENERAL)
    assert await outcome() is SendOutcome.UNKNOWN


async def test_a_file_is_sent_under_a_harmless_name_unless_it_is_too_large(bot):
    await bot.channel.send(HERE, RenderedMessage("", "", file=File('潮"\r\n.txt', b"tide")), KEY)
    (file,) = bot.server.sent(GENERAL)[0]["attachments"]
    assert (file["filename"], bot.server.uploads[file["id"]]) == ("潮___.txt", b"tide")
    huge = File("a", bytes(SPEC.capabilities.largest_file + 1))
    with pytest.raises(Rejected, match="10 MiB"):
        await bot.channel.send(HERE, RenderedMessage("", "", file=huge), OTHER_KEY)


@pytest.mark.parametrize("forwarded", [False, True])
async def test_a_file_is_downloaded_after_a_restart_and_after_its_link_expired(bot, forwarded):
    await bot.start()
    fields = {"attachments": [bot.server.upload(*NOTES)]}
    fields = {"message_snapshots": [{"message": fields}]} if forwarded else fields
    (file,) = (await bot.hear(1, "", **fields)).attachments
    assert (file.kind, file.borrowed) == ("forwarded file" if forwarded else "file", forwarded)
    assert (file.name, file.media_type) == ("notes.txt", "text/plain")
    channel = await bot.make()
    assert await channel.download(file, 18) == NOTES[2]
    bot.server.signature = "2"
    assert await channel.download(file, 18) == NOTES[2]
    bot.server.uploads.clear()
    with pytest.raises(Rejected, match="no longer"):
        await channel.download(file, 18)


async def test_a_download_stops_at_its_limit_whatever_size_was_claimed(bot):
    await bot.start()
    (file,) = (await bot.hear(1, "", file=NOTES)).attachments
    for size in (18, 1):
        with pytest.raises(TooLarge):
            await bot.channel.download(replace(file, size=size), 17)


async def test_a_file_on_another_server_is_not_fetched(bot):
    await bot.start()
    async with Discord() as other:
        (file,) = (await bot.hear(1, "", attachments=[other.upload(*NOTES)])).attachments
        with pytest.raises(Rejected, match="not on one of Discord's servers"):
            await bot.channel.download(file, 100)


async def test_a_voice_note_has_its_length_and_waveform_or_else_goes_as_a_file(bot):
    server, note = bot.server, File("voice.ogg", b"OggS", Voice(1.5, b"\0\xff"))
    address = Address("discord", GENERAL)
    await bot.channel.send(address, RenderedMessage("", "", file=note), "a" * 24)
    server.faults.append(Fault(CREATE, 403, {"code": 50013, "message": "Missing Permissions"}))
    await bot.channel.send(address, RenderedMessage("", "", file=note), "b" * 24)

    spoken, plain = server.sent(GENERAL)
    (recording,) = spoken["attachments"]
    assert spoken["flags"] == 8192
    assert (recording["duration_secs"], recording["waveform"]) == (1.5, "AP8=")
    assert not plain["flags"] & 8192 and plain["attachments"][0]["filename"] == "voice.ogg"
