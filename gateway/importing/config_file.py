"""Reads OpenClaw's config file, with those that it includes and the variables that it names."""

import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5
from dotenv.parser import parse_stream

from agents.persona.text import decoded
from config.errors import SetupError
from gateway.importing.installation import Installation
from gateway.importing.report import Unfit
from gateway.importing.source import Source
from gateway.importing.tree import Node, parse_json

CONFIG_NAMES = ("openclaw.json", "clawdbot.json", "moltbot.json")
LARGEST_CONFIG = 2_000_000
"""With all that it includes. Its variables may add as much again."""
DEEPEST = 40
MOST_INCLUDES = 200
VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")


def read_installation(source: Source) -> Installation:
    paths = (source.root / name for name in CONFIG_NAMES)
    if (path := next(filter(os.path.lexists, paths), None)) is None:
        raise SetupError(f"{source.root} has no openclaw.json. Name a folder such as ~/.openclaw.")
    data = _Includes(source).file(path, 0)
    if not isinstance(data, dict):
        raise SetupError(f"{path} does not hold a table of settings. Repair it, and import again.")
    block = Node(data)["env"]
    inline = {name: each.text for name, each in (*block.items(), *block["vars"].items())}
    entries = parse_stream(io.StringIO(decoded(source.optional(source.root / ".env") or b"")))
    in_file = {entry.key: entry.value for entry in entries if entry.key and entry.value}
    # The folder's own come first: this shell need not be the one that OpenClaw ran in.
    variables = {**os.environ, **inline, **in_file}
    config = Node(_Variables(variables).put_into(data), report=source.report)
    return Installation(source, config, variables)


@dataclass
class _Includes:
    source: Source
    count: int = 0
    size: int = 0

    def file(self, path: Path, depth: int) -> Any:
        self.count += 1
        try:
            if self.count > MOST_INCLUDES:
                raise Unfit(f"the config includes over {MOST_INCLUDES} files")
            content = self.source.read(path, LARGEST_CONFIG)
            self.size += len(content)
            if self.size > LARGEST_CONFIG:
                raise Unfit(f"with it the config is over {LARGEST_CONFIG // 1_000_000} MB")
            return self._expand(_parse_json5(decoded(content)), path, depth)
        except Unfit as reason:
            # To go on without it could drop a restriction.
            raise SetupError(f"Nothing was imported, because of {path}: {reason}.") from None

    def _expand(self, value: Any, file: Path, depth: int) -> Any:
        if depth > DEEPEST:
            raise Unfit("it is nested too deeply, or includes itself")
        if isinstance(value, list):
            return [self._expand(item, file, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        own = {k: self._expand(v, file, depth + 1) for k, v in value.items() if k != "$include"}
        included: Any = {}
        for name in Node(value)["$include"].each():
            written = name.text
            is_relative = not written.startswith(("/", "~"))
            path = file.parent / written if is_relative else self.source.locate(written)
            included = _merged(included, self.file(path, depth + 1))
        return _merged(included, own) if own else included


def _parse_json5(text: str) -> Any:
    with suppress(Unfit):
        return parse_json(text)  # Most are plain JSON, which is read a hundred times faster.
    try:
        return json5.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.match(r"<string>:(\d+)", str(error))
        raise Unfit(f"it is not valid JSON5{f' at line {line[1]}' if line else ''}") from None


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over


@dataclass
class _Variables:
    values: dict[str, str]
    added: int = 0

    def put_into(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.put_into(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.put_into(item) for item in value]
        return VARIABLE.sub(self._value_of, value) if isinstance(value, str) else value

    def _value_of(self, reference: re.Match[str]) -> str:
        """An unset variable stays as written, and so is refused wherever it is used."""
        if reference[1]:
            return reference[0][1:]
        value = self.values.get(reference[2], "")
        self.added += len(value)
        if self.added > LARGEST_CONFIG:
            raise SetupError(
                f"Nothing was imported: with {reference[2]}, variables add over "
                f"{LARGEST_CONFIG // 1_000_000} MB to the config. Shorten it, and import again."
            )
        return value or reference[0]
