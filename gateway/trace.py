"""A turn's trace as it is written, and as `/trace` shows it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sessions.traces import Activity, Span, Traces


@dataclass(eq=False)
class Trace:
    turn: str
    started: float
    session: str | None = None
    """The session key that it is filed under. Without one it is not kept."""
    failed: bool = False
    spans: list[Span] = field(default_factory=list)
    followed_by: "list[asyncio.Task[Trace]]" = field(default_factory=list)
    """The turns that it started in its own chat, whose answers are part of its own."""
    _zero: float = field(default_factory=time.perf_counter)
    _charged: Span | None = None
    _since: float = 0.0

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._zero

    @property
    def activities(self) -> list[Activity]:
        return [activity for span in self.spans for activity in span.activities]

    def record(self, activity: Activity) -> None:
        """File a call that has just ended under the stage at work. Its `start` is filled in."""
        span = self._charged or self.spans[-1]
        span.activities.append(replace(activity, start=self.elapsed - activity.seconds))

    def charge(self, span: Span | None) -> Span | None:
        """Count the time from now on as `span`'s. Returns whose it was, for handing it back."""
        now, previous = time.perf_counter(), self._charged
        if previous:
            previous.seconds += now - self._since
        self._charged, self._since = span, now
        return previous


@dataclass(frozen=True)
class TraceLog:
    stored: Traces
    running: set[Trace] = field(default_factory=set)
    observers: list[Callable[[Trace], None]] = field(default_factory=list)
    """Each is shown every finished trace, and must neither block nor fail."""

    def begin(self, turn: str, now: float) -> Trace:
        trace = Trace(turn, now)
        self.running.add(trace)
        return trace

    async def end(self, trace: Trace) -> None:
        try:
            for observe in self.observers:
                observe(trace)
            if session := trace.session:
                await self.stored.save(
                    trace.turn, session, trace.started, trace.spans, failed=trace.failed
                )
        finally:
            self.running.discard(trace)

    async def latest(self, session: str) -> list[Span] | None:
        """The spans of the session's newest turn, finished or not."""
        turns = [(t.started, t.spans) for t in self.running if t.session == session]
        if finished := await self.stored.latest(session):
            turns.append(finished)
        return max(turns, key=lambda turn: turn[0])[1] if turns else None


def describe(spans: Sequence[Span]) -> str:
    lines = []
    for span in spans:
        notes = [f"{decision} ({reason})" for decision, reason in span.notes] or ["no note"]
        lines.append(f"{span.stage} {span.seconds * 1000:.1f} ms: {notes[0]}")
        lines += (f"  {note}" for note in notes[1:])
    return "\n".join(lines)
