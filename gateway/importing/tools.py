"""Which of Tidegate's tools OpenClaw's policies would have refused."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from gateway.importing.tree import Node

NEEDS = {
    "read_file": {"read"},
    "list_files": {"read"},
    "search_files": {"read"},
    "write_file": {"write"},
    "edit_file": {"edit"},
    "exec": {"exec"},
    "exec_jobs": {"exec", "process"},
    "web_fetch": {"web_fetch"},
    "web_search": {"web_search"},
    "http_request": {"web_fetch", "exec"},
    "remember": {"write"},
    "recall": {"memory_search"},
    "send": {"message"},
    "schedule": {"cron"},
    "delegate": {"sessions_spawn"},
    "list_agents": {"sessions_spawn"},
}
"""For each of our tools, those of OpenClaw's that it takes to do the same."""
THEIRS = frozenset().union(*NEEDS.values())
NAMES = {
    "group:fs": {"read", "write", "edit"},
    "group:runtime": {"exec", "process"},
    "group:web": {"web_fetch", "web_search"},
    "group:memory": {"memory_search"},
    "group:sessions": {"sessions_spawn"},
    "group:messaging": {"message"},
    "group:automation": {"cron"},
    "group:openclaw": THEIRS - {"read", "write", "edit", "exec", "process"},
    "bash": {"exec"},
    "automations": {"cron"},
}
PROFILES = {"full": THEIRS, "coding": THEIRS - {"message"}, "messaging": {"message"}}
IN_A_SANDBOX = ("group:fs", "group:runtime", "group:sessions")


def denied(policies: Iterable[Node], sandbox: Node, more: Iterable[str] = ()) -> list[str]:
    """A rule for one sender or provider has no counterpart, and so holds for all of them."""
    refused = set(more)
    for policy in policies:
        for layer in _layers(policy):
            refused |= _refused(layer)
        if sandbox["mode"].text not in ("", "off"):
            rules = policy["sandbox"]["tools"]
            allowed = [*(rules["allow"].texts or IN_A_SANDBOX), *rules["alsoAllow"].texts]
            refused |= THEIRS - _named(allowed) | _named(rules["deny"].texts)
    return [tool for tool, needed in NEEDS.items() if needed & refused]


def limits_commands(rules: Node) -> bool:
    """Tidegate has no list of allowed programs, and does not ask before a sandboxed command."""
    free = {"security": "full", "mode": "full", "ask": "off"}
    limits = [key for key, value in free.items() if rules[key].value not in (None, value)]
    return bool(limits) or rules.is_odd


def _layers(policy: Node) -> Iterator[Node]:
    yield policy
    for key in ("byProvider", "toolsBySender"):
        yield from (layer for _, layer in policy[key].items())


def _refused(layer: Node) -> set[str]:
    if layer.is_odd:
        return set(THEIRS)
    allowed, also = set(THEIRS), _named(layer["alsoAllow"].texts)
    if layer["profile"].given:
        allowed &= {*PROFILES.get(layer["profile"].text, ()), *also}
    if layer["allow"].each():
        allowed &= _named(layer["allow"].texts) | also
    denials = layer["deny"]
    if len(denials.texts) < len(denials.each()) or any("${" in each for each in denials.texts):
        return set(THEIRS)  # There is no telling what it was meant to deny.
    allowed -= _named(denials.texts)
    allowed -= {f"web_{n}" for n in ("fetch", "search") if not layer["web"][n]["enabled"].is_on}
    if limits_commands(layer["exec"]):
        allowed.discard("exec")
    return set(THEIRS - allowed)


def _named(patterns: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for pattern in map(str.lower, patterns):
        found.update(NAMES.get(pattern) or (name for name in THEIRS if fnmatchcase(name, pattern)))
    return found
