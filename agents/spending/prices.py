"""What a model costs: by the config's catalog, or else by the list in genai-prices."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from agents.spending.money import nanos
from agents.spending.price_list import MAX_CACHED_MODELS, Listing, Query, look_up, look_up_cached
from config.network import host_of, is_this_machine
from config.settings.models import CatalogEntry, ProviderSettings
from config.settings.root import Settings
from sessions.model.messages import Usage

MILLION = 1e6
CACHE_WRITE_PREMIUM = 1.25
"""The most that any provider adds for a short-lived cache."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Price:
    """A model's prices, in US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float = 0.0
    """In US dollars per call."""

    def of(self, usage: Usage) -> int:
        fresh = max(0, usage.input - usage.cached - usage.cache_written)
        tokens = (
            fresh * self.input
            + usage.cached * self.cache_read
            + usage.cache_written * self.cache_write
            + usage.output * self.output
        )
        return nanos(self.request + tokens / MILLION)

    def worst(self, usage: Usage) -> int:
        """Returns the cost if all input is billed at its highest rate."""
        rate = max(self.input, self.cache_read, self.cache_write)
        return nanos(self.request + (usage.input * rate + usage.output * self.output) / MILLION)

    def output_for(self, amount: int) -> int:
        """Returns how many output tokens an amount buys."""
        return int(amount / (self.output * nanos(1 / MILLION)))


@dataclass(frozen=True)
class PictureUsage:
    """The tokens of a call that makes a picture. Each kind has a price of its own."""

    text_input: int
    image_input: int
    text_output: int
    image_output: int


@dataclass(frozen=True)
class Tariff:
    """One model's prices at one moment. An unknown price is None, and never zero."""

    entry: CatalogEntry
    free: bool
    listed: Listing
    at: float

    def tokens(self, input_tokens: int) -> Price | None:
        """Returns the token prices, which for some models rise once the input passes a size."""
        entry, listed = self.entry, self._listed(input_tokens)
        if entry.input_price is not None:  # The list's cache prices go with its own input price.
            listed.pop("cache_read_mtok", None)
            listed.pop("cache_write_mtok", None)
        fresh = _first(entry.input_price, listed.get("input_mtok"))
        output = _first(entry.output_price, listed.get("output_mtok"))
        if fresh is None or output is None:
            return None
        read = _first(entry.cache_read_price, listed.get("cache_read_mtok"))
        write = _first(entry.cache_write_price, listed.get("cache_write_mtok"))
        return Price(
            input=fresh,
            output=max(output, listed.get("output_reasoning_mtok", 0)),
            cache_read=fresh if read is None else read,
            cache_write=fresh * CACHE_WRITE_PREMIUM if write is None else write,
            request=listed.get("requests_kcount", 0) / 1000,
        )

    def embedding(self, tokens: int) -> int | None:
        price = _first(self.entry.input_price, self._listed(tokens).get("input_mtok"))
        return None if price is None else nanos(price * tokens / MILLION)

    def audio(self, seconds: float) -> int | None:
        listed = self._listed(0)
        if self.entry.minute_price is not None:
            return nanos(self.entry.minute_price * seconds / 60)
        hourly = _first(listed.get("input_audio_hours"), listed.get("audio_hours"))
        return None if hourly is None else nanos(hourly * seconds / 3600)

    def speech(self, characters: int) -> int | None:
        price = _first(self.entry.character_price, self._listed(0).get("input_mchars"))
        return None if price is None else nanos(price * characters / MILLION)

    def picture(self, usage: PictureUsage) -> int | None:
        if self.entry.picture_price is not None:
            return nanos(self.entry.picture_price)
        if (text := self.tokens(0)) is None:
            return None
        listed = self._listed(0)
        cost = (
            usage.text_input * text.input
            + usage.image_input * listed.get("input_image_mtok", text.input)
            + usage.text_output * text.output
            + usage.image_output * listed.get("output_image_mtok", text.output)
        )
        return nanos(text.request + cost / MILLION)

    def _listed(self, input_tokens: int) -> dict[str, float]:
        if self.free:
            return {"input_mtok": 0, "output_mtok": 0, "audio_hours": 0, "input_mchars": 0}
        return self.listed.prices(self.at, input_tokens)


class Prices:
    def __init__(self, settings: Settings, cache: Path | None = None) -> None:
        """Without a cache file, the price list is loaded into this process."""
        self._settings = settings
        self._cache = cache
        self._listings: dict[Query, Listing] = {}
        self._looking_up = asyncio.Lock()

    async def tariff(self, ref: str, now: float) -> Tariff:
        name, _, model = ref.partition("/")
        provider = self._settings.providers[name]
        entry = self._settings.models.catalog.get(ref) or _NO_ENTRY
        listed = _NOT_LISTED
        if not provider.free and _may_be_listed(provider):
            listed = await self._listing(Query(provider.price_list, provider.base_url, model))
        return Tariff(entry, provider.free or listed.id.endswith(":free"), listed, now)

    async def listed(self, price_list: str, model: str, now: float) -> Tariff:
        """Returns the listed prices of a model that a CLI backend chose by itself."""
        return Tariff(_NO_ENTRY, False, await self._listing(Query(price_list, None, model)), now)

    async def _listing(self, query: Query) -> Listing:
        if listing := self._listings.get(query):
            return listing
        async with self._looking_up:  # Calls that arrive together need only one child process.
            if listing := self._listings.get(query):
                return listing
            if self._cache:
                listing = await asyncio.to_thread(look_up_cached, query, self._cache)
            else:
                listing = await asyncio.to_thread(look_up, query)
            if listing.warning:
                log.warning("%s", listing.warning)
            if len(self._listings) < MAX_CACHED_MODELS:
                self._listings[query] = listing
            return listing


def _may_be_listed(provider: ProviderSettings) -> bool:
    """Returns whether the price list could know the provider."""
    host = host_of(provider.base_url or "")
    return bool(provider.price_list or (host and not is_this_machine(host)))


def _first(preferred: float | None, other: float | None) -> float | None:
    return other if preferred is None else preferred


_NO_ENTRY = CatalogEntry()
_NOT_LISTED = Listing()
