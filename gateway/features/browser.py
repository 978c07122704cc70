"""Offers the browser where it is configured, and lets people connect their logins for it."""

import asyncio
from dataclasses import dataclass
from functools import partial

from agents.definitions.presets import BROWSER, has_browser
from config.home import Home
from gateway.app.services import Services
from gateway.pipeline.facts import Person
from gateway.pipeline.turn import Turn
from gateway.plugins import Plugin
from sessions.removal import remove_tree

LABEL = "Secrets that the browser can type as passwords, each only at its hosts"


def setup(plugin: Plugin, services: Services) -> None:
    settings = services.settings
    if not has_browser(settings):
        services.processes.others.append(_LeftoverProfiles(services.home))
        return
    from agents.tools.browser.logins import website_kind
    from agents.tools.browser.pool import Browsers
    from agents.tools.browser.tool import browser_tool

    browsers = services.components.cached(
        "browsers",
        partial(Browsers, settings, services.home),
        unless_changed=(settings.browser, settings.sandbox),
        close=Browsers.aclose,
    )
    services.processes.others.append(browsers)
    services.provide(browsers)
    offered_to = None if settings.browser else lambda agent: agent.preset == BROWSER
    plugin.add_tool(browser_tool(services.gate, browsers, offered_to))
    plugin.add_account_kind(website_kind(settings.web))
    plugin.add_context(LABEL, partial(_passwords, services))


@dataclass(frozen=True)
class _LeftoverProfiles:
    """Lets `/forget` remove a profile from a time when the browser was on."""

    home: Home

    async def end(self, session: str, person: str | None) -> list[str]:
        return []

    async def forget_session(self, key: str) -> None:
        """A profile belongs to a person, and no browser is running."""

    async def forget_person(self, name: str) -> None:
        await asyncio.to_thread(remove_tree, self.home.browser_profile(name).parent)


def _passwords(services: Services, turn: Turn) -> str:
    from agents.tools.browser.logins import WEBSITE, hosts_of, secret_name

    person = turn[Person]
    logins = [
        f"{secret_name(each)} (user {each.values['user']}; {', '.join(hosts_of(each))})"
        for each in services.accounts.on_offer(turn)
        if each.kind == WEBSITE
    ]
    logins += (
        f"{name} ({', '.join(secret.hosts)})"
        for name, secret in services.settings.secrets.items()
        if secret.is_for(services.people.names_of(person.name), person.role)
    )
    is_refused = logins and services.rights.policy(turn, person.role).refusal(BROWSER, "member")
    return "" if is_refused else ", ".join(logins)
