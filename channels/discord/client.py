"""discord.py's HTTP client for one account, and the adapter's timeouts."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
from discord import RateLimited
from discord.http import HTTPClient, Ratelimit, Route
from discord.utils import MISSING
from yarl import URL

from channels.contract import TryLater, Uncertain
from channels.discord.compression import MAX_EVENT_BYTES, Decompressor
from channels.discord.failures import BadSetting, GlobalLimit, failure_of
from channels.discord.spec import DiscordSettings
from channels.kit.answers import bounded_answer
from channels.kit.backoff import Backoff
from channels.kit.errors import NEVER_SENT
from channels.kit.payloads import drop_nulls, objects_in
from config.network import proxy_for

_MAX_PAUSE_SECONDS = 60

Json = dict[str, Any]

_LOGIN = "/users/@me"


@dataclass(frozen=True)
class Timing:
    """The adapter's timeouts and pauses, in seconds."""

    connect: float = 10
    answer: float = 30
    transfer: float = 120
    """The time for a whole upload or download."""
    silence: float = 60
    """Heartbeats are answered about every 41 s, so a socket that is silent for longer is dead."""
    between_sessions: float = 5
    """The least time between the starts of two sessions. Discord refuses faster ones."""
    first_backoff: float = 0.5
    stall: float = 10
    """A message that is not stored by then makes the channel unhealthy."""

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.first_backoff, _MAX_PAUSE_SECONDS, max_retry_after=_MAX_PAUSE_SECONDS)


def _proxy_to(url: str) -> str | None:
    try:
        return proxy_for(url)
    except ValueError as error:
        raise BadSetting(f"The proxy cannot be used: {error}. Change it and restart.") from None


class DiscordApi(HTTPClient):
    """Discord's HTTP API. Each call is tried once, and raises `SendError` if it fails.

    The SDK keeps the calls within their rate limits.
    """

    def __init__(self, settings: DiscordSettings, timing: Timing) -> None:
        super().__init__(MISSING, max_ratelimit_timeout=30)
        self._settings = settings
        self._timing = timing
        self._me: Json | None = None
        self._logging_in = asyncio.Lock()
        self._refused_until = 0.0

    async def me(self) -> Json:
        """Returns the bot's user. The first call logs in, which opens the SDK's connection pool."""
        async with self._logging_in:
            if self._me is None:
                self.proxy = _proxy_to(self._settings.api_url)
                try:
                    user = await self.static_login(self._settings.token.get_secret_value())
                except BaseException:
                    await self.close()
                    self.connector = MISSING
                    raise
                self._me = dict(user)
            return self._me

    async def history(self, channel: str, limit: int, **bounds: Any) -> list[Json]:
        """Returns one page, newest first. It is empty if the bot may not read history there."""
        page = objects_in(drop_nulls(await self.logs_from(channel, limit, **bounds)))
        return [message for message in page if str(message.get("id")).isdecimal()]

    async def request(self, route: Route, **options: Any) -> Any:
        if self._me is None and route.path != _LOGIN:
            await self.me()
        # Answers to interactions are outside the global limit.
        if (wait := self._refused_until - time.monotonic()) > 0 and not route.webhook_token:
            raise TryLater("Discord's rate limit was reached.", wait)
        # The SDK's own base address is shared by the whole process.
        route.url = self._settings.api_url.rstrip("/") + route.url.removeprefix(Route.BASE)
        seconds = self._timing.transfer if options.get("files") else self._timing.answer
        unconfirmed = TryLater if route.method == "GET" else Uncertain
        # Only an error's type is passed on: its text can hold an interaction's token.
        try:
            async with asyncio.timeout(seconds):
                answer = await super().request(
                    route,
                    allow_redirects=False,
                    raise_for_status=self._check,
                    middlewares=[bounded_answer],
                    timeout=aiohttp.ClientTimeout(connect=self._timing.connect),
                    **options,
                )
        except RateLimited as limit:
            raise TryLater("Discord's rate limit was reached.", limit.retry_after) from None
        except NEVER_SENT as error:
            raise TryLater(
                f"Discord cannot be reached ({type(error).__name__}). "
                "Check the network, the proxy and api_url."
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise unconfirmed(f"Discord's answer did not come ({type(error).__name__}).") from None
        if isinstance(answer, str) and (answer or route.method == "GET"):
            raise unconfirmed("The answer was not Discord's. Check the proxy and api_url.")
        return answer

    def get_ratelimit(self, key: str) -> Ratelimit:
        """Refills a bucket that nothing else would.

        The SDK does that as a call ends, and skips it if the call is cancelled just then. Unless
        Discord had named a time, every later call on that route would wait until it timed out.
        """
        bucket = super().get_ratelimit(key)
        if bucket.expires is None and not bucket.outgoing:
            bucket.reset()  # type: ignore[no-untyped-call]
        return bucket

    async def ws_connect(self, url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        """Connects as the SDK does, but with a limit on a frame, and asks for zlib."""
        session: aiohttp.ClientSession = self._HTTPClient__session  # type: ignore[attr-defined]
        async with asyncio.timeout(self._timing.connect):
            return await session.ws_connect(
                URL(url).update_query(compress=Decompressor.COMPRESSION_TYPE),
                proxy=self.proxy,
                headers={"User-Agent": self.user_agent},
                timeout=aiohttp.ClientWSTimeout(ws_close=30),
                autoclose=False,
                compress=compress,
                max_msg_size=MAX_EVENT_BYTES + 1,  # aiohttp refuses a frame of this size.
            )

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        """Raises before the SDK sees a failure, which it would sleep on and retry unasked."""
        if response.status < 300:
            return
        failure = await failure_of(response)
        if isinstance(failure, GlobalLimit):
            self._refused_until = time.monotonic() + (failure.retry_after or 1)
        raise failure
