"""The limits on what comes through a socket or a pipe hold exactly, and under a cap."""

import imaplib
import json
import socket
import sys
import threading
import zlib
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from agents.network.downstream import Downstream, Refusal
from agents.processes.guarded import start_guarded
from agents.providers.cli.process import Invocation, launch
from agents.providers.errors import ModelError
from channels.contract import TooLarge
from channels.discord.compression import Decompressor
from channels.kit.mail.imap import Client
from channels.whatsapp import bridge_process
from channels.whatsapp.media import MediaServer, attachment_of
from sessions.model.envelope import File
from tests.limits.trials import MB, MIB, Limits, stream_of
from tests.platforms.discord import Bot, soon
from tests.standins.serving import Server
from tests.support.capping import capped

pytestmark = pytest.mark.slow

LIMITS = Limits()
limit = LIMITS.add

PRINT_LINES = """
import sys
start, size, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for _ in range(count):
    sys.stdout.write(start)
    for at in range(len(start), size, 65_536):
        sys.stdout.write(" " * min(65_536, size - at))
    print(flush=True)
"""


def printing(value, size, count=1):
    """Returns Python's arguments for lines of JSON that have this size without their line break."""
    return ["-c", PRINT_LINES, json.dumps(value), str(size), str(count)]


@contextmanager
def socket_to(peer):
    """Yields a socket. At its other end, `peer` reads from a file and yields what to send."""

    def send():
        with suppress(OSError), theirs, theirs.makefile("rb") as received:
            for chunk in peer(received):
                theirs.sendall(chunk)

    ours, theirs = socket.socketpair()
    (sender := threading.Thread(target=send)).start()
    try:
        with ours:
            yield ours
    finally:
        sender.join()


# Discord


@limit(32 * MIB, far=1000 * MIB, refusal=aiohttp.ClientPayloadError)
def bytes_of_a_discord_event(size):
    stream = zlib.compressobj(1)
    packed = b"".join(map(stream.compress, stream_of(b"", size))) + stream.flush(zlib.Z_SYNC_FLUSH)
    events = Decompressor()
    assert events.decompress(packed[:10]) is None
    assert len(events.decompress(packed[10:])) == size


@pytest.mark.parametrize("is_compressed", [True, False])
async def test_discord_s_socket_is_replaced_after_too_large_an_event(tmp_path, is_compressed):
    async with Bot.open(tmp_path) as bot:
        bot.server.compresses = is_compressed
        await bot.start()
        with capped(seconds=15, megabytes=600):
            bot.server.push('{"op": 11}'.ljust(32 * MIB))
            await bot.hear(1, "before")
            assert not bot.server.resumes

            bot.server.push('{"op": 11}'.ljust(32 * MIB + 1))
            await soon(lambda: bot.server.resumes)
            await bot.hear(1, "after")


# WhatsApp


@limit(16 * MIB, far=100_000 * MIB, refusal=ValueError)
async def bytes_of_a_line_from_the_whatsapp_bridge(size):
    command = [sys.executable, *printing({"id": 1, "method": "open", "params": {}}, size)]
    process = await start_guarded(
        command, Path.cwd(), {}, max_line_bytes=bridge_process.MAX_LINE_BYTES
    )
    bridge = bridge_process.BridgeProcess(process, handle=None)
    try:
        assert (await bridge.announcement()).kind == "open"
    finally:
        await bridge.stop()


@limit(20 * MB, far=100_000 * MB, refusal=TooLarge)
async def bytes_of_a_file_on_whatsapp(size):
    """The message does not say how large the file is. Far past the limit, it is not encrypted."""
    stored = []

    async def store(request):
        stored.append(await request.read())
        return web.json_response({"url": "", "direct_path": "/file"})

    async def send(request):
        await (response := web.StreamResponse()).prepare(request)
        for chunk in chain(stored, stream_of(b"", size - len(content))):
            await response.write(chunk)
        return response

    site = Server()
    site.app.add_routes([web.post("/mms/{path:.*}", store), web.get("/file", send)])
    async with site:
        media, content = MediaServer(site.url), bytes(min(size, 21 * MB))
        message = await media.upload(File("tides.bin", content), "", {"auth": "a"})
        body = message["documentMessage"] | {"fileLength": 0}
        assert await media.download(attachment_of("documentMessage", body), 20 * MB) == content


# IMAP


def ask_imap(*answer):
    """Sends a command to a server that answers it with the chunks of these streams."""

    def server(received):
        yield b"* OK Hello\r\n"
        for streams in [[[b"* CAPABILITY IMAP4rev1\r\n"]], answer]:
            tag = received.readline().split()[0]
            yield from chain(*streams, [tag + b" OK Done\r\n"])

    with socket_to(server) as connection:
        client = Client(connection, "imap.example.org")
        try:
            client.transport.noop()
        finally:
            client.shutdown()


@limit(MB, far=100_000 * MB, refusal=imaplib.IMAP4.abort)
def bytes_of_a_line_from_an_imap_server(size):
    ask_imap(stream_of(b"* OK ", size - 2), [b"\r\n"])


@limit(50, far=100_000, refusal=imaplib.IMAP4.abort)
def megabytes_of_a_mail_from_an_imap_server(count):
    """The server sends the mail unasked, so its size cannot be checked first."""
    ask_imap([b"* 1 FETCH (BODY[] {%d}\r\n" % (count * MB)], stream_of(b"", count * MB), [b")\r\n"])


# CLI backends


async def read_output(size, count):
    run = Invocation(printing({"type": "tide"}, size, count), Path.cwd(), {})
    async with launch(sys.executable, run, silence_s=60) as process:
        for _ in range(count):
            assert await process.event() == {"type": "tide"}


@limit(16 * MIB, far=100_000 * MIB, refusal=ModelError)
async def bytes_of_a_line_from_a_cli_backend(size):
    await read_output(size, 1)


@limit(256, far=100_000, refusal=ModelError, megabytes=100)
async def mebibytes_from_a_cli_backend(count):
    await read_output(MIB - 1, count)


# The proxy


@limit(65_536, far=100_000 * MB)
async def bytes_of_a_request_s_headers_at_the_proxy(size):
    start = b"GET http://example.org/ HTTP/1.1\r\nHost: example.org\r\nCookie: "
    with socket_to(lambda _: chain(stream_of(start, size - 4), [b"\r\n\r\n"])) as connection:
        try:
            return bool(await Downstream(connection).next_request())
        except Refusal as refusal:
            return refusal.status != 431


@pytest.mark.parametrize("limit", LIMITS)
def test_the_limit_holds_under_a_cap(limit, tmp_path, monkeypatch):
    limit.check(tmp_path, monkeypatch)
