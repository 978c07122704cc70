"""Calls a tool without a gateway around it."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from agents.media.reader import MediaReader
from agents.network.gate import Gate, LinkCounts
from agents.spending.meter import Account
from agents.tools.context import ToolContext, Trust
from agents.tools.errors import AwaitingApproval
from agents.tools.media import ToolMedia
from agents.tools.policy import Policy
from agents.tools.toolbox import Toolbox
from config.concurrency.limiter import working_for
from config.home import Home
from config.secrets import Secrets
from config.settings.root import Settings
from config.settings.tools import WORKSPACE_MB
from sessions.model.envelope import Address, Incoming
from sessions.model.messages import ToolCall
from sessions.transcripts.transcript import Transcript

KEY = "sk-test-0123456789abcdef"


def gate_for(settings):
    return Gate(settings, LinkCounts())


@dataclass
class Sender:
    """A person with their own session, whose risky calls are approved only while `approves`."""

    tools: list
    workspace: Path
    name: str = "ana"
    role: str = "owner"
    settings: Settings = field(default_factory=Settings)
    shares: tuple = ()
    connected: tuple = ()
    """The `ConnectedAccount`s that the sender may use."""
    workspace_mb: int = WORKSPACE_MB
    approves: bool = False
    trusted: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    risks: list = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)

    @property
    def session(self):
        return f"session of {self.name}"

    def context(self, tool, /, **arguments):
        # Nothing is transcribed here, so the reader needs no keys and no meter.
        reader = MediaReader(self.settings, Home(self.workspace.parent), None, None)
        return ToolContext(
            person=self.name,
            agent="main",
            session=self.session,
            workspace=self.workspace,
            turn="turn",
            transcript=self.transcript,
            message=Incoming("turn", Address("terminal", self.name), "terminal:owner", ""),
            memory=self.name,
            spaces=self.shares,
            workspace_mb=self.workspace_mb,
            authority=self,
            delegator=None,
            media=ToolMedia(reader, Account(self.name), self.settings.media.max_file_bytes),
            timezone=self.settings.timezone,
            request=ToolCall(f"call{len(self.transcript.entries)}", tool, json.dumps(arguments)),
        )

    async def call(self, tool, /, **arguments):
        context = self.context(tool, **arguments)
        toolbox = Toolbox(self.tools, Secrets([KEY]))
        context = replace(context, request=toolbox.coerced(context.request))
        with working_for(self.name, is_guest=self.role == "guest"):
            result = await toolbox.run(context, math.inf)
        self.transcript.add(result)
        return result

    async def refusal(self, name, least, leads_to=""):
        policy = Policy(
            self.settings, "main", self.settings.agents["main"].tools, "terminal", self.role
        )
        return policy.refusal(name, least, leads_to)

    async def trust(self):
        return Trust([self.name], self.role, dict.fromkeys(self.trusted, "the test trusts it"))

    async def spaces(self):
        return self.shares

    async def accounts(self, kind):
        return [each for each in self.connected if each.kind == kind]

    async def parent_transcripts(self):
        return []

    def note(self, decision, reason):
        self.notes.append((decision, reason))

    async def approved_reason(self, call):
        return None

    async def approve(self, call, risk):
        self.risks.append(risk)
        if not self.approves:
            raise AwaitingApproval("Asked.")
