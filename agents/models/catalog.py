"""The models that can be called, with what is configured and what was learned about each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agents.models.learned import LearnedLimits
from agents.models.profile import fingerprint
from agents.providers.contract import Abilities, Provider
from config.concurrency.timing import Clock
from config.settings.models import THINK_LEVELS, CatalogEntry, ProviderSettings, ThinkLevel
from config.settings.root import Settings
from config.settings.values import Role
from sessions.stores.model_limits import ModelLimits

OVERRIDES = {
    "context_window",
    "max_output_tokens",
    "think_levels",
    "tools",
    "images",
    "starts_in_thought",
}


@dataclass(frozen=True)
class Model:
    ref: str
    """`provider/id`. The id may hold slashes of its own."""
    provider: Provider = field(repr=False)
    settings: ProviderSettings = field(repr=False)
    declared: Abilities
    entry: CatalogEntry
    learned: LearnedLimits
    key_id: str = field(default="", repr=False)
    """Once a key is chosen, the limits of its plan count among the model's."""

    @property
    def abilities(self) -> Abilities:
        return self.learned.correct(self.declared, self.key_id)

    @property
    def provider_name(self) -> str:
        return self.ref.partition("/")[0]

    @property
    def id(self) -> str:
        return self.ref.partition("/")[2]

    def nearest_level(self, wanted: ThinkLevel | None) -> ThinkLevel | None:
        """Returns the highest working level that is not above `wanted`, or None to send none."""
        if wanted is None:
            return None
        offered = [level for level in THINK_LEVELS if level in self.abilities.think_levels]
        rank = THINK_LEVELS.index
        # A model that cannot think as little as that gets its lowest level.
        fitting = [level for level in offered if rank(level) <= rank(wanted)] or offered[:1]
        refused = self.learned.refused_levels
        return next((level for level in reversed(fitting) if level not in refused), None)

    def blinded(self) -> "Model":
        return replace(self, declared=replace(self.declared, images=False))


class Catalog:
    def __init__(
        self,
        settings: Settings,
        providers: Mapping[str, Provider],
        learned: dict[str, LearnedLimits],
        stored: ModelLimits,
        clock: Clock,
    ) -> None:
        self.providers = providers
        self.aliases = settings.models.aliases
        self._entries = settings.models.catalog
        self._settings = settings.providers
        self._learned = learned
        self._stored = stored
        self._clock = clock
        self._overrides = {
            ref: entry.model_dump(include=OVERRIDES, exclude_none=True)
            for ref, entry in self._entries.items()
        }
        routing = settings.models.routing
        named = [
            settings.models.default,
            *settings.models.fallbacks,
            *self.aliases.values(),
            *(ref for ref, entry in self._entries.items() if entry.minute_price is None),
            routing.small if routing else None,
            *(channel.model for channel in settings.channels.values()),
            *(agent.default_model for agent in settings.agents.values()),
        ]
        self.configured = list(dict.fromkeys(filter(None, named)))
        """The models that anybody may choose, in the order that `/model` numbers them."""

    def get(self, ref: str) -> Model:
        name, _, model_id = ref.partition("/")
        provider, entry = self.providers[name], self._entries.get(ref) or _NO_ENTRY
        abilities = provider.describe(model_id)
        if overrides := self._overrides.get(ref):
            abilities = replace(abilities, **overrides)
        settings, learned = self._settings[name], self._learned.get(ref)
        if learned is None or learned.has_expired:
            # Another server, API or catalog entry starts afresh.
            setup = fingerprint(settings.api, settings.base_url, entry.model_dump_json())
            learned = LearnedLimits(f"{ref} {setup}", self._stored, self._clock)
            self._learned[ref] = learned
        return Model(ref, provider, settings, abilities, entry, learned)

    def allows(self, ref: str, role: Role) -> bool:
        return self.has_provider_of(ref) if role == "owner" else ref in self.configured

    def has_provider_of(self, ref: str) -> bool:
        return ref.partition("/")[0] in self.providers


_NO_ENTRY = CatalogEntry()
