"""`/reflect`: a task with a check."""

import re
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from agents.events import Events
from agents.planning.reflection import Reflection
from agents.tools.errors import ToolError
from gateway.commands.registry import Command
from gateway.facts import running
from gateway.orchestration import saved
from gateway.orchestration.reports import Reports
from gateway.orchestration.trials import Trials
from gateway.turn import Turn

USE = (
    "Write /reflect and a task. End it with `check:` and a command whose exit status decides, "
    "or leave that out to have a model judge."
)

_WITH_CHECK = re.compile(r"(.*)(?:^|\s)check:(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class ReflectDesk:
    runner: Trials
    reports: Reports

    @property
    def command(self) -> Command:
        return Command("reflect", "try a task until a check passes", self.run)

    async def run(self, turn: Turn, argument: str) -> str | Turn:
        match = _WITH_CHECK.fullmatch(argument)
        task, command = (match[1].strip(), _unfenced(match[2])) if match else (argument, "")
        if not task or (match and not command):
            return USE
        if command:
            try:
                await self.runner.may_check(turn, command)
            except ToolError as error:
                return f"I cannot run that check. {error} Without one, a model judges."
        return running(turn.saying(task), partial(self._begin, command))

    async def after_approval(self, turn: Turn, assignment: str) -> Turn | None:
        """The trial that waited for an owner has ended."""
        record = await self.reports.assignments.get(assignment)
        if record and await self.runner.saved.get(turn, record.assignment.part_of):
            go_on = partial(self.runner.advance, record.assignment.part_of)
            return running(turn.saying(saved.GO_ON), go_on)
        return await self.reports.announce(turn, assignment)

    async def _begin(self, command: str, turn: Turn) -> Events:
        if not await self.runner.saved.get(turn, turn.id):
            state = Reflection(
                id=turn.id,
                last_turn=turn.id,
                task=turn.message.text,
                request=saved.request_of(turn),
                conversation=saved.conversation_before(turn),
                outside=saved.has_outside_content(turn),
                command=command,
            )
            await self.runner.saved.save(turn, state)
        async with aclosing(self.runner.advance(turn.id, turn)) as events:
            async for event in events:
                yield event


def _unfenced(command: str) -> str:
    fenced = re.fullmatch(r"```(?:\w*\n)?(.*)```|`([^`]*)`", command.strip(), re.DOTALL)
    return (fenced[1] or fenced[2] or "" if fenced else command).strip()
