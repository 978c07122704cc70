"""What a model's refusals have taught. It lasts until a restart, since servers get reconfigured."""

import re
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from agents.providers.contract import Abilities, Quirk, Request
from agents.providers.errors import Failure, ModelError
from agents.sizing import SMALLEST_LIMIT, likely_input_tokens, most_input_tokens, room_after
from config.model_settings import THINK_LEVELS, ThinkLevel

SMALLEST_WINDOW = 1024
SMALLEST_GUESSED_WINDOW = 4096
"""A refusal of less than this, with no figure in it, is more likely about something else."""
TEMPERATURES_KEPT = 256


@dataclass
class Lessons:
    refused_levels: set[ThinkLevel] = field(default_factory=set)
    refused_temperatures: deque[tuple[float, ThinkLevel | None]] = field(
        default_factory=lambda: deque(maxlen=TEMPERATURES_KEPT)
    )
    """Each with its thinking level, since another agent's pair may well be accepted."""
    quirks: frozenset[Quirk] = frozenset()
    _corrections: dict[str, Any] = field(default_factory=dict)

    def correct(self, abilities: Abilities) -> Abilities:
        return replace(abilities, **self._corrections) if self._corrections else abilities

    def learn(self, error: ModelError, request: Request, abilities: Abilities) -> bool:
        """Whether the request, made anew, would now avoid that failure."""
        if error.quirk is Quirk.NO_TEMPERATURE:
            if request.temperature is not None:
                self.refused_temperatures.append((request.temperature, request.think))
                return True
        elif error.quirk:
            return self._add_quirk(error.quirk, request)
        match error.kind:
            case Failure.THINKING if request.think:
                sent = "none|off|disabled" if request.think == "off" else request.think
                only_that = re.search(rf"(?i)\b({sent}|values?|level|budget)\b", error.detail)
                self.refused_levels.update([request.think] if only_that else THINK_LEVELS)
                return True
            case Failure.TOOLS if request.tools:
                self._corrections["tools"] = False
                return True
            case Failure.OUTPUT_LIMIT if sent_limit := request.max_output_tokens:
                lower = error.limit or sent_limit // 2
                if not SMALLEST_LIMIT <= lower < sent_limit:
                    return False
                known = abilities.max_output_tokens or lower
                self._corrections["max_output_tokens"] = min(lower, known)
                return True
            case Failure.OVERFLOW:
                return self._shrink_window(error, request, abilities)
        return False

    def _add_quirk(self, quirk: Quirk, request: Request) -> bool:
        if quirk is Quirk.OTHER_LIMIT_NAME and quirk in request.quirks:
            quirk = Quirk.NO_LIMIT
        self.quirks |= {quirk}
        return quirk not in request.quirks

    def _shrink_window(self, error: ModelError, request: Request, abilities: Abilities) -> bool:
        refused, believed = likely_input_tokens(request), abilities.context_window
        # An image may have been too many bytes, which says nothing of the window.
        is_telling = refused >= SMALLEST_GUESSED_WINDOW and not request.has_images
        # The lesson is for everybody, so a guess must not be below the truth.
        window = error.limit or (most_input_tokens(request, abilities) if is_telling else believed)
        if SMALLEST_WINDOW <= window < believed:
            self._corrections["context_window"] = window
        # Some servers count the output limit against the window, though the history fits.
        fits = max(refused, SMALLEST_WINDOW) < window
        return fits and (request.max_output_tokens or 0) > room_after(request, window)
