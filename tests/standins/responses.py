"""A scripted model behind OpenAI's Responses API, with the same script as `Model`."""

import hashlib
import json
import re
from itertools import zip_longest

from aiohttp import web

from .model import DATA_URL, EFFORTS, ERROR_CODES
from .scripted import IDENTIFIER, Answer, Failure, Frames, ScriptedModel
from .serving import Json

GPT = "gpt-5.5"
PARAMETERS = {
    *("model", "input", "instructions", "stream", "store", "tools", "tool_choice"),
    *("max_output_tokens", "reasoning", "include", "prompt_cache_key", "temperature"),
}
FIELDS = {
    "message": {"type", "id", "role", "content", "status", "phase"},
    "reasoning": {"type", "id", "summary", "content", "encrypted_content", "status"},
    "function_call": {"type", "id", "call_id", "name", "arguments", "status"},
    "function_call_output": {"type", "call_id", "output"},
}
CONTENT = {"user": {"input_text", "input_image"}, "assistant": {"output_text", "refusal"}}
# The efforts that a model takes. The first match wins.
GENERATIONS = {
    r"gpt-4": (),
    r"o\d": ("low", "medium", "high"),
    r"gpt-5(-|$)": ("minimal", "low", "medium", "high"),
    r"gpt-5\.[2-5]": ("none", "low", "medium", "high", "xhigh"),
    r"": EFFORTS,
}
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
LEAST_OUTPUT = 16
MAX_CACHE_KEY = 64


def encrypt(model: str, item_id: str) -> str:
    return hashlib.sha256(f"{model}\n{item_id}".encode()).hexdigest()


class Responses(ScriptedModel):
    def __init__(self) -> None:
        super().__init__("/v1/responses")
        self.ids = [GPT]
        self._after_reasoning: dict[str, str] = {}
        """For the id of each reasoning item, that of the item which followed it."""

    def _understood(self, http: web.Request, body: Json) -> Json:
        items = [{"type": "message"} | item for item in body["input"]]
        if "messages" in body:
            raise ValueError("'messages' has moved to 'input'")
        return body | {"input": items, "messages": [i for i in items if i["type"] == "message"]}

    def _problem(self, body: Json) -> str | None:
        return (
            _parameter_problem(body)
            or _effort_problem(body)
            or _history_problem(body["input"])
            or self._reasoning_problem(body["model"], body["input"])
        )

    def _reasoning_problem(self, model: str, items: list[Json]) -> str | None:
        ids = {item.get("id") for item in items}
        for item, following in zip_longest(items, items[1:], fillvalue={}):
            if item["type"] != "reasoning":
                continue
            name = item["id"]
            if "encrypted_content" not in item:
                return f"Item with id '{name}' not found. Items are not kept when `store` is false."
            if item["encrypted_content"] != encrypt(model, name):
                return f"The encrypted content for item {name} could not be verified."
            if following.get("id", "") != self._after_reasoning.get(name):
                return f"Item '{name}' of type 'reasoning' lacks its required following item."
        for reasoning, follower in self._after_reasoning.items():
            if follower in ids and reasoning not in ids:
                return f"Item '{follower}' was provided without its required 'reasoning' item."
        return None

    def _image(self, part: Json) -> tuple[str, str] | None:
        if part["type"] != "input_image":
            return None
        if not (url := DATA_URL.fullmatch(part["image_url"])):
            raise ValueError("an image must be a data URL in base64")
        return url[1], url[2]

    def _blindness(self) -> str:
        return "This model does not support image inputs."

    def _overflow(self, tokens: int) -> Failure:
        message = "Your input exceeds the context window of this model."
        return Failure(400, message=message, code="context_length_exceeded")

    def _error(self, failure: Failure) -> Json:
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        code = failure.code or ERROR_CODES.get(failure.status)
        if failure.in_stream:
            error = {"code": code or kind, "message": failure.message}
            return {"type": "response.failed", "response": {"status": "failed", "error": error}}
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}

    def _catalog(self) -> Json:
        return {"object": "list", "data": [{"id": name, "object": "model"} for name in self.ids]}

    def _whole(self, body: Json, answer: Answer) -> Json:
        reason = INCOMPLETE.get(answer.finish or "")
        read = answer.input_tokens or 0
        cache = {"cached_tokens": answer.cached, "cache_write_tokens": answer.cache_written}
        return {
            "id": f"resp_{next(self._serial)}",
            "object": "response",
            "model": body["model"],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": self._output(body["model"], answer),
            "usage": {
                "input_tokens": read,
                "input_tokens_details": cache,
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": int(bool(answer.thinking))},
                "total_tokens": read + answer.output_tokens,
            },
        }

    def _output(self, model: str, answer: Answer) -> list[Json]:
        items: list[Json] = []
        if answer.text:
            phase = "commentary" if answer.calls else "final_answer"
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            message = {"type": "message", "role": "assistant", "phase": phase, "content": content}
            items.append(message | {"id": f"msg_{next(self._serial)}", "status": "completed"})
        for call in answer.calls:
            item = {"type": "function_call", "id": f"fc_{next(self._serial)}", "call_id": call.id}
            items.append(item | {"name": call.name, "arguments": call.text})
        if answer.thinking or answer.redacted:
            name = f"rs_{next(self._serial)}"
            summary = [{"type": "summary_text", "text": answer.thinking}] if answer.thinking else []
            if items:
                self._after_reasoning[name] = items[0]["id"]
            reasoning = {"type": "reasoning", "id": name, "summary": summary}
            items.insert(0, reasoning | {"encrypted_content": encrypt(model, name)})
        return items

    def _frames(self, body: Json, answer: Answer) -> Frames:
        response = self._whole(body, answer)
        content = [
            event | {"output_index": index}
            for index, item in enumerate(response["output"])
            for event in self._streamed(item)
        ]
        begun = response | {"status": "in_progress", "output": [], "usage": None}
        opening = [{"type": "response.created", "response": begun}]
        closing = [*content[-1:], {"type": f"response.{response['status']}", "response": response}]
        return Frames(*([*map(self._frame, part)] for part in (opening, content[:-1], closing)))

    def _streamed(self, item: Json) -> list[Json]:
        if item["type"] == "message":
            kind, text, blank = "output_text", item["content"][0]["text"], {"content": []}
        elif item["type"] == "function_call":
            kind, text, blank = "function_call_arguments", item["arguments"], {"arguments": ""}
        else:
            kind, text = "reasoning_summary_text", "".join(p["text"] for p in item["summary"])
            blank = {"summary": [], "encrypted_content": "not whole yet"}
        delta = {"type": f"response.{kind}.delta", "item_id": item["id"]}
        return [
            {"type": "response.output_item.added", "item": item | blank},
            *(delta | {"delta": piece} for piece in self._pieces(text)),
            {"type": "response.output_item.done", "item": item},
        ]

    def _frame(self, event: Json) -> bytes:
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _parameter_problem(body: Json) -> str | None:
    if extra := body.keys() - PARAMETERS - {"messages"}:
        return f"Unknown parameter: '{min(extra)}'."
    if body.get("max_output_tokens", LEAST_OUTPUT) < LEAST_OUTPUT:
        return f"Invalid 'max_output_tokens': expected a value >= {LEAST_OUTPUT}."
    if len(body.get("prompt_cache_key", "")) > MAX_CACHE_KEY:
        return "Invalid 'prompt_cache_key': string too long."
    for tool in body.get("tools", ()):
        if tool["type"] != "function" or not IDENTIFIER.fullmatch(tool["name"]):
            return f"Invalid tool: {tool['name']!r}."
        if tool.get("strict") and tool["parameters"].get("additionalProperties") is not False:
            return f"Invalid schema for function {tool['name']!r}: it is not strict."
    if "tool_choice" in body and not body.get("tools"):
        return "'tool_choice' is only allowed when 'tools' are specified."
    return None


