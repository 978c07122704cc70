"""The gate's rules for a browser.

A page can send only what it knows, and it learns the model's words in three ways: from its address,
from what is typed into it, and from what is clicked. So those are checked before they happen:

- an address is opened by the rules of `web_fetch`;
- typing, selecting and submitting need trust to write to the element's site;
- any other click is counted like a link.

A page may then load its parts from any host. It sends data only if its own site is trusted for
that, and once it holds the model's words it leads on only to trusted hosts.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from yarl import URL

from agents.network.gate import (
    MAX_REFUSED_HOSTS,
    Gate,
    RouteOptions,
    access_for,
    describe,
    site_of,
)
from agents.network.injection import values_for
from agents.tools.context import ToolContext
from agents.tools.errors import ToolError
from agents.tools.web.request import HttpRequest
from config.settings.network import HostAccess, SecretSettings


@dataclass(frozen=True)
class Passwords:
    secrets: Mapping[str, SecretSettings] = field(default_factory=dict)
    """Those that the sender may use, by name."""
    own_hosts: tuple[str, ...] = ()
    """The hosts of the logins that the sender connected, which their browser trusts."""
    by_owner: bool = False
    """True if the sender is an owner, whose login can also vouch for a private address."""


@dataclass(frozen=True)
class Visit:
    """What the open pages may know. It lasts until the model opens the next address."""

    counted_host: str = ""
    """The host for which the latest action was checked, so that it is not counted twice."""
    holds_words: bool = False
    """True if a page has words of the model's that outside content could have put there."""
    loads_from_anywhere: bool = False
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """What was typed for each secret. It is random, so no other page can have the value sent."""


