"""Tells an answer that has nothing to report from one that has."""

import re

from agents.tools.schedule import SILENCE

LONGEST_ALL_CLEAR = 160
MARKERS = (SILENCE, "HEARTBEAT_OK", "NO_REPLY")
"""The others are what checklists written for OpenClaw ask for."""

_MARKER = "|".join(marker.replace("_", r"\\?_") for marker in MARKERS)
_DRESS = r"""[*_`~"'\[\]()<>]{0,8}"""
_FIRST = re.compile(rf"\A[\W_]{{0,12}}(?:{_MARKER})(?!_*[^\W_]){_DRESS}[.!:,]?{_DRESS}", re.I)
_LAST = re.compile(rf"(?<!\w){_DRESS}(?:{_MARKER})[\W_]{{0,12}}\Z", re.I)
_DENIAL = re.compile(r"\b(?:no|nothing|none|zero|0)\b(?:(?!\b(?:but|except)\b)[^.,;:!?\n])*", re.I)
_ALL_CLEAR = re.compile(
    r"\b(?:nothing|clear|fine|ok|okay|well|good|normal|healthy|quiet|in order|up to date|passed"
    r"|no (?:new|news|issues?|problems?|changes?|updates?|alerts?|errors?|action|urgent|unread)"
    r"|nada|rien|nichts|niente|niets|bem|bien|bene|ordem|orden|ordnung|порядке)\b|正常|問題な",
    re.I,
)
_ALARM = re.compile(
    r"[?⚠❗❌🚨🔴]|\b(?:but|however|except|otherwise|else|not|cannot|\w+n't|urgent|alert|warning"
    r"|errors?|fail\w*|down|full|overdue|expir\w+|critical)\b",
    re.I,
)


def worth_saying(answer: str) -> str:
    """The answer without its marker, or nothing if it is only an all-clear.

    Models also put the marker under real news. In doubt the words go out, as a needless
    all-clear does less harm than a lost alert.
    """
    answer = answer.strip()
    if "_".join(re.findall(r"[^\W_]+", answer)).upper() in MARKERS:
        return ""
    rest = _LAST.sub("", _FIRST.sub("", answer)).strip()
    if rest in (answer, ""):
        return rest
    is_brief = len(rest) <= LONGEST_ALL_CLEAR and "\n" not in rest
    is_all_clear = _ALL_CLEAR.search(rest) and not _ALARM.search(_DENIAL.sub("", rest))
    return "" if is_brief and is_all_clear else rest
