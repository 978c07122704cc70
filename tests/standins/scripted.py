"""What the model stand-ins share: the script, the record of requests and the echo."""

import asyncio
import base64
import contextlib
import itertools
import json
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from aiohttp import web

from .serving import Json, Server

MODEL = "echo"
MARKER = re.compile(r"mk\d{6}")
IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,64}")
OUTPUT_TOKENS = 4
IMAGE_TOKENS = 1000
MAX_IMAGE_BASE64 = 5 << 20
IMAGE_SIGNATURES = {
    "image/jpeg": b"\xff\xd8\xff",
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


def echo(marker: str) -> str:
    """The model's answer to a marker; a bot that merely quotes the user never shows it."""
    return f"echo {marker}"


@dataclass
class Request:
    at: float
    key: str
    model: str
    raw: bytes
    markers: list[str]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    """Names are in lower case."""
    port: int = 0
    """The client's, which tells connections apart."""
    abandoned: bool = False
    """The client hung up before the answer was complete."""
    images: list[tuple[str, bytes]] = field(default_factory=list)
    """The media type and content of each, in order."""
    checking_s: float = 0
    """How long the stand-in took to parse and check the request."""

    @property
    def size(self) -> int:
        return len(self.raw)

    @property
    def tokens(self) -> int:
        encoded = sum(len(content) * 4 // 3 for _, content in self.images)
        return (self.size - encoded) // 4 + IMAGE_TOKENS * len(self.images)

    @property
    def body(self) -> Json:
        return dict(json.loads(self.raw))


@dataclass
class Failure:
    """Answer `status` to requests with this key and model (None matches any).

    As a step of the script it is answered once, in its turn, whatever the key and model.
    """

    status: int
    key: str | None = None
    model: str | None = None
    times: float = float("inf")
    retry_after: int = 1
    message: str = "Scripted failure"
    code: str | None = None
    in_stream: bool = False
    """Answer 200, and report the error as the stream's first event."""
    body: object = None
    """Sent as JSON in place of the API's usual form of error."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json = field(default_factory=dict)
    raw: str | None = None
    """Sent in place of `arguments`, valid or not."""
    id: str | None = None

    @property
    def text(self) -> str:
        return json.dumps(self.arguments) if self.raw is None else self.raw


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    thinking: str = ""
    finish: str | None = None
    """In Chat Completions' words: "length" is a cut-off answer, "content_filter" a refusal."""
    input_tokens: int | None = None
    """Reported in place of the request's size."""
    delay: float = 0
    gate: asyncio.Event | None = None
    """Awaited once the content has been streamed, before the answer finishes."""
    breaks: bool = False
    """The stream ends with no finish reason, halfway through the last call if there is one."""
    redacted: str = ""
    """Encrypted thinking, on an API that has it."""
    cached: int = 0
    """How many of the input tokens are reported as read from a cache."""
    cache_written: int = 0
    """The same for those written to one, on an API that reports it."""
    output_tokens: int = OUTPUT_TOKENS


Step = str | list[ToolCall] | Answer | Failure


@dataclass
class Frames:
    """An answer's server-sent events. Only the content is paced."""

    opening: list[bytes]
    content: list[bytes]
    closing: list[bytes]


class ScriptedModel(Server, ABC):
    """Subclasses supply one API's wire format, and its reasons to refuse a request."""

    def __init__(self, path: str, list_path: str = "/v1/models") -> None:
        super().__init__()
        self.app.router.add_get(list_path, self._list)
        self.app.router.add_post(path, self._complete)
        self.requests: list[Request] = []
        self.delay = 0.0
        """Seconds before the first byte of an answer."""
        self.chunks = 1
        self.chunk_delay = 0.0
        self.failures: list[Failure] = []
        self.script: deque[Step] = deque()
        """Answers to give, one per request, before going back to echoing."""
        self.respond: Callable[[Request], Step | None] | None = None
        """Asked before the script, which None leaves the request to."""
        self.window: int | None = None
        """Requests of more tokens than this overflow."""
        self.ids = [MODEL]
        self.listed_with: dict[str, str] = {}
        """The headers of the last request for the list of models."""
        self.sees = True
        """When false, a request that holds an image is refused."""
        self.hang_ups = 0
        """This many requests get no answer but a closed connection."""
        self._serial = itertools.count(1)

    @abstractmethod
    def _problem(self, body: Json) -> str | None:
        """Why the real API would refuse this request, if it would."""

    @abstractmethod
    def _image(self, part: Json) -> tuple[str, str] | None:
        """A content part's media type and base64, if it is an image. Raises if it is malformed."""

    @abstractmethod
    def _blindness(self) -> str: ...

    @abstractmethod
    def _overflow(self, tokens: int) -> Failure: ...

    @abstractmethod
    def _error(self, failure: Failure) -> Json: ...

    @abstractmethod
    def _catalog(self) -> Json: ...

    @abstractmethod
    def _whole(self, body: Json, answer: Answer) -> Json: ...

    @abstractmethod
    def _frames(self, body: Json, answer: Answer) -> Frames: ...

    @abstractmethod
    def _frame(self, event: Json) -> bytes: ...

    def _header_problem(self, http: web.Request, body: Json) -> str | None:
        return None

    def _understood(self, http: web.Request, body: Json) -> Json:
        """The body with `model`, `stream` and `messages`, where an API has them elsewhere."""
        return body

    async def _list(self, http: web.Request) -> web.Response:
        self.listed_with = {name.lower(): value for name, value in http.headers.items()}
        failure = self._standing_failure(_key(http), None)
        return self._refuse(failure) if failure else web.json_response(self._catalog())

    async def _complete(self, http: web.Request) -> web.StreamResponse:
        raw = await http.read()
        if self._hangs_up(http):
            return web.Response()
        received = time.monotonic()
        try:
            body = self._understood(http, json.loads(raw))
            markers = markers_to_answer(body["messages"])
            request = Request(time.monotonic(), _key(http), body["model"], raw, markers)
            request.images = self._images(body["messages"])
            problem = self._header_problem(http, body) or self._problem(body)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return self._refuse(Failure(400, message=f"Malformed request: {error!r}"))
        request.headers = {name.lower(): value for name, value in http.headers.items()}
        request.port = http.transport.get_extra_info("peername")[1] if http.transport else 0
        self.requests.append(request)

        outcome = self._outcome(request, problem)
        request.checking_s = time.monotonic() - received
        if isinstance(outcome, Failure):
            request.status = outcome.status
            return self._refuse(outcome)
        try:
            return await self._answer(http, body, outcome)
        except asyncio.CancelledError:
            request.abandoned = True
            raise

    def _hangs_up(self, http: web.Request) -> bool:
        if not (self.hang_ups and http.transport):
            return False
        self.hang_ups -= 1
        http.transport.close()
        return True

    def _images(self, messages: list[Json]) -> list[tuple[str, bytes]]:
        images = []
        for message in messages:
            content = message.get("content")
            for kind, data in filter(
                None, map(self._image, content if type(content) is list else ())
            ):
                decoded = base64.b64decode(data, validate=True)
                if message["role"] != "user" or len(data) > MAX_IMAGE_BASE64:
                    raise ValueError("an image must be the user's, and at most 5 MB")
                if not decoded.startswith(IMAGE_SIGNATURES[kind]):
                    raise ValueError(f"the image is not {kind}")
                images.append((kind, decoded))
        return images

    def _outcome(self, request: Request, problem: str | None) -> Answer | Failure:
        if failure := self._standing_failure(request.key, request.model):
            return failure
        if problem:
            return Failure(400, message=problem)
        if request.images and not self.sees:
            return Failure(400, message=self._blindness())
        if self.window is not None and request.tokens > self.window:
            return self._overflow(request.tokens)
        step = self.respond(request) if self.respond else None
        if step is None and self.script:
            step = self.script.popleft()
        if step is None:
            step = " ".join(map(echo, request.markers)) or "Hello."
        if isinstance(step, Failure):
            return step
        if not isinstance(step, Answer):
            step = Answer(step) if isinstance(step, str) else Answer(calls=step)
        calls = [replace(call, id=self._call_id(call)) for call in step.calls]
        if step.breaks and calls:
            calls[-1] = replace(calls[-1], raw=calls[-1].text[: len(calls[-1].text) // 2])
        return replace(
            step,
            calls=calls,
            finish=step.finish or ("tool_calls" if calls else "stop"),
            input_tokens=request.tokens if step.input_tokens is None else step.input_tokens,
        )

    def _call_id(self, call: ToolCall) -> str:
        return f"call_{next(self._serial)}" if call.id is None else call.id

    def _standing_failure(self, key: str, model: str | None) -> Failure | None:
        for failure in self.failures:
            if failure.times > 0 and failure.key in (None, key) and failure.model in (None, model):
                failure.times -= 1
                return failure
        return None

    def _refuse(self, failure: Failure) -> web.Response:
        error = self._error(failure) if failure.body is None else failure.body
        if failure.in_stream:
            return web.Response(body=self._frame(error), content_type="text/event-stream")
        headers = {"Retry-After": str(failure.retry_after)} if failure.status == 429 else {}
        return web.json_response(error, status=failure.status, headers=headers)

    async def _answer(self, http: web.Request, body: Json, answer: Answer) -> web.StreamResponse:
        if delay := self.delay + answer.delay:
            await asyncio.sleep(delay)
        if not body.get("stream"):
            if answer.gate:
                await answer.gate.wait()
            return web.json_response(self._whole(body, answer))

        frames = self._frames(body, answer)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(http)
            for frame in frames.opening:
                await response.write(frame)
            for index, frame in enumerate(frames.content):
                if self.chunk_delay and index:
                    await asyncio.sleep(self.chunk_delay)
                await response.write(frame)
            if answer.gate:
                await answer.gate.wait()
            await response.write_eof(b"" if answer.breaks else b"".join(frames.closing))
        return response

    def _pieces(self, text: str) -> list[str]:
        count = min(max(1, self.chunks), len(text))
        return [text[len(text) * i // count : len(text) * (i + 1) // count] for i in range(count)]


def markers_to_answer(messages: list[Json]) -> list[str]:
    """Unanswered markers of the newest run of user messages that holds any.

    Looking further back lets a bare "please continue" finish an interrupted turn.
    """
    texts = [(message["role"], text_of(message)) for message in messages]
    everything = "\n".join(text for _, text in texts)
    answered = set(re.findall(echo(f"({MARKER.pattern})"), everything))
    found: list[str] = []
    for role, text in reversed(texts):
        if role == "user":
            found = [m for m in MARKER.findall(text) if m not in answered] + found
        elif role == "assistant" and (found or MARKER.search(text)):
            break
    return list(dict.fromkeys(found))


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def _key(http: web.Request) -> str:
    bearer = http.headers.get("Authorization", "").removeprefix("Bearer ")
    return bearer or http.headers.get("X-Api-Key") or http.headers.get("X-Goog-Api-Key", "")
