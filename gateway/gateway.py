"""A wired gateway: its background work, its health, and its door for terminal clients."""

import asyncio
import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from agents.providers.contract import Provider
from channels.contract import Health, WebRequest, WebResponse
from channels.terminal import TerminalChannel
from config.settings import TERMINAL, TERMINAL_USER
from config.timing import Clock
from gateway.courier import Courier
from gateway.intake import Intake
from gateway.schedules.hooks import Hooks
from gateway.schedules.scheduler import Scheduler
from gateway.supervisor import Supervisor
from gateway.trace import Trace
from gateway.updates import Done, Shown, Updates
from sessions.envelope import Address, Incoming, well_formed
from sessions.storage import Storage

PRUNE_SECONDS = 3600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gateway:
    storage: Storage
    providers: Mapping[str, Provider]
    channels: Mapping[str, Supervisor]
    terminal: TerminalChannel
    intake: Intake
    courier: Courier
    scheduler: Scheduler
    hooks: Hooks
    clock: Clock
    started: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self) -> None:
        """Take up what was left open, and then receive until cancelled."""
        await self.courier.resume()
        for provider in self.providers.values():
            await provider.start()
        await self.intake.resume(self.channels)
        self.started.set()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_pruning())
            group.create_task(self.scheduler.run())
            for supervisor in self.channels.values():
                group.create_task(supervisor.run(self.intake.accept))

    def health(self) -> dict[str, Health]:
        return {name: supervisor.health for name, supervisor in self.channels.items()}

    async def webhook(self, name: str, request: WebRequest) -> WebResponse:
        if name not in self.channels:
            return WebResponse(404)
        if not self.started.is_set():  # Open messages go first. The platform will try again.
            return WebResponse(503)
        return await self.channels[name].channel.webhook(request, self.intake.accept)

    async def converse(self, chat: str, text: str) -> Updates:
        """Send a message as the terminal's owner, and follow the chat until it is answered."""
        await self.started.wait()
        address = Address(TERMINAL, chat)
        message_id = f"{TERMINAL}:{uuid.uuid4().hex}"
        message = Incoming(message_id, address, TERMINAL_USER, well_formed(text), "the owner")
        with self.terminal.listen(address) as listener:
            (turn,) = await self.intake.accept([message])
            answered = asyncio.create_task(self._answered(turn, address))
            answered.add_done_callback(lambda _: listener.changed.set())
            try:
                while listener.changes or not answered.done():
                    await listener.changed.wait()
                    for shown_id, shown in listener.take().items():
                        yield Shown(shown_id, shown)
            finally:
                answered.cancel()
        yield Done(failed=turn.cancelled() or turn.result().failed)

    async def _answered(self, turn: asyncio.Task[Trace], address: Address) -> None:
        await asyncio.wait([turn])
        for later in [] if turn.cancelled() else turn.result().followed_by:
            await self._answered(later, address)
        await self.courier.caught_up(address)

    async def _keep_pruning(self) -> None:
        while True:
            try:
                await self.storage.prune(self.clock())
            except Exception:
                log.exception("Old rows could not be removed")
            await asyncio.sleep(PRUNE_SECONDS)
