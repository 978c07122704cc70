"""Runs the calls of one model message, and stores each result as it comes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from agents import prompts
from agents.events import Events, ToolFinished, ToolStarted
from agents.tools.context import LONGEST_RESULT, ToolContext
from agents.tools.toolbox import Toolbox
from agents.tracing import Note, Record
from sessions.messages import ToolCall, ToolResult
from sessions.traces import Activity

MOST_PARALLEL_TOOLS = 8
SHORTEST_RESULT = 1000

MakeContext = Callable[[ToolCall, int], ToolContext]
"""Takes the call, and the room for its result."""


@dataclass(frozen=True, kw_only=True)
class Round:
    toolbox: Toolbox
    context: MakeContext
    window: int
    deadline: float
    store: Callable[[ToolResult], Awaitable[None]]
    note: Note
    record: Record

    async def events(self, calls: Sequence[ToolCall], refusals: dict[str, str]) -> Events:
        """`refusals` says, by call id, why one must not run."""
        for batch in self.toolbox.batches(calls):
            for call in batch:
                yield ToolStarted(call)
            for finished in await self._together(batch, refusals):
                if finished.result.awaits_approval:  # The later ones may count on it.
                    refusals = {call.id: prompts.AFTER_A_WAITING_CALL for call in calls}
                yield finished

    async def _together(
        self, calls: list[ToolCall], refusals: dict[str, str]
    ) -> list[ToolFinished]:
        slots = asyncio.Semaphore(MOST_PARALLEL_TOOLS)
        # In characters, so the results of one batch fill about a quarter of the window.
        room = max(SHORTEST_RESULT, min(LONGEST_RESULT, self.window // len(calls)))

        async def run(call: ToolCall) -> ToolFinished:
            async with slots:
                began = time.monotonic()
                if call.id in refusals:
                    result = ToolResult(call.id, refusals[call.id], failed=True)
                else:
                    result = await self.toolbox.run(self.context(call, room), self.deadline)
                seconds = time.monotonic() - began
            self.record(Activity("tool", call.name, 0, seconds, result.outcome, call.id))
            await self.store(result)
            why = f": {result.text[:100]}" if result.failed else ""
            self.note(f"ran {call.name} in {seconds * 1000:.0f} ms", f"{result.outcome}{why}")
            return ToolFinished(call, result, seconds)

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(call)) for call in calls]
        return [task.result() for task in tasks]
