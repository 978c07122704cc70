"""The core services that stages, features and HTTP routes share, and how each is built."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

from agents.definitions.personas import Personas
from agents.definitions.roster import Roster
from agents.media.reader import MediaReader
from agents.memory.notes import Memory
from agents.models.catalog import Catalog
from agents.models.keyring import Keyring
from agents.models.learned import LearnedLimits
from agents.models.names import resolve
from agents.network.gate import Gate, LinkCounts
from agents.providers.contract import Provider
from agents.providers.registry import Apis
from agents.spending.meter import Meter
from agents.spending.prices import Prices
from agents.tools.builtin.send import send_tool
from agents.tools.context import BackgroundWork
from agents.tools.mcp.service import Mcp
from agents.tools.shell.service import Shell
from agents.tools.web.tools import Web
from agents.workspace.folder import Workspaces
from channels.builtin.api import ApiChannel
from channels.builtin.terminal import TerminalChannel
from channels.builtin.web import WebChannel
from channels.contract import MenuItem
from channels.registry import make_channel, spec_of
from config.concurrency.timing import Notifier
from config.home import Home
from config.loading.restarts import connection_settings
from config.secrets import Secrets
from config.settings.channels import ChannelSettings
from config.settings.root import API, TERMINAL, WEB, Settings
from gateway.access.accounts import Accounts, mask_credentials
from gateway.access.admission import ChannelAdmission
from gateway.access.authority import Rights
from gateway.access.groups import Groups
from gateway.access.people import People
from gateway.access.spaces import Spaces
from gateway.app.background import BackgroundTask
from gateway.app.channel_host import channel_host
from gateway.app.clock import WatchedClock
from gateway.app.component_cache import CachedComponent, ComponentCache
from gateway.app.supervisor import Supervisor
from gateway.app.toolkit import SessionProcesses, Toolkit
from gateway.commands.registry import Commands
from gateway.delivery.service import DeliveryService
from gateway.features.accounts.notices import tell_person
from gateway.features.accounts.tokens import AccountTokens, OpenLogins
from gateway.features.approvals.service import ApprovalService
from gateway.features.people.relay import Relay
from gateway.features.people.sending import ToolRelay
from gateway.features.subagents.delegation import Delegation
from gateway.features.subagents.dispatcher import TaskDispatcher
from gateway.pipeline.context_lines import ContextLines
from gateway.pipeline.handlers import Handlers
from gateway.pipeline.intake import Intake
from gateway.pipeline.reader import explain_at
from gateway.pipeline.reply_sink import AfterAnswer
from gateway.pipeline.trace import TraceLog
from gateway.pipeline.turn import Next, Stage
from gateway.stages.agent.agent_setup import AgentSetupBuilder
from gateway.stages.directives.preferences import PreferenceService
from gateway.stages.model.choice import ModelChooser
from gateway.stages.queue.lanes import Lanes, RunSlots
from sessions.storage import Storage
from sessions.stores.inbox import Inbox

T = TypeVar("T")


class Deployment:
    """Makes the services that differ in a cluster. This class makes a single machine's."""

    def lanes(self) -> Lanes:
        return Lanes()

    def intake(self, inbox: Inbox, traces: TraceLog, clock: WatchedClock) -> Intake:
        return Intake(inbox, traces, clock)

    def processes(self, toolkit: Toolkit) -> SessionProcesses:
        return SessionProcesses(toolkit.shell, toolkit.mcp)


@dataclass(frozen=True)
class Runtime:
    """What stays the same for the life of the process, whatever the config says later."""

    home: Home
    secrets: Secrets
    clock: WatchedClock
    storage: Storage
    platforms: bool
    """Whether the chat platforms are connected."""
    deployment: Deployment = field(default_factory=Deployment)
    components: list[CachedComponent] = field(default_factory=list)


