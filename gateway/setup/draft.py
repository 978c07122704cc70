"""The config and `.env` as setup would leave them. Nothing is written until `save`."""

import tomllib
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import InlineTable

from config.errors import SetupError
from config.home import Home
from config.loading import settings_from
from config.problems import dotted, error_listing
from config.settings import Settings
from config.sources import (
    Variable,
    Variables,
    layered,
    read_config,
    read_env_files,
    read_environment,
)
from config.tidying import REFERENCE

Place = tuple[str, ...]
Table = MutableMapping[str, Any]


@dataclass(frozen=True)
class Draft:
    """Each change gives a new one, so an answer that fails its trial leaves no trace."""

    path: Path
    text: str
    from_files: Variables
    secrets: dict[str, str] = field(default_factory=dict)
    """The variables to put in `.env`."""
    is_edited: bool = False

    @classmethod
    def of(cls, home: Home) -> "Draft":
        path = home.named_config.expanduser().absolute() if home.named_config else home.config
        faults: list[str] = []
        read_config(path, faults, required=False)
        from_files = read_env_files([home.env_file, path.parent / ".env"], faults)
        if faults:
            raise error_listing(faults)
        return cls(path, path.read_text("utf-8-sig") if path.exists() else "", from_files)

    def settings(self) -> Settings:
        typed = ((name, Variable(value, name)) for name, value in self.secrets.items())
        environment = layered([*read_environment().items(), *typed])
        # The file is not at fault for an answer, and does not have the key that is named.
        source = "Not saved" if self.is_edited else self.path
        return settings_from(tomllib.loads(self.text), source, self.from_files, environment)

    def variable(self, name: str) -> str | None:
        found = read_environment().get(name) or self.from_files.get(name)
        return self.secrets.get(name) or (found.value if found else None)

    def get(self, *place: str) -> Any:
        """What the file itself says there."""
        value: Any = tomllib.loads(self.text)
        for name in place:
            value = value.get(_spelt(value, name)) if isinstance(value, dict) else None
        return value

    def set(self, place: Place, value: object, comment: str = "") -> "Draft":
        """None removes the key. The comment is for a key that is new."""
        if self.get(*place) == value:
            return self
        wanted = tomllib.loads(self.text)
        _put(wanted, place, value, "", dict)
        # Under a dotted key, a new [table] would take in the keys that follow it.
        for new_table in (tomlkit.table, tomlkit.inline_table):
            document = tomlkit.parse(self.text)
            _put(document, place, value, comment, new_table)
            if _parsed(text := tomlkit.dumps(document)) == wanted:
                return replace(self, text=text, is_edited=True)
        raise SetupError(
            f"{self.path} is laid out in a way that setup cannot edit safely. "
            f"Set `{dotted(place)}` there yourself."
        )

    def with_variable(self, name: str, value: str) -> "Draft":
        return replace(self, secrets=self.secrets | {name: value}, is_edited=True)

    def with_secret(self, place: Place, usual: str, value: str | None) -> "Draft":
        """The secret in `.env`, and a reference to it at `place`, or first in the list there.

        With no value, one that only the environment has is copied, since a service lacks that.
        """
        written, is_list = self.get(*place), place[-1] == "api_keys"
        first, *spares = _items(written) or [""]
        reference = REFERENCE.fullmatch(str(first).strip())
        name = reference["name"] if reference and reference["name"] else usual
        if not value and ((first and not reference) or not self.variable(name)):
            return self
        draft = self.with_variable(name, value or self.variable(name) or "")
        if reference:
            return draft
        text = f"${{{name}}}"
        return draft.set(place, [text, *spares] if is_list else text, "from .env")


def _items(written: Any) -> list[Any]:
    if isinstance(written, list):
        return written
    return [each.strip() for each in str(written).split(",")] if written else []


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return None


def _spelt(table: Table, name: str) -> str:
    """The names of providers and channels ignore case."""
    if name in table:
        return name
    return next((each for each in table if each.lower() == name), name)


def _put(
    table: Table, place: Place, value: object, comment: str, new_table: Callable[[], Table]
) -> None:
    name, rest = _spelt(table, place[0]), place[1:]
    if isinstance(table, InlineTable):
        comment, new_table = "", tomlkit.inline_table
    if rest and name in table:
        _put(table[name], rest, value, comment, new_table)
    elif rest:
        _put(inner := new_table(), rest, value, comment, new_table)
        if isinstance(table, Container) and table.as_string().strip():
            table.add(tomlkit.nl())
        table[name] = inner
    elif value is None:
        del table[name]
    elif (
        isinstance(value, list)
        and isinstance(old := table.get(name), list)
        and len(old) == len(value)
    ):
        for index, item in enumerate(value):  # One by one, so that their comments stay.
            if old[index] != item:
                old[index] = item
    elif comment and name not in table:
        table[name] = tomlkit.item(value).comment(comment)
    else:
        table[name] = value
