"""Values on their way to PostgreSQL and back. Its texts cannot hold a NUL, so that is escaped."""

import orjson
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from sessions.database import JsonList, listed

# Control characters, which search takes for spaces.
ESCAPE = "\x01"
ESCAPED_NUL, ESCAPED_ESCAPE = "\x01\x02", "\x01\x03"


def storable(value: object) -> object:
    if isinstance(value, JsonList) and "\\u000" in value:
        return listed([_escaped(each) for each in orjson.loads(str(value))])
    if isinstance(value, str):
        return _escaped(value)
    return int(value) if isinstance(value, bool) else value


def unescaped(text: str) -> str:
    return text.replace(ESCAPED_NUL, "\0").replace(ESCAPED_ESCAPE, ESCAPE)


class TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return unescaped(str(data, "utf-8"))


def _escaped(text: str) -> str:
    return text.replace(ESCAPE, ESCAPED_ESCAPE).replace("\0", ESCAPED_NUL)
