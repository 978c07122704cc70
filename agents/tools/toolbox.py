"""Runs a model's calls. Whatever goes wrong becomes a result that the model can read."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import groupby

from agents import prompts
from agents.tools.coercion import coerce_arguments, tool_name
from agents.tools.context import Authority, ToolContext
from agents.tools.errors import UNKNOWN_OUTCOME, AwaitingApproval, NeedsOwner, ToolError
from agents.tools.tool import Tool
from config.concurrency.timing import is_being_cancelled
from config.errors import SetupError, did_you_mean, for_owner
from config.secrets import MASK, Secrets, is_unusual_password
from config.text import clip
from sessions.model.envelope import well_formed
from sessions.model.messages import ToolCall, ToolResult, ToolSpec

log = logging.getLogger(__name__)


class Toolbox:
    def __init__(self, tools: Iterable[Tool], secrets: Secrets) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._secrets = secrets
        self._offered = list(self._tools.values())

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self._offered)

    def add(self, tool: Tool) -> None:
        if tool.name in self._tools:
            raise SetupError(f"There are two tools named `{tool.name}`. Rename one.")
        self._tools[tool.name] = tool
        self._offered.append(tool)

    def offering(self, wanted: Callable[[Tool], bool]) -> "Toolbox":
        """Returns a toolbox that offers only the wanted tools.

        It still knows the others, so that a call of one is told which rule forbids it.
        """
        narrower = copy(self)
        narrower._offered = list(filter(wanted, self._offered))
        return narrower

    def offering_all(self) -> "Toolbox":
        return Toolbox(self, self._secrets)

    def coerced(self, call: ToolCall) -> ToolCall:
        """Returns the call with its name and arguments in the form that its tool declares."""
        name = tool_name(call.name, self._tools)
        schema = self._tools[name].spec.parameters if name in self._tools else {}
        return replace(call, name=name, arguments=coerce_arguments(call.arguments, schema))

    def batches(self, calls: Sequence[ToolCall]) -> Iterator[list[ToolCall]]:
        """Groups adjacent calls that may run together. A call that writes runs alone."""
        for key, neighbours in groupby(calls, self._batch_key):
            if key:
                yield list(neighbours)
            else:
                yield from ([call] for call in neighbours)

    def can_resume(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].resumable

    async def permit(self, name: str, authority: Authority) -> Tool:
        """Returns the tool if this sender may use it now, or raises `ToolError`.

        Both tool calls and plan steps are checked here.
        """
        tool = self._tools.get(name)
        if tool is None:
            offered = [each.name for each in self._offered]
            raise ToolError(f"There is no tool {name}.{did_you_mean(name, offered)}")
        if rule := await authority.refusal(tool.name, tool.role, tool.leads_to):
            raise ToolError(prompts.forbidden(tool.name, rule))
        if tool not in self._offered:
            raise ToolError(f"Not run: {tool.name} is not on offer in this turn.")
        return tool

    async def run(self, context: ToolContext, deadline: float) -> ToolResult:
        try:
            tool = await self._permitted(context, deadline)
        except ToolError as error:
            return ToolResult(context.call, str(error), failed=True)
        notice = ""
        # The mark comes first, since a crash or another turn's read may come before the result.
        is_marked = tool.reads != "reviewed" and context.transcript.has_outside_content
        if is_marked:
            await _mark_workspace(context)
        try:
            text, failed = await _run_with_deadline(tool, context, deadline), False
        except AwaitingApproval as waiting:
            text, failed, notice = waiting.result, False, str(waiting)
            if not text:
                return ToolResult(context.call, prompts.AWAITING_APPROVAL, awaits_approval=notice)
        except NeedsOwner as error:
            text, failed = await _with_advice(error, context), True
        except ToolError as error:
            text, failed = str(error), True
        except (Exception, asyncio.CancelledError) as error:
            if is_being_cancelled():
                raise
            log.exception("Tool %s failed", tool.name)
            text, failed = f"The tool failed: {type(error).__name__}: {error}", True
        outside = await _reads_outside(tool, context)
        if outside and not is_marked:
            await _mark_workspace(context)
        unmasked = well_formed(text) if text.strip() else "(no output)"
        text = self._masked(unmasked, context.passwords, failed=failed)
        shown = await _save_and_truncate(text, context)
        images = tuple(context.media.images)
        masked, seen = text != unmasked, context.seen
        return ToolResult(context.call, shown, failed, outside, masked, notice, images, seen=seen)

    def _masked(self, text: str, passwords: Iterable[str], *, failed: bool) -> str:
        """An error may quote a login, so there even a password that is a plain word is masked."""
        hidden = [each for each in passwords if failed or is_unusual_password(each)]
        return (self._secrets.with_passwords(hidden) if hidden else self._secrets).mask(text)

    async def _permitted(self, context: ToolContext, deadline: float) -> Tool:
        call = context.request
        tool = await self.permit(call.name, context.authority)
        if asyncio.get_running_loop().time() >= deadline:
            raise ToolError("Not run: the run is out of time.")
        if MASK in call.arguments and not tool.read_only and context.transcript.has_masked:
            raise ToolError(prompts.MASK_IN_CALL)
        return tool

    def _batch_key(self, call: ToolCall) -> str | None:
        """Returns a key shared by calls that may run together, or None if the call runs alone."""
        tool = self._tools.get(call.name)
        if tool and tool.parallel:
            return tool.name
        return "those that read" if tool and tool.read_only else None


async def _run_with_deadline(tool: Tool, context: ToolContext, deadline: float) -> str:
    try:
        async with asyncio.timeout_at(deadline) as limit:
            return str(await tool.run(context))
    except TimeoutError:
        if limit.expired():
            raise ToolError(f"{UNKNOWN_OUTCOME}: the run is out of time.") from None
        raise


async def _with_advice(error: NeedsOwner, context: ToolContext) -> str:
    if context.message.group or (await context.authority.trust()).role != "owner":
        return str(error)
    return f"{error}{for_owner(error.advice)}"


async def _save_and_truncate(text: str, context: ToolContext) -> str:
    if len(text) <= context.room:
        return text
    try:
        path = await context.files.save_result(f"{context.call}.txt", text.encode())
    except ToolError as error:
        log.warning("A long result was not saved in %s: %s", context.workspace, error)
        return clip(text, context.room, f", and not saved. {error}")
    return clip(text, context.room, f"; the whole is in {path}")


async def _mark_workspace(context: ToolContext) -> None:
    # If the mark cannot be written, the tool cannot write to the workspace either.
    with suppress(OSError):
        await context.files.mark_outside_content()


async def _reads_outside(tool: Tool, context: ToolContext) -> bool:
    if context.outside.is_set:
        return True
    if tool.reads != "workspace":
        return tool.reads == "outside"
    # Whatever came from outside may have been written to a file since.
    return (
        bool(context.approved)
        or context.transcript.has_outside_content
        or await context.files.holds_outside_content()
    )
