"""`/agents ask`: one task for one agent, with no other agent in between."""

from dataclasses import dataclass
from functools import partial

from agents.events import Block, Events
from agents.roster import Roster
from channels.markdown import code
from gateway.commands.registry import first_word
from gateway.facts import running
from gateway.orchestration.assigning import assign
from gateway.orchestration.delegation import NOT_FOR_SUB_AGENTS
from gateway.orchestration.dispatcher import Dispatcher
from gateway.orchestration.reports import STATES
from gateway.turn import Turn


@dataclass(frozen=True)
class AgentAsker:
    roster: Roster
    dispatcher: Dispatcher

    async def ask(self, turn: Turn, argument: str) -> str | Turn:
        name, task = first_word(argument)
        if not task:
            return "Use /agents ask NAME TASK."
        if (name := self.roster.spelling(name)) not in self.roster.names:
            return str(self.roster.no_such_agent(name))
        return running(turn, partial(self._run, name, task))

    async def _run(self, agent: str, task: str, turn: Turn) -> Events:
        name = f"{turn.id} ask"
        work = assign(turn, name, "sub-agent", task, agent=agent, deny=NOT_FOR_SUB_AGENTS)
        outcome = await self.dispatcher.run(turn, work, task)
        state = "" if outcome.status == "done" else f"{code(agent)} {STATES[outcome.status]}."
        yield Block(f"{state}\n\n{outcome.result}".strip(), outside=outcome.outside)
