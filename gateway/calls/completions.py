"""Calls that bring their own history. The turn and its session last only while somebody waits."""

import asyncio
import uuid
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agents.providers.cli.copies import sessions_named_in
from agents.providers.errors import Failure
from config.timing import Clock
from gateway.calls.listener import Listener
from gateway.calls.message import message_of
from gateway.calls.report import TurnReport, report_of
from gateway.calls.sweeper import Sweeper
from gateway.facts import Enclosed, Route
from gateway.intake import Intake
from gateway.lanes import Ending, Lanes
from gateway.tasks import Tasks, first_of
from gateway.trace import Trace, kind_of_failure
from gateway.turn import Turn
from sessions.envelope import Call, Incoming
from sessions.messages import Image, Launch, Message
from sessions.session import Session

MOST_OPEN = 1000
"""Each holds its whole history in memory."""
CLOSING_SECONDS = 5

HungUp = Callable[[], Coroutine[Any, Any, None]]


class Busy(Exception):
    """Too many are open."""


@dataclass(frozen=True)
class Prompt:
    earlier: Sequence[Message]
    text: str
    images: tuple[Image, ...]


@dataclass(frozen=True)
class Outcome:
    report: TurnReport
    failure: Failure | None
    launched: bool
    """A program with tools of its own ran, so the report's steps are not all."""
    plans: bool
    """Nothing ran: the agent has its plans approved, which takes a session that stays."""


@dataclass(eq=False)
class Pending:
    message: Incoming
    prompt: Prompt
    listener: Listener | None
    outcome: asyncio.Future[Outcome]
    session: Session | None = None
    abandoned: bool = False
    plans: bool = False


@dataclass(frozen=True)
class Completions:
    intake: Intake
    lanes: Lanes
    sweeper: Sweeper
    closed: asyncio.Event
    clock: Clock
    _open: dict[str, Pending] = field(default_factory=dict)
    _tasks: Tasks = field(default_factory=Tasks)

    def begin(
        self,
        prompt: Prompt,
        call: Call,
        listener: Listener | None,
        hung_up: HungUp,
    ) -> Pending:
        """The turn is stopped as soon as `hung_up` returns."""
        if len(self._open) >= MOST_OPEN:
            raise Busy
        name = uuid.uuid4().hex
        # No name that a caller may give a session begins so.
        message = message_of(name, f"_{name}", prompt.text, replace(call, throwaway=True))
        outcome = asyncio.get_running_loop().create_future()
        pending = self._open[name] = Pending(message, prompt, listener, outcome)
        work = self._tasks.spawn(self._see_through(pending, hung_up))
        work.add_done_callback(lambda _: self._open.pop(name))
        work.add_done_callback(lambda _: outcome.cancel())
        return pending

    async def seed(self, turn: Turn, name: str) -> Turn | None:
        """The errand's handler."""
        session, pending = turn[Session], self._open.get(name)
        if pending:
            pending.session = session
            pending.plans = turn[Route].agent.orchestration == "plan"
            await self.sweeper.mark(session.key)
        if pending is None or pending.abandoned or pending.plans:
            turn.note("dropped", "nobody waits for an answer from this agent")
            return None
        now = self.clock()
        await session.append(*(replace(each, at=now) for each in pending.prompt.earlier))
        if pending.prompt.images:
            turn = turn.given(Enclosed(pending.prompt.images))
        return turn.given(pending.listener) if pending.listener else turn

    async def aclose(self) -> None:
        """What is not removed by then is at the next start."""
        await self._tasks.wait(CLOSING_SECONDS)
        await self._tasks.cancel()

    async def _see_through(self, pending: Pending, hung_up: HungUp) -> None:
        (turn,) = await self.intake.accept([pending.message])
        await first_of(turn, hung_up(), self.closed.wait())
        try:
            pending.abandoned = not turn.done()
            if pending.abandoned and pending.session:
                seats = await self.lanes.occupants("session", pending.session.key)
                await self.lanes.stop(seats, Ending.STOPPED)
            _conclude(pending, await asyncio.shield(turn))
        finally:
            if session := pending.session:
                await self.sweeper.remove(
                    session.key, sessions_named_in(session.transcript.entries)
                )


def _conclude(pending: Pending, trace: Trace) -> None:
    entries = pending.session.transcript.of_turn(trace.turn) if pending.session else []
    report = report_of(trace.turn, entries, trace.spans)
    launched = any(isinstance(entry, Launch) for entry in entries)
    outcome = Outcome(report, kind_of_failure(trace.spans), launched, pending.plans)
    pending.outcome.set_result(outcome)
