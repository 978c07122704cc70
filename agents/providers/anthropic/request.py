"""Writes a request for Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import orjson

from agents.providers.anthropic.models import Generation, generation_of
from agents.providers.contract import Request
from agents.providers.history import filled, taking_turns
from config.model_settings import ThinkLevel
from sessions.messages import (
    AssistantMessage,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
)

if TYPE_CHECKING:
    from anthropic.types import ContentBlockParam, MessageParam, ToolResultBlockParam
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

MAX_TEMPERATURE = 1.0
MIN_BUDGET = 1024
BUDGETS: dict[ThinkLevel, int] = {
    "minimal": MIN_BUDGET,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 32_768,
    "max": 48_000,
}


def body_of(request: Request) -> MessageCreateParamsStreaming:
    generation = generation_of(request.model)
    limit = request.max_output_tokens or generation.abilities.max_output_tokens
    assert limit, "every generation has one"
    body: MessageCreateParamsStreaming = {
        "model": request.model,
        "stream": True,
        # The server marks the last block itself, so no earlier message ever changes.
        "cache_control": {"type": "ephemeral"},
        "messages": _messages(request.messages),
        "max_tokens": limit,
    }
    if request.system.strip():
        body["system"] = request.system
    if request.tools:
        body["tools"] = [
            {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}
            for spec in request.tools
        ]
        if not request.may_call_tools:
            body["tool_choice"] = {"type": "none"}
    _set_thinking(body, request, generation)
    thinks = "thinking" in body and body["thinking"]["type"] != "disabled"
    if request.temperature is not None and generation.takes_temperature and not thinks:
        # The SDK's types follow the newest models, and so no longer have it.
        cast("dict[str, Any]", body)["temperature"] = min(request.temperature, MAX_TEMPERATURE)
    return body


def _set_thinking(
    body: MessageCreateParamsStreaming, request: Request, generation: Generation
) -> None:
    level = request.think
    if level is None or generation.thinking == "never":
        return
    if level == "off" and generation.off == "between_tools":
        body["thinking"] = {"type": "between_tools"}
    elif level == "off":
        body["thinking"] = {"type": "disabled"}
    elif generation.thinking == "adaptive":
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
        body["output_config"] = {"effort": "low" if level == "minimal" else level}
    else:
        # Thinking counts towards the limit, and a quarter is kept for the answer.
        budget = min(BUDGETS[level], body["max_tokens"] * 3 // 4)
        if budget < MIN_BUDGET or _in_loop_begun_without_thinking(request.messages):
            body["thinking"] = {"type": "disabled"}
        else:
            body["thinking"] = {"type": "enabled", "budget_tokens": budget, "display": "summarized"}


def _in_loop_begun_without_thinking(messages: Sequence[Message]) -> bool:
    """With a budget, a tool loop must open with signed thinking. Another model's has none."""
    for index in range(len(messages) - 1, 0, -1):
        message = messages[index]
        if not isinstance(message, AssistantMessage):
            continue
        if not message.calls:
            return False
        first = message.parts[0]
        is_signed = isinstance(first, Thinking) and _block(first)
        if not is_signed and not isinstance(messages[index - 1], ToolResult):
            return True
    return False


def _messages(history: Sequence[Message]) -> list[MessageParam]:
    """User messages in a row stay apart: the server joins them, and the earlier one is cached."""
    messages: list[MessageParam] = []
    results: list[ToolResultBlockParam] = []
    for message in taking_turns(history):
        if isinstance(message, ToolResult):
            if not results:
                messages.append({"role": "user", "content": results})
            results.append(_result(message))
            continue
        results = []
        if isinstance(message, UserMessage):
            messages.append({"role": "user", "content": _user_content(message)})
        else:
            blocks = [block for part in message.parts if (block := _block(part))]
            messages.append({"role": "assistant", "content": blocks})
    return messages


def _user_content(message: UserMessage) -> str | list[ContentBlockParam]:
    if not message.images:
        return filled(message.content)
    blocks: list[ContentBlockParam] = []
    for image in message.images:
        kind = cast("Any", image.media_type)  # The SDK lists the types; ours are among them.
        blocks.append(
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": image.data}}
        )
    if message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    return blocks


def _block(part: Part) -> ContentBlockParam | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text} if part.text.strip() else None
    if isinstance(part, ToolCall):
        arguments = orjson.loads(part.arguments)
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if part.form or not part.signature:  # Another API's, or cut off before it was signed.
        return None
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.signature}
    return {"type": "thinking", "thinking": part.text, "signature": part.signature}


def _result(result: ToolResult) -> ToolResultBlockParam:
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": filled(result.text),
        "is_error": result.failed,
    }