class BrowserPermit:
    """Judges the actions and the requests of one browser, in the name of its latest call."""

    def __init__(self, gate: Gate, context: ToolContext) -> None:
        self.gate, self._context = gate, context
        self._passwords, self._visit = Passwords(), Visit()
        self._refused: set[HostAccess] = set()
        self._stopped_navigation = False

    def begin_call(self, gate: Gate, context: ToolContext, passwords: Passwords) -> None:
        self.gate, self._context, self._passwords = gate, context, passwords

    def begin_visit(self, visit: Visit) -> None:
        """Call it only when the earlier pages have ended, since their rules may be stricter."""
        self._visit = visit
        self.take_refused()

    async def check_address(self, url: URL) -> Visit:
        """Returns once the address may be opened. Like every check, it may have to ask first."""
        context, writing = self._context, access_for("POST", url.origin())
        request = HttpRequest("GET", url)
        permit = await self.gate.permit(context, request, self._why_own(writing))
        holds_words = not permit.may_go_anywhere and url.raw_path_qs != "/"
        # A site that is trusted only for reading may build a picture's address from its query.
        loads_from_anywhere = bool(
            not holds_words
            or await self._why_trusted(writing)
            or await context.authority.approved_reason(context.request)
        )
        return Visit(writing.host, holds_words, loads_from_anywhere)

    async def check_click(self, site: URL) -> None:
        context, wanted = self._context, access_for("GET", site.origin())
        is_trusted = await self._why_trusted(wanted)
        if not (is_trusted or self.gate.links.take(context.lead, wanted.host)):
            await context.approval(self.gate.risk(context, [wanted]))
        self._visit = replace(self._visit, counted_host=wanted.host)

    async def check_sending(self, *sites: URL) -> None:
        context, untrusted = self._context, set()
        for site in sites:
            self.gate.addresses.refuse_forbidden_literal(site)
            if why := await self._why_trusted(wanted := access_for("POST", site.origin())):
                context.authority.note(f"let the browser {describe([wanted])}", why)
            else:
                untrusted.add(wanted)
        if untrusted:
            await context.approval(self.gate.risk(context, untrusted))

    async def check_input(self, site: URL, text: str) -> None:
        if self.without_placeholders(text) != text:  # A screenshot can show one.
            raise ToolError("That text stands for a password. Give `secret` instead.")
        await self.check_sending(site)
        self._visit = replace(self._visit, holds_words=True, loads_from_anywhere=True)

    async def check_password(self, site: URL, name: str) -> str:
        """Returns the placeholder to type, for which the gate will send the secret's value."""
        host = access_for("GET", site).host
        if name not in (usable := values_for(host, self._passwords.secrets)):
            names = ", ".join(usable) or "none. A person adds a login by sending /connect"
            raise ToolError(f"{name} is no secret for {host}. Those for it: {names}.")
        if site.scheme != "https" and not self.gate.addresses.is_private(site.raw_host or ""):
            raise ToolError("A password is typed only into a page that came over https.")
        await self.check_input(site, "")
        # It is short and plain, so that it fits a field's limits and no encoding changes it.
        placeholders = {name: f"Tg{secrets.token_hex(7)}", **self._visit.placeholders}
        self._visit = replace(self._visit, placeholders=placeholders)
        return placeholders[name]

    def without_placeholders(self, text: str) -> str:
        for each in self._visit.placeholders.values():
            text = text.replace(each, "********")
        return text

    def take_refused(self) -> tuple[set[HostAccess], bool]:
        """Returns what was refused since the last time, and whether that includes a whole page."""
        taken = self._refused, self._stopped_navigation
        self._refused, self._stopped_navigation = set(), False
        return taken

    async def refusal(self, wanted: HostAccess, headers: Mapping[str, str]) -> str | None:
        """Returns None if a page's request may leave, and otherwise what to answer it."""
        # Chromium sends `Sec-Fetch-*` only to secure origins, and the other header to all.
        unnamed = "document" if "upgrade-insecure-requests" in headers else ""
        is_navigation = headers.get("sec-fetch-dest", unnamed) == "document"
        if wanted.level == "write":
            is_allowed = await self._may_send(wanted, _sender(wanted, headers))
        elif is_navigation:
            is_allowed = await self._may_navigate(wanted)
        else:
            is_allowed = await self._may_load(wanted, _sender(wanted, headers))
        if is_allowed:
            return None
        self._stopped_navigation |= is_navigation
        if wanted not in self._refused and len(self._refused) < MAX_REFUSED_HOSTS:
            self._refused.add(wanted)
            self._context.authority.note(
                f"did not let a page {describe([wanted])}", "it is not trusted"
            )
        return f"Tidegate did not let the page {describe([wanted])}: that is not trusted yet."

    async def route_options(self, url: URL) -> RouteOptions:
        # A stranger's name may come to point at a listed private address, and its page would
        # then be free to read from there.
        wanted = access_for("GET", url.origin())
        is_known = (
            self.gate.is_private(wanted)
            or (self._passwords.by_owner and self._why_own(wanted))
            or await self.gate.why_trusted(self._context, wanted)
        )
        return RouteOptions(self._passwords.secrets, self._visit.placeholders, not is_known)

    async def _may_send(self, wanted: HostAccess, sender: str | None) -> bool:
        """The sender must be trusted too, or any page could post to a site in the person's name."""
        if not (sender and await self._why_trusted(HostAccess(sender, "write"))):
            return False
        is_private = self.gate.is_private(wanted)
        is_same_site = site_of(sender) == site_of(wanted.host) and not is_private
        return is_same_site or bool(await self._why_trusted(wanted))

    async def _may_navigate(self, wanted: HostAccess) -> bool:
        if await self._why_trusted(wanted):
            return True
        if self._visit.holds_words:
            return False
        is_counted = wanted.host == self._visit.counted_host
        return is_counted or self.gate.links.take(self._context.lead, wanted.host)

    async def _may_load(self, wanted: HostAccess, sender: str | None) -> bool:
        # Only a request that names its sender can have its answer read by another site's script.
        if sender not in (None, wanted.host) and self.gate.is_private(wanted):
            return bool(sender and await self._why_trusted(HostAccess(sender, "write")))
        return self._visit.loads_from_anywhere or bool(await self._why_trusted(wanted))

    async def _why_trusted(self, wanted: HostAccess) -> str | None:
        return self._why_own(wanted) or await self.gate.why_trusted(self._context, wanted)

    def _why_own(self, wanted: HostAccess) -> str | None:
        is_own = wanted.host in self._passwords.own_hosts
        return "the person connected their login there" if is_own else None


def _sender(wanted: HostAccess, headers: Mapping[str, str]) -> str | None:
    """Returns the host of the page behind a request: "" if that is hidden, or None if not sent.

    No script can set these headers.
    """
    if headers.get("sec-fetch-site") == "same-origin":
        return wanted.host
    if "origin" not in headers:
        return None
    with suppress(ValueError):
        return access_for("GET", URL(headers["origin"]).origin()).host
    return ""
