"""What is known of the Claude generations, and how each is told to think."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Literal

from agents.providers.contract import Abilities
from config.model_settings import THINK_LEVELS, ThinkLevel

# Both "claude-opus-4-6" and "claude-3-7-sonnet", with or without a vendor's prefix or a date.
_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)(?:-([a-z]+))?")
_EFFORTS: tuple[ThinkLevel, ...] = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Generation:
    abilities: Abilities
    thinking: Literal["never", "budget", "adaptive"]
    off: Literal["disabled", "between_tools"] = "disabled"
    """The nearest that it comes to not thinking."""
    takes_temperature: bool = True
    """While it does not think."""


_claude = partial(Abilities, binds_thinking=True, improvises=False)

UNKNOWN = Generation(Abilities(max_output_tokens=8192, binds_thinking=True), "budget")
"""Other vendors' servers copy the older form of the API, which demands an output limit."""


def generation_of(model: str) -> Generation:
    if not (name := _NAME.search(model)):
        return UNKNOWN
    family, version = name[1] or name[4], (int(name[2]), int(name[3] or 0))
    if version < (3, 7):
        return Generation(_claude(200_000, 8192 if version >= (3, 5) else 4096, ("off",)), "never")
    if version < (4, 6):
        output = 32_000 if family == "opus" and version < (4, 5) else 64_000
        return Generation(_claude(200_000, output, THINK_LEVELS), "budget")

    levels: tuple[ThinkLevel, ...] = ("off", *_EFFORTS)
    if version == (4, 6):
        levels = ("off", "low", "medium", "high", "max")
    elif family in ("fable", "mythos") or (family == "opus" and version >= (5, 5)):
        levels = _EFFORTS
    abilities = _claude(
        context_window=200_000 if family == "haiku" else 1_000_000,
        max_output_tokens=64_000 if family in ("haiku", "sonnet") else 128_000,
        think_levels=levels,
    )
    if family == "sonnet" and version >= (5, 5):
        return Generation(abilities, "adaptive", off="between_tools", takes_temperature=False)
    return Generation(abilities, "adaptive", takes_temperature=version == (4, 6))
