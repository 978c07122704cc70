"""What a tool is told of its call. It comes from the verified sender, and never from the model."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol
from zoneinfo import ZoneInfo

from agents.accounts.kind import ConnectedAccount, choose
from agents.memory.note import NoteScope
from agents.tools.errors import ToolError
from agents.tools.media import ToolMedia
from agents.workspace.folder import Workspace
from agents.workspace.space import Space
from config.concurrency.timing import Clock
from config.settings.network import HostAccess
from config.settings.tools import WORKSPACE_MB
from config.settings.values import Role
from sessions.model.envelope import Address, Incoming
from sessions.model.messages import ToolCall
from sessions.transcripts.transcript import Transcript

MAX_RESULT_CHARS = 16_000
MAX_CHECKED_CHARS = 6000


@dataclass(frozen=True)
class Risk:
    reason: str
    """For the owner who is asked, as a clause: "it runs with network access"."""
    scope: str
    """Describes exactly the calls that one answer of "always" covers."""
    repeatable: bool = True
    """False where no standing approval should be offered."""
    approver: Literal["owner", "sender"] = "owner"
    """Who answers. The sender does where only their own data or their own name is at stake."""
    hosts: tuple[HostAccess, ...] = ()
    """The hosts that a yes trusts. With any, they take the place of `scope`."""
    repeats_call: bool = True
    """False if the call has had its effect, so that a yes must not make it again."""
    fingerprint: str = ""
    """A digest of whatever else decides what the call does. If it changes, the call asks again."""
    max_chars: int = MAX_CHECKED_CHARS
    """A call with longer arguments is refused, since a person could not check it."""


@dataclass(frozen=True)
class Trust:
    """What the gateway knows of the sender's trust in hosts, beyond what the config says."""

    names: Sequence[str]
    """The sender's name, and then their ids."""
    role: Role | None
    """It is None for a sender who is no longer admitted."""
    hosts: Mapping[HostAccess, str]
    """The access that was granted in a chat or with a skill, each with the reason."""


@dataclass
class OutsideMark:
    """A tool sets it if this one result holds outside content."""

    is_set: bool = False


class Authority(Protocol):
    """What the sender may do, looked up afresh at each call."""

    async def refusal(self, name: str, least: Role, leads_to: str = "") -> str | None:
        """Returns the rule that forbids the tool of this name, or None if it is allowed."""

    async def trust(self) -> Trust: ...

    async def spaces(self) -> Sequence[Space]:
        """Returns the spaces that the turn may use by now, for work that outlasts a call."""

    async def accounts(self, kind: str) -> Sequence[ConnectedAccount]:
        """Returns the connected accounts of this kind that the turn may use by now."""

    async def parent_transcripts(self) -> Sequence[Transcript]:
        """Returns the chat's own transcript for a task, and nothing for any other turn."""

    def note(self, decision: str, reason: str) -> None:
        """Adds a line to the turn's trace."""

    async def approved_reason(self, call: ToolCall) -> str | None:
        """Returns the reason that was shown with this call, if a yes is what makes it now."""

    async def approve(self, call: ToolCall, risk: Risk) -> None:
        """Returns if an owner has approved. Otherwise it asks, and raises `AwaitingApproval`."""


class Delegator(Protocol):
    """The other agents, as one turn can reach them. A refusal is a `ToolError`."""

    def specialists(self) -> dict[str, str]:
        """Returns the description of each agent that this turn may delegate to, by name."""

    async def permit(self, agent: str) -> None:
        """Raises `ToolError` unless the turn may delegate to this agent.

        Both tool calls and plan steps are checked here.
        """

    async def delegate(
        self, context: "ToolContext", agent: str, text: str, *, background: bool
    ) -> str:
        """Returns the task's report, and sets `context.outside` if its outcome is marked."""

    async def message(self, context: "ToolContext", agent: str, text: str) -> str:
        """Returns the agent's answer, and sets `context.outside` if that is marked."""


class BackgroundWork(Protocol):
    """Something that outlives the turn that started it, such as a background job."""

    async def end(self, session: str, person: str | None) -> list[str]:
        """Ends one person's work in the session, or everybody's.

        Returns the person behind each item.
        """


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Describes one tool call. A tool receives it by declaring a parameter of this type."""

    person: str
    agent: str
    session: str
    """The key of the chat's session, in a sub-agent too."""
    workspace: Path
    """The session's own folder. It may not exist yet."""
    turn: str
    transcript: Transcript
    message: Incoming
    """The message that the turn answers."""
    memory: str
    """Whose notes the tool may use: the person's in a direct chat, and otherwise the group's."""
    spaces: tuple[Space, ...] = ()
    """The spaces that the sender, or in a group the group, may use now."""
    authority: Authority
    delegator: Delegator
    request: ToolCall
    media: ToolMedia
    room: int = MAX_RESULT_CHARS
    """A result of more characters is cut, and saved whole in the workspace."""
    approved: list[Risk] = field(default_factory=list)
    outside: OutsideMark = field(default_factory=OutsideMark)
    seen: dict[str, str] = field(default_factory=dict)
    """A tool adds the digest of each shared file whose content the model knows after this call."""
    passwords: set[str] = field(default_factory=set, repr=False)
    """Those of the accounts that the call was given. They are masked in its result."""
    workspace_mb: int = WORKSPACE_MB
    clock: Clock = time.time
    timezone: ZoneInfo | None = None
    """With None, the host's time zone applies."""

    @property
    def call(self) -> str:
        """The call's id. What the tool starts takes its id from it, so a replay finds it."""
        return self.request.id

    @property
    def lead(self) -> str:
        """The id of the message from which this work descends."""
        return self.message.lead

    @property
    def after_outside(self) -> bool:
        """Whether the model had read outside content when it wrote this call."""
        return self.message.group or self.transcript.answered_after_outside

    @property
    def notes(self) -> NoteScope:
        return NoteScope(self.person, self.memory, self.spaces)

    @property
    def address(self) -> Address:
        """The chat that the turn is in."""
        return self.message.address

    @property
    def files(self) -> Workspace:
        return Workspace(self.workspace, self.workspace_mb, self.clock)

    async def account(self, kind: str, name: str = "") -> ConnectedAccount:
        """Returns the turn's account of that name, or its only one, or raises `ToolError`."""
        return choose(await self.accounts(kind), kind, name)

    async def accounts(self, kind: str) -> Sequence[ConnectedAccount]:
        """Returns all accounts of this kind that the turn may use now."""
        accounts = await self.authority.accounts(kind)
        self.passwords.update(password for each in accounts for password in each.passwords)
        return accounts

    async def show(self, image: bytes) -> None:
        """Adds a picture to the call's result. It raises `ToolError` if the bytes are not one."""
        if not (await self.media.read("The picture", image)).images:
            raise ToolError("The picture is in no known format.")

    async def approval(self, risk: Risk) -> None:
        """Returns only if an owner has approved the call.

        Call it at most once, before the tool has any effect. When the approval is given, the tool
        is called again with the same arguments.
        """
        await self.authority.approve(self.request, risk)
        self.approved.append(risk)
