"""The life of the process: start-up, serving, and a clean stop."""

import asyncio
import fcntl
import gc
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from channels.registry import installed_specs, start_command
from config.allocator import return_free_memory
from config.concurrency.task_set import TaskSet
from config.concurrency.timing import wait_for
from config.errors import SetupError
from config.home import Home
from config.loading.sources import named_env_file
from config.secrets import Secrets
from config.settings.operations import ServerSettings
from config.settings.providers import KEY_VARIABLES
from config.settings.root import Settings
from gateway.access.people import has_an_owner
from gateway.app.first_start import Checklist, has_no_model, is_first_start
from gateway.app.gateway import Gateway
from gateway.app.reloading import Reloader, stamps_of
from gateway.app.settings import load
from gateway.app.startup import open_gateway
from gateway.app.terminal_updates import Converse
from gateway.http.credentials import Credentials
from gateway.http.listener import (
    Server,
    listen,
    local_url,
    on_first_connection,
    raise_descriptor_limit,
)
from gateway.telemetry.logs import configure_logging
from sessions.db.outage import RETRY_SECONDS, Damaged, NodeEvicted, Unavailable
from sessions.lock import Holder, HomeLock

Foreground = Callable[[Converse], Awaitable[bool]]
"""A chat that runs beside the gateway, which stops when it returns. True means success."""

log = logging.getLogger(__name__)


async def serve(home: Home, lock: HomeLock, config: Path | None, chat: Foreground | None) -> bool:
    """Runs the channels and the HTTP server until a signal comes, or the chat ends."""
    raise_descriptor_limit()
    last_error, stop = "", asyncio.Event()
    while True:
        try:
            return await _serve(home, lock, config, chat, stop)
        except Damaged:
            raise
        except Unavailable as error:  # A node of a cluster starts afresh, as a new one.
            if str(error) != last_error or isinstance(error, NodeEvicted):
                log.error(
                    "%s This node will join again as soon as it can.", last_error := str(error)
                )
        gc.unfreeze()  # This lets the gateway that has ended be collected.
        _on_signal(stop.set)
        if await wait_for(stop, RETRY_SECONDS):
            return True


async def _serve(
    home: Home, lock: HomeLock, config: Path | None, chat: Foreground | None, stop: asyncio.Event
) -> bool:
    home = replace(home, named_config=config)
    stamps, settings = stamps_of(home), load(home, config)
    # Commands on this machine get a token of their own, so that the real one need not be on disk.
    token, local_token = _server_token(settings.server, home), secrets.token_urlsafe(32)
    masked = Secrets.of(settings, token, local_token)
    configure_logging(masked, settings.telemetry.log_format, settings.timezone)
    with listen(settings.server) as listener:
        url = local_url(listener)
        lock.announce(Holder(os.getpid(), url, local_token))
        async with open_gateway(settings, home, masked) as gateway:
            credentials = Credentials(
                token, local_token, gateway.storage.console_logins, gateway.clock
            )
            log.info("Tidegate is listening on %s, with its home in %s.", url, home.root)
            print(f"Open the console, once, within an hour:  {await credentials.link(url)}")
            await _greet(settings, home, gateway)
            sys.stdout.flush()
            reloader = Reloader(
                gateway, home, stamps, after_reload=partial(_offer_ownership, gateway)
            )
            server = partial(_http_server, listener, gateway, credentials, reloader)
            async with on_first_connection(listener, server), _reloading(reloader):
                return await _run(gateway, settings, home, chat, stop)


def _http_server(
    listener: socket.socket, gateway: Gateway, credentials: Credentials, reloader: Reloader
) -> Server:
    from gateway.http.app import make_app
    from gateway.http.server import http_server

    return http_server(make_app(gateway, credentials, reloader), listener)


async def chat_in_process(home: Home, config: Path | None, chat: Foreground) -> bool:
    """Runs a gateway for this chat alone. The platforms' messages wait for the daemon."""
    settings, home = load(home, config), replace(home, named_config=config)
    if settings.storage.url:
        raise SetupError("In a cluster, `tidegate chat` needs a node running on the same machine.")
    masked = Secrets.of(settings)
    configure_logging(masked, settings.telemetry.log_format, settings.timezone)
    async with open_gateway(settings, home, masked, platforms=False) as gateway:
        return await _run(gateway, settings, home, chat, asyncio.Event())


async def _run(
    gateway: Gateway, settings: Settings, home: Home, chat: Foreground | None, stop: asyncio.Event
) -> bool:
    """Runs the gateway and the chat until either ends or a signal comes. Returns True on success.

    A signal sets `stop`, which outlives this call so that a cluster node does not join again.
    """
    if gateway.download_on_demand:
        log.info(
            "No provider key is set. Add one in the console, or set %s in %s. Without one, a small "
            "model is downloaded for the first message, and runs on this machine.",
            KEY_VARIABLES,
            _env_file(home),
        )
    elif not any(provider.api != "embedded" for provider in settings.providers.values()):
        log.info(
            "No provider key is set, so a small model will run on this machine. For a better one, "
            "set %s in the environment or in %s.",
            KEY_VARIABLES,
            _env_file(home),
        )

    async def foreground() -> bool:
        await gateway.started.wait()
        gc.freeze()  # The SDKs' many objects are permanent, so collections can skip them.
        return_free_memory()
        return await chat(gateway.converse) if chat else await asyncio.Event().wait()

    front, back = asyncio.create_task(foreground()), asyncio.create_task(gateway.run())
    _on_signal(stop.set)
    stopped = asyncio.create_task(stop.wait())
    await asyncio.wait([front, back, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    gateway.storage.outage.give_up()
    front.cancel()
    back.cancel()
    await asyncio.wait([front, back])
    if not back.cancelled():
        back.result()
    return chat is None if front.cancelled() else front.result()


def _on_signal(react: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, react)


async def _greet(settings: Settings, home: Home, gateway: Gateway) -> None:
    if is_first_start(settings, home):
        await Checklist(gateway.storage).open()
        # The owner may be about to enter a key, and would then have no use for the download.
        gateway.download_on_demand = has_no_model(settings, home)
    if not settings.channels:
        *others, last = filter(None, (spec.account_variable for spec in installed_specs().values()))
        log.info(
            "No chat platform is set up. Add one in the console, or set %s in %s.",
            f"{', '.join(others)} or {last}",
            _env_file(home),
        )
    await _offer_ownership(gateway)


async def _offer_ownership(gateway: Gateway) -> None:
    settings, pairing = gateway.services.settings, gateway.storage.pairing
    if not settings.channels:
        return
    if code := await pairing.owner_code(owner_listed=await has_an_owner(settings, pairing)):
        line = start_command(settings.channels.values(), code)
        print(f"Nobody owns this gateway yet. Send your bot:  {line}", flush=True)


def _env_file(home: Home) -> str:
    return str(named_env_file() or home.env_file)


def _server_token(server: ServerSettings, home: Home) -> str:
    if server.token:
        return server.token.get_secret_value()
    with suppress(FileNotFoundError):
        if token := home.token.read_text().strip():
            return token
    with home.token.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Another node may be starting on this home.
        file.seek(0)
        if not (token := file.read().strip()):
            print(token := secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
    return token


@asynccontextmanager
async def _reloading(reloader: Reloader) -> AsyncIterator[None]:
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.requested.set)
    tasks = TaskSet()
    tasks.spawn(reloader.run())
    try:
        yield
    finally:
        await tasks.cancel()
