"""Finds the directives in a message.

A message is read in one of two ways. If it holds nothing but directives, a missing argument asks
for the current value and a bad one is reported. Amid prose only a directive with a valid argument
counts, so paths, command-line flags and talk about directives reach the model untouched.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from gateway.directives.own_words import own_words
from gateway.directives.vocabulary import (
    KINDS,
    LEVELS,
    NUMBERED_LEVELS,
    QUEUE_MODES,
    Values,
    queue_option,
)

# Possessive quantifiers (`*+`, `++`) never backtrack, which keeps hostile input linear.
_NAME = re.compile(r"(?<!\S)/(?P<name>[\w.-]++)(?:@(?P<bot>\w++))?(?:\s*+:|(?!\S))")
_WORD = re.compile(r"\s*+((?i:extra[ \xa0]high\b)\S*+|[^\s/]\S*+)")
_QUEUE_OPTION = re.compile(r"(debounce|cap|drop)[:=](.*)")
_MODEL = re.compile(r"[\w.:@/-]++(?<![@/])")
_PROVIDER_AND_ID = re.compile(r"[\w.-]++/[^/]")
# A date or a quantisation tag after `@` is part of the model's id.
_PROFILE_MARK = re.compile(r"@(?!(?:\d{8}|i?q\d\w*+|\d++bit|b?fp?\d++)(?:@|$))", re.IGNORECASE)
_PUNCTUATION = ".,;:!?"


@dataclass(frozen=True)
class Parsed:
    values: Values
    rest: str
    """The message without its directives. Empty whenever `show` or `invalid` is not."""
    show: tuple[str, ...]
    """Directives that came without an argument."""
    invalid: dict[str, str]
    """The argument that was refused, by directive."""

    @property
    def sticky(self) -> bool:
        """Alone, directives stay; with text they last for that turn."""
        return bool(self.values) and not self.rest


def parse(text: str, *, bot_name: str = "", aliases: Collection[str] = ()) -> Parsed:
    """Take the first directive of each kind out of `text`. `aliases` are in lower case."""
    names = list(_names(text, bot_name, aliases)) if "/" in text else []
    if not names:
        return Parsed({}, text, (), {})
    parsed = _Reader(text, aliases, alone=True).read(names)
    if parsed.rest.strip():
        return _Reader(text, aliases, alone=False).read(names)
    return Parsed(parsed.values, "", parsed.show, parsed.invalid)


def _names(text: str, bot_name: str, aliases: Collection[str]) -> Iterator[re.Match[str]]:
    """Each `/name` in the sender's own words that is a directive or an alias for this bot."""
    first = len(text) - len(text.lstrip())
    for match in _NAME.finditer(own_words(text)):
        name, bot = match["name"].lower(), match["bot"]
        for_us = not bot or (match.start() == first and bot.lower() == bot_name.lower())
        if for_us and (name in KINDS or name in aliases):
            yield match


@dataclass(frozen=True)
class _Argument:
    """What follows a directive's name. With no values and nothing refused, it is a question."""

    end: int
    values: Values = field(default_factory=dict)
    refused: str = ""


@dataclass(frozen=True)
class _Reader:
    text: str
    aliases: Collection[str]
    alone: bool
    """Whether to read the message as holding no prose."""

    def read(self, names: list[re.Match[str]]) -> Parsed:
        taken: dict[str, _Argument] = {}
        spans = []
        for name in names:
            kind = KINDS.get(name["name"].lower(), "model")
            if kind in taken:
                continue
            argument = self._argument(kind, name)
            if argument.values or self.alone:
                taken[kind] = argument
                spans.append((name.start(), argument.end))
        rest = self.text
        for start, end in reversed(spans):
            rest = _cut(rest, start, end)
        return Parsed(
            values={key: value for each in taken.values() for key, value in each.values.items()},
            rest=rest,
            show=tuple(kind for kind, each in taken.items() if not (each.values or each.refused)),
            invalid={kind: each.refused for kind, each in taken.items() if each.refused},
        )

    def _argument(self, kind: str, name: re.Match[str]) -> _Argument:
        if name["name"].lower() not in KINDS:
            return _Argument(name.end(), {"model": name["name"]})
        if kind == "queue":
            return self._queue(name.end())
        word, end = self._word(name.end())
        if not word:
            return _Argument(end)
        if kind == "model":
            return self._model(word, end)
        level = LEVELS[kind].get("-".join(word.lower().split()))
        if kind == "think" and self.alone and level is None:
            level = {str(number): name for number, name in enumerate(NUMBERED_LEVELS)}.get(word)
        # As in `shutdown /t 0`.
        is_flag = not self.alone and len(name["name"]) == 1 and word.isdigit()
        if level is None or is_flag:
            return _Argument(end, refused=word)
        return _Argument(end, {kind: level})

    def _word(self, position: int) -> tuple[str, int]:
        """The next word and where it ends. Amid prose, punctuation after it stays in the text."""
        match = _WORD.match(self.text, position)
        if match is None:
            return "", position
        word = match[1].rstrip(_PUNCTUATION)
        return word, match.end() if self.alone else match.start(1) + len(word)

    def _model(self, word: str, end: int) -> _Argument:
        if word.lower() in ("list", "status"):
            return _Argument(end)
        if word.lower() == "default":
            return _Argument(end, {"model": "default"})
        mark = _PROFILE_MARK.search(word, word.rfind("/") + 2)
        model = word[: mark.start()] if mark else word
        is_exact = model.lower() in self.aliases or _PROVIDER_AND_ID.match(model)
        if not _MODEL.fullmatch(word) or not (self.alone or is_exact):
            return _Argument(end, refused=word)
        if mark:
            return _Argument(end, {"model": model, "profile": word[mark.end() :]})
        return _Argument(end, {"model": model})

    def _queue(self, position: int) -> _Argument:
        word, end = self._word(position)
        if word.lower() in ("reset", "default", "clear"):
            return _Argument(end, {"queue_reset": 1})
        values: Values = {}
        refused = ""
        while word:
            if option := _QUEUE_OPTION.fullmatch(word.lower()):
                setting = queue_option(option[1], option[2])
                values |= setting
                if not setting:
                    refused = refused or option[2] or word
            elif word.lower() in QUEUE_MODES and "queue_mode" not in values:
                values["queue_mode"] = QUEUE_MODES[word.lower()]
            elif values or refused:
                break
            else:
                return _Argument(end, refused=word)
            position = end
            word, end = self._word(position)
        return _Argument(position, {} if refused else values, refused)


def _cut(text: str, start: int, end: int) -> str:
    """Remove a directive with one space beside it, or with its line if it stood alone there."""
    before, after = text[:start], text[end:]
    above, _, left = before.rpartition("\n")
    right, newline, below = after.partition("\n")
    if not left.strip() and not right.strip():
        return before.removesuffix(left) + below if newline else above.removesuffix("\r")
    if right.removesuffix("\r")[:1].isspace():
        return before + after[1:]
    return before[:-1] + after if left else before + after
