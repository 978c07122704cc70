"""`/model`, `/think` and the other directives that a message may hold."""

from gateway.directives.reading import Parsed, parse
from gateway.directives.vocabulary import CHOICES, NUMBERED_LEVELS, levels_of

__all__ = ["CHOICES", "NUMBERED_LEVELS", "Parsed", "levels_of", "parse"]
