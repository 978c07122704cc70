"""Tries, saves, shares and removes accounts, for the chat, the link's page and the terminal."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agents.accounts.form import AccountForm, Draft, forms_of
from agents.accounts.kind import AccountError, ConnectedAccount
from agents.network.gate import Gate
from agents.tools.errors import ToolError
from config.concurrency.timing import Clock
from config.secrets import Secrets
from config.text import clip
from gateway.access.accounts import Accounts
from sessions.stores.connected_accounts import StoredAccount

if TYPE_CHECKING:
    from agents.oauth.client import OAuthClient
    from agents.oauth.login import Authorization

MAX_ACCOUNTS = 20
"""This is the limit for each person."""
CHECK_SECONDS = 60
MAX_REPORT_CHARS = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tried:
    """An account that works and is not saved yet, with what its check found."""

    account: StoredAccount
    found: str


@dataclass(frozen=True)
class CheckResult:
    person: str
    account: str
    works: bool
    text: str


@dataclass(frozen=True)
class AccountService:
    """Its callers say whose accounts are meant. Whatever it refuses is an `AccountError`."""

    accounts: Accounts
    gate: Gate
    secrets: Secrets
    clock: Clock

    def forms(self, wanted: str = "") -> list[AccountForm]:
        """Returns the forms of a kind, of a preset or of `KIND:PRESET`, or else all of them."""
        return [
            form
            for form in forms_of(self.accounts.kinds.values())
            if wanted.lower() in ("", form.kind.name, form.preset.name.lower(), form.key.lower())
        ]

    def free_name(self, person: str, form: AccountForm) -> str:
        """Suggests a name that replaces no account, unless the form can lead to only one."""
        taken = {each.name for each in self._own(person, form.kind.name)} if form.fields else set()
        names = [form.usual_name, *(f"{form.usual_name}{n}" for n in range(2, len(taken) + 2))]
        return next(name for name in names if name not in taken)

    async def oauth_client(self, form: AccountForm, draft: Draft, redirect: str) -> "OAuthClient":
        from agents.accounts.oauth import configured_client
        from agents.oauth.client import is_safe_for_secrets

        if form.preset.oauth:
            return configured_client(form.preset.oauth, self.gate.settings)
        if form.kind.discover_oauth is None:
            raise AccountError("This account is connected with a password.")
        added = await self._added_scopes(draft)
        client = await form.kind.discover_oauth(draft.settings, redirect, added)
        if not all(map(is_safe_for_secrets, (client.token_url, client.authorize_url or ""))):
            raise AccountError("That service offers no sign-in over https.")
        return client.model_copy(update={"added_scopes": added})

    async def _added_scopes(self, draft: Draft) -> tuple[str, ...]:
        """Returns the scopes that were missed in the account which the draft would replace."""
        await self.accounts.store.load()
        for each in self._own(draft.person, draft.kind):
            if each.oauth and (each.name, each.settings) == (draft.name, draft.settings):
                return tuple(each.oauth.get("added_scopes", ()))
        return ()

    async def try_password(self, draft: Draft) -> Tried:
        return await self._try(_as_stored(draft))

    async def try_sign_in(
        self,
        draft: Draft,
        client: "OAuthClient",
        authorization: "Authorization",
        answer: Mapping[str, str],
    ) -> Tried:
        """`answer` is the query with which the service sent the browser back."""
        from agents.accounts.oauth import sender_for, to_stored
        from agents.oauth.client import OAuthError

        try:
            grant = await authorization.redeem(client, answer, sender_for(client, self.gate))
        except OAuthError as error:
            raise AccountError(f"The sign-in did not succeed: {str(error).rstrip('.')}.") from None
        login = grant.as_login(secrets.token_hex(8), self.clock())
        return await self._try(replace(_as_stored(draft), oauth=to_stored(client), login=login))

    async def save(self, tried: Tried) -> str:
        """Saves the account, in place of the person's own of that name. Returns `KIND:NAME`."""
        new = tried.account
        await self.accounts.store.load()
        same = (each for each in self._own(new.person, new.kind) if each.name == new.name)
        if old := next(same, None):
            # What was shared is the old account, so one with other settings starts out private.
            new = replace(new, id=old.id, space=old.space if _is_same(old, new) else None)
        elif len(self.accounts.owned_by(new.person)) >= MAX_ACCOUNTS:
            raise AccountError(f"A person can have {MAX_ACCOUNTS} accounts. Remove one first.")
        await self.accounts.store.save(new)
        return f"{new.kind}:{new.name}"

    async def find(self, person: str, given: str) -> ConnectedAccount:
        """Returns the person's own account that is called `NAME` or `KIND:NAME`."""
        await self.accounts.store.load()
        own = self.accounts.owned_by(person)
        fitting = [each for each in own if given.lower() in (each.name, each.full_name)]
        if len(fitting) == 1:
            return fitting[0]
        if not own:
            raise AccountError("No account of yours is connected.")
        names = ", ".join(each.full_name for each in fitting or own)
        raise AccountError(f"Name one of these accounts: {names}.")

    async def remove(self, person: str, given: str) -> str:
        account = await self.find(person, given)
        await self.accounts.store.remove(account.id)
        return (
            f"The account {account.full_name} is removed. To be thorough, also revoke its "
            f"{'access' if account.tokens else 'app password'} at the service."
        )

    async def share(self, person: str, given: str, space: str | None) -> str:
        """With None as the space, the account becomes private again."""
        account, spaces = await self.find(person, given), self.accounts.spaces_of(person)
        if space is not None and space not in spaces:
            raise AccountError(
                f"It can be shared with one of its person's spaces: {', '.join(spaces) or 'none'}."
            )
        await self.accounts.store.share(account.id, space)
        if space is None:
            return f"The account {account.full_name} is private."
        return (
            f"Whoever can use the space {space}, in its groups too, can now read and act through "
            f"the account {account.full_name}."
        )

    async def check_all(self) -> list[CheckResult]:
        await self.accounts.store.load()
        return await asyncio.gather(*map(self.check, self.accounts.everybodys()))

    async def check(self, account: ConnectedAccount) -> CheckResult:
        try:
            if not await self.accounts.of_person(account.person, account.kind):
                raise AccountError("It is not in use, since its person is no member or owner.")
            hidden = self.secrets.with_passwords(account.passwords)
            works, text = True, await self._check(account, hidden)
        except AccountError as error:
            works, text = False, str(error)
        return CheckResult(account.person, account.full_name, works, text)

    async def _try(self, new: StoredAccount) -> Tried:
        access = new.login.access if new.login else ""

        async def first_token(refused: str | None) -> str:
            if refused:
                raise AccountError("The server did not accept the sign-in.")
            return access

        account = ConnectedAccount(
            person=new.person,
            name=new.name,
            kind=new.kind,
            values={**new.settings, **new.secrets},
            id=new.id,
            tokens=first_token if access else None,
        )
        unsaved = Secrets((), filter(None, [access, *new.secrets.values()]))
        return Tried(new, await self._check(account, unsaved))

    async def _check(self, account: ConnectedAccount, hidden: Secrets) -> str:
        """A server may quote what it was sent, so the result and any error are masked."""
        if (kind := self.accounts.kinds.get(account.kind)) is None:
            raise AccountError("Nothing that is set up here uses this kind of account.")
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                return clip(hidden.mask(await kind.check(account)), MAX_REPORT_CHARS)
        except ToolError as error:
            problem = hidden.mask(str(error))
        except TimeoutError:
            problem = "The server did not answer in time."
        except Exception as error:
            log.error("A check of a %s account failed: %s", kind.name, hidden.mask(repr(error)))
            problem = "It could not be tried. The gateway's log says why."
        raise AccountError(clip(problem, MAX_REPORT_CHARS))

    def _own(self, person: str, kind: str) -> list[StoredAccount]:
        stored = self.accounts.store.all
        return [
            each for each in stored if each.kind == kind and self.accounts.owner(each) == person
        ]


def _as_stored(draft: Draft) -> StoredAccount:
    return StoredAccount(
        secrets.token_hex(16), draft.person, draft.kind, draft.name, draft.settings, draft.secrets
    )


def _is_same(old: StoredAccount, new: StoredAccount) -> bool:
    """Without settings, as with a secret link alone, only the secrets tell accounts apart."""
    return old.settings == new.settings and (bool(new.settings) or old.secrets == new.secrets)
