"""Adds settings to `config.toml` and secrets to `.env`. What is there already wins."""

import re
import tomllib
from dataclasses import dataclass
from typing import Any

from config.errors import SetupError
from config.home import Home
from config.problems import dotted
from config.settings import PersonSettings, Settings
from gateway.importing.draft import Addition, Draft
from gateway.importing.installation import Secret
from gateway.importing.ledger import Ledger
from gateway.importing.report import Report

KEYLESS = Addition(("models", "default"), "embedded/auto")
FALLBACKS = ("models", "fallbacks")
KEPT = "Tidegate's own value stays"


@dataclass(frozen=True)
class Merger:
    home: Home
    existing: Settings
    ledger: Ledger
    report: Report

    def merge(self, additions: list[Addition]) -> Settings:
        """Returns the settings as they are afterwards."""
        draft = Draft.of(self.home)
        data = tomllib.loads(draft.config)
        accepted = self._valid(draft, [], [a for a in additions if self._is_wanted(a, data)])
        try:
            settings = draft.plus(accepted).load()
        except SetupError:
            accepted.append(KEYLESS)
            settings = draft.plus(accepted).load()
            self.report.change("models.default", "set it, since OpenClaw's was not carried over")
        if not self.ledger.dry_run:
            draft.plus(accepted).write(self.home)
        for addition in accepted:
            self.ledger.add(f"setting {addition.label}")
        tables = dict.fromkeys(dotted(addition.key[:2]) for addition in accepted)
        self.report.carried += [f"the setting {name}" for name in tables]
        return settings

    def _is_wanted(self, addition: Addition, data: dict[str, Any]) -> bool:
        if self.ledger.has(f"setting {addition.label}"):
            return False
        key, present = addition.key, _at(data, addition.key)
        if key[0] == "channels" and len(key) > 2 and key[1] not in self.existing.channels:
            return f"setting {dotted(key[:2])}" not in self.ledger.record.done  # Or it was removed.
        if key[0] == "providers" and (own := self.existing.providers.get(key[1])):
            # Half of another's table could send a key to the wrong address.
            keys = [Secret(each.get_secret_value()) for each in own.api_keys]
            is_same = keys == addition.value.get("api_keys", [])
        elif key[0] == "people" and (listed := self._listed(addition.value["ids"])):
            is_same = [each.role for each in listed] == [addition.value["role"]]
        elif present is None:
            return True
        elif addition.is_item:
            is_same = addition.value in (present if isinstance(present, list) else [present])
            if not is_same and key != FALLBACKS:  # Rules add up, but that list is one choice.
                return True
        else:
            is_same = addition.value in (present, {})
        if is_same:
            self.ledger.add(f"setting {addition.label}")
        else:
            self.report.leave(addition.label, KEPT)
        return False

    def _listed(self, ids: list[str]) -> list[PersonSettings]:
        return [person for person in self.existing.people.values() if {*person.ids} & {*ids}]

    def _valid(self, draft: Draft, good: list[Addition], rest: list[Addition]) -> list[Addition]:
        """`good`, and those of `rest` with which the settings still load."""
        try:
            # A provider is valid only with a default model, which may be further down the list.
            draft.plus([*good, *rest, KEYLESS]).load()
        except SetupError as error:
            if len(rest) > 1:
                half = len(rest) // 2
                return self._valid(draft, self._valid(draft, good, rest[:half]), rest[half:])
            if not rest:
                raise
            self.report.leave(rest[0].label, re.sub(r"\s+", " ", str(error)).rstrip("."))
            return good
        return [*good, *rest]


def _at(data: Any, key: tuple[str, ...]) -> Any:
    for part in key:
        data = data.get(part) if isinstance(data, dict) else None
    return data
