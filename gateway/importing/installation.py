"""OpenClaw's settings, and the secrets that they hold or refer to."""

import re
from dataclasses import dataclass, field

from agents.persona.text import decoded
from gateway.importing.report import Report, Unfit
from gateway.importing.source import STATE_DATABASE, Source
from gateway.importing.tree import Node, parse_json


@dataclass(frozen=True)
class Secret:
    """A setting whose value goes into `.env`."""

    value: str = field(repr=False)


@dataclass(frozen=True)
class Installation:
    source: Source
    config: Node
    variables: dict[str, str] = field(repr=False)

    @property
    def report(self) -> Report:
        return self.source.report

    def secret(self, node: Node, variable: str = "") -> Secret | None:
        """What `node` holds or refers to. Only if it is absent, the conventional `variable`."""
        try:
            value = self._resolve(node) if node.given else self.variables.get(variable, "")
        except Unfit as reason:
            node.leave(reason)
            return None
        return self._kept(value)

    def secret_file(self, node: Node) -> Secret | None:
        try:
            return self._kept(decoded(self.source.read(self.source.locate(node.text))))
        except Unfit as reason:
            node.leave(reason)
            return None

    def address(self, url: str) -> str | Secret:
        """One that may have a key in it is kept as a secret."""
        holds_a_key = any(len(value) >= 16 and value in url for value in self._private_values())
        return (self._kept(url) or "") if holds_a_key or re.search("[@?]", url) else url

    def _private_values(self) -> list[str]:
        return [value for name, value in self.variables.items() if re.search("KEY|TOKEN", name)]

    def _kept(self, value: str) -> Secret | None:
        if not (value := value.strip()):
            return None
        self.report.secrets.add(value)
        return Secret(value)

    def _resolve(self, node: Node) -> str:
        if not isinstance(node.value, dict):
            named = re.fullmatch(r"\$\{?([A-Z_][A-Z0-9_]*)\}?|([A-Z0-9_]+_API_KEY)", node.text)
            return self._variable(named[1] or named[2]) if named else node.text
        node.settle()
        name = node["id"].text
        match node["source"].text:
            case "env":
                return self._variable(name)
            case "file":
                return self._from_file(node["provider"].text or "default", name)
            case "store":
                rows = self.source.rows(
                    STATE_DATABASE, "secret_store_entries", name=name, scope_kind="team"
                )
                for row in rows:
                    if not row["deleted_at_ms"].given:
                        return row["value"].text
                raise Unfit("OpenClaw's secret store does not have it")
        raise Unfit("it comes from a program or an unknown source, and the import runs nothing")

    def _variable(self, name: str) -> str:
        if not self.variables.get(name):
            raise Unfit(f"{name} is not set. Export it, and import again")
        return self.variables[name]

    def _from_file(self, provider: str, pointer: str) -> str:
        table = self.config["secrets"]["providers"][provider]
        content = self.source.read(self.source.locate(table["path"].text))
        if table["mode"].text == "singleValue":
            return decoded(content)
        found = Node(parse_json(content))
        for part in pointer.split("/")[1:]:
            found = found[part.replace("~1", "/").replace("~0", "~")]
        if not found.text:
            raise Unfit("its file does not have it")
        return found.text
