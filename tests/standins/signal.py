"""A stand-in for `signal-cli daemon --http --receive-mode=manual`, with Signal behind it."""

import asyncio
import base64
import itertools
import json
import re
import time
import uuid
from dataclasses import dataclass
from urllib.parse import unquote_plus

from aiohttp import web

from tests.standins.serving import Json, Server

ACCOUNT = "+15550100000"
GROUP_ID = base64.b64encode(b"\xfb\xff\xfe" + b"g" * 29).decode()
"""With each of the characters `+`, `/` and `=`."""
MENTION = "\ufffc"
STYLES = ("BOLD", "ITALIC", "SPOILER", "STRIKETHROUGH", "MONOSPACE")
LONGEST_JSON_STRING = 20_000_000
LONGEST_INLINE_TEXT = 2000
_DATA_URI = re.compile(r"data:([^;,]+/[^;,]+);filename=([^;,]+);base64,(.+)")
_PARAMS = {
    "send": {"message", "textStyle", "attachments", "voiceNote", "recipient", "groupId"},
    "sendTyping": {"recipient", "groupId"},
    "getAttachment": {"id"},
    "listGroups": set(),
}


def uuid_of(person: int) -> str:
    """People are small numbers, and 0 is the account."""
    return str(uuid.UUID(int=(0xABC << 100) + person))


def number_of(person: int) -> str | None:
    """As by default on Signal, nobody shares a number."""
    return None if person else ACCOUNT


def mention(person: int, start: int) -> Json:
    number, who = number_of(person), uuid_of(person)
    return {"name": number or who, "number": number, "uuid": who, "start": start, "length": 1}


class Refusal(Exception):
    def __init__(self, code: int, message: str, response: Json | None = None) -> None:
        self.error = {"code": code, "message": message, "data": response and {"response": response}}


def styled(text: str, styles: list[str]) -> list[tuple[str, str]]:
    """Each style with the words that it covers. Stricter than Signal about where it may lie."""
    units, found = text.encode("utf-16-le"), []
    for style in styles:
        match = re.fullmatch(r"(\d+):(\d+):(.+)", style)
        if not match or match[3] not in STYLES:
            raise Refusal(-1, f"Invalid textStyle syntax ({style})")
        start, end = 2 * int(match[1]), 2 * (int(match[1]) + int(match[2]))
        assert start < end <= len(units), f"{style} lies outside the text"
        found.append((match[3], units[start:end].decode("utf-16-le")))  # refuses half a pair
    return found


@dataclass
class Sent:
    to: str
    timestamp: int
    text: str
    styles: list[tuple[str, str]]
    files: list[tuple[str, str, bytes]]
    """Each one's name, media type and content."""
    voice_note: bool


