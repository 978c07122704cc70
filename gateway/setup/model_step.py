"""The provider, its key and the model."""

import re
from dataclasses import dataclass

import uvloop

from config.errors import SetupError, did_you_mean
from config.home import Home
from config.model_settings import EMBEDDED
from config.providers import PRESETS, Preset
from config.secrets import Secrets
from config.settings import Settings
from gateway.checks.findings import Finding
from gateway.checks.models import try_model
from gateway.checks.rehearsal import rehearse
from gateway.setup.asking import Dialogue, Given
from gateway.setup.cap_step import priced_if_capped
from gateway.setup.draft import Draft
from sessions.opening import open_database

OTHER, NONE = "other", "none"
USUAL_API = "openai-chat"


@dataclass(frozen=True)
class ModelStep:
    home: Home
    given: Given
    dialogue: Dialogue
    before: Draft

    def attempt(self, again: bool) -> Draft:
        """After a failure it asks for what the flags gave too."""
        given, dialogue, settings = self.given, self.dialogue, self.before.settings()
        current, _, current_model = settings.models.default.partition("/")
        name = self._provider(settings, None if current == EMBEDDED else current, again)
        if name != (given.provider or name).strip().lower():  # No key goes to another provider.
            given.key = given.model = given.base_url = given.api = given.prices = None
        given.provider = name
        if name == NONE:
            dialogue.say(f"The model stays {settings.models.default}.")
            return self.before
        preset = PRESETS.get(name, Preset({}))
        draft = self._with_key(self._with_address(name, settings, again), name, settings, again)
        usual = current_model if name == current else preset.model or None
        model = (given.model or "").removeprefix(f"{name}/")
        if again or not model:
            model = given.model = dialogue.ask("Model", "--model", model or usual)
        ref = f"{name}/{model}"
        if ref != settings.models.default or not draft.get("models", "default"):
            draft = draft.set(("models", "default"), ref, "/model chooses another for one chat")
        draft = priced_if_capped(draft, ref, given, dialogue)
        dialogue.say(f"Trying {ref} ...")
        finding = uvloop.run(self._trial(draft.settings(), ref))
        dialogue.accept(finding, "the key, --model and --base-url")
        return draft

    def _provider(self, settings: Settings, current: str | None, again: bool) -> str:
        given, dialogue = self.given, self.dialogue
        names = [
            name for name in dict.fromkeys([*PRESETS, *settings.providers]) if name != EMBEDDED
        ]
        name = given.provider
        if again or not name:
            usual = name or current or (names[0] if dialogue.has_person else None)
            flag = "--provider, or set a key such as ANTHROPIC_API_KEY"
            if current is None:
                dialogue.hint(
                    f"With `{NONE}`, a small model is downloaded and run on this machine."
                )
            name = dialogue.choose("Provider", flag, [*names, OTHER, NONE], usual)
        name = name.strip().lower()
        if name == OTHER:
            name = dialogue.ask("A short name for it", "--provider", "custom")
            return "-".join(name.lower().split())
        if name not in (*names, NONE) and not (given.base_url or given.api):
            raise SetupError(
                f"No provider is named `{name}`.{did_you_mean(name, names)} For one of your own, "
                f"{'choose `other`' if dialogue.has_person else 'add --base-url'}."
            )
        return name

    def _with_address(self, name: str, settings: Settings, again: bool) -> Draft:
        draft, place, url = self.before, ("providers", name), self.given.base_url
        preset, known = PRESETS.get(name), settings.providers.get(name)
        if api := self.given.api or (None if preset or known else USUAL_API):
            draft = draft.set((*place, "api"), api)
        is_local = bool(preset and preset.table.get("free"))
        if not (preset or known or url) or (again and (url or is_local or not preset)):
            usual = url or (
                known.base_url if known else preset.table["base_url"] if preset else None
            )
            url = self.dialogue.ask("Its address, such as http://host/v1", "--base-url", usual)
        if url:
            self.given.base_url = url
            return draft.set((*place, "base_url"), url)
        # The key must not go elsewhere once a service runs without this environment.
        if (
            preset
            and not draft.get(*place, "base_url")
            and (url := draft.variable(preset.url_variable))
        ):
            return draft.with_variable(preset.url_variable, url)
        return draft

    def _with_key(self, draft: Draft, name: str, settings: Settings, again: bool) -> Draft:
        preset, known, key = PRESETS.get(name), settings.providers.get(name), self.given.key
        variable = preset.key_variable if preset else ""
        if preset and not variable and not key:
            return draft
        variable = variable or re.sub(r"\W|^(?=\d)", "_", name).upper() + "_API_KEY"
        has_one = key or draft.variable(variable) or (known and (known.api_keys or known.profiles))
        if again or not key:
            otherwise = "keeps the one that is set" if has_one else None if preset else "for none"
            key = self.dialogue.ask_secret("API key", f"--key, or set {variable}", otherwise) or key
        self.given.key = key
        if not key and draft.get("providers", name, "api_keys") == []:
            return draft
        return draft.with_secret(("providers", name, "api_keys"), variable, key)

    async def _trial(self, settings: Settings, ref: str) -> Finding:
        secrets = Secrets.of(settings)
        async with (
            open_database(self.home) as database,
            rehearse(settings, self.home, database, secrets) as wiring,
        ):
            await wiring.models.keyring.catch_up()
            profile = wiring.models.keyring.profiles[ref.partition("/")[0]][0]
            return (await try_model(wiring, profile, ref)).masked(secrets)
