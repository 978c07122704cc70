"""Decides which requests may leave. People trust hosts, and not tools or commands.

A request to a host that is trusted at its level runs. For any other host:

- a plain GET of a link that was seen runs, after outside content only a few times;
- a GET that the model composed runs until the conversation holds outside content;
- every other method, and everything from a command, asks.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from yarl import URL

from agents.network.addresses import AddressRules
from agents.network.defaults import default_hosts
from agents.network.indexes import PackageIndexes, find_indexes
from agents.network.links import was_seen
from agents.tools.context import Risk, ToolContext, Trust
from agents.tools.errors import AwaitingApproval, ToolError
from agents.tools.web.request import HttpRequest, overrides_method
from config.settings.network import HostAccess, Level, SecretSettings, split_port
from config.settings.root import Settings

LINKS_PER_SITE = 6
"""For each message, after outside content. Even a choice among links says something."""
MAX_COUNTED_HOSTS = 10_000
MAX_REFUSED_HOSTS = 5
"""One question names this many hosts at most."""

_GIT_FETCH_TARGET = re.compile(r"[^;?]*/git-upload-pack")
_GIT_FETCH_TYPE = "application/x-git-upload-pack-request"
_SITE = re.compile(r"[^.]+\.(?:(?:ac|com?|edu|gov?|net?|org?)\.[a-z]{2}|[a-z][^.]*)$")


def access_for(
    method: str, url: URL, headers: Collection[str] = (), content_type: str = ""
) -> HostAccess:
    """Returns the access that a request needs. `headers` are the names of its headers."""
    host = (url.host_subcomponent or "").lower().removesuffix(".")
    port = "" if url.port in (80, 443) else f":{url.port}"
    # Many servers ignore the end of a path, so the path alone would let any form be posted.
    is_git_fetch = content_type == _GIT_FETCH_TYPE and _GIT_FETCH_TARGET.fullmatch(url.raw_path_qs)
    reads = method in ("GET", "HEAD") or (method == "POST" and is_git_fetch)
    upgrades = "upgrade" in map(str.lower, headers)
    level: Level = "read" if reads and not (upgrades or overrides_method(url, headers)) else "write"
    return HostAccess(host + port, level)


def site_of(host: str) -> str:
    """A site is a domain with all its subdomains and ports, since its owner can have any number."""
    name = split_port(host)[0]
    return domain[0] if (domain := _SITE.search(name)) else name


class LinkCounts:
    """Counts the links that each message's work has followed to each site."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def take(self, lead: str, host: str) -> bool:
        """Counts one more link, and returns False if that is over the limit."""
        if len(self._counts) >= MAX_COUNTED_HOSTS:
            del self._counts[next(iter(self._counts))]
        site = site_of(host)
        self._counts[lead, site] += 1
        return self._counts[lead, site] <= LINKS_PER_SITE


