"""Carries the requests of Google's SDK over aiohttp.

The other SDKs bring such a transport. This one's own use of aiohttp follows redirects, retries,
reads any size of error, and limits a whole answer's time rather than its silences.
"""

import ssl
from collections.abc import AsyncIterator

import aiohttp
import httpx2

from agents.providers.connection import POOL
from config.network import proxy_for


class AiohttpTransport(httpx2.AsyncBaseTransport):
    """For one server. Making it reads files, so that is done off the event loop."""

    def __init__(
        self, url: httpx2.URL, silence_s: float, *, trust_env: bool, verify: ssl.SSLContext | bool
    ) -> None:
        self._ssl = httpx2.create_ssl_context(verify=verify, trust_env=trust_env)
        # aiohttp's own `trust_env` would also take a login from ~/.netrc.
        self._proxy = proxy_for(str(url))
        self._timeout = aiohttp.ClientTimeout(connect=silence_s, sock_read=silence_s)
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._session is None:
            connector = aiohttp.TCPConnector(
                ssl=self._ssl,
                limit=POOL.max_connections or 0,
                keepalive_timeout=POOL.keepalive_expiry,
            )
            self._session = aiohttp.ClientSession(
                connector=connector, timeout=self._timeout, auto_decompress=False
            )
        response = await self._session.request(
            request.method,
            str(request.url),
            headers=request.headers,
            data=request.content or None,
            proxy=self._proxy,
            allow_redirects=False,
        )
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response)
        )

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._response.content.iter_any():
            yield data

    async def aclose(self) -> None:
        self._response.release()
