"""The names of the directives, and the words that each takes."""

import re
from typing import get_args

from config.model_settings import THINK_LEVELS
from config.settings import MAX_DEBOUNCE_MS, MAX_QUEUE_CAP, QueueMode

Values = dict[str, str | int]

CHOICES: dict[str, str] = {
    "think": f"{', '.join(THINK_LEVELS)} or default",
    "verbose": "off, on or full",
    "reasoning": "off, on or stream",
    "queue": (
        f"{', '.join(get_args(QueueMode))}, debounce:DURATION (up to {MAX_DEBOUNCE_MS // 1000}s), "
        f"cap:N (1 to {MAX_QUEUE_CAP}), drop:old, drop:new or reset"
    ),
    "model": "an alias, provider/id, a number from the list, or default",
}


def _spellings(**synonyms: str) -> dict[str, str]:
    """Maps each keyword, and each of its space-separated synonyms, to that keyword."""
    return {word: name for name, others in synonyms.items() for word in (name, *others.split())}


KINDS = _spellings(think="thinking t", verbose="v", reasoning="reason", queue="", model="")
LEVELS = {
    "think": _spellings(
        off="none no false 0",
        minimal="min",
        low="on yes true 1",
        medium="med mid",
        high="highest ultrathink",
        xhigh="extra-high x-high",
        max="",
        default="inherit clear reset unpin",
    ),
    "verbose": _spellings(off="no false 0", on="yes true 1", full="all"),
    "reasoning": _spellings(off="hide no false 0", on="show yes true 1", stream="live"),
}
NUMBERED_LEVELS = ("off", "low", "medium", "high", "xhigh", "max")
"""From 0, since `/think 0` and `/think 1` also mean off and on."""
QUEUE_MODES = _spellings(steer="", followup="follow-up", collect="", interrupt="")
_DROP_POLICIES = _spellings(old="oldest", new="newest")
_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|[smhd]|)")


def levels_of(directive: str) -> tuple[str, ...]:
    """The words that `/think`, `/verbose`, `/reasoning` or `/queue` usually takes."""
    return tuple(dict.fromkeys(LEVELS.get(directive, QUEUE_MODES).values()))


def queue_option(name: str, value: str) -> Values:
    """The setting that an option gives; nothing if its value is not allowed."""
    if name == "drop" and value in _DROP_POLICIES:
        return {"queue_drop": _DROP_POLICIES[value]}
    if name == "cap" and re.fullmatch("[0-9]{1,9}", value) and 0 < int(value) <= MAX_QUEUE_CAP:
        return {"queue_cap": int(value)}
    if name == "debounce" and (duration := _DURATION.fullmatch(value)):
        milliseconds = round(float(duration[1]) * _MILLISECONDS[duration[2]])
        if milliseconds <= MAX_DEBOUNCE_MS:
            return {"queue_debounce_ms": milliseconds}
    return {}
