"""The ReAct loop: call the model, run its tools, and repeat until it answers.

It keeps no state of its own. Each step is read from the transcript and written back, so
another key, another model or another process can open a run again and carry on.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from agents import prompts
from agents.context.images import messages_keeping_images
from agents.context.token_counts import needs_compaction
from agents.loop.events import Events, Restart, TextDelta
from agents.loop.limits import reason_to_stop, work_done
from agents.loop.reply_state import ReplyState
from agents.loop.tool_runner import MakeContext, ToolRunner, check_calls, unanswered
from agents.models.caller import Caller
from agents.models.text_tool_calls import AnswerStream
from agents.providers.contract import Completion
from agents.providers.errors import Failure, ModelError
from agents.tools.toolbox import Toolbox
from config.concurrency.timing import Clock
from config.settings.agents import AgentSettings
from sessions.model.messages import (
    AssistantMessage,
    Entry,
    ImageTrim,
    Launch,
    Part,
    Snapshot,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from sessions.stores.traces import AddNote
from sessions.transcripts.session import Journal

MAX_CONTINUATIONS = 3
DECLINED = "The model declined to go on with this."


def finished_answer(
    message: AssistantMessage, completion: Completion, turn: Sequence[Entry], *, continues: bool
) -> AssistantMessage | None:
    """Returns the answer to store after the entries of the turn, or None if it is blank."""
    if completion.stop == "refusal":
        return with_remark(message, DECLINED)
    cut_offs = sum(isinstance(entry, AssistantMessage) and entry.cut_off for entry in turn)
    if any(char.isprintable() and char != " " for char in message.text):
        if completion.stop != "length":
            return message
        if not continues:
            return replace(message, shortfall="The answer reached the output limit.")
        if cut_offs < MAX_CONTINUATIONS:
            return replace(message, cut_off=True)
    return with_remark(message, "The answer was cut off here.") if cut_offs else None


def with_remark(message: AssistantMessage, remark: str) -> AssistantMessage:
    """End the answer with the gateway's own words, which the model cannot leave out."""
    return replace(message, parts=(Text(f"{message.text}\n\n({remark})"),), shortfall=remark)


