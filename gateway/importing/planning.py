"""All that is to be added to the settings."""

from collections.abc import Iterator
from dataclasses import dataclass

from config.settings import Settings
from gateway.importing.agents import Agent, Binding, read_agents, read_bindings
from gateway.importing.channels import Account, Accounts, read_accounts
from gateway.importing.draft import Addition
from gateway.importing.installation import Installation
from gateway.importing.merging import KEPT
from gateway.importing.models import THINKING, Models
from gateway.importing.people import people_additions
from gateway.importing.providers import read_providers
from gateway.importing.source import STATE_DATABASE
from gateway.importing.tools import denied, limits_commands
from gateway.importing.tree import Node, filled

QUEUE_MODES = {mode: mode for mode in ("steer", "followup", "collect", "interrupt")} | {
    "queue": "steer",
    "steer-backlog": "followup",
}
OWNER_ONLY = ["model", "think", "verbose", "reasoning", "queue", "activation", "compact"]
BOOKKEEPING = ("$schema", "meta", "wizard", "env", "secrets")
ACCESS = ("allow_from", "groups", "activation", "history_limit", "streaming")


@dataclass(frozen=True)
class Plan:
    agents: list[Agent]
    accounts: Accounts
    bindings: list[Binding]
    additions: list[Addition]


def make_plan(old: Installation, existing: Settings, channel_names: dict[str, str]) -> Plan:
    config, agents, models = old.config, read_agents(old), Models(old.config)
    accounts = read_accounts(old, existing, channel_names)
    bindings = read_bindings(old, agents, accounts)
    providers = read_providers(old, [agent.name for agent in agents])
    additions = [
        *(Addition(("providers", name), table) for name, table in providers.items()),
        *models.additions(),
        *(each for agent in agents for each in _agent(old, agent, models)),
        *(each for account in accounts.all for each in _channel(old, account, existing)),
        *_routes(agents, accounts, bindings, existing),
        *people_additions(config, accounts, existing),
        *_general(config),
    ]
    for key in BOOKKEEPING:
        config[key].settle()
    for name in config.unread():
        old.report.leave(name, "Tidegate has no such setting, or does not import it")
    return Plan(agents, accounts, bindings, additions)


def _agent(old: Installation, agent: Agent, models: Models) -> Iterator[Addition]:
    node, defaults, key = agent.node, old.config["agents"]["defaults"], ("agents", agent.name)
    sandbox = node["sandbox"] if node["sandbox"]["mode"].given else defaults["sandbox"]
    refused = [] if old.config["cron"]["enabled"].is_on else ["cron"]
    if _approvals_limit_commands(old, agent):
        refused.append("exec")
    policies = [each for each in (old.config["tools"], node["tools"]) if each.given]
    deny = denied(policies or [Node(None)], sandbox, refused)
    yield Addition(key, {})
    for tool in deny:  # One by one, so that a list which is there already does not displace them.
        yield Addition((*key, "tools", "deny"), tool, is_item=True)
    if deny:
        old.report.change(f"agents.{agent.name}", f"it may not use {', '.join(deny)}")
    values = filled(
        default_model=models.primary(node["model"]),
        think=node["thinkingDefault"].choice(THINKING),
        timeout_s=defaults["timeoutSeconds"].number,
    )
    yield from (Addition((*key, name), value) for name, value in values.items())


def _approvals_limit_commands(old: Installation, agent: Agent) -> bool:
    source = old.source
    rows = source.rows(STATE_DATABASE, "exec_approvals_config")
    stores = [source.parsed(row["raw_json"].value, "the exec approvals") for row in rows]
    stores.append(source.json(source.root / "exec-approvals.json"))
    rules = (r for s in stores for r in (s["defaults"], s["agents"]["*"], s["agents"][agent.name]))
    return any(map(limits_commands, rules))


def _channel(old: Installation, account: Account, existing: Settings) -> Iterator[Addition]:
    key, deny = ("channels", account.name), denied(account.policies, Node(None))
    table = filled(**account.table)
    access = {name: table.pop(name) for name in ACCESS if name in table}
    if account.name in existing.channels:
        # It is the same bot, and its owner has already said how it connects and treats strangers.
        if existing.channels[account.name].dm_policy != table["dm_policy"]:
            old.report.leave(f"channels.{account.name}.dm_policy", KEPT)
        table = {}
    yield Addition(key, table)
    yield from (Addition((*key, name), value) for name, value in access.items())
    for tool in deny:
        yield Addition((*key, "tools", "deny"), tool, is_item=True)
    if deny:
        old.report.change(f"channels.{account.name}", f"nobody there may use {', '.join(deny)}")


def _routes(
    agents: list[Agent], accounts: Accounts, bindings: list[Binding], existing: Settings
) -> Iterator[Addition]:
    theirs = agents[0].name
    is_new = not existing.channels and existing.agents.keys() == {"main"}
    default = theirs if is_new else existing.default_agent
    # It is written out, since the one that goes without saying depends on how many there are.
    yield Addition(("default_agent",), default)
    rest = [{"agent": theirs, "channel": each.name} for each in accounts.all if default != theirs]
    yield from (Addition(("bindings",), each, is_item=True) for each in (*bindings, *rest))


def _general(config: Node) -> Iterator[Addition]:
    session, queue, commands = config["session"], config["messages"]["queue"], config["commands"]
    reset, scope = session["reset"], session["dmScope"].text
    hour = reset["atHour"].number
    is_restricted = commands["allowFrom"].given or commands["ownerAllowFrom"].each()
    values = {
        "timezone": config["agents"]["defaults"]["userTimezone"].text,
        "sessions.dm_scope": "person" if scope == "per-peer" else None,
        "sessions.idle_minutes": reset["idleMinutes"].otherwise(session["idleMinutes"]).number,
        "sessions.daily_reset_hour": (
            (4 if hour is None else hour) if reset["mode"].text == "daily" else None
        ),
        "queue.mode": queue["mode"].choice(QUEUE_MODES),
        "queue.cap": queue["cap"].number,
        "queue.drop": queue["drop"].choice({"old": "old", "new": "new"}),
        "queue.debounce_ms": config["messages"]["inbound"]["debounceMs"].number or None,
        "commands.owner_only": OWNER_ONLY if is_restricted else None,
    }
    yield from (Addition(tuple(key.split(".")), value) for key, value in filled(**values).items())
