"""The parts behind the HTTP API."""

from dataclasses import dataclass
from functools import partial

from agents.media import Media
from gateway.calls.completions import Completions
from gateway.calls.message import NAMED, THROWAWAY
from gateway.calls.named import NamedCalls
from gateway.calls.sweeper import Sweeper
from gateway.commands.plan import PlanDesk
from gateway.wiring.parts import Base, Chats, Tools


@dataclass(frozen=True)
class Calls:
    named: NamedCalls
    completions: Completions
    media: Media


def add_calls(base: Base, chats: Chats, tools: Tools, plans: PlanDesk, media: Media) -> Calls:
    storage, clock, keep = base.storage, base.clock, base.keeper.keep
    closed = chats.api.closed
    sweeper = Sweeper(base.home, storage, chats.dispatcher, tools.remains, clock)
    make_completions = partial(Completions, chats.intake, chats.lanes, sweeper, closed, clock)
    completions = keep("completions", make_completions, close=Completions.aclose)
    chats.errands.add(THROWAWAY, completions.seed)
    chats.errands.add(NAMED, lambda turn, _: plans.overhear(turn))
    named = keep("named calls", partial(NamedCalls, storage, chats.intake, closed, clock))
    return Calls(named, completions, media)
