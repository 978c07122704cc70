"""`/trust`: lists the hosts that are trusted, and takes back trust that was given in a chat."""

from dataclasses import dataclass
from functools import partial

from agents.network.gate import describe
from channels.markdown import code
from config.settings.network import split_port
from config.settings.root import Settings
from gateway.access.authority import Rights
from gateway.access.people import People
from gateway.app.services import Services
from gateway.commands.registry import Command, first_word
from gateway.pipeline.facts import Person
from gateway.pipeline.turn import Turn
from gateway.plugins import Plugin
from sessions.stores.host_grants import HostGrant, HostGrants

USAGE = "Use /trust to list the hosts, and /trust revoke with a number or a host to end one."
TOOLS_WITH_SECRETS = ("exec", "http_request")
SECRETS = "The sender's secrets, for commands and http_request. Each works only at its hosts"


def setup(plugin: Plugin, services: Services) -> None:
    plugin.add_context(SECRETS, partial(_usable_secrets, services.settings, services.rights))
    trust = TrustCommand(services.settings, services.people, services.storage.host_grants)
    plugin.add_command(Command("trust", "list the hosts that you trust, or revoke one", trust.run))


def _usable_secrets(settings: Settings, rights: Rights, turn: Turn) -> str:
    person = turn[Person]
    usable = [
        f"${name} ({', '.join(secret.hosts)})"
        for name, secret in settings.secrets.items()
        if secret.is_for(rights.people.names_of(person.name), person.role)
    ]
    if not usable:
        return ""
    policy = rights.policy(turn, person.role)
    can_use = any(policy.refusal(tool, "member") is None for tool in TOOLS_WITH_SECRETS)
    return ", ".join(usable) if can_use else ""


@dataclass(frozen=True)
class TrustCommand:
    settings: Settings
    people: People
    grants: HostGrants

    async def run(self, turn: Turn, argument: str) -> str:
        if turn.message.group:
            return "Send /trust in a direct chat, since the list is private."
        verb, rest = first_word(argument.lower())
        if verb == "revoke" and rest:
            return await self._revoke(turn, rest.strip("` "))
        return USAGE if verb else await self._listing(turn)

    async def _listing(self, turn: Turn) -> str:
        lines = [f"- Number {each.number}: {_in_words(each)}" for each in await self._visible(turn)]
        parts = (
            ["\n".join(["Trusted in a chat (/trust revoke NUMBER ends one):", *lines])]
            if lines
            else []
        )
        if turn[Person].role != "guest" and (hosts := self.settings.network.trusted_hosts):
            parts.append(f"The owner trusts {', '.join(map(code, hosts))} for any request.")
        parts += (
            f"The secret {code(name)} lets you read from {', '.join(map(code, secret.hosts))}."
            for name, secret in self.settings.secrets.items()
            if secret.is_for(self.people.names_of(turn[Person].name), turn[Person].role)
        )
        if turn[Person].role != "guest" and self.settings.network.default_trust:
            parts.append("Package indexes and a few reference sites may be read without asking.")
        return "\n\n".join(parts if lines else ["You have trusted no host in a chat.", *parts])

    async def _revoke(self, turn: Turn, name: str) -> str:
        visible = await self._visible(turn)
        named = [each for each in visible if name in _names_of(each)]
        for each in named:
            await self.grants.revoke(each.number)
        if not named:
            return f"You trust no such host. {USAGE}"
        return "\n".join(
            ["Revoked, so I will ask again. It was:", *(f"- {_in_words(each)}" for each in named)]
        )

    async def _visible(self, turn: Turn) -> list[HostGrant]:
        """An owner also sees what owners granted to others, but not what others granted."""
        person = turn[Person]
        names = self.people.names_of(person.name)
        return [
            each
            for each in await self.grants.lasting()
            if each.person in names or (each.by_owner and person.role == "owner")
        ]


def _names_of(grant: HostGrant) -> tuple[str, ...]:
    """A host that is given without a port stands for all its ports, as it does in the config."""
    return str(grant.number), grant.access.host, split_port(grant.access.host)[0]


def _in_words(grant: HostGrant) -> str:
    how_long = f"in the {code(grant.work)}" if grant.work else "always"
    return f"{code(grant.person)} may {code(describe([grant.access]))}, {how_long}"
