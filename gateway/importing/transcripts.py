"""Turns OpenClaw's entries into Tidegate's, valid for a request to any provider."""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson

from agents import prompts
from agents.calls import fault_in
from gateway.importing.speakers import said_in, text_of
from gateway.importing.tree import Node
from sessions.messages import (
    AssistantMessage,
    Compaction,
    Entry,
    Image,
    Part,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from sessions.soundness import IMAGE_TYPES, PORTABLE_ID, PORTABLE_NAME

LARGEST_IMAGE = 5_000_000
LOST_IMAGE = "(an image that was not imported)"


def moment(node: Node) -> float | None:
    """From milliseconds or ISO text, which is in UTC unless it says otherwise."""
    if not isinstance(node.value, str):
        return max(0, node.number) / 1000 if node.number is not None else None
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(node.value)
        return moment(Node(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))
    return None


def translate(chapter: list[Node], name: str, mask: Callable[[str], str]) -> list[Entry]:
    """`name` keeps the ids of its turns apart from any other transcript's."""
    writer = _Writer(name, mask)
    for entry in chapter:
        writer.take(entry)
    writer.close_calls()
    return writer.entries


@dataclass
class _Writer:
    name: str
    mask: Callable[[str], str]
    entries: list[Entry] = field(default_factory=list)
    turn: str = ""
    at: float = 0
    summaries: int = 0
    starts: dict[str, int] = field(default_factory=dict)
    """For each of their entries, how many of our messages come before it."""
    open_calls: list[tuple[str, str]] = field(default_factory=list)
    """Their id and ours."""
    call_ids: set[str] = field(default_factory=set)

    def take(self, entry: Node) -> None:
        message = entry["message"]
        self.at = moment(entry["timestamp"]) or moment(message["timestamp"]) or self.at
        self.starts[entry["id"].text] = len(self.entries) - self.summaries
        match entry["type"].text, message["role"].text:
            case "message", "user":
                self._user(message)
            case "message", "assistant" if message["model"].text != "delivery-mirror":
                self._assistant(message)
            case "message", "toolResult":
                self._result(message)
            case "message", "custom" | "hookMessage":
                self._aside(text_of(message["content"]))
            case "message", "bashExecution" if not message["excludeFromContext"].value:
                self._aside(f"$ {message['command'].text}\n{message['output'].text}")
            case "custom_message", _:
                self._aside(text_of(entry["content"]))
            case "branch_summary", _:
                self._aside(entry["summary"].text)
            case "compaction", _ if summary := entry["summary"].text.strip():
                self.close_calls()
                count = len(self.entries) - self.summaries
                kept = entry["firstKeptEntryId"].text
                first = self.starts.get(kept, count) if kept else count
                self.entries.append(
                    Compaction(self.mask(summary), count - first, turn=self.turn, at=self.at)
                )
                self.summaries += 1

    def close_calls(self) -> None:
        for _, ours in self.open_calls:
            self.entries.append(
                ToolResult(ours, prompts.INTERRUPTED_CALL, True, turn=self.turn, at=self.at)
            )
        self.open_calls = []

    def _user(self, message: Node) -> None:
        said = said_in(message)
        images = [_image(b) for b in message["content"].each() if b["type"].text == "image"]
        text = "\n".join([said.text, *(LOST_IMAGE for each in images if not each)]).strip()
        if not (text or images):
            return
        self.close_calls()
        self.turn = f"openclaw/{self.name}/{len(self.entries)}"
        when = datetime.fromtimestamp(self.at, UTC)
        self.entries.append(
            UserMessage(
                prompts.without_stamps(self.mask(text)),
                self.turn,
                prompts.preface(when, said.name, []) if said.name else "",
                tuple(filter(None, images)),
                turn=self.turn,
                at=self.at,
            )
        )

    def _aside(self, text: str) -> None:
        if text.strip():
            self.close_calls()
            self.entries.append(
                UserMessage(self.mask(text), outside=True, turn=self.turn, at=self.at)
            )

    def _assistant(self, message: Node) -> None:
        """Thinking is left out: its signature holds only behind OpenClaw's prompt."""
        text = self.mask(text_of(message["content"])).strip()
        calls = [block for block in message["content"].each() if block["type"].text == "toolCall"]
        if not (text or calls):
            return
        self.close_calls()
        parts: list[Part] = [Text(text)] if text else []
        parts += map(self._call, calls)
        model = f"{message['provider'].text}/{message['model'].text}".strip("/")
        self.entries.append(AssistantMessage(tuple(parts), model=model, turn=self.turn, at=self.at))

    def _call(self, block: Node) -> ToolCall:
        theirs = ours = block["id"].text
        number = len(self.call_ids)
        while ours in self.call_ids or not PORTABLE_ID.fullmatch(ours):
            ours, number = f"imported_{number}", number + 1
        self.call_ids.add(ours)
        self.open_calls.append((theirs, ours))
        name, arguments = block["name"].text, "{}"
        with suppress(orjson.JSONEncodeError, orjson.JSONDecodeError):
            masked = self.mask(orjson.dumps(block["arguments"].value).decode())
            arguments = arguments if fault_in(masked) else masked
        return ToolCall(ours, name if PORTABLE_NAME.fullmatch(name) else "unknown_tool", arguments)

    def _result(self, message: Node) -> None:
        wanted = message["toolCallId"].text
        if call := next((each for each in self.open_calls if each[0] == wanted), None):
            self.open_calls.remove(call)
            text, failed = text_of(message["content"]), message["isError"].value is True
            masked = self.mask(text)
            self.entries.append(
                # Nothing says where a result came from, so it counts as outside content.
                ToolResult(
                    call[1], masked, failed, True, masked != text, turn=self.turn, at=self.at
                )
            )


def _image(block: Node) -> Image | None:
    kind, data = block["mimeType"].text, block["data"].text
    with suppress(ValueError):
        if kind in IMAGE_TYPES and 0 < len(base64.b64decode(data, validate=True)) <= LARGEST_IMAGE:
            return Image(kind, data)
    return None
