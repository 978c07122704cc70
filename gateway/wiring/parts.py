"""The groups of parts that a gateway is made of, and how each is built."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass

from agents.keyring import Keyring
from agents.memory import Memory, Recall
from agents.models import Catalog
from agents.persona.personas import Personas
from agents.providers.contract import Provider
from agents.providers.registry import Apis
from agents.roster import Roster
from agents.spending.meter import Meter
from agents.tools.crew import CREW_TOOLS
from agents.tools.memory import memory_tools
from channels.contract import Channel, Host, MenuItem
from channels.registry import make_channel
from channels.terminal import TerminalChannel
from config.home import Home
from config.secrets import Secrets
from config.settings import TERMINAL, Settings
from config.timing import Clock
from gateway.approvals import ApprovalDesk
from gateway.authority import Rights
from gateway.choice import Chooser
from gateway.commands.registry import Commands
from gateway.courier import Courier
from gateway.groups import Groups
from gateway.intake import Intake
from gateway.lanes import Lanes
from gateway.orchestration.delegation import Delegation
from gateway.orchestration.dispatcher import Dispatcher
from gateway.orchestration.errands import Errands
from gateway.outfit import Outfitter
from gateway.people import People
from gateway.toolkit import Toolkit
from gateway.trace import TraceLog
from sessions.storage import Storage


@dataclass(frozen=True)
class Base:
    """What every part stands on."""

    settings: Settings
    home: Home
    secrets: Secrets
    clock: Clock
    storage: Storage
    stack: AsyncExitStack
    """Closes what was opened, last first."""


@dataclass(frozen=True)
class Models:
    providers: dict[str, Provider]
    """Filled in once the plugins have added their APIs."""
    apis: Apis
    catalog: Catalog
    chooser: Chooser
    keyring: Keyring
    meter: Meter


@dataclass(frozen=True)
class Chats:
    terminal: TerminalChannel
    channels: Mapping[str, Channel]
    menu: list[MenuItem]
    """Filled in once the plugins have added their commands."""
    courier: Courier
    traces: TraceLog
    intake: Intake
    people: People
    lanes: Lanes
    commands: Commands
    groups: Groups
    errands: Errands
    dispatcher: Dispatcher


@dataclass(frozen=True)
class Tools:
    recall: Recall
    personas: Personas
    toolkit: Toolkit
    approvals: ApprovalDesk
    outfitter: Outfitter
    delegation: Delegation


async def make_models(base: Base) -> Models:
    settings, storage = base.settings, base.storage
    meter = Meter(settings, storage.ledger, base.clock)
    await meter.resume()
    keyring = Keyring(settings, storage.cooldowns, storage.logins, base.secrets, base.clock)
    base.stack.push_async_callback(keyring.aclose)
    providers: dict[str, Provider] = {}
    catalog = Catalog(settings, providers)
    return Models(providers, Apis(base.home), catalog, Chooser(settings, catalog), keyring, meter)


def make_chats(base: Base, *, platforms: bool) -> Chats:
    settings, storage, terminal = base.settings, base.storage, TerminalChannel()
    menu: list[MenuItem] = []
    channels: dict[str, Channel] = {TERMINAL: terminal}
    for name, table in settings.channels.items() if platforms else ():
        channels[name] = make_channel(name, table, Host(storage.channel_state(name), menu.copy))
        base.stack.push_async_callback(channels[name].close)
    traces, lanes = TraceLog(storage.traces), Lanes()
    commands = Commands(settings.commands.owner_only)
    intake = Intake(storage.inbox, traces, base.clock)
    return Chats(
        terminal,
        channels,
        menu,
        Courier(channels, storage.outbox, base.secrets, base.clock),
        traces,
        intake,
        People(settings, storage.pairing, storage.owner_chats),
        lanes,
        commands,
        Groups(settings, channels, commands, lanes, storage.earshot),
        Errands(),
        Dispatcher(storage.assignments, intake, lanes, base.clock),
    )


def make_tools(base: Base, chats: Chats, roster: Roster) -> Tools:
    settings, home, storage, clock = base.settings, base.home, base.storage, base.clock
    memory = Memory(home, storage.notes, storage.search, settings.timezone, clock)
    recall, personas = Recall(memory, storage.history), Personas(home, storage.skill_pins)
    others = [*memory_tools(recall), *CREW_TOOLS]
    toolkit = Toolkit(settings, home, base.secrets, chats.courier, personas, others)
    base.stack.push_async_callback(toolkit.aclose)
    minutes = settings.tools.approval_minutes
    approvals = ApprovalDesk(storage.approvals, chats.people, chats.courier, minutes, clock)
    rights = Rights(settings, roster, chats.people, approvals)
    delegation = Delegation(settings.orchestration, roster, rights, chats.dispatcher)
    outfitter = Outfitter(toolkit.all, personas, rights)
    return Tools(recall, personas, toolkit, approvals, outfitter, delegation)
