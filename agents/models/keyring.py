"""Each provider's profiles, and which of them are in a cooldown."""

import copy
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from agents.models.profile import Profile, SignInFailed, fingerprint
from agents.providers.errors import Failure, ModelError
from config.concurrency.timing import Clock
from config.errors import SetupError
from config.secrets import Secrets
from config.settings.models import ProviderSettings
from config.settings.root import Settings
from sessions.stores.cooldowns import Cooldown, Cooldowns
from sessions.stores.oauth_logins import OAuthLogins

T = TypeVar("T")

TRY_THE_NEXT_KEY = (Failure.AUTH, Failure.BILLING, Failure.FORBIDDEN, Failure.RATE_LIMIT)
REFUSED_COOLDOWNS_S = (60, 300, 900, 3600)
RATE_LIMIT_COOLDOWNS_S = (10, 30, 60, 300)
"""These apply when the provider does not say how long to wait."""
MIN_COOLDOWN_S = 1


class Keyring:
    def __init__(
        self,
        settings: Settings,
        cooldowns: Cooldowns,
        logins: OAuthLogins,
        secrets: Secrets,
        clock: Clock,
    ) -> None:
        self._cooldowns = cooldowns
        self._clock = clock
        self._causes: dict[str, tuple[str, str]] = {}
        """The detail and the advice of the failure behind each cooldown, until a restart."""
        self.profiles = {
            name: [*_numbered(name, provider), *_named(name, provider, logins, secrets, clock)]
            for name, provider in settings.providers.items()
        }
        self._oauth = [profile for profile in self if profile.kind == "oauth"]

    def __iter__(self) -> Iterator[Profile]:
        return (profile for profiles in self.profiles.values() for profile in profiles)

    def only(self, profile: Profile) -> "Keyring":
        """Returns a keyring in which this is its provider's only profile."""
        narrower = copy.copy(self)
        narrower.profiles = self.profiles | {profile.name.partition(":")[0]: [profile]}
        return narrower

    async def catch_up(self) -> None:
        for profile in self._oauth:
            await profile.catch_up()

    async def aclose(self) -> None:
        for profile in self._oauth:
            await profile.aclose()

    def usable(self, model: str) -> list[Profile]:
        """Returns the model's profiles that are not in a cooldown.

        One that seems signed out goes last but is kept, as it may have just signed in.
        """
        profiles = self.profiles[model.partition("/")[0]]
        available = (profile for profile in profiles if not self.active_cooldown(profile, model))
        return sorted(available, key=lambda profile: not profile.is_signed_in)

    async def with_any_key(self, model: str, call: Callable[[str], Awaitable[T]]) -> T:
        """Makes a call outside the pipeline with each usable key, until one is accepted."""
        failure = ModelError(Failure.RATE_LIMIT, "every key is in cooldown", turned_away=True)
        for profile in self.usable(model):
            try:
                return await call(await profile.secret())
            except ModelError as error:
                if error.kind not in TRY_THE_NEXT_KEY and not isinstance(error, SignInFailed):
                    raise
                failure = error
        raise failure

    def cooldowns_of(self, profile: Profile) -> dict[str, Cooldown]:
        """Returns the profile's active cooldowns by model, with "" for the whole profile."""
        whole_key, _ = _subjects(profile, "")
        return {
            subject.removeprefix(whole_key).lstrip(): cooldown
            for subject, cooldown in sorted(self._cooldowns.all_active(self._clock()).items())
            if f"{subject} ".startswith(f"{whole_key} ")
        }

    def active_cooldown(self, profile: Profile, model: str) -> Cooldown | None:
        active = (self._cooldowns.active(x, self._clock()) for x in _subjects(profile, model))
        return max(filter(None, active), key=lambda cooldown: cooldown.until, default=None)

    def cause_of_cooldown(self, profile: Profile, model: str) -> tuple[str, str]:
        """Returns the server's words and the advice for the active cooldown, where known."""
        cooldown = self.active_cooldown(profile, model)
        for subject in _subjects(profile, model):
            if (
                subject in self._causes
                and self._cooldowns.active(subject, self._clock()) is cooldown
            ):
                return self._causes[subject]
        return "", ""

    async def start_cooldown(self, profile: Profile, model: str, error: ModelError) -> None:
        """Starts a cooldown.

        A refused key or an empty account affects the whole key, and any other failure only this
        model.
        """
        whole_key, one_model = _subjects(profile, model)
        durations: tuple[float, ...]
        if error.kind is not Failure.RATE_LIMIT:
            subject = whole_key if error.kind in (Failure.AUTH, Failure.BILLING) else one_model
            has_spare = any(p.name != profile.name and p.is_signed_in for p in self.usable(model))
            # With no spare key, an owner who has topped up their account should not wait an hour.
            durations = REFUSED_COOLDOWNS_S if has_spare else REFUSED_COOLDOWNS_S[:1]
        elif error.retry_after is None:
            subject, durations = one_model, RATE_LIMIT_COOLDOWNS_S
        else:
            subject, durations = one_model, (max(error.retry_after, MIN_COOLDOWN_S),)
        active = self._cooldowns.all_active(self._clock())
        self._causes = {name: cause for name, cause in self._causes.items() if name in active}
        self._causes.setdefault(subject, (error.detail, error.advice))
        await self._cooldowns.start(subject, durations, error.kind.name, self._clock())

    async def succeeded(self, profile: Profile, model: str) -> None:
        for subject in _subjects(profile, model):
            # A call that was already under way says nothing about a cooldown that began meanwhile.
            if not self._cooldowns.active(subject, self._clock()):
                await self._cooldowns.clear(subject)


def _numbered(provider: str, settings: ProviderSettings) -> Iterator[Profile]:
    keys = [key.get_secret_value() for key in settings.api_keys]
    for number, key in enumerate(keys if keys or settings.profiles else [""], start=1):
        if str(number) in settings.profiles:
            raise SetupError(
                f"providers.{provider}.profiles.{number}: {provider}:{number} is already the name "
                f"of key {number} in `api_keys`. Give the profile another name."
            )
        yield Profile(f"{provider}:{number}", key, fingerprint(settings.base_url, key))


def _named(
    provider: str, settings: ProviderSettings, logins: OAuthLogins, secrets: Secrets, clock: Clock
) -> Iterator[Profile]:
    for short_name, profile in settings.profiles.items():
        name = f"{provider}:{short_name}"
        if profile.oauth:
            from agents.models.oauth_profile import oauth_profile

            yield oauth_profile(name, profile.oauth, settings, logins, secrets, clock)
        elif fixed := profile.api_key or profile.token:
            key = fixed.get_secret_value()
            yield Profile(name, key, fingerprint(settings.base_url, key), bool(profile.token))


def _subjects(profile: Profile, model: str) -> tuple[str, str]:
    return f"key {profile.cooldown_id}", f"key {profile.cooldown_id} {model}"
