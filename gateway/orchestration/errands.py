"""What becomes of a message that the gateway made. It takes the place of a command."""

from collections.abc import Awaitable, Callable

from gateway.turn import Turn
from sessions.envelope import Errand

Handler = Callable[[Turn, str], Awaitable[Turn | None]]
"""Takes the errand's `ref`. Returns the turn to go on with, or None if there is nothing to say.

It is called again after a crash, and holds up its chat's later messages, so it must be quick.
"""


class Errands:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}

    def add(self, kind: str, handler: Handler) -> None:
        self._handlers[kind] = handler

    async def handle(self, turn: Turn, errand: Errand) -> Turn | None:
        """One without a handler is for the agent."""
        turn.note(f"took up the {errand.kind} {errand.ref}", "the gateway made this message")
        handler = self._handlers.get(errand.kind)
        return await handler(turn, errand.ref) if handler else turn
