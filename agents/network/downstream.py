"""The proxy's side of a command's connection: HTTP/1.1 on a socket, or in a tunnel through it."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from agents.network.certificates import server_context

MAX_HEAD_BYTES = 65_536
HEAD_S = 60
"""A client has this long for a request's head, which includes the pause since its last request."""
IDLE_S = 600
"""A transfer ends when nothing has moved for this long."""
LINGER_S = 5

CONNECTION_ERRORS = (OSError, anyio.BrokenResourceError, anyio.EndOfStream, h11.ProtocolError)
"""What is raised when the client leaves, stalls, fails at TLS or breaks the rules of HTTP."""
NOT_HTTP = "Tidegate's proxy carries only HTTP/1.1 and HTTPS. Anything else needs network=true."

_TLS_HANDSHAKE = b"\x16"
_METHOD = re.compile(rb"[A-Z-]*( |\Z)")


class Refusal(Exception):
    """The proxy answers the request itself, with this status and text."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class _SocketStream(ByteStream):
    """A socket of any family, to which bytes that were read too early can be given back."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        if connection.family != socket.AF_UNIX:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._sending = asyncio.Lock()
        self.unread = b""

    async def receive(self, max_bytes: int = 65_536) -> bytes:
        data, self.unread = self.unread[:max_bytes], self.unread[max_bytes:]
        await asyncio.sleep(0)  # Reading what has already arrived does not yield.
        if data := data or await asyncio.get_running_loop().sock_recv(self._socket, max_bytes):
            return data
        raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        async with self._sending:  # TLS may also send while it receives.
            await asyncio.get_running_loop().sock_sendall(self._socket, item)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()


def _new_parser() -> h11.Connection:
    # A head that is still incomplete at the limit is longer than the limit.
    return h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES - 1)


class Downstream:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = _SocketStream(connection)
        self._stream: ByteStream = self._socket
        self._http = _new_parser()
        self._method = b""

    async def next_request(self) -> h11.Request | None:
        """Returns None if the connection can carry no more requests."""
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        self._method = b""
        try:
            async with asyncio.timeout(HEAD_S):
                event = await self._next_event()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise Refusal(431, "The request's headers are too long for Tidegate.") from None
            raise Refusal(400, NOT_HTTP) from None
        if not isinstance(event, h11.Request):
            return None
        self._method = event.method
        return event

    async def body(self) -> AsyncIterator[bytes]:
        """Yields the request's body. Trailers are left out, since nothing has judged them."""
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while True:
            async with asyncio.timeout(IDLE_S):
                event = await self._next_event()
            if not isinstance(event, h11.Data):
                return
            yield bytes(event.data)

    async def end_request(self) -> None:
        """Reads the end of a request that has no body."""
        await self._next_event()

    async def open_tunnel(self, host: str) -> str:
        """Accepts a CONNECT, and returns the scheme that the client then speaks."""
        await self.end_request()
        await self.send_head(200, b"Connection established", [])
        early, _ = self._http.trailing_data
        self._http = _new_parser()
        async with asyncio.timeout(HEAD_S):
            self._socket.unread = first = early or await self._socket.receive()
            if first.startswith(_TLS_HANDSHAKE):
                self._stream = await TLSStream.wrap(
                    self._socket,
                    server_side=True,
                    ssl_context=await server_context(host),
                    standard_compatible=False,  # Many clients leave without a closing handshake.
                )
                return "https"
        if not _METHOD.match(first):
            raise Refusal(400, NOT_HTTP)
        return "http"

    async def send_head(
        self, status: int, reason: bytes, headers: Iterable[tuple[bytes, bytes]]
    ) -> None:
        await self._send(h11.Response(status_code=status, reason=reason, headers=list(headers)))

    async def send_data(self, data: bytes) -> None:
        if data:
            await self._send(h11.Data(data))

    async def end_response(self) -> None:
        await self._send(h11.EndOfMessage())

    async def refuse(self, refusal: Refusal) -> None:
        """Sends the last response of this connection."""
        text = f"{refusal}\n".encode()
        headers = [
            (b"Content-Type", b"text/plain; charset=utf-8"),
            (b"Content-Length", b"%d" % len(text)),
            (b"Connection", b"close"),
        ]
        await self.send_head(refusal.status, HTTPStatus(refusal.status).phrase.encode(), headers)
        if self._method != b"HEAD":
            await self.send_data(text)
        await self.end_response()

    async def finish(self) -> None:
        """Ends the connection in good order, and reads what the client is still sending.

        Closing with unread data would reset the connection, and could lose the last response.
        """
        async with asyncio.timeout(LINGER_S):
            if isinstance(self._stream, TLSStream):
                with suppress(ssl.SSLError, *CONNECTION_ERRORS):
                    await self._stream.unwrap()
            await self._socket.send_eof()
            async for _ in self._socket:
                pass

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            # h11 takes a head of any size, if the piece that passes the limit also completes it.
            room = MAX_HEAD_BYTES - len(self._http.trailing_data[0])
            try:
                self._http.receive_data(await self._stream.receive(room))
            except anyio.EndOfStream:
                self._http.receive_data(b"")
        return event

    async def _send(self, event: h11.Event) -> None:
        if data := self._http.send(event):
            async with asyncio.timeout(IDLE_S):
                await self._stream.send(data)
