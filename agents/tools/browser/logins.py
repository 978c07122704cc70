"""The passwords that a browser can fill in: the config's secrets, and people's own site logins."""

import asyncio
from functools import partial

from pydantic import SecretStr
from yarl import URL

from agents.accounts.connection import open_connection, open_tls_connection
from agents.accounts.kind import AccountError, AccountField, AccountKind, ConnectedAccount
from agents.network.browsing import Passwords
from agents.network.gate import Gate, access_for
from agents.tools.context import ToolContext
from agents.tools.errors import ToolError
from agents.tools.web.request import checked_url
from config.settings.network import MIN_SECRET_CHARS, HostAccess, SecretSettings, host_matches
from config.settings.tools import WebSettings

WEBSITE = "website"
MAX_SITES = 5
FIELDS = (
    AccountField("site", "The address of its login page (several, if the login spans hosts)"),
    AccountField("user", "User name"),
    AccountField("password", "Password", secret=True),
)


def website_kind(web: WebSettings) -> AccountKind:
    return AccountKind(WEBSITE, "A website's login", FIELDS, (), partial(_check, web))


def hosts_of(account: ConnectedAccount) -> tuple[str, ...]:
    return tuple(access_for("GET", each).host for each in _addresses(account))


def secret_name(account: ConnectedAccount) -> str:
    """No secret of the config has a colon in its name, so the two cannot clash."""
    return f"{WEBSITE}:{account.name}"


async def passwords_of(gate: Gate, context: ToolContext) -> Passwords:
    trust = await context.authority.trust()
    secrets, by_owner = gate.secrets_of(trust), trust.role == "owner"
    hosts_of_secrets = [host for each in secrets.values() for host in each.hosts]

    def takes_an_owner(host: str) -> bool:
        """No password is tried, so a member could make one up for any host."""
        is_private = gate.is_private(HostAccess(host, "write"))
        return is_private or any(host_matches(each, host) for each in hosts_of_secrets)

    own_hosts: list[str] = []
    for account in await context.accounts(WEBSITE):
        # Unlike a secret for a header, a password may hold any character.
        secrets[secret_name(account)] = SecretSettings.model_construct(
            value=SecretStr(account.values["password"]), hosts=hosts_of(account)
        )
        # Otherwise one person could share a login in order to make another trust a host.
        if account.person == context.person and not context.message.group:
            own_hosts += (h for h in hosts_of(account) if by_owner or not takes_an_owner(h))
    return Passwords(secrets, tuple(own_hosts), by_owner)


def _addresses(account: ConnectedAccount) -> list[URL]:
    words = (word.rstrip(",") for word in account.values["site"].split())
    return [checked_url(word if "://" in word else f"https://{word}") for word in words]


async def _check(web: WebSettings, account: ConnectedAccount) -> str:
    """No two sites log in alike, so only the connection can be tried."""
    if len(account.values["password"]) < MIN_SECRET_CHARS:
        raise AccountError(
            f"The password has fewer than {MIN_SECRET_CHARS} characters, so it could not be "
            "hidden in the site's pages without garbling them. Give the site a longer one."
        )
    try:
        addresses = _addresses(account)
    except ToolError as error:
        raise AccountError(str(error)) from None
    if not 0 < len(addresses) <= MAX_SITES:
        raise AccountError(f"Give from 1 to {MAX_SITES} addresses, with spaces between them.")
    for url in addresses:
        plain = partial(open_connection, will_use_tls=False)
        connect = open_tls_connection if url.scheme == "https" else plain
        (await asyncio.to_thread(connect, web, url.raw_host or "", url.port or 0)).close()
    return "The site answers. The password is first tried when the browser logs in."