class Gate:
    def __init__(self, settings: Settings, links: LinkCounts) -> None:
        self.settings = settings
        self.addresses = AddressRules(settings.web.allow_private)
        self.links = links
        self._indexes: PackageIndexes | None = None
        self._configured: dict[HostAccess, str] = {}
        for host in settings.network.trusted_hosts:
            self._configured[HostAccess(host, "write")] = "`network.trusted_hosts` lists it"

    async def indexes(self) -> PackageIndexes:
        """Returns the machine's package indexes. The first call finds them and lets them in."""
        if self._indexes is None:
            self._indexes = found = await asyncio.to_thread(find_indexes)
            self.addresses = AddressRules([*self.settings.web.allow_private, *found.hosts()])
            if self.settings.network.default_trust:
                for host, why in default_hosts(found).items():
                    self._configured[HostAccess(host, "read")] = why
        return self._indexes

    def secrets_of(self, trust: Trust) -> dict[str, SecretSettings]:
        """Returns the secrets that the sender may use, by name."""
        return {
            name: secret
            for name, secret in self.settings.secrets.items()
            if secret.is_for(trust.names, trust.role)
        }

    async def why_trusted(self, context: ToolContext, wanted: HostAccess) -> str | None:
        """Returns why the sender's turn trusts the host at that level, or None if it does not."""
        trusted = await self._trusted(context)
        return next((why for access, why in trusted.items() if access.covers(wanted)), None)

    async def _trusted(self, context: ToolContext) -> Mapping[HostAccess, str]:
        trust = await context.authority.trust()
        if trust.role not in ("member", "owner"):
            return {}
        await self.indexes()
        of_secrets = {
            HostAccess(host, "read"): f"it is a host of the secret {name}"
            for name, secret in self.secrets_of(trust).items()
            for host in secret.hosts
        }
        return {**trust.hosts, **of_secrets, **self._configured}

    async def permit(
        self, context: ToolContext, request: HttpRequest, why: str | None = None
    ) -> "WebPermit":
        """Returns once a web tool may send its request. Otherwise it raises `AwaitingApproval`.

        The host is not looked up before then, since its name alone can carry words out.
        `why` is a reason for trusting the host that only the caller knows.
        """
        wanted = access_for(request.method, request.url, request.headers)
        self.addresses.refuse_forbidden_literal(request.url)
        is_read = request.method in ("GET", "HEAD")
        may_be_redirected = is_read and not context.after_outside
        why = why or await self.why_trusted(context, wanted)
        counts_redirects = bool(why) and context.after_outside
        if is_read and context.after_outside and not request.headers:
            may_be_redirected = await self._was_seen(context, request.url)
            if may_be_redirected and not why and self.links.take(context.lead, wanted.host):
                why = "a person or a page gave this address"
        elif may_be_redirected and not why:
            why = "the conversation holds no outside content"
        if not why:
            await context.approval(self.risk(context, [wanted]))
            why = "this request was approved"
        context.authority.note(_reached(wanted), why)
        return WebPermit(self, context, wanted, may_be_redirected, counts_redirects)

    def for_command(self, context: ToolContext) -> "CommandPermit":
        return CommandPermit(self, context)

    def risk(
        self, context: ToolContext, wanted: Collection[HostAccess], *, repeats_call: bool = True
    ) -> Risk:
        """Returns the question whether to trust these hosts."""
        hosts = tuple(sorted(wanted))
        # A member may let their own data be read out, but not a group's.
        takes_an_owner = context.message.group or any(
            each.level == "write" or self.is_private(each) for each in hosts
        )
        return Risk(
            f"it would {describe(hosts)}",
            "",
            hosts=hosts,
            approver="owner" if takes_an_owner else "sender",
            repeats_call=repeats_call,
        )

    def is_private(self, access: HostAccess) -> bool:
        return self.addresses.is_private(URL(f"http://{access.host}").raw_host or "")

    async def _was_seen(self, context: ToolContext, url: URL) -> bool:
        quoted = "" if context.message.quotes_bot else context.message.quoted
        in_memory = [context.transcript, *await context.authority.parent_transcripts()]
        transcripts = [await each.whole() for each in in_memory]
        if (task := context.message.task) and task.vouched:
            quoted = transcripts[0].messages[0].text
        trusted = await self._trusted(context)

        def is_trusted(page: URL) -> bool:
            return any(each.covers(access_for("GET", page)) for each in trusted)

        for transcript in transcripts:
            messages, in_group = list(transcript.messages), context.message.group
            if await asyncio.to_thread(was_seen, url, messages, quoted, is_trusted, in_group):
                return True
        return False


