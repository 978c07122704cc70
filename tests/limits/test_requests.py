"""The limits on what comes over HTTP, tried with the gateway or a channel's client under a cap."""

import gzip
from contextlib import AsyncExitStack
from random import Random

import pytest
from aiohttp import web
from telegram.error import TelegramError

from channels.contract import SendError
from channels.discord import client as discord
from channels.discord.spec import DiscordSettings
from channels.kit.health import HealthTracker
from channels.matrix import client as matrix
from channels.slack import client as slack
from channels.slack.spec import SlackSettings
from channels.telegram import client as telegram
from channels.telegram.spec import TelegramSettings
from channels.whatsapp.media import MediaServer
from sessions.model.envelope import File
from tests.limits.parsers import ODD
from tests.standins.serving import Server
from tests.support.capping import capped
from tests.support.console import api_as, chat
from tests.support.fuzzing import seeds
from tests.support.harness import OWNER

pytestmark = pytest.mark.slow

MB = 1_000_000
HOOK_TOKEN = "hook-token-0123456789"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
async def api(world):
    await world.start(hooks={"ci": {"token": HOOK_TOKEN, "person": "ana", "chat": "telegram:1001"}})
    await world.serve()
    async with api_as(world) as api:
        yield api


async def spaces(size):
    """A body that does not say how long it is."""
    for at in range(0, size, MB):
        yield b" " * min(MB, size - at)


async def status_of(api, path, **options):
    async with api.http.post(path, **options) as response:
        return response.status


async def test_a_body_is_refused_once_it_is_past_the_limit_of_its_route(api):
    hook = {"Authorization": f"Bearer {HOOK_TOKEN}", "Idempotency-Key": "a"}
    for path, most, headers in [
        ("/api/turns", MB, JSON),
        ("/login", MB, JSON),
        ("/hooks/ci", 64_000, hook),
        ("/v1/chat/completions", 30 * MB, JSON),
        ("/api/skills/archive?name=a.zip", 20 * MB, {}),
        ("/api/web/files?chat=main&name=a.txt", 20 * MB, {}),
    ]:
        for size in (most, most + 1, 1000 * MB):
            with capped():
                status = await status_of(api, path, data=spaces(size), headers=headers)
            assert (status == 413) == (size > most) and status < 500, (path, size, status)


async def test_an_upload_on_the_files_page_is_never_held_in_memory(world):
    await world.start()
    await world.serve()
    await chat(world, "one", "First.")
    query = {"place": f"agent:main:telegram:direct:{OWNER}", "name": "tides.txt"}
    async with api_as(world, OWNER) as ana:
        for size in (200 * MB + 1, 100_000 * MB, 200 * MB):
            with capped(seconds=30, megabytes=150):
                status = await status_of(ana, "/api/files/content", params=query, data=spaces(size))
            assert status == (413 if size > 200 * MB else 200)

    (stored,) = world.workspace(OWNER).glob("tides*")
    assert stored.stat().st_size == 200 * MB
    stored.unlink()


async def test_a_field_is_refused_once_it_is_past_its_limit(api):
    def completion(**fields):
        return {"messages": [{"role": "user", "content": "Hello"}], **fields}

    said, part = {"role": "user", "content": "a"}, {"type": "text", "text": "a"}
    new_chat = f"/api/web/chats/{(await api('web/chats', 'POST'))['chat']}"
    completions = "/v1/chat/completions"
    for path, body_of, most, far in [
        (f"{new_chat}/messages", lambda n: {"id": "a", "text": "x" * n}, 200_000, 990_000),
        ("/api/notes", lambda n: {"text": "x" * n}, 2000, 990_000),
        (completions, lambda n: completion(stop=["x"] * n), 32, 100_000),
        (completions, lambda n: completion(stop="x" * n), 200, 20 * MB),
        (completions, lambda n: {"messages": [said] * n}, 10_000, 100_000),
        (completions, lambda n: {"messages": [said | {"content": [part] * n}]}, 20_000, 100_000),
    ]:
        for size in (most + 1, far, most):
            with capped(megabytes=400):
                status = await status_of(api, path, json=body_of(size))
            assert status in ((400, 422) if size > most else (200, 204)), (path, size, status)


async def test_any_cursor_gives_a_page_or_a_refusal(world, api):
    await chat(world, "one", "First.")
    fillings = {
        "key": "agent:main:telegram:direct:1001",
        "session": "agent:main:telegram:direct:1001",
    }
    paged = [
        (path, [each["name"] for each in methods["get"]["parameters"] if each["required"]])
        for path, methods in world.openapi()["paths"].items()
        if any(each["name"] == "cursor" for each in methods.get("get", {}).get("parameters", ()))
    ]
    pieces = [*ODD, "nan", "inf", "1e999", ":", "%", "%ff", "d", "f", "/", "..", "0", "_"]
    assert len(paged) > 10
    for path, required in paged:
        for seed in seeds(10):
            chance = Random(f"{path} {seed}")
            query = {name: fillings.get(name, "1") for name in required}
            query["cursor"] = "".join(chance.choices(pieces, k=chance.randint(1, 3)))
            async with api.http.get(path, params=query) as response:
                assert response.status in (200, 400, 404), (path, query)


class Endless(Server):
    """Answers every call with a large body, which is small while it is compressed."""

    def __init__(self, megabytes):
        super().__init__()
        self._megabytes = megabytes
        self.app.router.add_route("*", "/{path:.*}", self._answer)

    async def _answer(self, request):
        body = gzip.compress(b" " * MB) * self._megabytes
        return web.Response(body=body, headers={"Content-Encoding": "gzip", **JSON})


async def call_telegram(url, stack):
    client = telegram.Transport(
        TelegramSettings(kind="telegram", token="1:a", api_url=url), telegram.Timing(), 1
    )
    stack.push_async_callback(client.shutdown)
    await client.do_request("/getMe", "POST")


async def call_discord(url, stack):
    client = discord.DiscordApi(
        DiscordSettings(kind="discord", token="a.b.c", api_url=url), discord.Timing()
    )
    stack.push_async_callback(client.close)
    await client.me()


async def call_slack(url, stack):
    settings = SlackSettings(kind="slack", token="xoxb-1", app_token="xapp-1", api_url=url)
    client = slack.SlackApi(settings, slack.Timing(), HealthTracker("slack", "Slack"))
    stack.push_async_callback(client.close)
    await client.call(client.client.auth_test)


async def call_matrix(url, stack):
    client = matrix.MatrixClient(url)
    stack.push_async_callback(client.close)
    await client.get("client/v3/sync")


async def call_whatsapp(url, stack):
    await MediaServer(url).upload(File("tides.txt", b"High water"), "", {"auth": "a"})


@pytest.mark.parametrize(
    "call", [call_telegram, call_discord, call_slack, call_matrix, call_whatsapp]
)
@pytest.mark.parametrize("megabytes", [135, 1000])
async def test_an_endless_answer_of_a_platform_fails_like_a_broken_one(call, megabytes):
    """The smaller one fits under the cap, since aiohttp gives this error for lack of memory too."""
    async with Endless(megabytes) as server, AsyncExitStack() as stack:
        with (
            capped(megabytes=600),
            pytest.raises((SendError, TelegramError), match="ClientPayloadError"),
        ):
            await call(server.url, stack)
