"""Starts a session on Discord's WebSocket, and resumes it for as long as Discord allows."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from channels.contract import TryLater
from channels.discord.client import DiscordApi, Json, Timing
from channels.discord.compression import Decompressor
from channels.discord.failures import BadSetting, explain_close
from channels.kit.errors import MALFORMED
from channels.kit.health import Concern, HealthTracker

Handle = Callable[[str, Json], Awaitable[None]]

_EVENTS = (
    *("READY", "RESUMED", "GUILD_CREATE", "GUILD_DELETE", "GUILD_ROLE_CREATE", "GUILD_ROLE_UPDATE"),
    *("CHANNEL_CREATE", "CHANNEL_UPDATE", "THREAD_CREATE", "THREAD_UPDATE"),
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"),
)
_INTENTS = discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True)
_BROKEN = (ReconnectWebSocket, aiohttp.ClientError, OSError, *MALFORMED)
_RESUME_ATTEMPTS = 6
_STEADY_SECONDS = 30
_SPARE_SESSIONS = 20
_MAX_SESSION_WAIT_SECONDS = 3600
_CLOSE_SECONDS = 1
_FIRST_OWN_CODE = 4000
"""Lower close codes belong to WebSockets in general."""

# Otherwise the first client warns that it could not join voice calls.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Socket(DiscordWebSocket):
    """Limits the size of an event, and remembers why Discord closed the socket.

    If Discord hangs up before its close frame is echoed, aiohttp replaces the code by 1006, and
    a refused token or intent would look like a reason to reconnect.
    """

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, **options: Any) -> None:
        super().__init__(socket, **options)
        self._decompressor = Decompressor()
        close = socket.close

        async def note_and_close(**how: Any) -> bool:
            if not self._close_code and (socket.close_code or 0) >= _FIRST_OWN_CODE:
                self._close_code = socket.close_code
            return await close(**how)

        socket.close = note_and_close  # type: ignore[method-assign]


class GatewayConnection:
    """Drives the SDK's socket itself.

    `Client.connect` knows one gateway address for the whole process, reconnects without a pause,
    and gives each event a task of its own, which loses their order.
    """

    def __init__(
        self, api: DiscordApi, gateway_url: str, timing: Timing, health: HealthTracker
    ) -> None:
        self._health = health
        self._is_ready = False
        """Whether the present socket has started or resumed a session."""
        self._api = api
        self._url = URL(gateway_url)
        self._timing = timing
        self._next_session = 0.0
        self._events: deque[tuple[str, Json]] = deque()

    async def run_session(self, handle: Handle) -> None:
        """Returns when the session is lost, and raises `TryLater` if none could be started."""
        await self._wait_for_session_quota()
        client = self._client()
        options: dict[str, Any] = {"gateway": self._url, "initial": True}
        failures = 0
        while failures < _RESUME_ATTEMPTS:
            socket, opened = None, time.monotonic()
            try:
                socket = await _Socket.from_client(client, **options)
                await self._listen(socket, handle)
            except discord.ConnectionClosed as closed:
                # The SDK reports only the codes after which reconnecting is forbidden, and 1000.
                if closed.code >= _FIRST_OWN_CODE:
                    raise BadSetting(explain_close(closed.code)) from None
                return
            except _BROKEN as error:
                invalid = isinstance(error, ReconnectWebSocket) and not error.resume
                if invalid and (self._is_ready or "resume" in options):
                    return
                if socket and socket.session_id:
                    options = _resuming(socket)
                if "resume" not in options:
                    raise TryLater(
                        f"Discord's gateway gave no session ({type(error).__name__}). "
                        "Check the network, the proxy and gateway_url."
                    ) from None
            finally:
                if self._is_ready and time.monotonic() - opened > _STEADY_SECONDS:
                    failures = 0
                self._is_ready = False
                self._health.disconnected("Reconnecting to Discord.")
                await _close(socket)
            failures += 1
            await asyncio.sleep(self._timing.backoff.pause(failures) / 2)

    async def _wait_for_session_quota(self) -> None:
        """Waits until a new session may be started.

        Discord resets the token of a bot that uses up its sessions, as a crash loop would.
        """
        await asyncio.sleep(max(0, self._next_session - time.monotonic()))
        while (limit := (await self._api.get_bot_gateway())[2])["remaining"] <= _SPARE_SESSIONS:
            self._health.report(
                Concern.CONNECTION,
                "The bot has used nearly all of today's Discord sessions, and waits for more. "
                "Look for a crash loop, or another program that runs this bot.",
            )
            seconds = max(limit["reset_after"] / 1000, self._timing.first_backoff)
            await asyncio.sleep(min(seconds, _MAX_SESSION_WAIT_SECONDS))
        self._next_session = time.monotonic() + self._timing.between_sessions

    def _client(self) -> discord.Client:
        client = discord.Client(intents=_INTENTS, heartbeat_timeout=self._timing.silence)
        client.http, client.loop = self._api, asyncio.get_running_loop()
        # Events stay as they came, like those read from history, and the SDK caches nothing.
        client._connection.parsers = {name: partial(self._note, name) for name in _EVENTS}
        self._events.clear()
        return client

    def _note(self, name: str, data: Json) -> None:
        self._events.append((name, data))

    async def _listen(self, socket: DiscordWebSocket, handle: Handle) -> None:
        while True:
            await socket.poll_event()
            while self._events:
                name, data = self._events.popleft()
                await handle(name, data)
                if name in ("READY", "RESUMED"):
                    self._is_ready = True
                    self._health.connected()


def _resuming(socket: DiscordWebSocket) -> dict[str, Any]:
    return {
        "resume": True,
        "gateway": socket.gateway,
        "session": socket.session_id,
        "sequence": socket.sequence,
    }


async def _close(socket: DiscordWebSocket | None) -> None:
    """Closes the socket and stops the SDK's heartbeat thread.

    On cancellation the close code is 1000, which ends the session and shows the bot as offline.
    """
    task = asyncio.current_task()
    with suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            if socket:
                await socket.close(1000 if task and task.cancelling() else 4000)
