"""Sets a variable in the text of a `.env` file, and leaves the rest as it is."""

import io
import re

from dotenv.parser import parse_stream

_ENTRY = re.compile(
    r"""(?P<name>\s*(?:export\s+)?[^\s=]+)(?P<equals>[^\S\n]*=)?
    (?:[^\S\n]*(?:'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s\#](?:.*?\S)??(?=\s+\#|\s*$)))?
    (?P<rest>(?s:.*))""",
    re.VERBOSE,
)


def with_variable(text: str, name: str, value: str) -> str:
    if not re.fullmatch(r"[\w:./+=@-]+", value):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    entries, is_set = [], False
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        if entry.key == name and (parts := _ENTRY.fullmatch(written)):
            rest = f" {parts['rest']}" if parts["rest"].startswith("#") else parts["rest"]
            written, is_set = f"{parts['name']}{parts['equals'] or '='}{value}{rest}", True
        entries.append(written)
    text = "".join(entries)
    if is_set:
        return text
    ending = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{ending}{name}={value}\n"
