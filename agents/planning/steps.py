"""A plan's steps, and the checks that they pass before anybody sees them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from agents.tools.context import Authority, Crew
from agents.tools.errors import ToolError
from agents.tools.toolbox import Toolbox
from config.mcp_settings import McpServer

RESPOND = "respond"
NOT_FOR_STEPS = ("delegate", "list_agents", "message_agent")
"""Through these a step could do more than the person approved."""

Key = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]


class Step(BaseModel, frozen=True, str_strip_whitespace=True):
    key: Key
    capability: str = Field(min_length=1, max_length=100)
    objective: str = Field(min_length=1, max_length=1000)
    success_criteria: str = Field(min_length=1, max_length=300)
    inputs: tuple[Key, ...] = ()

    @property
    def agent(self) -> str | None:
        """The specialist that does it, if one does."""
        kind, _, name = self.capability.partition(":")
        return name if kind == "agent" else None

    @property
    def tools(self) -> tuple[str, ...] | None:
        """All that it may use. None leaves a specialist its own."""
        if self.agent is not None:
            return None
        return () if self.capability == RESPOND else (self.capability,)


class _Draft(BaseModel):
    steps: list[Step] = Field(min_length=1)


class BadPlan(Exception):
    """Each line of the message is a reason, for the model to mend."""


def parse(answer: str, most_steps: int) -> list[Step]:
    """Models put words or a fence around their JSON."""
    try:
        draft = _Draft.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValidationError as error:
        reasons = (f"{'.'.join(map(str, e['loc'])) or 'JSON'}: {e['msg']}" for e in error.errors())
        raise BadPlan("\n".join(reasons)) from None
    if len(draft.steps) > most_steps:
        raise BadPlan(f"There are {len(draft.steps)} steps, and {most_steps} is the limit.")
    return draft.steps


@dataclass(frozen=True)
class Capabilities:
    """What one sender may use. It asks what the ReAct loop asks before each call."""

    toolbox: Toolbox
    servers: Mapping[str, McpServer]
    authority: Authority
    crew: Crew

    async def described(self) -> dict[str, str]:
        candidates = {
            RESPOND: "Write an answer, with no tool.",
            **{spec.name: spec.description for spec in self.toolbox.specs},
            **{f"mcp:{name}": "The tools of this MCP server." for name in self.servers},
            **{f"agent:{name}": text for name, text in self.crew.specialists().items()},
        }
        return {name: text for name, text in candidates.items() if not await self._refusal(name)}

    async def validate(self, steps: Sequence[Step], finished: Collection[str]) -> None:
        """`finished` are the keys of the results that there are already."""
        keys, reasons = set(finished), []
        for step in steps:
            if refusal := await self._refusal(step.capability):
                reasons.append(f"{step.key}: {refusal}")
            if missing := sorted(set(step.inputs) - keys):
                earlier = ", ".join(sorted(keys)) or "none"
                reasons.append(
                    f"{step.key}: no earlier step gives {', '.join(missing)}. "
                    f"The keys by then are: {earlier}."
                )
            if step.key in keys:
                reasons.append(f"{step.key}: an earlier step has this key.")
            keys.add(step.key)
        if reasons:
            raise BadPlan("\n".join(reasons))

    async def _refusal(self, capability: str) -> str | None:
        try:
            await self._permit(capability)
        except ToolError as error:
            return str(error).removeprefix("Not run: ")
        return None

    async def _permit(self, capability: str) -> None:
        kind, _, name = capability.partition(":")
        if kind == "agent" and name in self.crew.specialists():
            await self.crew.permit(name)
        elif kind == "mcp" and name in self.servers:
            await self.toolbox.permit("mcp_call", self.authority)
            tools = f"{capability}:"
            if rule := await self.authority.refusal(tools, self.servers[name].role, tools):
                raise ToolError(f"{capability} is not allowed here, since {rule}.")
        elif name or capability in NOT_FOR_STEPS:
            raise ToolError(f"{capability} is not among the capabilities.")
        elif capability != RESPOND:
            tool = await self.toolbox.permit(capability, self.authority)
            if tool.leads_to:
                raise ToolError(f"{capability} is no capability. Name the server, as mcp:NAME.")
