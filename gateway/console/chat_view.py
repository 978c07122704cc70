"""A web chat as its page shows it."""

import asyncio
import time
import zlib
from dataclasses import dataclass

from channels.markdown.tree import Element, tree
from config.settings import TERMINAL_USER, WEB
from config.timing import wait_for
from gateway.choice import PINNED
from gateway.facts import Person, Preferences, Route
from gateway.gateway import Gateway
from gateway.stages.routing import Routing
from gateway.trace import Trace
from gateway.turn import Turn
from sessions.envelope import Address, Incoming
from sessions.traces import Span
from sessions.web_chat import WebMessage

WAIT_SECONDS = 20
BUSY_SECONDS = 0.25
"""Nothing announces that a turn has left its lane, so while one runs we look this often."""


@dataclass(frozen=True)
class ChatMessage:
    stored: WebMessage
    body: list[Element | str]


@dataclass(frozen=True)
class Picker:
    chosen: str | None
    default: str
    choices: list[str]


@dataclass(frozen=True)
class ChatState:
    session: str
    first: int
    """The place of the oldest message. Any before it were deleted."""
    last: int
    busy: bool
    model: Picker
    think: Picker


@dataclass(frozen=True)
class ChatNews:
    version: int
    state: ChatState
    messages: list[ChatMessage]
    draft: list[Element | str]


@dataclass(frozen=True)
class ChatView:
    gateway: Gateway
    chat: str

    async def news(self, after: int | None, seen: int | None) -> ChatNews:
        """Waits a while for the version to differ from `seen`. No `after` gives the last page."""
        web, deadline = self.gateway.wiring.chats.web, time.monotonic() + WAIT_SECONDS
        while True:
            changed = web.changed.next_ring
            state = await self._state()
            draft = await web.stored.draft(self.chat) if state.busy else ""
            version, left = zlib.crc32(repr((state, draft)).encode()), deadline - time.monotonic()
            is_behind = after is not None and after < state.last
            if version != seen or is_behind or left <= 0 or web.stopped:
                break
            await wait_for(changed, BUSY_SECONDS if state.busy else left)
        if after is None:
            messages = await self.before(state.last + 1)
        else:
            messages = await _shown(await web.stored.after(self.chat, after))
        return ChatNews(version, state, messages, await asyncio.to_thread(tree, draft))

    async def before(self, seq: int) -> list[ChatMessage]:
        return await _shown(await self.gateway.storage.web_chat.before(self.chat, seq))

    async def _state(self) -> ChatState:
        wiring, turn = self.gateway.wiring, await self._next_turn()
        key = turn[Route].session_key
        if not (busy := bool(await wiring.chats.lanes.occupants("session", key))):
            # Or the draft would vanish a moment before its answer is there.
            await self.gateway.courier.caught_up(turn.message.address)
        first, last = await self.gateway.storage.web_chat.span(self.chat)
        return ChatState(key, first, last, busy, self._models(turn), self._levels(turn))

    async def _next_turn(self) -> Turn:
        """As stage 5 would hand it on, so that the pickers show what will really be used."""
        wiring, now = self.gateway.wiring, self.gateway.clock()
        message = Incoming("", Address(WEB, self.chat), TERMINAL_USER, "")
        people = wiring.chats.people
        route, _ = Routing(wiring.settings, wiring.tools.delegation.roster, people).route(message)
        session = await self.gateway.storage.sessions.get(route.session_key, now)
        preferences = Preferences.of(session.transcript.settings)
        owner = Person(people.name_of(TERMINAL_USER), "owner")
        return Turn(message, {}, Trace("", now), Span("")).given(route, preferences, owner)

    def _models(self, turn: Turn) -> Picker:
        models, chosen = self.gateway.wiring.models, turn[Preferences].model
        default = models.chooser.model(turn.given(Preferences()))
        if default.source == PINNED:
            return Picker(None, default.ref, [])
        return Picker(chosen, default.ref, list(models.catalog.configured))

    def _levels(self, turn: Turn) -> Picker:
        models = self.gateway.wiring.models
        levels = models.catalog.get(models.chooser.model(turn).ref).abilities.think_levels
        default = models.chooser.think(turn.given(Preferences()))
        return Picker(turn[Preferences].think, default or "", list(levels))


async def _shown(messages: list[WebMessage]) -> list[ChatMessage]:
    def show() -> list[ChatMessage]:
        return [
            ChatMessage(each, [each.text] if each.kind == "question" else tree(each.text))
            for each in messages
        ]

    return await asyncio.to_thread(show)
