"""Tries a task, checks the result, learns from a failure, and tries again."""

import re
from dataclasses import dataclass

from agents.caller import Caller
from agents.clipping import clip
from agents.events import Block, Events, Progress
from agents.memory import Memory
from agents.planning.reflection import Reflection, Verdict, judge, learn
from agents.providers.errors import ModelError
from agents.tools.errors import ToolError
from agents.workspace import Workspace
from channels.markdown import code, code_block, plain
from config.secrets import Secrets
from gateway.authority import TurnAuthority
from gateway.facts import Route, memory_owner
from gateway.orchestration.assigning import assign
from gateway.orchestration.delegation import NOT_FOR_SUB_AGENTS, Delegation
from gateway.orchestration.reports import STATES
from gateway.orchestration.saved import Saved
from gateway.toolkit import Toolkit
from gateway.turn import Turn
from sessions.assignments import Outcome

LONGEST_EVIDENCE = 4000
EVIDENCE_SHOWN = 800


@dataclass(frozen=True)
class Trials:
    saved: Saved[Reflection]
    delegation: Delegation
    toolkit: Toolkit
    memory: Memory
    secrets: Secrets

    async def advance(self, wanted: str, turn: Turn) -> Events:
        if (state := await self.saved.get(turn, wanted)) is None:
            yield Block("That reflection has been stopped.")
            return
        most = self.delegation.limits.max_trials
        while True:
            trial = f"trial {state.trial} of {most}"
            yield Progress(f"Working on {trial}", "", key=trial)
            outcome = await self._try(turn, state)
            if outcome.status == "waiting":
                yield Block(f"Paused in {trial}, unchecked. {outcome.result}")
                return
            if outcome.status not in ("done", "unfinished"):
                ending = f"The check has not passed: {trial} {STATES[outcome.status]}."
                break
            try:
                verdict = await self._verdict(turn, state, outcome)
                lesson = "" if verdict.passed else await self._learn(turn, state, outcome, verdict)
            except ToolError as error:
                ending = f"The check could not be run after {trial}. {error}"
                break
            except ModelError:  # Another model may take over. If none does, the work is not lost.
                words = f"No check has passed so far. The answer of {trial}:\n\n{outcome.result}"
                yield Block(words, key=f"answer of {trial}", final=False)
                raise
            if verdict.passed or state.trial >= most:
                ending = _ending(state, verdict, trial)
                break
            yield Block(f"The check failed in {trial}. {plain(lesson)}", f"lesson {trial}", False)
            state.lessons, state.verdict = [*state.lessons, lesson], None
            await self.saved.save(turn, state)
        yield Block(f"{ending}\n\n{outcome.result}", outside=state.outside)
        await self.saved.remove(state)  # Only now, with the answer in the transcript.

    async def _try(self, turn: Turn, state: Reflection) -> Outcome:
        assignment = assign(
            turn,
            f"{state.id} {state.trial}",
            "trial",
            f"{state.trial}: {state.task}",
            deny=NOT_FOR_SUB_AGENTS,
            outside=state.outside,
            report_to="reflection",
            part_of=state.id,
        )
        outcome = await self.delegation.dispatcher.run(turn, assignment, state.briefing)
        state.outside |= outcome.outside
        return outcome

    async def _verdict(self, turn: Turn, state: Reflection, outcome: Outcome) -> Verdict:
        if state.verdict is None:
            if state.command:
                state.verdict = await self._check(turn, state.command)
            else:
                state.verdict = await judge(state, outcome.result, turn[Caller], turn.note)
            await self.saved.save(turn, state)
        word = "passed" if state.verdict.passed else "failed"
        turn.note(f"trial {state.trial} {word}", "by its check" if state.command else "by a judge")
        return state.verdict

    async def _learn(self, turn: Turn, state: Reflection, trial: Outcome, verdict: Verdict) -> str:
        if not verdict.lesson:
            verdict.lesson = await learn(state, trial.result, verdict, turn[Caller], turn.note)
            await self.saved.save(turn, state)
        if not await self._authority(turn).refusal("remember", "guest"):
            await self.memory.remember(memory_owner(turn), f"Lesson: {verdict.lesson}")
        return verdict.lesson

    async def _check(self, turn: Turn, command: str) -> Verdict:
        await self.may_check(turn, command)
        workspace = Workspace(self.memory.home.workspace(turn[Route].root))
        passed, report = await self.toolkit.shell.check(command, workspace)
        program = command.split()[0]
        if "/" not in program and re.search(
            rf"\b{re.escape(program)}: (command )?not found", report
        ):
            raise ToolError(f"There is no program {code(program)}, so no trial could pass it.")
        return Verdict(passed=passed, evidence=clip(self.secrets.mask(report), LONGEST_EVIDENCE))

    async def may_check(self, turn: Turn, command: str) -> None:
        if rule := await self._authority(turn).refusal("exec", "member"):
            raise ToolError(f"It needs {code('exec')}, and {rule}.")
        await self.toolkit.shell.can_check(command)

    def _authority(self, turn: Turn) -> TurnAuthority:
        return TurnAuthority(self.delegation.rights, turn)


def _ending(state: Reflection, verdict: Verdict, trial: str) -> str:
    check = f"The check {code(state.command)}" if state.command else "A model's check"
    if verdict.passed:
        return f"{check} passed, in {trial}."
    evidence = code_block(clip(verdict.evidence, EVIDENCE_SHOWN))
    return f"{check} never passed. After {trial} it said:\n{evidence}\n\nThat trial's answer:"
