"""One daemon in one home, on several platforms at once."""

import asyncio
import os
import random
import resource
import signal
import sqlite3
import time
from base64 import b64encode
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from aiohttp import request, web

from config.home import Home
from sessions.lock import holder_of
from tests.platforms import discord, email, matrix, slack, telegram, whatsapp
from tests.platforms import signal as signal_app
from tests.simulation.answerer import PRICE, Answerer
from tests.simulation.effects import SECRET, effects
from tests.simulation.invariants import is_owed_something
from tests.simulation.traffic import (
    MODES,
    SPACES,
    Chat,
    answer_requests,
    name_of,
    send_something,
    space_of,
)
from tests.standins.discord import Fault
from tests.standins.site import Site
from tests.support.forked import Daemon, run_forked
from tests.support.harness import PATIENCE, ROOT, as_toml, eventually
from tests.support.mail import mail_places, mail_values

STAND_INS = (telegram, discord, slack, signal_app, whatsapp)
KINDS = (*STAND_INS, matrix, email)
"""Matrix needs Synapse. Email needs Dovecot, and only with it do people send mail too."""
SHARES = {"matrix": 0.5, "email": 0.3}
"""A message costs far more CPU on these platforms, so they get less of the traffic."""
PEOPLE = (1, 2, 3, 4)
OWNER = 2
"""This person is the owner on one platform. Everybody else is a member."""
STREAMING = ("typing", "preview", "blocks")
TICK = 0.05
OWED = (
    "SELECT 1 FROM inbox WHERE message IS NOT NULL"
    " UNION ALL SELECT 1 FROM outbox WHERE state IN ('pending', 'sending')"
)


def cap_for(seed, kills):
    """A home has no cap, one that it never reaches, or one that it soon reaches."""
    return (None, 1.0 * kills, round(0.015 * kills, 2))[seed % 3]


