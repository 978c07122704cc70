"""Judges each request on one connection of a command, and relays those that may leave."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import aiohttp
import h11
from yarl import URL

from agents.network.downstream import CONNECTION_ERRORS, IDLE_S, NOT_HTTP, Downstream, Refusal
from agents.network.gate import ProxyPermit, RouteOptions, access_for
from agents.network.injection import Headers, Injection
from agents.network.route import Route
from agents.tools.errors import ToolError
from agents.tools.web.exchange import (
    MAX_HEADER_CHARS,
    NoResponse,
    require_decodable,
    without_retries,
)
from agents.tools.web.request import checked_url
from config.settings.network import HostAccess

KEEP_ALIVE_S = 4
"""Many servers close an idle connection after five seconds, and a request is never repeated."""
READ_BUFFER_BYTES = 1 << 18
MAX_FILLED_BODY_BYTES = 1 << 20
"""A body is held in memory to put a password in, and a longer one is sent as it is."""

_HOP_BY_HOP = re.compile(
    r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|alt-svc"
    r"|http2-settings",
    re.IGNORECASE,
)
_ABSOLUTE_TARGET = re.compile(r"(https?)://([^/?#]*)(.*)", re.IGNORECASE)
_AUTHORITY = re.compile(r"[\w.:\[\]-]+", re.ASCII)


class Relay:
    def __init__(
        self, connection: socket.socket, permit: ProxyPermit, verifying: ssl.SSLContext
    ) -> None:
        self._client = Downstream(connection)
        self._permit = permit
        self._verifying = verifying
        self._tunnel: URL | None = None
        """After a CONNECT, this is the only origin that the connection reaches."""
        self._upstream: tuple[Route, aiohttp.ClientSession] | None = None
        self._options: RouteOptions | None = None

    async def run(self) -> None:
        """A transfer that breaks off drops the connection, so that the client can tell."""
        with suppress(*CONNECTION_ERRORS, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            try:
                while request := await self._client.next_request():
                    await self._handle(request)
            except Refusal as refusal:
                await self._client.refuse(refusal)
            finally:
                await self._close_upstream()
            await self._client.finish()

    async def turn_away(self) -> None:
        with suppress(*CONNECTION_ERRORS):
            await self._client.refuse(Refusal(503, "Tidegate's proxy has too many connections."))

    async def _handle(self, request: h11.Request) -> None:
        method, target = request.method.decode().upper(), request.target.decode()
        headers = [(_text(name), _text(value)) for name, value in request.headers.raw_items()]
        has_body = _has_body(headers)
        if method == "CONNECT":
            if self._tunnel or has_body:
                raise Refusal(400, NOT_HTTP)
            scheme = await self._client.open_tunnel(_origin("https", target).raw_host or "")
            self._tunnel = _origin(scheme, target)
            return
        url = self._url(target, headers)
        if not has_body:
            await self._client.end_request()
        await self._judge(method, url, headers)
        try:
            await self._forward(method, url, headers, self._client.body() if has_body else None)
        except NoResponse as error:
            text = f"Tidegate's proxy got no answer from {url.raw_authority}: {error}."
            raise Refusal(502, text) from None
        except ToolError as error:
            raise Refusal(403, str(error)) from None

    def _url(self, target: str, headers: Headers) -> URL:
        """Returns the URL that is asked for, if the tunnel, the target and `Host` agree on it."""
        if absolute := _ABSOLUTE_TARGET.fullmatch(target):
            origin, path = _origin(absolute[1].lower(), absolute[2]), absolute[3]
        elif self._tunnel and target.startswith("/"):
            origin, path = self._tunnel, target
        else:
            raise Refusal(400, "This is Tidegate's proxy. A request to it names a whole URL.")
        named = [_origin(origin.scheme, host) for host in _values(headers, "host")]
        if any(str(each) != str(origin) for each in (*named, self._tunnel or origin)):
            raise Refusal(403, f"A request to {origin.raw_authority} may not name another host.")
        return URL(f"{origin}{path.partition('#')[0]}", encoded=True)

    async def _judge(self, method: str, url: URL, headers: Headers) -> None:
        """Raises `Refusal` unless the request may leave. Nothing is looked up until it returns."""
        self._permit.gate.addresses.refuse_forbidden_literal(url, partial(Refusal, 403))
        # An offer of HTTP/2 is left out, and the request works without it.
        if any(protocol != "h2c" for protocol in _values(headers, "upgrade")):
            raise Refusal(
                403,
                f"Tidegate's proxy does not carry WebSockets or other upgrades to "
                f"{url.raw_authority}. They need network=true.",
            )
        sent = _end_to_end(headers)
        content_type = ",".join(_values(sent, "content-type"))
        wanted = access_for(method, url, [name for name, _ in sent], content_type)
        if method in ("GET", "HEAD") and _has_body(headers):
            wanted = HostAccess(wanted.host, "write")
        by_name = {name.lower(): value for name, value in sent}
        if refusal := await self._permit.refusal(wanted, by_name):
            raise Refusal(403, refusal)

    async def _forward(
        self, method: str, url: URL, headers: Headers, body: AsyncIterator[bytes] | None
    ) -> None:
        options = await self._permit.route_options(url)
        route, session = await self._upstream_for(url, options)
        injection = route.injection(options.secrets, options.placeholders)
        headers = _without(_end_to_end(headers), "host")
        if injection.masks:
            headers = [*_without(headers, "accept-encoding"), ("Accept-Encoding", "identity")]
        url, headers = injection.request(url, headers)
        data: AsyncIterator[bytes] | bytes | None = body
        length = max(map(int, _values(headers, "content-length")), default=0)
        if body and injection.fills_bodies and 0 < length <= MAX_FILLED_BODY_BYTES:
            whole = b"".join([piece async for piece in body])
            data = injection.body(whole, ",".join(_values(headers, "content-type")))
            headers = _without(headers, "content-length")
        try:
            response = await session.request(
                method,
                url,
                headers=headers,
                data=data,
                allow_redirects=False,
                auto_decompress=injection.masks,  # A server may compress without being asked to.
                proxy=route.proxy,
            )
        except NoResponse:
            route.raise_if_refused()
            raise
        except ValueError:  # Its message could quote a header with a secret.
            raise Refusal(400, "The request has a header that cannot be sent on.") from None
        async with response:
            await self._respond(response, injection)

    async def _respond(self, response: aiohttp.ClientResponse, injection: Injection) -> None:
        if response.status < 200:
            raise NoResponse("it switched to another protocol")
        headers = _end_to_end([(_text(name), _text(value)) for name, value in response.raw_headers])
        if injection.masks:
            headers = _without(headers, "accept-ranges")
            if require_decodable(response.headers):
                headers = _without(headers, "content-encoding", "content-length")

        def masked(text: str) -> bytes:
            return injection.masked_header(text).encode(errors="surrogateescape")

        await self._client.send_head(
            response.status,
            masked(response.reason or ""),
            [(masked(name), masked(value.strip())) for name, value in headers],
        )
        mask = injection.body_mask()
        async for piece in response.content.iter_any():
            await self._client.send_data(mask.feed(piece))
            await asyncio.sleep(0)  # Reading what is already buffered does not yield.
        await self._client.send_data(mask.finish())
        await self._client.end_response()

    async def _upstream_for(
        self, url: URL, options: RouteOptions
    ) -> tuple[Route, aiohttp.ClientSession]:
        """Keeps one connection to the latest origin. No other client shares it."""
        if self._upstream and self._upstream[0].origin == url.origin() and self._options == options:
            return self._upstream
        await self._close_upstream()
        self._options = options
        route = Route(self._permit.gate, url, options)
        connect_s = self._permit.gate.settings.web.timeout_s
        await route.prepare(asyncio.get_running_loop().time() + connect_s)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                socket_factory=route.open_socket,
                ssl=self._verifying,
                use_dns_cache=False,
                keepalive_timeout=KEEP_ALIVE_S,
            ),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=connect_s, sock_read=IDLE_S),
            middlewares=[without_retries],
            max_field_size=MAX_HEADER_CHARS,
            read_bufsize=READ_BUFFER_BYTES,
            trust_env=False,  # It would bring in the proxy variables and .netrc.
        )
        self._upstream = route, session
        return self._upstream

    async def _close_upstream(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            await upstream[1].close()


def _origin(scheme: str, authority: str) -> URL:
    if _AUTHORITY.fullmatch(authority):
        with suppress(ToolError):
            return checked_url(f"{scheme}://{authority}").origin()
    raise Refusal(400, "The host must be a plain name or address, with an optional port.")


def _has_body(headers: Headers) -> bool:
    lengths, codings = _values(headers, "content-length"), _values(headers, "transfer-encoding")
    if lengths and codings:
        raise Refusal(400, "A request may not have both Content-Length and Transfer-Encoding.")
    return bool(codings) or any(map(int, lengths))


def _end_to_end(headers: Headers) -> Headers:
    """Leaves out the headers that concern only one connection."""
    listed = set(re.findall(r"[^\s,]+", ",".join(_values(headers, "connection")).lower()))
    kept = _without(headers, *listed - {"content-length"})
    return [(name, value) for name, value in kept if not _HOP_BY_HOP.fullmatch(name)]


def _values(headers: Headers, wanted: str) -> list[str]:
    return [value for name, value in headers if name.lower() == wanted]


def _without(headers: Headers, *names: str) -> Headers:
    unwanted = set(names)
    return [(name, value) for name, value in headers if name.lower() not in unwanted]


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
