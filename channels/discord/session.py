"""One gateway session: where each of its events goes."""

import asyncio
import logging
from collections import deque
from functools import partial

from channels.contract import Host, SendError
from channels.discord import commands
from channels.discord.api import Json
from channels.discord.directory import Place, snowflake
from channels.discord.intake import Intake
from channels.discord.lanes import Lanes
from channels.discord.reading import is_fresh_edit, is_from_bot
from channels.faults import MALFORMED

log = logging.getLogger(__name__)

_FORUM_TYPES = (15, 16)
"""They hold only threads, and their last "message" is their newest thread."""


class Session:
    def __init__(self, intake: Intake, host: Host, tasks: asyncio.TaskGroup) -> None:
        self._lanes = Lanes(tasks)
        self._intake = intake
        self._reader = intake.reader
        self._directory = intake.reader.directory
        self._host = host
        self._tasks = tasks
        self._unread: deque[tuple[str, Place | None]] = deque()
        self._sweeping: asyncio.Task[None] | None = None
        self._chores: list[asyncio.Task[None]] = []

    async def load(self) -> None:
        self._unread.extend((chat, Place(chat)) for chat in await self._intake.cursors.load())
        self._chores.append(self._tasks.create_task(self._retry()))

    def end(self) -> None:
        """Events that have arrived are still stored. The rest is the next session's work."""
        self._unread.clear()
        for chore in self._chores:
            chore.cancel()

    async def handle(self, name: str, data: Json) -> None:
        try:
            await self._route(name, data)
        except MALFORMED as error:
            log.warning("%s: skipped a malformed %s (%r)", self._reader.channel, name, error)

    async def _route(self, name: str, data: Json) -> None:
        take = self._intake.take
        match name:
            case "READY":
                self._start_sweeping()
                publishing = self._publish(data["application"]["id"])
                self._chores.append(self._tasks.create_task(publishing))
            case "GUILD_CREATE" if not data.get("unavailable"):
                await self._enter_guild(data)
            case "GUILD_DELETE" if not data.get("unavailable"):
                self._directory.forget_roles(data["id"])
                await self._intake.cursors.leave_guild(data["id"])
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
                self._directory.add_role(data["role"], data["guild_id"], self._reader.bot["id"])
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                self._directory.add(data)
            case "MESSAGE_CREATE" if not is_from_bot(data):
                await self._lanes.add(
                    _chat(data), partial(take, data, self._reader.message, new=True)
                )
            case "MESSAGE_UPDATE" if is_fresh_edit(data) and not is_from_bot(data):
                await self._lanes.add(
                    _chat(data), partial(take, data, self._reader.edit, new=False)
                )
            case "INTERACTION_CREATE" if data["type"] == commands.COMPLETION:
                self._answer(data, commands.completions(data, self._host.menu()))
            case "INTERACTION_CREATE" if data["type"] in (commands.COMMAND, commands.PRESS):
                receipt = commands.receipt(data)
                await self._lanes.add(_chat(data), partial(self._take_interaction, data, receipt))

    async def _enter_guild(self, guild: Json) -> None:
        guild_id = snowflake(guild["id"])
        self._directory.forget_roles(guild_id)
        for role in guild["roles"]:
            self._directory.add_role(role, guild_id, self._reader.bot["id"])
        channels = [*guild["channels"], *guild["threads"]]
        for channel in channels:
            self._directory.add(channel, guild_id)
        written_in = [each for each in channels if each["type"] not in _FORUM_TYPES]
        unread = await self._intake.cursors.enter_guild(guild_id, written_in)
        self._unread.extend((chat, None) for chat in unread)
        self._start_sweeping()

    def _start_sweeping(self) -> None:
        if self._sweeping is None or self._sweeping.done():
            self._sweeping = self._tasks.create_task(self._sweep())

    async def _sweep(self) -> None:
        """One chat at a time, to spare the rate limit. A live event has its own chat read first."""
        while self._unread:
            await self._catch_up(*self._unread.popleft())

    async def _retry(self) -> None:
        while True:
            await self._catch_up(*await self._intake.setbacks.next_due())

    async def _catch_up(self, chat: str, place: Place | None) -> None:
        job = await self._lanes.add(chat, partial(self._intake.catch_up, chat, place))
        await asyncio.wait([job])  # Awaiting it directly would pass a cancellation down its lane.

    async def _take_interaction(self, interaction: Json, receipt: Json) -> None:
        if await self._intake.take(interaction, self._reader.interaction, new=True):
            self._answer(interaction, receipt)

    def _answer(self, interaction: Json, response: Json) -> None:
        self._tasks.create_task(commands.answer(self._intake.api, interaction, response))

    async def _publish(self, application: str) -> None:
        what = f"{self._reader.channel}: publishing slash commands"
        publish = partial(commands.publish, self._intake.api, application, self._host.menu())
        try:
            await self._intake.timing.retrying(what, publish)
        except (SendError, *MALFORMED) as error:
            log.warning("%s failed, but they can be typed as messages: %r", what, error)


def _chat(event: Json) -> str:
    """Both ids are checked here, where a malformed event stops nothing else."""
    snowflake(event["id"])
    return snowflake(event["channel_id"])
