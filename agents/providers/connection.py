"""How an SDK's client connects, and what is done about a connection that has gone stale."""

import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2

from agents.providers.classify import is_hang_up, never_connected
from config.network import is_loopback

POOL = httpx2.Limits(max_connections=2048, keepalive_expiry=30)
STALE_CONNECTION_S = 2

Result = TypeVar("Result")


def http_options_for(
    url: httpx2.URL, silence_s: float, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> dict[str, Any]:
    is_local = is_loopback(url.host)
    options = {
        "timeout": httpx2.Timeout(silence_s),
        "limits": POOL,
        # A conversation goes to the configured address and nowhere else.
        "follow_redirects": False,
        # Proxy variables hold, but a proxy cannot reach this machine's loopback.
        "trust_env": not is_local,
        "event_hooks": {"response": [on_response]},
    }
    if is_local and url.scheme == "http":
        # Trusts nobody, which spares loading certificates that would never be used.
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return options


async def despite_hang_up(call: Callable[[], Awaitable[Result]]) -> Result:
    began = time.monotonic()
    try:
        return await call()
    except Exception as error:
        # After longer, the server was at work on it, and a repeat would be billed unseen.
        if not is_hang_up(error) or time.monotonic() - began > STALE_CONNECTION_S:
            raise
        hang_up = error
    # A server may close a kept connection just as it is reused; llama.cpp does after each
    # stream. That is no outage, and must not rest the model.
    try:
        return await call()
    except Exception as error:
        if never_connected(error):  # It went down, perhaps with the first call in hand.
            raise hang_up from hang_up.__cause__
        raise
