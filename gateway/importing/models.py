"""The default model, fallbacks, aliases and what is known of each model."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from config.model_settings import THINK_LEVELS
from gateway.importing.draft import Addition
from gateway.importing.providers import provider_name
from gateway.importing.tree import Node, filled

THINKING = {level: level for level in THINK_LEVELS} | {"ultra": "max"}
PRICES = {
    "input": "input_price",
    "output": "output_price",
    "cacheRead": "cache_read_price",
    "cacheWrite": "cache_write_price",
}


class Models:
    def __init__(self, config: Node) -> None:
        self._defaults = config["agents"]["defaults"]
        self._catalog = {
            f"{provider_name(provider)}/{model['id'].text}": model
            for provider, table in config["models"]["providers"].items()
            for model in table["models"].each()
        }
        self._aliases = {
            alias: reference
            for reference, table in self._defaults["models"].items()
            if (alias := table["alias"].text.strip().lower())
        }

    def full_name(self, reference: str) -> str:
        reference = self._aliases.get(reference.strip().lower(), reference.strip())
        provider, slash, model = reference.partition("/")
        if slash:
            return f"{provider_name(provider)}/{model}"
        holders = [name for name in self._catalog if name.partition("/")[2] == reference]
        return holders[0] if len(holders) == 1 else reference

    def primary(self, model: Node) -> str:
        return self.full_name((model["primary"] if isinstance(model.value, dict) else model).text)

    def additions(self) -> Iterator[Addition]:
        model = self._defaults["model"]
        default = self.primary(model)
        spares = model["fallbacks"].texts if isinstance(model.value, dict) else []
        fallbacks = list(dict.fromkeys(map(self.full_name, spares)))
        if default:
            yield Addition(("models", "default"), default)
        for name in fallbacks:
            yield Addition(("models", "fallbacks"), name, is_item=True)
        if think := self._defaults["thinkingDefault"].choice(THINKING):
            yield Addition(("models", "think"), think)

        # Members may pick any model that the config names, so a forbidden one stays unnamed.
        policy = self._defaults["modelPolicy"]
        listed = [name for name, _ in self._defaults["models"].items()]
        allowed = [*map(self.full_name, policy["allow"].texts if policy.given else listed)] or ["*"]

        def is_allowed(name: str) -> bool:
            return name in (default, *fallbacks) or any(fnmatchcase(name, p) for p in allowed)

        for alias in self._aliases:
            if is_allowed(name := self.full_name(alias)):
                yield Addition(("models", "aliases", alias), name)
            else:
                self._defaults["models"][self._aliases[alias]].leave("the model is not allowed")
        for name, node in self._catalog.items():
            if not is_allowed(name):
                node.leave("the model is not allowed")
            elif entry := _catalog_entry(node):
                yield Addition(("models", "catalog", name), entry)


def _catalog_entry(model: Node) -> dict[str, Any]:
    model["name"].settle()
    return filled(
        context_window=model["contextWindow"].number,
        max_output_tokens=model["maxTokens"].number,
        images="image" in model["input"].texts if model["input"].given else None,
        think_levels=["off"] if model["reasoning"].value is False else None,
        # OpenClaw writes 0 for a price that it does not know, which would put it beyond any cap.
        **{ours: model["cost"][theirs].number or None for theirs, ours in PRICES.items()},
    )