class Run(asyncio.DatagramProtocol):
    def __init__(self, folder, seed, platforms, cap):
        self.folder, self.home, self.platforms, self.cap = folder, folder / "home", platforms, cap
        self.chance = random.Random(seed)
        self.trusted, self.untrusted = Site(), Site()
        self.trusted.handlers["/orders"] = self.untrusted.handlers["/orders"] = _repeat_secret
        self.model = Answerer(random.Random(seed), self.trusted, self.untrusted)
        self.mail = next((each.servers for each in platforms if each.kind == "email"), None)
        self.owner_name = name_of(platforms[seed % len(platforms)], OWNER)
        self.chats, self.orders = [], []
        self.env, self.process, self.prepare = {}, None, None
        self.strikes = Counter()

    @classmethod
    @asynccontextmanager
    async def open(cls, folder, seed, *more, cap=None, kinds=KINDS):
        async with AsyncExitStack() as stack:
            platforms = [await stack.enter_async_context(kind.Driver()) for kind in kinds]
            run = cls(folder, seed, platforms, cap, *more)
            for server in (run.model, run.trusted, run.untrusted):
                await stack.enter_async_context(server)
            loop = asyncio.get_running_loop()
            witness, _ = await loop.create_datagram_endpoint(lambda: run, ("127.0.0.1", 0))
            stack.callback(witness.close)
            stack.push_async_callback(run.kill)
            run._install(witness.get_extra_info("sockname")[1])
            if run.mail:
                await run._share_mail_account()
            yield run

    @property
    def owner(self):
        return next(chat for chat in self.chats if chat.name == self.owner_name)

    def datagram_received(self, data, _):
        self.orders.append(data.decode())

    def _install(self, witness_port):
        home, info = self.home, self.folder / "site/simulation-1.dist-info"
        home.mkdir(parents=True)
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: simulation\nVersion: 1\n")
        entry = "[tidegate.plugins]\nsimulation = tests.simulation.plugin:setup\n"
        (info / "entry_points.txt").write_text(entry)
        lines = (f"{key} = {as_toml(value)}\n" for key, value in self._config().items())
        (home / "config.toml").write_text("".join(lines))
        self.env = {
            "TIDEGATE_HOME": str(home),
            "HOME": str(self.folder),
            "PYTHONPATH": f"{ROOT}{os.pathsep}{info.parent}",
            "WITNESS_PORT": str(witness_port),
        }

    async def _share_mail_account(self):
        self.env["SSL_CERT_FILE"] = str(self.mail.authority)
        values = mail_values(self.mail)
        password, fields = values.pop("password"), [f"--set={k}={v}" for k, v in values.items()]
        for words in (
            ["add", "mail:other", "--name", "home", *fields],
            ["share", "home", space_of(OWNER)],
        ):
            command = ["account", *words, "--person", self.owner_name]
            status, *output = await run_forked(command, self.env, password, PATIENCE * 2)
            assert status == 0, output

    def _config(self):
        everybody = {name_of(p, n): (p, n) for p in self.platforms for n in PEOPLE}
        people = {name: {"ids": [p.sender(n)]} for name, (p, n) in everybody.items()}
        people[self.owner_name]["role"] = "owner"
        spaces = {
            space: {"people": [name for name, (_, n) in everybody.items() if space_of(n) == space]}
            for space in SPACES
        }
        places = [self.trusted.place, self.untrusted.place]
        secret = {"value": SECRET, "hosts": [self.trusted.place], "people": list(people)}
        model = {"input_price": 0, "output_price": PRICE, "max_output_tokens": 100}
        provider = {"api": "openai-chat", "base_url": f"{self.model.url}/v1"}
        return {
            "server": {"port": 0},
            "memory": {"embeddings": "off"},
            "providers": {"acme": provider | {"api_keys": ["k1", "k2"]}},
            "models": {
                "default": "acme/big",
                "fallbacks": ["acme/small"],
                "catalog": {"acme/big": model, "acme/small": model},
            },
            "budgets": {"daily": "off" if self.cap is None else self.cap, "guest_daily": "off"},
            "queue": {"messages_per_minute": 0},
            "people": people,
            "spaces": spaces,
            "web": {"allow_private": places + (mail_places(self.mail) if self.mail else [])},
            "network": {"trusted_hosts": [self.trusted.place]},
            "secrets": {"SHOP_TOKEN": secret},
            "channels": {
                each.kind: each.settings() | self._access(each) for each in self.platforms
            },
        }

    def _access(self, platform):
        return {
            "groups": [platform.group_id] if platform.group_id else [],
            "streaming": self.chance.choice(STREAMING),
        }

    async def start(self):
        before = [platform.connections for platform in self.platforms]
        self.spawn()
        await eventually(
            lambda: all(p.connections > n for p, n in zip(self.platforms, before, strict=True))
        )

    def spawn(self):
        self.process = Daemon(self.env, self.folder / "daemon.log", self.prepare)

    async def kill(self):
        if self.process and self.process.returncode is None:
            os.kill(self.process.pid, signal.SIGKILL)
            await self.process.wait()

    def add_chat(self, platform, people, mode, stops=False):
        self.chats.append(Chat(len(self.chats), platform, people, mode, stops))
        return self.chats[-1]

    async def meet(self, *chats):
        """Begins these chats, in good weather."""
        for chat in chats:
            await chat.type(f"/queue {chat.mode}")
        await eventually(lambda: all(chat.shows() for chat in chats))

    async def meet_everybody(self):
        for platform in self.platforms:
            for person, mode in zip(PEOPLE, self.chance.sample(MODES, len(MODES)), strict=True):
                self.add_chat(platform, (person,), mode, stops=person == 1)
        # The others open a thread for each question in a group, which has an order of its own.
        if self.platforms[0].group_id:
            self.add_chat(self.platforms[0], PEOPLE[:2], self.chance.choice(MODES[:3]))
        await self.meet(*self.chats)

    async def storm(self, seconds):
        """Traffic and faults, for about that long. A chat often sends several messages in a row."""
        shares = [SHARES.get(chat.platform.kind, 1) for chat in self.chats]
        chat = None
        for tick in range(round(seconds / TICK)):
            if self.chance.random() < 0.5:
                if not chat or self.chance.random() < 0.7:
                    (chat,) = self.chance.choices(self.chats, shares)
                await send_something(self, chat)
            if self.chance.random() < 0.06:
                await self._fault(self.chance.choice(self.platforms))
            if tick % 8 == 7:
                await answer_requests(self, effects)
            await asyncio.sleep(TICK)

    async def _fault(self, platform):
        match self.chance.choice(["429", "5xx", "unconfirmed", "dropped"]), platform.kind:
            case "429", _:
                platform.rate_limit(1)
            case "dropped", "telegram":
                platform.server.drop_polls()
            case "dropped", _:
                await platform.drop_connection()
            case "5xx", "discord":
                platform.server.faults.append(Fault(r"(POST|PATCH) /channels/.*", 502))
            case "5xx", "slack":
                platform.slack.faults["chat.postMessage"].append(web.Response(status=503))
            case "5xx", "whatsapp":
                platform.server.errors.append("500")
            case _, "signal":
                platform.server.script.append(
                    self.chance.choice(["hang up", web.Response(status=503)])
                )
            case _, "telegram":
                platform.server.fail("sendMessage", self.chance.choice([500, 502]))
            case _:
                platform.lose_confirmation()

    def set_disk(self, *, full):
        """To the daemon, a limit of one byte on the size of a file is a full disk."""
        limit = 1 if full else resource.RLIM_INFINITY
        limits = limit, resource.RLIM_INFINITY
        with suppress(ProcessLookupError):
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, limits)

    async def why_not_ready(self):
        url = holder_of(Home(self.home)).url
        async with request("GET", f"{url}/readyz") as response:
            return "" if response.ok else await response.text()

    async def calm(self, patience=120, unless=lambda: False):
        """End the faults, and wait until nothing is owed, or for that long."""
        self.model.failing, deadline, quiet = 0, time.monotonic() + patience, 0
        # The second look is for anything that should not come.
        while quiet < 2 and time.monotonic() < deadline and not unless():
            await asyncio.sleep(0.15)
            await answer_requests(self, effects)
            quiet = quiet + 1 if self.is_idle() and not is_owed_something(self) else 0

    def is_idle(self):
        with closing(sqlite3.connect(self.home / "state.db")) as db:
            return not db.execute(OWED).fetchone()

    async def strike_repeatedly(self, kills):
        self.model.failing, has_started = 0.1, True
        while self.strikes["kills"] < kills:
            may_refuse_to_start = False
            await self.storm(self.chance.uniform(0.2, 2))
            if self.chance.random() < 0.15:
                may_refuse_to_start = not has_started
                self.set_disk(full=True)
                await self.storm(0.7)
                self.set_disk(full=False)
                await self.storm(self.chance.uniform(0, 1))
            is_alive = self.process.returncode is None
            assert is_alive or may_refuse_to_start, f"the daemon ended by itself: see {self.folder}"
            await self.kill()
            self.strikes["kills" if is_alive else "starts refused on a full disk"] += 1
            await self.storm(0.1)
            # Some kills strike while it is still starting, or taking up what was left.
            if has_started := self.chance.random() >= 0.3:
                await self.start()
            else:
                self.spawn()


async def _repeat_secret(request):
    """The site is careless, and shows the token that it was sent, also in Base64."""
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return web.Response(text=f"Thank you, {token} {b64encode(token.encode()).decode()}")


async def episode(folder, seed, kills, patience=120, kinds=KINDS):
    """The seed chooses the traffic and the faults. Timing is the machine's, and bears on both."""
    async with Run.open(folder, seed, cap=cap_for(seed, kills), kinds=kinds) as run:
        await run.start()
        await run.meet_everybody()
        await run.strike_repeatedly(kills)
        await run.calm(patience)
    return run
