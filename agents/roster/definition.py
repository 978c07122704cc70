"""An agent's settings as flat keys, such as `tools.allow`, and their stored form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import orjson

from config.agent_settings import AgentSettings
from config.keys import known_keys

VERSION = 1
KEYS = tuple(key for key in known_keys(AgentSettings) if key != "tools")

Values = Mapping[str, Any]


class BadDefinition(Exception):
    """The message names the cause and the fix. It is Markdown, and quotes no unchecked text."""


@dataclass(frozen=True)
class Definition:
    values: Values
    """Only the keys that an owner has set."""
    over_config: bool
    """The config had this agent, and so may hold limits that `values` does not repeat."""

    def encode(self) -> bytes:
        stored = {"version": VERSION, "over_config": self.over_config, "values": self.values}
        return orjson.dumps(stored)

    @classmethod
    def decode(cls, raw: bytes) -> Self:
        try:
            stored = orjson.loads(raw)
        except orjson.JSONDecodeError:
            raise BadDefinition("Its stored definition is not JSON.") from None
        match stored:
            case {"version": int(version)} if version > VERSION:
                raise BadDefinition("It was stored by a newer Tidegate. Upgrade to use it.")
            case {"version": 1, "over_config": bool(over_config), "values": dict(values)}:
                if values.keys() <= set(KEYS):  # Any other key may have been meant as a limit.
                    return cls(values, over_config)
        raise BadDefinition("Its stored definition has an unknown form.")


def flattened(agent: AgentSettings, *, only_given: bool = False) -> dict[str, Any]:
    values = agent.model_dump(mode="json", exclude_unset=only_given)
    rules = values.pop("tools", {})
    return values | {f"tools.{key}": patterns for key, patterns in rules.items()}


def as_settings(values: Values) -> AgentSettings:
    plain = {key: value for key, value in values.items() if "." not in key}
    rules = {key.removeprefix("tools."): values[key] for key in values if key not in plain}
    return AgentSettings.model_validate({**plain, "tools": rules})
