"""Writes a request for Chat Completions."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import orjson

from agents.providers.contract import Quirk, Request
from agents.providers.draft import Json
from agents.providers.history import UNSIGNED, data_url, thought_signature
from agents.providers.openai_chat.dialects import (
    REASONING_CONTENT,
    REASONING_DETAILS,
    WANT_SIGNED_CALLS,
    call_id_for,
    history_for,
)
from agents.providers.openai_models import effort_for, known_abilities, takes_temperature
from sessions.messages import (
    AssistantMessage,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)

if TYPE_CHECKING:
    from openai.types.chat import (
        ChatCompletionAssistantMessageParam,
        ChatCompletionContentPartParam,
        ChatCompletionFunctionToolParam,
        ChatCompletionMessageFunctionToolCallParam,
        ChatCompletionMessageParam,
    )
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

NO_REASONING = " "
"""For a model that demands reasoning with every step, and may take an empty one for none."""


def body_of(request: Request, *, openrouter: bool) -> CompletionCreateParamsStreaming:
    body: CompletionCreateParamsStreaming = {
        "model": request.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": _messages(request),
    }
    if request.tools:
        body["tools"] = [_tool(spec) for spec in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    if effort := effort_for(request.model, request.think):
        body["reasoning_effort"] = effort
    if request.temperature is not None and takes_temperature(request.model, request.think):
        body["temperature"] = request.temperature
    is_openais = known_abilities(request.model) is not None
    # OpenAI's newer models refuse the old name, and many other servers know no other.
    takes_new_name = is_openais != (Quirk.OTHER_LIMIT_NAME in request.quirks)
    if request.max_output_tokens and takes_new_name:
        body["max_completion_tokens"] = request.max_output_tokens
    elif request.max_output_tokens:
        body["max_tokens"] = request.max_output_tokens
    if is_openais and request.conversation:
        body["prompt_cache_key"] = request.conversation
    if openrouter and request.model.startswith("anthropic/"):
        cast("Json", body)["cache_control"] = {"type": "ephemeral"}
    return body


def _tool(spec: ToolSpec) -> ChatCompletionFunctionToolParam:
    return {
        "type": "function",
        "function": {
            "name": spec.name,
            "description": spec.description,
            "parameters": spec.parameters,
        },
    }


def _messages(request: Request) -> list[ChatCompletionMessageParam]:
    messages: list[ChatCompletionMessageParam] = []
    if request.system:
        messages.append({"role": "system", "content": request.system})
    for message in history_for(request):
        if isinstance(message, UserMessage):
            messages.append({"role": "user", "content": _user_content(message)})
        elif isinstance(message, ToolResult):
            call_id = call_id_for(request.model, message.call_id)
            messages.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
        else:
            messages.append(_assistant(message, request))
    return messages


def _user_content(message: UserMessage) -> str | list[ChatCompletionContentPartParam]:
    if not message.images:
        return message.content
    parts: list[ChatCompletionContentPartParam] = [
        {"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images
    ]
    if message.content.strip():
        parts.append({"type": "text", "text": message.content})
    return parts


def _assistant(message: AssistantMessage, request: Request) -> ChatCompletionAssistantMessageParam:
    assistant: ChatCompletionAssistantMessageParam = {
        "role": "assistant",
        "content": message.text or None,
    }
    if calls := message.calls:
        assistant["tool_calls"] = [
            _call(call, request.model, is_first=call is calls[0]) for call in calls
        ]
    if calls or len(message.parts) > 1:  # Or else it is text alone.
        cast("Json", assistant).update(_reasoning(message, request))
    return assistant


def _call(
    call: ToolCall, model: str, *, is_first: bool
) -> ChatCompletionMessageFunctionToolCallParam:
    param: ChatCompletionMessageFunctionToolCallParam = {
        "id": call_id_for(model, call.id),
        "type": "function",
        "function": {"name": call.name, "arguments": call.arguments},
    }
    needs_one = is_first and model.startswith(WANT_SIGNED_CALLS)
    if signature := thought_signature(call) or (UNSIGNED if needs_one else ""):
        cast("Json", param)["extra_content"] = {"google": {"thought_signature": signature}}
    return param


def _reasoning(message: AssistantMessage, request: Request) -> Json:
    """Some servers refuse a tool loop without these fields, and others refuse the fields."""
    thoughts = {part.form: part for part in message.parts if isinstance(part, Thinking)}
    fields: Json = {}
    if (details := thoughts.get(REASONING_DETAILS)) and details.signature.startswith("["):
        fields[REASONING_DETAILS] = orjson.loads(details.signature)
    if message.calls and (content := thoughts.get(REASONING_CONTENT)):
        fields[REASONING_CONTENT] = content.text
    elif message.calls and Quirk.WANTS_REASONING in request.quirks:
        fields[REASONING_CONTENT] = NO_REASONING
    return fields