def _effort_problem(body: Json) -> str | None:
    efforts = next(v for name, v in GENERATIONS.items() if re.match(name, body["model"]))
    effort = body.get("reasoning", {}).get("effort")
    if not efforts and body.get("include"):
        return "Encrypted content is not supported with this model."
    if not efforts and effort:
        return "Unsupported parameter: 'reasoning.effort' is not supported with this model."
    if effort and effort not in efforts:
        return f"Unsupported value for 'reasoning.effort': {effort!r}."
    if "temperature" in body and efforts and effort != "none":
        return "Unsupported parameter: 'temperature' is not supported with this model."
    return None


def _history_problem(items: list[Json]) -> str | None:
    if not items:
        return "Invalid 'input': empty array."
    waiting: set[str] = set()
    seen: set[str] = set()
    for index, item in enumerate(items):
        kind, call_id = item["type"], item.get("call_id", "")
        if extra := item.keys() - FIELDS[kind]:
            return f"Unknown parameter: 'input[{index}].{min(extra)}'."
        prefix = {"message": "msg_", "reasoning": "rs_"}.get(kind, "fc_")
        if not item.get("id", prefix).startswith(prefix):
            return f"Invalid 'input[{index}].id': expected an ID that begins with {prefix!r}."
        if kind == "message" and not isinstance(item["content"], str):
            if {part["type"] for part in item["content"]} - CONTENT[item["role"]]:
                return f"Invalid type of content in 'input[{index}]'."
        elif kind == "reasoning" and "summary" not in item:
            return f"Missing required parameter: 'input[{index}].summary'."
        elif kind == "function_call":
            if call_id in seen or not all(map(IDENTIFIER.fullmatch, (call_id, item["name"]))):
                return f"Invalid 'input[{index}]': a call needs a valid name and a unique call_id."
            seen.add(call_id)
            waiting.add(call_id)
        elif kind == "function_call_output":
            if call_id not in waiting:
                return f"No tool call found for function call output with call_id {call_id}."
            waiting.remove(call_id)
    return f"No tool output found for function call {min(waiting)}." if waiting else None
