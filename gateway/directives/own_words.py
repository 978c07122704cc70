"""Tells a sender's own words from what they quote or mark as code."""

import re

_FENCED = re.compile(
    r"^[ \t]*+(`{3,}+(?![^\n`]*+`)|~{3,}+).*?(?:^[ \t]*+\1[`~]*+[ \t\r]*+$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_QUOTED = re.compile(r"^[ \t]*+>(?:>>(?s:.*)|.*)", re.MULTILINE)
"""`>` quotes its line, and `>>>` the rest of the message."""


def own_words(text: str) -> str:
    """A copy of the same length, with fences, quotes and code spans blotted out."""
    for block in (_FENCED, _QUOTED):
        text = block.sub(lambda found: "\0" * len(found[0]), text)
    runs = list(re.finditer("`+", text))
    last_of_its_length = {run[0]: run for run in runs}
    pieces: list[str] = []
    copied = 0
    opener = None
    for run in runs:
        if opener is None:
            opener = None if run is last_of_its_length[run[0]] else run
        elif run[0] == opener[0]:
            pieces += text[copied : opener.start()], "\0" * (run.end() - opener.start())
            copied, opener = run.end(), None
    return "".join(pieces) + text[copied:]
