"""The agents, and the means to define more of them at run time."""

from agents.roster import Roster
from gateway.commands.agents import Verb
from gateway.wiring.parts import Base, Models, Tools


async def make_roster(base: Base, models: Models) -> Roster:
    return Roster(base.settings)


def add_builder_tools(base: Base, tools: Tools) -> None:
    pass


def editing_verbs(base: Base, models: Models, tools: Tools) -> dict[str, Verb]:
    return {}