@dataclass(frozen=True, kw_only=True)
class AgentRun:
    turn: str
    journal: Journal
    agent: AgentSettings
    caller: Caller
    toolbox: Toolbox
    system: str
    tool_context: MakeContext
    approved: ToolCall | None = None
    """A call of an earlier turn that an owner has approved, and that this run begins with."""
    continues: bool = True
    """Whether an answer that reaches the output limit is carried on in a further call."""
    questions: Sequence[UserMessage]
    take_steering_messages: Callable[[], Sequence[UserMessage]]
    """Returns the messages that arrived during the run, which it must answer too."""
    deadline: float
    """The time at which the run must stop, on the event loop's clock."""
    note: AddNote
    worded: Callable[[str], str] = str
    """Fits a remark of the gateway's to the person who will read it."""
    clock: Clock

    async def events(self) -> Events:
        await self._begin()
        reply = self._reply_state()
        for block in reply.blocks:
            yield block
        yield Restart(reply.unsent)
        while not reply.finished:
            async with aclosing(self._next()) as events:
                async for event in events:
                    yield event
            reply = self._reply_state()

    def _next(self) -> Events:
        if self.approved and not self.journal.transcript.has_call(self.approved.id):
            return self._make_approved_call(self.approved)
        if words := self._approval_notice():
            return self._pause(words)
        if calls := self._resumable_calls():
            return self._tool_runner(self.toolbox).events(calls, {})
        reason = self._reason_to_stop()
        return self._final_answer(reason) if reason else self._step()

    async def _begin(self) -> None:
        was_cut_short = self.journal.transcript.launched
        await self._record_fragments()
        if was_cut_short:
            await self._add_instruction(prompts.INTERRUPTED_RUN)
        stored = self.journal.transcript.snapshot
        current = Snapshot(self.system, self.toolbox.specs)
        unchanged = stored and (stored.system, stored.tools) == (current.system, current.tools)
        prefix = [] if unchanged else [current]
        # The inbox holds the questions until the turn is over, so they need no sync of their own.
        await self._store(*prefix, *self._not_yet_stored(self.questions), sync=False)

    async def _step(self) -> Events:
        last = self.journal.transcript.messages[-1]
        if isinstance(last, AssistantMessage) and last.cut_off:
            await self._add_instruction(prompts.CONTINUE)
        if self.caller.has_own_tools:
            await self._store(Launch())
        try:
            async with aclosing(self._call(self.deadline, may_call_tools=True)) as stream:
                async for event in stream:
                    if isinstance(event, Completion):
                        completion = event
                    else:
                        yield event
        except TimeoutError:  # The run is out of time, so the next step is `_final_answer`.
            return
        except ModelError as error:
            if error.kind is not Failure.CALL_LIMIT:
                raise
            async with aclosing(self._final_answer(error.detail)) as events:
                async for ending in events:
                    yield ending
            return

        runner = self._tool_runner(self.toolbox)
        checked = check_calls(completion, self.journal.transcript, runner)
        message = await self._checked_message(
            self._message(checked.parts, completion.usage), completion
        )
        await self._store(message)
        if not message.cut_off:
            yield self._reply_state().blocks[-1]
        if not message.calls:
            return
        async with aclosing(runner.events(message.calls, checked.refusals)) as events:
            async for report in events:
                yield report
        if not (self._reason_to_stop() or self._approval_notice()):
            await self._store(*self._not_yet_stored(self.take_steering_messages()), sync=False)

    async def _checked_message(
        self, message: AssistantMessage, completion: Completion
    ) -> AssistantMessage:
        """Returns the message as it should be stored. Raises `ModelError` if it is blank."""
        if message.calls:
            return message
        if answer := finished_answer(
            message, completion, self._entries(), continues=self.continues
        ):
            return answer
        if isinstance(self.journal.transcript.messages[-1], ToolResult):
            await self._add_instruction(prompts.ANSWER_NOW)
        if completion.ran_out_while_thinking:
            advice = "Lower /think, or ask the owner to raise `max_output_tokens` or the cap."
            raise ModelError(Failure.EMPTY, "Thinking used up the output limit.", advice=advice)
        raise ModelError(Failure.EMPTY)

    def _tool_runner(self, toolbox: Toolbox) -> ToolRunner:
        return ToolRunner(
            toolbox=toolbox,
            context=self.tool_context,
            window=self.caller.model.abilities.context_window,
            deadline=self.deadline,
            store=self._store,
            note=self.note,
            record=self.caller.call_context.record,
        )

    async def _make_approved_call(self, call: ToolCall) -> Events:
        """Runs an approved call.

        It is stored first like any other, so a replay does not repeat it.
        """
        await self._store(self._message((call,), Usage()))
        async with aclosing(
            self._tool_runner(self.toolbox.offering_all()).events([call], {})
        ) as events:
            async for event in events:
                yield event

    async def _pause(self, words: str) -> Events:
        await self._store(self._message((Text(words),), Usage()))
        yield self._reply_state().blocks[-1]

    async def _final_answer(self, reason: str) -> Events:
        """Ends the run with one model call without tools.

        Even if that call fails, the person is told why the run ended.
        """
        self.note("stopped using tools", reason)
        await self._record_fragments()
        await self._add_instruction(prompts.FINAL_ANSWER.format(reason=reason))
        yield Restart(self._reply_state().unsent)
        words, usage = "", Usage()
        deadline = _now() + min(self.caller.model.settings.timeout_s, self.agent.timeout_s)
        try:
            async with aclosing(self._call(deadline, may_call_tools=False)) as stream:
                async for event in stream:
                    if isinstance(event, TextDelta):
                        words += event.text
                        yield event
                    elif isinstance(event, Restart):
                        words = ""
                        yield event
                    elif isinstance(event, Completion):
                        usage = event.usage
        except TimeoutError:
            pass
        except ModelError as error:
            if error.mended:  # The run is opened again, and comes back here.
                raise
            if error.kind is Failure.CALL_LIMIT:
                words, reason = work_done(self._entries()), error.detail
        message = self._message((Text(words),), usage)
        await self._store(with_remark(message, self.worded(f"I stopped because {reason}.")))
        yield self._reply_state().blocks[-1]

    async def _call(self, deadline: float, *, may_call_tools: bool) -> AnswerStream:
        model = self.caller.model
        if (kept := messages_keeping_images(self.journal.transcript)) is not None:
            self.note("dropped older images", "the request would hold too many")
            await self._store(ImageTrim(kept), sync=False)
        # Some servers cut an overlong request silently, so a known overflow is not sent.
        if needs_compaction(self.journal.transcript, model.abilities.context_window):
            raise ModelError(Failure.OVERFLOW, "the history exceeds the model's window")
        stream = self.caller.stream(
            self.system,
            self.journal.transcript,
            self.toolbox.specs,
            self.note,
            may_call_tools=may_call_tools,
            worded=self.worded,
        )
        async with aclosing(stream):
            while True:
                async with asyncio.timeout_at(deadline):
                    event = await anext(stream)
                if isinstance(event, Completion):
                    break
                if isinstance(event, Restart):
                    await self._record_fragments()
                    event = Restart(self._reply_state().unsent)
                yield event
        yield event

    def _resumable_calls(self) -> list[ToolCall]:
        """Returns the calls that a crash interrupted, if all of their tools are resumable."""
        running = next(self.toolbox.batches(unanswered(self._entries())), [])
        return running if all(map(self.toolbox.can_resume, running)) else []

    def _approval_notice(self) -> str:
        results = (entry for entry in self._entries() if isinstance(entry, ToolResult))
        return next((each.awaits_approval for each in results if each.awaits_approval), "")

    def _reason_to_stop(self) -> str | None:
        if _now() >= self.deadline:
            return f"the time limit of {self.agent.timeout_s:g} seconds was reached"
        return reason_to_stop(self._entries(), self.agent.max_steps)

    async def _record_fragments(self) -> None:
        """Stores as a message any text that reached the chat from a stream that then broke."""
        transcript = self.journal.transcript
        if transcript.fragments:
            last = transcript.fragments[-1]
            text = ReplyState.of(transcript.of_turn(last.turn)).unrecorded
            message = AssistantMessage((Text(text),), cut_off=True, turn=last.turn, at=last.at)
            await self.journal.append(message)

    async def _add_instruction(self, text: str) -> None:
        if self.journal.transcript.messages[-1].text != text:
            await self._store(UserMessage(text), sync=False)

    async def _store(self, *entries: Entry, sync: bool = True) -> None:
        if entries:
            stamped = (replace(entry, turn=self.turn, at=self.clock()) for entry in entries)
            await self.journal.append(*stamped, sync=sync)

    def _not_yet_stored(self, questions: Sequence[UserMessage]) -> list[UserMessage]:
        return [q for q in questions if not self.journal.transcript.find_message(q.id)]

    def _message(self, parts: tuple[Part, ...], usage: Usage) -> AssistantMessage:
        caller = self.caller
        return AssistantMessage(
            parts,
            model=caller.model.ref,
            profile=caller.profile.name,
            think=caller.think,
            # A program with tools adds up many calls, which says nothing of the context's size.
            usage=Usage() if caller.has_own_tools else usage,
        )

    def _entries(self) -> list[Entry]:
        return self.journal.transcript.of_turn(self.turn)

    def _reply_state(self) -> ReplyState:
        return ReplyState.of(self._entries())


def _now() -> float:
    return asyncio.get_running_loop().time()