class Services:
    """The services for one version of the config. A reload builds them again.

    Those that hold state come from `components.cached`, and so outlive a reload.
    """

    pipeline: Next
    """It is set once the features and plugins have registered their stages."""

    def __init__(self, settings: Settings, runtime: Runtime, components: ComponentCache) -> None:
        self.settings, self.runtime, self.components = settings, runtime, components
        self.home, self.secrets = runtime.home, runtime.secrets
        self.clock, self.storage = runtime.clock, runtime.storage
        self._add_registries()
        self.people = People(settings, self.storage.pairing, self.storage.directory)
        self._add_models()
        self._add_channels()
        self._add_turns()
        self._add_tools()
        self._add_accounts()
        self._add_agents()

    def provide(self, service: object) -> None:
        """Makes a feature's service available to other code, as `services[ItsClass]`."""
        self._provided[type(service)] = service

    def __getitem__(self, kind: type[T]) -> T:
        return cast(T, self._provided[kind])

    def _add_registries(self) -> None:
        """Adds the empty collections that features and plugins register with."""
        self.stages: list[Stage] = []
        self.commands = Commands(self.settings.commands.owner_only)
        self.handlers = Handlers()
        self.context_lines = ContextLines()
        self.apis = Apis(self.home, self.settings.timezone)
        self.background_tasks: dict[str, BackgroundTask] = {}
        self.stoppable: list[BackgroundWork] = []
        """The kinds of work that outlast a turn, and that `/stop` ends."""
        self.after_answer: list[AfterAnswer] = []
        """These run once a chat's answer is in the outbox, and again if the turn is replayed."""
        self.checks: list[Callable[[], None]] = []
        """These run once all plugins are loaded, and raise `SetupError` for a bad config."""
        self.on_use: list[Callable[[], None]] = []
        """These run when these services come into use, so not after a reload that failed."""
        self.before_resuming: list[Callable[[], Awaitable[None]]] = []
        """On a single machine these run at start-up, before any open message is resumed."""
        self._provided: dict[type, Any] = {}

    def _add_models(self) -> None:
        settings, storage, cached = self.settings, self.storage, self.components.cached
        prices = Prices(settings, self.home.price_cache)
        ledger = replace(storage.ledger, names_of=self.people.names_of, name_of=self.people.name_of)
        self.meter = Meter(settings, prices, ledger, self.clock, cached("settled calls", Notifier))
        self.keyring: Keyring = cached(
            "keyring",
            lambda: Keyring(settings, storage.cooldowns, storage.logins, self.secrets, self.clock),
            unless_changed=settings.providers,
            close=Keyring.aclose,
        )
        self.providers: dict[str, Provider] = {}
        """It is filled once the plugins have added their APIs."""
        known = settings.providers, settings.models.catalog
        learned: dict[str, LearnedLimits] = cached("learned limits", dict, unless_changed=known)
        self.catalog = Catalog(settings, self.providers, learned, storage.model_limits, self.clock)
        self.chooser = ModelChooser(settings, self.catalog)
        self.media: MediaReader = cached(
            "media",
            partial(MediaReader, settings, self.home, self.keyring, self.meter),
            unless_changed=settings,
            close=MediaReader.aclose,
        )

    def _add_channels(self) -> None:
        storage, cached = self.storage, self.components.cached
        self.terminal = cached(TERMINAL, TerminalChannel)
        self.api = cached(API, ApiChannel)
        self.web = cached(WEB, partial(WebChannel, storage.web_chat, self.clock))
        self.menu: list[MenuItem] = cached("menu", list)
        """It is filled once the plugins have added their commands."""
        self.delivery: DeliveryService = cached(
            "delivery", partial(DeliveryService, storage.outbox, self.secrets, self.clock)
        )
        self.supervisors: dict[str, Supervisor] = {
            name: cached(f"channel {name}", partial(Supervisor, name, channel, self.secrets))
            for name, channel in ((TERMINAL, self.terminal), (WEB, self.web), (API, self.api))
        }
        for name, table in self.settings.channels.items() if self.runtime.platforms else ():
            self.supervisors[name] = self._platform_channel(name, table)
        self.channels = {name: each.channel for name, each in self.supervisors.items()}
        self.on_use.append(partial(self.delivery.use, self.channels))

    def _platform_channel(self, name: str, table: ChannelSettings) -> Supervisor:
        storage, cached, delivery = self.storage, self.components.cached, self.delivery
        admission = cached(
            f"admission {name}", partial(ChannelAdmission, name, storage, self.clock)
        )
        self.on_use.append(partial(admission.use, self.people, table))
        host = channel_host(self.home, storage.channel_state(name), self.menu.copy)
        # What keeps two nodes from sharing an account also keeps an old and a new adapter from it.
        is_exclusive = spec_of(table.kind).cluster_obstacle
        account = cached(f"account of {name}", asyncio.Lock) if is_exclusive else None

        def make() -> Supervisor:
            channel = make_channel(name, table, replace(host, admission=admission))
            return Supervisor(name, channel, self.secrets, account)

        async def close(supervisor: Supervisor) -> None:
            await delivery.release(name, supervisor.channel)
            await supervisor.aclose()

        return cached(
            f"channel {name}", make, unless_changed=connection_settings(table), close=close
        )

    def _add_turns(self) -> None:
        settings, storage, cached = self.settings, self.storage, self.components.cached
        deployment = self.runtime.deployment
        self.traces: TraceLog = cached("traces", partial(TraceLog, storage.traces, self.secrets))
        self.lanes: Lanes = cached("lanes", deployment.lanes)
        self.run_slots = cached("run slots", partial(RunSlots, settings.queue.max_concurrent_runs))
        self.intake: Intake = cached(
            "intake", partial(deployment.intake, storage.inbox, self.traces, self.clock)
        )
        self.dispatcher: TaskDispatcher = cached(
            "dispatcher",
            partial(TaskDispatcher, storage.tasks, self.intake, self.lanes, self.clock),
        )
        self.on_use.append(self._connect_delivery)
        self.spaces = Spaces(settings, self.home, self.people)
        self.groups = Groups(
            settings, self.channels, self.commands, self.lanes, storage.group_backlog
        )
        self.preferences = PreferenceService(
            self.chooser, self.catalog, self.keyring, self.commands, self.channels
        )

    def _connect_delivery(self) -> None:
        self.delivery.explain = partial(explain_at, self.people)

    def _add_tools(self) -> None:
        settings, home, storage = self.settings, self.home, self.storage
        cached, zone = self.components.cached, settings.timezone
        make_memory = partial(Memory, home, storage.notes, storage.search, zone, self.clock)
        self.memory: Memory = cached("memory", make_memory, unless_changed=zone)
        self.workspaces = Workspaces(home, settings.sandbox.workspace_mb, self.clock)
        shell = cached("shell", partial(Shell, settings, home), close=Shell.aclose)
        web = cached("web tools", Web, close=Web.aclose)
        self.gate = Gate(settings, cached("link counts", LinkCounts))
        mcp = cached(
            "mcp",
            partial(Mcp, settings, home),
            unless_changed=(settings.mcp, zone),
            close=Mcp.aclose,
        )
        self.relay = Relay(
            self.people, storage, self.delivery, self.intake, self.workspaces, self.clock
        )
        send = send_tool(self.delivery, ToolRelay(self.relay))
        self.toolkit = Toolkit(settings, self.secrets, self.gate, shell, web, mcp, send)
        self.processes: SessionProcesses = self.runtime.deployment.processes(self.toolkit)
        self.stoppable.append(self.processes)

    def _add_accounts(self) -> None:
        store = self.storage.accounts
        store.on_load = partial(mask_credentials, self.secrets)
        store.on_load(store.all)
        logins = self.components.cached("account logins", OpenLogins, close=OpenLogins.aclose)
        tell = partial(tell_person, self.people, self.delivery)
        tokens = AccountTokens(self.gate, store, logins, self.secrets, self.clock, tell)
        self.accounts = Accounts(store, self.spaces, tokens.source)

    def _add_agents(self) -> None:
        settings, storage = self.settings, self.storage
        self.roster = Roster(settings, storage.definitions, self._resolve_model, self.clock)
        self.personas = self.components.cached(
            "personas", partial(Personas, self.home, storage.skill_pins)
        )
        minutes = settings.tools.approval_minutes
        self.approvals = ApprovalService(
            storage.approvals,
            storage.host_grants,
            self.people,
            self.delivery,
            minutes,
            self.clock,
            self.secrets,
            members_answer="approve" not in settings.commands.owner_only,
        )
        self.rights = Rights(
            settings,
            self.roster,
            self.people,
            self.approvals,
            self.personas,
            storage,
            self.spaces,
            self.accounts,
        )
        self.delegation = Delegation(
            settings.orchestration, self.roster, self.rights, self.dispatcher
        )
        self.agent_setup = AgentSetupBuilder(self.toolkit.all, self.personas, self.rights)

    async def _resolve_model(self, name: str) -> str:
        default = self.settings.models.default
        return await resolve(name, "owner", default, self.catalog, self.keyring)