class Signal(Server):
    def __init__(self) -> None:
        super().__init__()
        self.single_account = False
        """Started with `-a`: it serves its account, whichever is asked for."""
        self.replays = True
        """As in signal-cli's `SseEventBuffer`: `Last-Event-ID` brings the events after that id."""
        self.host = "127.0.0.1"
        self.keep_alive = 15.0
        self.mute = False
        """Streams open but carry nothing, as behind a proxy that buffers."""
        self.connections = 0
        self.streams: set[asyncio.Queue[bytes | None]] = set()
        self.members = {GROUP_ID: [1, 2, 3]}
        self.results: dict[int, Json] = {}
        """By person: how sending to them fails."""
        self.script: list[Refusal | web.Response | str] = []
        """For the next calls: an answer, or "hang up" or "stall" after acting."""
        self.calls: list[Json] = []
        self.sent: list[Sent] = []
        self.typing: list[str] = []
        self.attachments: dict[str, bytes] = {}
        self.refused = 0
        self._limit_seconds = 0.0
        self._limited_until = 0.0
        self._at_signal: list[bytes] = []
        self._received: list[bytes] = []
        self._dead_stream = False
        self._run = 1000
        self._clock = itertools.count(1_800_000_000_000)
        self.app.router.add_post("/api/v1/rpc", self._rpc)
        self.app.router.add_get("/api/v1/events", self._events)

    # What people do

    def message(self, text: str | None, *, group: bool = False, **fields: object) -> Json:
        message = {"timestamp": next(self._clock), "message": text, "expiresInSeconds": 0}
        if group:
            message["groupInfo"] = {"groupId": GROUP_ID, "groupName": "Crew", "type": "DELIVER"}
        return message | fields

    def say(self, person: int, text: str | None, **fields: object) -> Json:
        message = self.message(text, **fields)
        self.deliver(person, dataMessage=message)
        return message

    def say_on_phone(self, text: str | None, to: int | None = None, **fields: object) -> None:
        """The account's owner writes on another device: to a person, or else in the group."""
        destination = {
            "destinationNumber": None if to is None else number_of(to),
            "destinationUuid": None if to is None else uuid_of(to),
        }
        if "editMessage" not in fields:
            fields = self.message(text, group=to is None, **fields)
        self.deliver(0, syncMessage={"sentMessage": destination | fields})

    def attach(self, name: str | None, media_type: str, content: bytes, **fields: object) -> Json:
        self.attachments[ref := f"f{len(self.attachments)}.bin"] = content
        file = {"id": ref, "filename": name, "contentType": media_type, "size": len(content)}
        return file | fields

    def deliver(self, person: int, exception: Json | None = None, **fields: object) -> None:
        envelope = {
            "source": number_of(person) or uuid_of(person),
            "sourceNumber": number_of(person),
            "sourceUuid": uuid_of(person),
            "sourceName": f"Person {person}",
            "sourceDevice": 1,
            "timestamp": next(self._clock),
        }
        event = {"envelope": envelope | fields, "account": ACCOUNT}
        self.emit(json.dumps(event | ({"exception": exception} if exception else {})).encode())

    def emit(self, data: bytes) -> None:
        """Signal keeps it while nobody listens. Once the daemon has taken it, it is gone there."""
        if not (self.streams or self._dead_stream):
            self._at_signal.append(data)
            return
        self._dead_stream = False  # A failed write is how the daemon finds out.
        event_id = f"id:{self._run}-{len(self._received) + 1}\n" if self.replays else ""
        self._received.append(event := f"{event_id}event:receive\ndata:".encode() + data + b"\n\n")
        for stream in self.streams:
            stream.put_nowait(event)

    # What goes wrong

    def cut_streams(self, *, noticed: bool = False) -> None:
        """After what was already written. Unnoticed, the daemon goes on taking messages."""
        self._dead_stream = bool(self.streams) and not noticed
        for stream in self.streams:
            stream.put_nowait(None)
        self.streams.clear()

    def restart(self) -> None:
        self.cut_streams(noticed=True)
        self._run += 1
        self._received.clear()

    def rate_limit(self, seconds: float) -> None:
        self._limit_seconds = seconds

    # The daemon

    def _check_host(self, request: web.Request) -> None:
        if request.host != f"{self.host}:{self.port}":
            raise web.HTTPMisdirectedRequest

    async def _events(self, request: web.Request) -> web.StreamResponse:
        self._check_host(request)
        if not self.single_account and request.query.get("account", ACCOUNT) != ACCOUNT:
            raise web.HTTPBadRequest
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        stream = self._subscribe(request)
        try:
            await response.prepare(request)
            while True:
                try:
                    async with asyncio.timeout(self.keep_alive):
                        event = await stream.get()
                except TimeoutError:
                    event = b":\n"
                if event is None:
                    request.transport.close()  # with no last chunk
                    return response
                if not self.mute:
                    await response.write(event)
        finally:
            self.streams.discard(stream)

    def _subscribe(self, request: web.Request) -> asyncio.Queue[bytes | None]:
        stream: asyncio.Queue[bytes | None] = asyncio.Queue()
        if self.replays and (last := request.headers.get("Last-Event-ID")):
            run, _, number = last.partition("-")
            for event in self._received[int(number) if run == str(self._run) else 0 :]:
                stream.put_nowait(event)
        self.streams.add(stream)
        self.connections += 1
        waiting, self._at_signal = self._at_signal, []
        for data in waiting:
            self.emit(data)
        return stream

    async def _rpc(self, request: web.Request) -> web.StreamResponse:
        self._check_host(request)
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        self.calls.append(call := await request.json())
        fault = self.script.pop(0) if self.script else None
        if isinstance(fault, web.Response):
            return fault
        try:
            if isinstance(fault, Refusal):
                raise fault
            answer = {"result": self._dispatch(call)}
        except Refusal as refusal:
            answer = {"error": refusal.error}
        if fault == "stall":
            await asyncio.Event().wait()
        if fault == "hang up":
            request.transport.close()
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], **answer})

    def _dispatch(self, call: Json) -> Json | list[Json]:
        method, params = call["method"], dict(call["params"])
        if call.get("jsonrpc") != "2.0" or method not in _PARAMS:
            raise Refusal(-32601, "Method not implemented")
        if params.pop("account", None) != ACCOUNT and not self.single_account:
            raise Refusal(-32602, "Specified account does not exist")
        # The daemon would ignore a misspelt one, and the fault would go unseen.
        assert params.keys() <= _PARAMS[method], params.keys()
        if method == "listGroups":
            return [{"id": group, "isMember": True} for group in self.members]
        if method == "getAttachment":
            if params["id"] not in self.attachments:
                raise Refusal(-1, f"Could not find attachment with ID: {params['id']}")
            return {"data": base64.b64encode(self.attachments[params["id"]]).decode()}
        to, people = self._recipients(params)
        if method == "sendTyping":
            self.typing.append(to)
            return {"timestamp": next(self._clock), "results": []}
        return self._send(params, to, people)

    def _recipients(self, params: Json) -> tuple[str, list[int]]:
        for group in params.get("groupId", ()):
            if group not in self.members:
                raise Refusal(-1, f"Group not found: {group}")
            return group, self.members[group]
        for recipient in params.get("recipient", ()):
            for person in range(100):
                if recipient == uuid_of(person):
                    return recipient, [person]
            raise Refusal(-1, f"The user {recipient} is not registered.")
        raise Refusal(-1, "No recipients given")

    def _send(self, params: Json, to: str, people: list[int]) -> Json:
        text, files = params.get("message", ""), [*map(_file, params.get("attachments", ()))]
        if not text and not files:
            raise Refusal(-1, "Sending empty message is not allowed")
        assert len(text.encode()) <= LONGEST_INLINE_TEXT, "it would become an attachment"
        styles, failure = styled(text, params.get("textStyle", [])), self._over_the_limit()
        results = [
            {"recipientAddress": {"uuid": uuid_of(person), "number": number_of(person)}}
            | (failure or self.results.get(person, {"type": "SUCCESS"}))
            for person in people
        ]
        answer = {"timestamp": next(self._clock), "results": results}
        types = {result["type"] for result in results}
        if types and "SUCCESS" not in types:
            code = {"IDENTITY_FAILURE": -4, "RATE_LIMIT_FAILURE": -5}.get(min(types), -1)
            raise Refusal(code, "Failed to send message", answer)
        voice_note = params.get("voiceNote", False)
        self.sent.append(Sent(to, answer["timestamp"], text, styles, files, voice_note))
        return answer

    def _over_the_limit(self) -> Json | None:
        if self._limit_seconds:
            self._limited_until, self._limit_seconds = time.monotonic() + self._limit_seconds, 0
        if (left := self._limited_until - time.monotonic()) <= 0:
            return None
        self.refused += 1
        return {"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": int(left) + 1}


def _file(uri: str) -> tuple[str, str, bytes]:
    if len(uri) > LONGEST_JSON_STRING:
        raise Refusal(-32603, "An internal server error has occurred.")
    if not (match := _DATA_URI.fullmatch(uri)):
        raise Refusal(-32603, "Failed to send message: no such file (AttachmentInvalidException)")
    return unquote_plus(match[2]), match[1], base64.b64decode(match[3], validate=True)
