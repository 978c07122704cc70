"""Stage 2: which agent, and which session key."""

from dataclasses import dataclass

from agents.roster import Roster
from config.settings import Binding, Settings
from gateway.facts import Route
from gateway.people import People
from gateway.turn import Next, Turn
from sessions.envelope import Incoming


@dataclass(frozen=True)
class Routing:
    settings: Settings
    roster: Roster
    people: People

    name = "routing"
    gives = (Route,)

    async def __call__(self, turn: Turn, proceed: Next) -> None:
        route, reason = self.route(turn.message)
        turn.trace.session = route.session_key
        turn.note(route.session_key, reason)
        await proceed(turn.given(route))

    def route(self, message: Incoming) -> tuple[Route, str]:
        """With the reason."""
        address = message.address
        # A group is one conversation with one agent, whoever speaks.
        person = None if message.group else self.people.name_of(message.sender)
        agent, reason = self._agent(message, person)

        group = None
        if message.group:
            chat = group = f"{address.channel}:group:{address.chat}"
        elif self.settings.sessions.dm_scope == "person":
            chat = f"person:{person}"
        else:
            chat = f"{address.channel}:direct:{address.chat}"
        key, chat_key = f"agent:{agent}:{chat}", None
        if address.thread:
            key, chat_key = f"{key}:thread:{address.thread}", key

        root = key
        if work := message.assignment:
            agent, key, root, chat_key = work.agent, work.session, work.root, None
            reason = f"it is the {work.kind} {work.id}"
        return Route(agent, self.roster.get(agent), key, root, chat_key, group), reason

    def _agent(self, message: Incoming, person: str | None) -> tuple[str, str]:
        def specificity(binding: Binding) -> tuple[bool, ...]:
            named = (binding.chat, binding.person, binding.channel)
            return binding.chat == message.address.chat, *(value is not None for value in named)

        matching = [b for b in self.settings.bindings if _matches(b, message, person)]
        if binding := max(matching, key=specificity, default=None):
            return binding.agent, f"binding {self.settings.bindings.index(binding) + 1}"
        return self.settings.default_agent, "the default agent"


def _matches(binding: Binding, message: Incoming, person: str | None) -> bool:
    return (
        binding.channel in (None, message.address.channel)
        and binding.chat in (None, message.address.chat, *message.within)
        and binding.person in (None, person)
    )