@dataclass(frozen=True)
class WebPermit:
    """Lets one request of a web tool out, and judges its redirects."""

    gate: Gate
    context: ToolContext
    access: HostAccess
    may_go_anywhere: bool
    """True if the request holds nothing that outside content could have put there."""
    counts_redirects: bool
    """True if the link was not counted because its host is trusted, so where it leads must be."""

    async def secrets(self) -> dict[str, SecretSettings]:
        return self.gate.secrets_of(await self.context.authority.trust())

    async def check_redirect(self, request: HttpRequest) -> None:
        """A trusted site may redirect to any address that it is given, with the words in it."""
        wanted = access_for(request.method, request.url)
        if wanted.host == self.access.host:
            return
        why = await self.gate.why_trusted(self.context, wanted)
        may_follow = self.may_go_anywhere
        if may_follow and self.counts_redirects and not why:
            may_follow = self.gate.links.take(self.context.lead, wanted.host)
        if not (why or may_follow):
            self.context.authority.note(_refused(wanted), "it is not trusted")
            raise ToolError("That host is not trusted. To ask the person, fetch that address.")
        self.context.authority.note(_reached(wanted), why or f"{self.access.host} redirected there")


@dataclass(frozen=True)
class RouteOptions:
    secrets: Mapping[str, SecretSettings]
    """Those that the sender may use."""
    placeholders: Mapping[str, str] | None = None
    """By the secret's name, what stands for it in place of the usual text, in a body too."""
    public_only: bool = False
    """True if `web.allow_private` is not to apply."""


class ProxyPermit(Protocol):
    """What the proxy asks about each request of a command or a browser."""

    gate: Gate

    async def refusal(self, wanted: HostAccess, headers: Mapping[str, str]) -> str | None:
        """Returns None if the request may leave. The names of `headers` are in lower case."""

    async def route_options(self, url: URL) -> RouteOptions: ...


@dataclass
class CommandPermit:
    """Judges each request of one command, and remembers the hosts that it refused."""

    gate: Gate
    context: ToolContext
    reached: set[HostAccess] = field(default_factory=set)
    refused: set[HostAccess] = field(default_factory=set)

    async def refusal(self, wanted: HostAccess, headers: Mapping[str, str]) -> str | None:
        """Returns None if the request may leave, and otherwise what to tell the command."""
        if why := await self.gate.why_trusted(self.context, wanted):
            self.context.outside.is_set = True
            if not self.reached:  # A background job writes files long after its call has ended.
                with suppress(OSError):
                    await self.context.files.mark_outside_content()
            if wanted not in self.reached and len(self.reached) < MAX_COUNTED_HOSTS:
                self.reached.add(wanted)
                self.context.authority.note(_reached(wanted), why)
            return None
        if wanted not in self.refused and len(self.refused) < MAX_REFUSED_HOSTS:
            self.refused.add(wanted)
            self.context.authority.note(_refused(wanted), "it is not trusted")
        return f"Tidegate did not let this command {describe([wanted])}: that is not trusted yet."

    async def secrets(self) -> dict[str, SecretSettings]:
        return self.gate.secrets_of(await self.context.authority.trust())

    async def route_options(self, url: URL) -> RouteOptions:
        return RouteOptions(await self.secrets())

    async def ask_about_refused(self, context: ToolContext, report: str) -> None:
        """If hosts were refused, asks whether to trust them, and raises `AwaitingApproval`.

        The command has run, so a yes does not repeat it. The model reads `report`, and decides.
        `context` is that of the call which reports, which for a background job is a later one.
        """
        refused, self.refused = self.refused, set()
        if not refused:
            return
        remark = f"The gate did not let it {describe(refused)}."
        try:
            await context.approval(self.gate.risk(context, refused, repeats_call=False))
        except AwaitingApproval as waiting:
            waiting.result = f"{report}\n[{remark} You will be told what is decided.]"
            raise
        except ToolError as error:
            raise ToolError(f"{report}\n[{remark} {error}]") from None


def describe(hosts: Collection[HostAccess]) -> str:
    """Returns a phrase such as "read from a.example and send data to b.example"."""
    verbs = {"read": "read from", "write": "send data to"}
    return " and ".join(f"{verbs[each.level]} {each.host}" for each in sorted(hosts))


def _reached(access: HostAccess) -> str:
    return f"reached {access.host} to {access.level}"


def _refused(access: HostAccess) -> str:
    return f"refused {access.host} to {access.level}"
