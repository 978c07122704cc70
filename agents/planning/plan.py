"""A plan as it is stored, from its first draft to its last step."""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel

from agents.clipping import clip
from agents.planning.steps import Step
from sessions.assignments import Outcome

CODE_LENGTH = 8
LONGEST_RESULT = 16_000
MOST_REMARKS = 5

_ADMITS_FAILURE = re.compile(r"\W*FAILED\b")


class Plan(BaseModel):
    id: str
    last_turn: str
    """The newest that changed it. A replay of that turn carries on, and decides nothing again."""
    request: str
    conversation: str
    outside: bool
    asked_for: bool
    """By `/plan`. Otherwise a plan that only answers is not worth a question."""
    phase: Literal["drafting", "proposed", "running"] = "drafting"
    drafts: int = 0
    version: int = 0
    """Counts the times that it was put to the person."""
    done: list[Step] = []
    results: dict[str, str] = {}
    left: list[Step] = []
    remarks: list[str] = []
    """For the next draft: what the person wants changed, and what went wrong."""
    stepwise: bool = False
    cut_short: bool = False
    """The next step was begun before, and goes on in its own session."""
    proposed_at: float = 0.0

    @property
    def code(self) -> str:
        """Approving it approves exactly these steps, at exactly this point."""
        content = self.model_dump_json(include={"id", "version", "done", "left"})
        return hashlib.sha256(content.encode()).hexdigest()[:CODE_LENGTH]

    @property
    def only_answers(self) -> bool:
        return not self.asked_for and all(step.tools == () for step in (*self.done, *self.left))

    def propose(self, steps: list[Step], now: float) -> None:
        self.left, self.phase, self.proposed_at = steps, "proposed", now
        self.version += 1

    def redraft(self, remark: str) -> None:
        self.phase, self.remarks = "drafting", [*self.remarks, remark][-MOST_REMARKS:]

    def finish_step(self, outcome: Outcome) -> None:
        step = self.left.pop(0)
        self.done.append(step)
        self.cut_short = False
        self.results[step.key] = clip(outcome.result, LONGEST_RESULT)
        self.outside |= outcome.outside


def setback(step: Step, outcome: Outcome) -> str | None:
    """Why the step counts as failed. Its own words can only make that worse."""
    if outcome.status != "done" or _ADMITS_FAILURE.match(outcome.result):
        return outcome.result
    if step.tools and not outcome.acted:
        return f"It ended without a working call of {step.capability}, and said: {outcome.result}"
    return None
