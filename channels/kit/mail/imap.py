"""One connection to an IMAP server. IMAPClient blocks, so each connection has its own thread."""

import asyncio
import imaplib
import selectors
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from channels.kit.mail.server import TIMEOUT_S, Connect, MailError, Server

T = TypeVar("T")

MAX_MAIL_BYTES = 50_000_000
MAX_LINE_BYTES = 1_000_000
MAX_RECEIVED_BYTES = MAX_MAIL_BYTES + MAX_LINE_BYTES
"""What the server may send during one piece of work."""
IDLE_S = 240
"""IDLE is renewed this often, since routers forget a connection that is silent for longer."""
LOGOUT_S = 2


class _Transport(imaplib.IMAP4):
    """Speaks over a socket that is already connected, and limits what the server can send.

    It keeps its own buffer, since IDLE must know whether a line has already been received.
    """

    def __init__(self, sock: socket.socket, host: str) -> None:
        self._connected, self._buffer, self.room = sock, bytearray(), MAX_RECEIVED_BYTES
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._connected

    def _get_capabilities(self) -> None:
        # This follows STARTTLS. Whatever came before the handshake may have been forged.
        self._buffer.clear()
        super()._get_capabilities()  # type: ignore[misc]

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._receive()
        content = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return content

    def readline(self) -> bytes:
        while (end := self._buffer.find(b"\n", 0, MAX_LINE_BYTES)) < 0:
            if len(self._buffer) >= MAX_LINE_BYTES:
                raise self.abort("the server sent too long a line")
            self._receive()
        return self.read(end + 1)

    def wait_for_input(self, seconds: float) -> None:
        if not self._buffer:
            with selectors.DefaultSelector() as selector:
                selector.register(self.sock, selectors.EVENT_READ)
                selector.select(seconds)

    def _receive(self) -> None:
        # A TLS record is smaller than this, so nothing is left behind in the TLS layer.
        if not (chunk := self.sock.recv(1 << 16)):
            raise self.abort("the server closed it")
        self.room -= len(chunk)
        if self.room < 0:
            raise self.abort("the server sent too much")
        self._buffer += chunk


class Client(IMAPClient):  # type: ignore[misc]
    """Every method blocks. This class is the only user of IMAPClient's private names."""

    def __init__(self, sock: socket.socket, host: str) -> None:
        self.transport = _Transport(sock, host)
        super().__init__(host, ssl=False, timeout=TIMEOUT_S)
        self.transport.debug = 0  # Otherwise each mail is formatted for the log.
        self.normalise_times = False

    def _create_IMAP4(self) -> _Transport:
        return self.transport

    def select(self, folder: str, *, writable: bool) -> dict[bytes, Any]:
        status: dict[bytes, Any] = self.select_folder(folder, readonly=not writable)
        self.transport.untagged_responses.pop("EXISTS", None)
        return status

    def uids(self, criteria: list[bytes]) -> list[int]:
        """Searches with criteria that are already quoted, as IMAPClient leaves some text bare."""
        charset = [] if all(map(bytes.isascii, criteria)) else [b"CHARSET", b"UTF-8"]
        lines = self._raw_command_untagged(b"SEARCH", [*charset, *criteria])
        return sorted(int(uid) for line in lines if line for uid in line.split())

    def idle_until_news(self, seconds: float) -> None:
        """Returns once the selected folder may have changed, or the time is up.

        IMAPClient's own IDLE misses news that comes just before it, or in the same packet.
        """
        transport = self.transport
        self._idle_tag = tag = transport._command("IDLE")
        while transport._get_response():
            if refusal := transport.tagged_commands[tag]:
                raise transport.error(refusal)
        if "EXISTS" not in transport.untagged_responses:
            transport.wait_for_input(seconds)
        self.idle_done()


class ImapConnection:
    """Runs work on a signed-in client, and turns each failure into a `MailError`."""

    def __init__(self, server: Server, sock: socket.socket) -> None:
        self.server = server
        self._socket = sock
        # TLS takes the socket over, so this copy is what ends a call that is blocked on it.
        self._handle = sock.dup()
        self._thread = ThreadPoolExecutor(1, "imap")
        self._client: Client | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, server: Server, connect: Connect) -> AsyncIterator["ImapConnection"]:
        try:
            connection = cls(server, await connect(server.host, server.port))
        except OSError as error:
            raise server.failure(error) from None
        try:
            await connection._in_thread(connection._sign_in)
            yield connection
            # LOGOUT, unlike CLOSE, never expunges.
            with suppress(MailError, TimeoutError):
                async with asyncio.timeout(LOGOUT_S):
                    await connection.run(Client.logout)
        finally:
            connection._close()

    async def run(self, work: Callable[[Client], T]) -> T:
        client = self._client
        assert client is not None
        client.transport.room = MAX_RECEIVED_BYTES
        return await self._in_thread(lambda: work(client))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        server = self.server
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except LoginError as error:
            raise server.refused_login(str(error).removeprefix("b").strip("'\"")) from None
        except (OSError, imaplib.IMAP4.abort) as error:
            raise server.failure(error) from None
        except imaplib.IMAP4.error as error:
            raise MailError(f"{server.host} refused that: {server.quote(error)}.") from None

    def _sign_in(self) -> None:
        server, tls = self.server, self.server.tls_context()
        self._socket.settimeout(TIMEOUT_S)
        if not server.starttls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=server.host)
        self._client = client = Client(self._socket, server.host)
        if server.starttls:
            client.starttls(tls)
        if server.is_token:
            client.oauth2_login(server.user, server.secret)
        elif client.has_capability("AUTH=PLAIN"):
            client.plain_login(server.user, server.secret)
        elif (typed := server.user + server.secret).isascii() and typed.isprintable():
            client.login(quoted(server.user).decode(), server.secret)
        else:
            raise MailError(f"{server.host} takes only a user name and password in plain ASCII.")

    def _close(self) -> None:
        def release() -> None:
            if self._client:
                with suppress(OSError):
                    self._client.shutdown()
            self._socket.close()

        with self._handle, suppress(OSError):
            self._handle.shutdown(socket.SHUT_RDWR)
        self._thread.submit(release)
        self._thread.shutdown(wait=False)


def quoted(text: str) -> bytes:
    """Returns any text as one IMAP string. IMAPClient sends what is not ASCII as a literal."""
    line = "".join(c if c >= " " and c != "\x7f" else " " for c in text).encode(errors="replace")
    if not line.isascii():
        return line
    return b'"%s"' % line.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
