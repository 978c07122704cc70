"""OpenClaw's agents, and which messages go to each."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gateway.importing.channels import Account, Accounts, user_id
from gateway.importing.groups import ANY
from gateway.importing.installation import Installation
from gateway.importing.tree import Node

AGENT_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")

Binding = dict[str, str]


@dataclass(frozen=True)
class Agent:
    name: str
    node: Node
    workspace: Path


def read_agents(old: Installation) -> list[Agent]:
    """The default one comes first."""
    section, source = old.config["agents"], old.source
    entries = [*section["entries"].items(), *((n["id"].text, n) for n in section["list"].each())]
    nodes: dict[str, Node] = {}
    for written, node in sorted(entries, key=lambda entry: entry[1]["default"].value is not True):
        if AGENT_ID.fullmatch(name := written.strip().lower()):
            nodes.setdefault(name, node)
        else:
            node.leave("its id is not a valid name")
    common = section["defaults"]["workspace"].text
    agents: list[Agent] = []
    for name, node in (nodes or {"main": Node(None)}).items():
        written = node["workspace"].text
        if not (written or agents):
            written = common or "workspace"
        elif not written:
            nested = source.locate(f"{common}/{name}")
            is_there = common and os.path.isdir(nested)  # noqa: PTH112 (Path.is_dir may raise)
            written = str(nested) if is_there else f"workspace-{name}"
        agents.append(Agent(name, node, source.locate(written)))
    return agents


def read_bindings(old: Installation, agents: list[Agent], accounts: Accounts) -> list[Binding]:
    """What a binding covers is closed if it cannot be kept, or another agent would answer there."""
    bindings: list[Binding] = []
    # In both systems the first of equals wins, but only OpenClaw ranks a named account higher.
    nodes = sorted(old.config["bindings"].each(), key=lambda n: n["match"]["accountId"].text == ANY)
    for node in nodes:
        match, agent = node["match"], node["agentId"].text.strip().lower()
        kind, wanted = match["channel"].text.lower(), match["accountId"].text
        covered = [each for each in accounts.all if each.kind == kind]
        if wanted != ANY:
            covered = [each for each in covered if each is accounts.find(kind, wanted)]
        if not covered:
            node.leave("its channel is not carried over")
        for account in covered:
            is_known = agent in (each.name for each in agents)
            places = _places(match, account) if is_known else None
            if places is None:
                node.leave("Tidegate cannot express it, so the chats that it covers are closed")
                _close(match, account)
            bindings += [{"agent": agent, "channel": account.name, **p} for p in places or ()]
    return sorted(bindings, key=lambda binding: bool(binding.pop("wildcard", "")))


def _places(match: Node, account: Account) -> list[Binding] | None:
    peer, table = match["peer"], account.table
    server = match["guildId"].otherwise(match["teamId"])
    if match["roles"].each():
        return None
    if not peer.given:
        return [{"chat": server.text}] if server.text else None if server.given else [{}]
    written = peer["id"].text.strip()
    if _is_direct(peer):
        if written == ANY:  # Only those who are known can be bound.
            if table["dm_policy"] != "disabled":
                table["dm_policy"] = "allowlist"
            return [{"person": sender, "wildcard": ANY} for sender in account.admitted]
        person = user_id(account.kind, written)
        return [{"person": f"{account.kind}:{person}"}] if person else None
    if written == ANY and ANY not in table["groups"] and not server.given:
        return [{"chat": group, "wildcard": ANY} for group in table["groups"]]
    if written == ANY or not written or ":" in written:
        return None
    return [{"chat": written.upper() if account.kind == "slack" else written}]


def _is_direct(peer: Node) -> bool:
    return peer["kind"].text in ("direct", "dm")


def _close(match: Node, account: Account) -> None:
    peer = match["peer"]
    if not _is_direct(peer):
        account.table["groups"] = []
    if _is_direct(peer) or not (peer.given or match["guildId"].given):
        account.table |= {"dm_policy": "disabled", "allow_from": []}


def agent_for(bindings: list[Binding], default: str, channel: str, sender: str) -> str:
    """The one that answered this person's direct messages."""
    own = [each for each in bindings if each["channel"] == channel and "chat" not in each]
    for person in (sender, None):
        for binding in own:
            if binding.get("person") == person:
                return binding["agent"]
    return default
