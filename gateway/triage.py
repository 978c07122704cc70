"""Sends an easy turn to a small model, where nobody chose one."""

import asyncio
import re
from dataclasses import dataclass

from agents import prompts
from agents.caller import Asker, Caller
from agents.keyring import Keyring
from agents.models import Catalog
from agents.providers.errors import ModelError
from agents.sizing import tokens_in_use
from config.model_settings import RoutingSettings
from gateway.choice import Choice
from gateway.facts import Briefing, Preferences
from gateway.lanes import Seat
from gateway.turn import Purpose, Turn
from sessions.messages import AssistantMessage
from sessions.session import Session

CLASSIFIER_SECONDS = 10
CLASSIFIER_TOKENS = 512
"""One word, after whatever thinking it cannot be kept from."""
LONGEST_TO_CLASSIFY = 2000
LAST_ANSWER_SHOWN = 500


@dataclass(frozen=True)
class Verdict:
    easy: bool
    reason: str


@dataclass(frozen=True)
class Triage:
    rules: RoutingSettings | None
    catalog: Catalog
    keyring: Keyring

    async def route(self, turn: Turn, choice: Choice, asker: Asker) -> Choice:
        rules = self.rules
        if not rules or not choice.is_default or turn.purpose is not Purpose.REPLY:
            return choice
        text = "\n".join(each.message.text for each in (turn, *turn[Seat].merged))
        verdict = self._by_situation(turn, text, rules)
        if verdict is None and rules.classifier:
            verdict = await self._by_classifier(turn, text, rules.classifier, asker)
        verdict = verdict or _by_wording(text, rules)
        turn.note(f"judged it {'easy' if verdict.easy else 'hard'}", verdict.reason)
        return Choice(rules.small, "routed, as an easy turn") if verdict.easy else choice

    def _by_situation(self, turn: Turn, text: str, rules: RoutingSettings) -> Verdict | None:
        transcript = turn[Session].transcript
        last = transcript.last_answer
        if last and last.turn == turn.id:
            return Verdict(last.model == rules.small, "it had begun on that model")
        if turn.message.errand or turn.get(Briefing) is not None:
            return Verdict(False, "it is work with tools")
        if turn[Preferences].think not in (None, "off"):
            return Verdict(False, "thinking was asked for")
        if any(
            each.message.attachments or each.message.quoted for each in (turn, *turn[Seat].merged)
        ):
            return Verdict(False, "it comes with a file or a quote")
        if "```" in text or "://" in text:
            return Verdict(False, "it holds code or a link")
        steps = transcript.of_turn(last.turn) if last else []
        if any(isinstance(step, AssistantMessage) and step.calls for step in steps):
            return Verdict(False, "it follows work with tools")
        if tokens_in_use(transcript) > self.catalog.get(rules.small).abilities.context_window // 2:
            return Verdict(False, "the conversation is long for the small model")
        return None

    async def _by_classifier(self, turn: Turn, text: str, ref: str, asker: Asker) -> Verdict:
        model = self.catalog.get(ref)
        profile = next(iter(self.keyring.usable(ref)), None)
        if len(text) > LONGEST_TO_CLASSIFY:
            return Verdict(False, f"it is over {LONGEST_TO_CLASSIFY} characters")
        if profile is None:
            return Verdict(False, f"every key of {ref} rests")
        last = turn[Session].transcript.last_answer
        question = prompts.to_classify(last.text[-LAST_ANSWER_SHOWN:] if last else "", text)
        caller = Caller(model, profile, None, asker)
        try:
            async with asyncio.timeout(CLASSIFIER_SECONDS):
                word = await caller.ask(prompts.CLASSIFIER, question, CLASSIFIER_TOKENS, turn.note)
        except ModelError as error:
            return Verdict(False, f"{ref} gave no verdict: {error.kind}")
        except TimeoutError:
            return Verdict(False, f"{ref} gave no verdict in {CLASSIFIER_SECONDS} s")
        return Verdict(bool(re.match(r"\W*easy\b", word, re.IGNORECASE)), f"{ref} says so")


def _by_wording(text: str, rules: RoutingSettings) -> Verdict:
    if len(text) > rules.max_chars:
        return Verdict(False, f"it is over {rules.max_chars} characters")
    for word in rules.hard_words:
        # Only Latin letters bound a word, since some scripts have no spaces.
        if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", text, re.IGNORECASE):
            return Verdict(False, f"it has the word {word!r}")
    return Verdict(True, "it is short and plain")
