"""Writes a request for Gemini's `streamGenerateContent`."""

from collections.abc import Iterator, Sequence

import orjson

from agents.providers.contract import Request
from agents.providers.draft import Json
from agents.providers.google.draft import FORM
from agents.providers.google.models import Generation, generation_of
from agents.providers.history import UNSIGNED, filled, taking_turns, thought_signature
from config.model_settings import ThinkLevel
from sessions.messages import (
    AssistantMessage,
    Message,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)

BUDGETS: dict[ThinkLevel, int] = {"minimal": 512, "low": 2048, "medium": 8192, "high": 16_384}
"""Higher levels get the most that the model takes."""


def body_of(request: Request) -> Json:
    generation = generation_of(request.model)
    body: Json = {"contents": _contents(request.messages, generation)}
    if request.system.strip():
        body["systemInstruction"] = {"parts": [{"text": request.system}]}
    if request.tools:
        body["tools"] = [{"functionDeclarations": [_declaration(spec) for spec in request.tools]}]
        if not request.may_call_tools:
            body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
    config: Json = {}
    if request.max_output_tokens:
        config["maxOutputTokens"] = request.max_output_tokens
    if request.temperature is not None:
        config["temperature"] = request.temperature
    if request.think and generation.thinking != "never":
        config["thinkingConfig"] = _thinking(request.think, generation, request.max_output_tokens)
    return body | {"generationConfig": config} if config else body


def _declaration(spec: ToolSpec) -> Json:
    # Plain `parameters` takes only a subset of OpenAPI's schemas.
    return {
        "name": spec.name,
        "description": spec.description,
        "parametersJsonSchema": spec.parameters,
    }


def _thinking(level: ThinkLevel, generation: Generation, limit: int | None) -> Json:
    if level == "off":
        return {"thinkingBudget": 0}
    if generation.thinking == "level":
        return {"thinkingLevel": level.upper(), "includeThoughts": True}
    budget = BUDGETS.get(level, generation.most_budget)
    if limit:  # Thinking counts towards it, and a quarter is kept for the answer.
        budget = min(budget, limit * 3 // 4)
    return {"thinkingBudget": max(budget, generation.least_budget, 1), "includeThoughts": True}


def _contents(messages: Sequence[Message], generation: Generation) -> list[Json]:
    """The results of one step go in one turn, with nothing else in it."""
    contents: list[Json] = []
    names: dict[str, str] = {}
    results: list[Json] = []
    for message in taking_turns(messages):
        if isinstance(message, ToolResult):
            if not results:
                contents.append({"role": "user", "parts": results})
            results.append(_result(message, names[message.call_id]))
            continue
        results = []
        if isinstance(message, UserMessage):
            contents.append({"role": "user", "parts": _user_parts(message)})
        else:
            names = {call.id: call.name for call in message.calls}
            contents.append({"role": "model", "parts": list(_model_parts(message, generation))})
    return contents


def _user_parts(message: UserMessage) -> list[Json]:
    parts: list[Json] = [
        {"inlineData": {"mimeType": image.media_type, "data": image.data}}
        for image in message.images
    ]
    if message.content.strip() or not parts:
        parts.append({"text": filled(message.content)})
    return parts


def _model_parts(message: AssistantMessage, generation: Generation) -> Iterator[Json]:
    calls = message.calls
    for part in message.parts:
        signature = thought_signature(part)
        written: Json
        if isinstance(part, ToolCall):
            call = {"id": part.id, "name": part.name, "args": orjson.loads(part.arguments)}
            written = {"functionCall": call}
            if part is calls[0] and generation.thinking == "level":
                signature = signature or UNSIGNED
        elif isinstance(part, Text) and (part.text or signature):
            written = {"text": part.text}
        elif not isinstance(part, Text) and part.form == FORM and signature:
            written = {"text": part.text, "thought": True}
        else:
            continue
        yield written | {"thoughtSignature": signature} if signature else written


def _result(result: ToolResult, name: str) -> Json:
    response = {"error" if result.failed else "output": result.text}
    return {"functionResponse": {"id": result.call_id, "name": name, "response": response}}
