"""Webhooks: a call from outside becomes an assignment, whose result goes to a chat."""

import asyncio
import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from agents.persona.text import decoded
from agents.tools.policy import mismatch
from agents.tools.schedule import SCHEDULE, hook_task
from channels.markdown import code
from config.errors import SetupError
from config.schedule_settings import HookSettings
from config.secrets import Secrets
from config.settings import Settings
from config.timing import Clock
from gateway.facts import Post, posting
from gateway.intake import Intake
from gateway.orchestration.assigning import assign
from gateway.orchestration.dispatcher import Dispatcher
from gateway.orchestration.reports import STATES
from gateway.rate_limit import RateLimit, Verdict
from gateway.toolkit import Toolkit
from gateway.turn import Turn
from sessions.envelope import MADE_HERE, Errand, Incoming
from sessions.inbox import Inbox

CALLED, ANSWERED = "hook", "hook's end"
"""Its kinds of errand."""
LARGEST_PAYLOAD = 64_000
BUSY_SECONDS = 10


class TooManyCalls(Exception):
    def __init__(self, why: str, retry_after: int) -> None:
        super().__init__(why)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Hook:
    settings: HookSettings
    origin: Incoming
    rate: RateLimit
    admitting: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True)
class Hooks:
    settings: Settings
    hooks: Mapping[str, Hook]
    inbox: Inbox
    toolkit: Toolkit
    intake: Intake
    dispatcher: Dispatcher
    masked: Secrets
    clock: Clock

    def check(self) -> None:
        """Call it once the plugins have added their tools."""
        tools = {tool.name for tool in self.toolkit.all} | {*self.toolkit.switched_off}
        for name, hook in self.hooks.items():
            for pattern in hook.settings.tools:
                problem = mismatch(pattern, self.settings, tools)
                if pattern.lower() == SCHEDULE:
                    problem = "a hook cannot have. Take it out."
                if problem:
                    raise SetupError(f"`hooks.{name}.tools` names `{pattern}`, which {problem}")

    def admits(self, name: str, token: str) -> bool:
        """An unknown name takes as long as a wrong token."""
        hook = self.hooks.get(name)
        right = hook.settings.token.get_secret_value() if hook else ""
        return secrets.compare_digest(_digest(token), _digest(right)) and hook is not None

    async def receive(self, name: str, key: str, body: bytes) -> bool:
        """Returns once the call is on disk, and says whether it is new."""
        hook, series = self.hooks[name], f"hook {name} "
        task = hook_task(name, hook.settings.prompt, self.masked.mask(decoded(body)).strip())
        message = hook.origin.follow_up(series + _digest(key), Errand(CALLED, name), task)
        async with hook.admitting:
            if await self.inbox.is_known(message.id):
                return False
            if await self.inbox.count_open(MADE_HERE + series) >= hook.settings.max_open_runs:
                raise TooManyCalls("Earlier calls are still being worked on.", BUSY_SECONDS)
            if hook.rate.judge(name, self.clock()) is not Verdict.ALLOWED:
                most = hook.settings.calls_per_minute
                raise TooManyCalls(f"This hook takes {most} calls a minute.", 60)
            await self.intake.accept([message])
        return True

    async def called(self, turn: Turn, name: str) -> None:
        if (hook := self.hooks.get(name)) is None:
            turn.note("dropped", "the hook is no longer in the config")
            return
        work = assign(
            turn,
            turn.id,
            "webhook",
            name,
            agent=hook.settings.agent,
            allow=hook.settings.tools,
            deny=(SCHEDULE,),
            outside=True,
            report_to=ANSWERED,
            part_of=name,
        )
        await self.dispatcher.start(turn, work, turn.message.text)

    async def answered(self, turn: Turn, assignment: str) -> Turn | None:
        record = await self.dispatcher.stored.get(assignment)
        if record is None or record.outcome.status in ("running", "stopped"):
            return None
        name, status, text = record.assignment.part_of, record.outcome.status, record.outcome.result
        if status != "done":
            text = f"The webhook {code(name)} {STATES[status]}.\n\n{text}"
        return posting(turn, Post(text, f"the webhook {name}", outside=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
