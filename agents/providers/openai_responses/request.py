"""Writes a request for the Responses API. The server keeps nothing, so each holds everything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, cast

import orjson

from agents.providers.contract import Request
from agents.providers.draft import Json
from agents.providers.history import data_url, filled, taking_turns
from agents.providers.openai_models import (
    NO_THINKING,
    effort_for,
    known_abilities,
    takes_temperature,
)
from agents.providers.openai_responses.draft import FORM
from sessions.messages import (
    AssistantMessage,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)

if TYPE_CHECKING:
    from openai.types.responses import (
        FunctionToolParam,
        ResponseFunctionToolCallParam,
        ResponseInputContentParam,
        ResponseInputItemParam,
        ResponseOutputMessageParam,
        ResponseReasoningItemParam,
    )
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming


def body_of(request: Request) -> ResponseCreateParamsStreaming:
    body: ResponseCreateParamsStreaming = {
        "model": request.model,
        "stream": True,
        "store": False,
        "input": list(_items(request.messages)),
    }
    if request.system:
        body["instructions"] = request.system
    if request.tools:
        body["tools"] = [_tool(spec) for spec in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    if request.max_output_tokens:
        body["max_output_tokens"] = request.max_output_tokens
    if request.temperature is not None and takes_temperature(request.model, request.think):
        body["temperature"] = request.temperature
    if request.conversation:
        body["prompt_cache_key"] = request.conversation
    effort = effort_for(request.model, request.think)
    if effort == "none":
        body["reasoning"] = {"effort": effort}
    elif effort:
        body["reasoning"] = {"effort": effort, "summary": "auto"}
    known = known_abilities(request.model)
    # OpenAI sends it unasked by now, unlike its copies. A model that cannot think refuses this.
    if known.think_levels != NO_THINKING if known else effort not in (None, "none"):
        body["include"] = ["reasoning.encrypted_content"]
    return body


def _tool(spec: ToolSpec) -> FunctionToolParam:
    return {
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": spec.parameters,
        "strict": False,  # Or else every optional argument becomes a required one.
    }


def _items(messages: Sequence[Message]) -> Iterator[ResponseInputItemParam]:
    for message in taking_turns(messages):
        if isinstance(message, UserMessage):
            yield {"role": "user", "content": _user_content(message)}
        elif isinstance(message, ToolResult):
            yield {
                "type": "function_call_output",
                "call_id": message.call_id,
                "output": message.text,
            }
        else:
            yield from _output(message)


def _user_content(message: UserMessage) -> str | list[ResponseInputContentParam]:
    if not message.images:
        return filled(message.content)
    # With "auto", newer models read an image at its full size, for tokens without a bound.
    parts: list[ResponseInputContentParam] = [
        {"type": "input_image", "image_url": data_url(image), "detail": "high"}
        for image in message.images
    ]
    if message.content.strip():
        parts.append({"type": "input_text", "text": message.content})
    return parts


def _output(message: AssistantMessage) -> Iterator[ResponseInputItemParam]:
    """The server ties reasoning to the item after it by their ids, and refuses either alone."""
    parts = [part for part in _whole_texts(message.parts) if _can_go_back(part)]
    while isinstance(parts[-1], Thinking):
        parts.pop()
    follows_reasoning = False
    for part in parts:
        kept = _kept(part)
        follows_reasoning |= isinstance(part, Thinking)
        if not follows_reasoning:
            kept.pop("id", None)
        item = cast("Json", _item(part)) | kept
        if not item.get("id"):
            item.pop("id", None)
        yield cast("ResponseInputItemParam", item)


def _whole_texts(parts: Sequence[Part]) -> Iterator[Part]:
    """Another API may have split one text, even within a word."""
    for is_loose, run in groupby(parts, lambda part: isinstance(part, Text) and not _kept(part)):
        if is_loose:
            yield Text("".join(part.text for part in run if isinstance(part, Text)))
        else:
            yield from run


def _can_go_back(part: Part) -> bool:
    if isinstance(part, Thinking):
        # By its id alone, the server would look for it among responses that it never stored.
        return part.form == FORM and not _kept(part).keys().isdisjoint(
            {"encrypted_content", "content"}
        )
    return isinstance(part, ToolCall) or bool(part.text.strip())


def _kept(part: Part) -> Json:
    return dict(orjson.loads(part.signature)) if part.signature.startswith("{") else {}


def _item(
    part: Part,
) -> ResponseReasoningItemParam | ResponseOutputMessageParam | ResponseFunctionToolCallParam:
    if isinstance(part, Thinking):
        return {"type": "reasoning", "id": "", "summary": []}
    if isinstance(part, ToolCall):
        return {
            "type": "function_call",
            "call_id": part.id,
            "name": part.name,
            "arguments": part.arguments,
        }
    return {
        "type": "message",
        "id": "",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": part.text, "annotations": []}],
    }
