"""Makes one agent of its preset, the config's table and a stored definition, the last on top."""

from dataclasses import dataclass
from typing import Any

from agents.roster.checks import MODEL_KEYS, check_name, checked, full_model_name
from agents.roster.definition import BadDefinition, Definition, Values, as_settings, flattened
from agents.roster.presets import NO_BROWSER, lacks_browser, preset_values
from config.agent_settings import AgentSettings
from config.settings import Settings

NO_RIGHTS: Values = {"tools.allow": [], "role": "owner", "delegates": [], "talks_to": []}
"""What stands in for rights that cannot be read, since the defaults may be wider."""
_IN_PLACE_OF: dict[str, Values] = {
    **{key: {key: value} for key, value in NO_RIGHTS.items()},
    "tools.deny": {"tools.allow": []},
    "preset": NO_RIGHTS,
}


@dataclass(frozen=True)
class Layered:
    agent: AgentSettings
    stored: Values | None = None
    """None unless there is a stored definition that an edit can build on."""
    faults: tuple[str, ...] = ()


def from_config(name: str, settings: Settings) -> dict[str, Any]:
    table = settings.agents.get(name)
    return flattened(table, only_given=True) if table else {}


def combine(values: Values, settings: Settings) -> AgentSettings:
    models = {key: full_model_name(values[key], settings) for key in MODEL_KEYS if values.get(key)}
    return as_settings({**preset_values(values.get("preset"), settings), **values, **models})


def restore(name: str, raw: bytes, settings: Settings) -> Layered:
    """Whatever is broken falls back to the config or the defaults, but never to more rights."""
    below = from_config(name, settings)
    way_out = "It has the defaults and no tools. Remove it to start afresh."
    try:
        check_name(name)
        definition = Definition.decode(raw)
    except BadDefinition as fault:
        return Layered(combine({**below, **NO_RIGHTS}, settings), None, (f"{fault} {way_out}",))

    faults, sound, narrowed = [], {}, dict[str, Any]()
    for key, value in definition.values.items():
        try:
            sound[key] = checked(key, value, settings)
        except BadDefinition as fault:
            narrowed |= _IN_PLACE_OF.get(key, {})
            meanwhile = "grants nothing" if key in _IN_PLACE_OF else "has its default"
            faults.append(f"{fault} Until it is set again, `{key}` {meanwhile}.")
    is_orphan = definition.over_config and name not in settings.agents
    if is_orphan:
        below = dict(NO_RIGHTS)
        faults.append(
            "The table that it changed is gone from the config, so it has only the rights that "
            "were set at run time. Put the table back, or remove the agent."
        )
    values = below | sound | narrowed
    if lacks_browser(values, settings):
        faults.append(NO_BROWSER)
    stored = None if is_orphan else definition.values
    return Layered(combine(values, settings), stored, tuple(faults))
