"""Ends a message before the first of a caller's stop sequences, also while it is being written."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Cutter:
    stops: Sequence[str] = ()
    _held: str = ""
    """Begins with a stop sequence, or with what may yet become one."""

    def feed(self, text: str) -> str:
        """Returns what is now certain to stay."""
        held = self._held + text
        certain = min([len(cut(held, self.stops)), *(_start_of(s, held) for s in self.stops)])
        self._held = held[certain:]
        return held[:certain]

    def end(self) -> str:
        """Returns the rest of the message. What is fed next begins another."""
        rest, self._held = cut(self._held, self.stops), ""
        return rest


def cut(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]


def _start_of(stop: str, text: str) -> int:
    """Where the end of the text begins to spell `stop`, or else the text's length."""
    places = range(max(len(text) - len(stop), 0), len(text))
    return next((place for place in places if stop.startswith(text[place:])), len(text))
