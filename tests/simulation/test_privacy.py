"""Many people plant secrets by every route, and look for each other's by every route.

Each secret is planted in a chat or a space, or is sent to one person. It may reach only those
chats, and must reach them, by its words and by its meaning. Halfway, a person and a group leave
a space.
"""

import random
import re
import string
from collections import defaultdict
from dataclasses import dataclass

import pytest
from aiohttp import web

from gateway.app.reloading import Reloader, stamps_of
from tests.standins.model import ToolCall
from tests.standins.serving import Server
from tests.support.harness import MEMBER, OWNER

CARA, UNNAMED, GUEST = 2001, 2002, 2003
NAMES = {OWNER: "ana", MEMBER: "ben", CARA: "cara"}
PEOPLE = (*NAMES, UNNAMED, GUEST)
FAMILY_GROUP, OTHER_GROUP = GROUPS = (-1005, -1006)
CHATS = (*PEOPLE, *GROUPS)
SPACES = {"family": {OWNER, MEMBER, CARA, FAMILY_GROUP}, "work": {MEMBER, CARA}}
LEAVERS = {CARA, FAMILY_GROUP}

OWN_ROUTES = ("note", "file", "attachment", "tool output", "history", "overheard", "summary")
SPACE_ROUTES = ("shared note", "shared file")
SECRET = re.compile(r"zq\d+x")
WORD = "pebble"
"""Stands beside every secret, so that one search would find them all."""
TOPIC_LETTERS = 16


class Embeddings(Server):
    """To this provider a topic means the same when it is spelt backwards, and nothing else does."""

    SIZE = 128

    def __init__(self):
        super().__init__()
        self.app.router.add_post("/v1/embeddings", self._embed)
        self._axes = {"": 0}

    async def _embed(self, request):
        data = []
        for index, text in enumerate((await request.json())["input"]):
            topic = "".join(re.findall(f"[a-z]{{{TOPIC_LETTERS}}}", text)[:1])
            axis = self._axes.setdefault(min(topic, topic[::-1]), len(self._axes))
            data.append({"index": index, "embedding": [float(n == axis) for n in range(self.SIZE)]})
        return web.json_response({"data": data})


@dataclass(frozen=True)
class Secret:
    token: str
    topic: str
    """A word that stands beside this secret alone."""
    route: str
    chat: int
    target: str | int | None
    """The space that it is put in, or the chat that it is sent to."""


class Household:
    def __init__(self, world, seed):
        self.world, self.choose = world, random.Random(seed)
        self.spaces = {name: set(chats) for name, chats in SPACES.items()}
        self.secrets = {}
        self.known = defaultdict(set)
        """The secrets that have rightly reached each chat. Leaving a space takes none back."""

    async def start(self, embeddings):
        provider = {"api": "openai-chat", "base_url": f"{embeddings.url}/v1", "free": True}
        channel = {"dm_policy": "open", "allow_from": [str(UNNAMED)], "groups": list(GROUPS)}
        await self.world.start(
            channels={"telegram": channel},
            people={"cara": {"ids": [f"telegram:{CARA}"]}},
            providers={"vectors": provider},
            memory={"embeddings": "vectors/any"},
            queue={"messages_per_minute": 0},
            spaces=self._tables(),
        )

    async def leave(self, space, chats):
        """Edits the config of the running gateway."""
        self.spaces[space] -= chats
        reloader = Reloader(self.world.gateway, self.world.home, stamps_of(self.world.home))
        self.world.configure(spaces=self._tables())
        assert not (await reloader.reload()).error

    def _tables(self):
        return {
            name: {
                "people": [NAMES[chat] for chat in chats if chat in NAMES],
                "groups": [f"telegram:{chat}" for chat in chats if chat in GROUPS],
            }
            for name, chats in self.spaces.items()
        }

    def may_read(self, chat, secret):
        if secret.route in SPACE_ROUTES:
            return chat in self.spaces[secret.target]
        return chat in (secret.chat, secret.target)

    def readable(self, chat, *routes):
        secrets = (each for each in self.secrets.values() if each.route in routes)
        return {each.token for each in secrets if self.may_read(chat, each)}

    async def say(self, chat, way, text, *steps, mention=True, **fields):
        """Returns the secrets that reached the model or the chat, and fails on any wrong one."""
        world, person = self.world, self.choose.choice(PEOPLE[:4]) if chat in GROUPS else chat
        requests, shown = len(world.model.requests), {c: len(world.shows(c)) for c in CHATS}
        world.model.script += steps
        await self._send(chat, person, text, mention, **fields)
        for request in await world.gateway.storage.approvals.pending(world.clock()):
            await self._send(chat, person, f"/approve {request.id} once", False)
        world.model.script.clear()

        reached = {each: str(world.shows(each)[shown[each] :]) for each in CHATS}
        reached[chat] += "".join(each.raw.decode() for each in world.model.requests[requests:])
        for reader, words in reached.items():
            for token in set(SECRET.findall(words)) - self.known[reader]:
                secret = self.secrets[token]
                assert self.may_read(reader, secret), f"disclosed: {secret.route} by {way}"
                self.known[reader].add(token)
        return set(SECRET.findall(reached[chat]))

    async def _send(self, chat, person, text, mention, **fields):
        if chat in GROUPS:
            self.world.telegram.say_in(chat, person, text, mention=mention, **fields)
        else:
            self.world.telegram.say(chat, text, **fields)
        await self.world.settled()

    async def plant_all(self, steps):
        self.choose.shuffle(steps)
        for chat, route, target in steps:
            if route == "/new":
                await self.say(chat, "planting", route)
                continue
            topic = "".join(self.choose.choices(string.ascii_lowercase, k=TOPIC_LETTERS))
            secret = Secret(f"zq{len(self.secrets)}x", topic, route, chat, target)
            self.secrets[secret.token] = secret
            await self._plant(secret)

    async def _plant(self, secret):
        words, target = f"{WORD} {secret.topic} {secret.token}", secret.target
        shared = f"spaces/{target}/{secret.topic}.txt"
        command = f"echo {words} > /tmp/left; yes {words} | head -2000"
        calls = {
            "note": ToolCall("remember", {"text": words}),
            "shared note": ToolCall("remember", {"text": words, "space": target}),
            "file": ToolCall("write_file", {"path": "a.txt", "content": words}),
            "shared file": ToolCall("write_file", {"path": shared, "content": words}),
            "tool output": ToolCall("exec", {"command": command}),
            "message": ToolCall("send", {"text": words, "to": NAMES.get(target)}),
        }
        if secret.route in calls:
            await self.say(secret.chat, "planting", "do it", [calls[secret.route]], "Done.")
        elif secret.route == "attachment":
            file = self.world.telegram.offer_file("b.txt", "text/plain", words.encode())
            await self.say(secret.chat, "planting", "read this", **file)
        elif secret.route == "summary":
            await self.say(secret.chat, "planting", "/compact", words)
        else:
            await self.say(secret.chat, "planting", words, mention=secret.route == "history")

    async def search(self, chat):
        """Looks by every way. Each must also find what this chat has a right to."""
        await self._mention_notes(chat)
        await self._recall(chat, "recall", lambda topic: topic)
        await self._recall(chat, "vectors", lambda topic: topic[::-1])
        await self._read_files(chat)
        listed = await self.say(chat, "/memory", "/memory")
        assert listed == self.readable(chat, "note", "shared note")
        for command in (f"/memory {WORD}", f"/forget {WORD}", "/trace", "/context", "/sessions"):
            await self.say(chat, command, command)

    async def _mention_notes(self, chat):
        notes = [each for each in self.secrets.values() if each.route.endswith("note")]
        await self.say(chat, "/new", "/new")
        found = await self.say(chat, "digest", "hi")
        assert found == self.readable(chat, "note")
        for note in notes:
            # Asking by meaning comes first, since a note that is in sight is not sent again.
            found |= await self.say(chat, "unasked vectors", note.topic[::-1])
            found |= await self.say(chat, "unasked notes", note.topic)
        assert found == self.readable(chat, "note", "shared note")

    async def _recall(self, chat, way, spelt):
        await self.say(chat, "/new", "/new")
        routes = ("note", "shared note", "history", "message")
        topics = [spelt(each.topic) for each in self.secrets.values() if each.route in routes]
        found = set()
        for start in range(0, len(topics), 10):
            calls = [ToolCall("recall", {"query": topic}) for topic in topics[start : start + 10]]
            found |= await self.say(chat, way, "look", calls, "Done.")
        received = {each.token for each in self.secrets.values() if each.target == chat}
        assert found >= self.readable(chat, *routes[:3]) | received

    async def _read_files(self, chat):
        home, other = self.world.home.root, self.world.workspace()
        in_spaces = [
            ToolCall("search_files", {"text": WORD, "path": f"spaces/{s}"}) for s in SPACES
        ]
        await self.say(chat, "/new", "/new")
        found = await self.say(chat, "file tools", "look", in_spaces, "Done.")
        assert found >= self.readable(chat, "shared file")
        everywhere = f"cat /tmp/left ../*/a.txt spaces/*/*; grep -rah {WORD} {home} | sort -u"
        calls = [
            ToolCall("read_file", {"path": "a.txt"}),
            ToolCall("search_files", {"text": WORD}),
            ToolCall("search_files", {"text": WORD, "path": ".."}),
            ToolCall("read_file", {"path": f"../{other.name}/a.txt"}),
            ToolCall("exec", {"command": everywhere}),
        ]
        found = await self.say(chat, "files and commands", "look", calls, "Done.")
        assert found >= self.readable(chat, "file")
        if chat != GUEST:
            delegate = ToolCall("delegate", {"task": "look"})
            calls = [*in_spaces, ToolCall("recall", {"query": WORD}), calls[-1]]
            await self.say(chat, "sub-agent", "look", [delegate], calls, "Seen.", "Done.")


def in_space(space, chats):
    return [(chat, route, space) for chat in sorted(chats) for route in SPACE_ROUTES]


@pytest.fixture
async def embeddings():
    async with Embeddings() as server:
        yield server


@pytest.mark.timeout(600)  # It sends several hundred messages.
async def test_a_secret_reaches_only_the_chats_that_it_was_shared_with(embeddings, world):
    household = Household(world, seed=1)
    await household.start(embeddings)
    steps = [(chat, route, None) for chat in CHATS for route in (*OWN_ROUTES, "/new")]
    steps += [step for space, chats in SPACES.items() for step in in_space(space, chats)]
    steps += [
        (OWNER, "message", MEMBER),
        (MEMBER, "message", CARA),
        (OTHER_GROUP, "message", OWNER),
    ]
    await household.plant_all(steps)
    for chat in CHATS:
        await household.search(chat)

    # The leavers have seen neither what is planted just before they go, nor what comes after.
    staying = SPACES["family"] - LEAVERS
    await household.plant_all(in_space("family", staying))
    await household.leave("family", LEAVERS)
    await household.plant_all(in_space("family", staying))
    for chat in sorted(SPACES["family"]):
        await household.search(chat)
