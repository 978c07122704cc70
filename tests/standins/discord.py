"""A loopback Discord: the REST API, the gateway and the file server, and how its apps read markup.

It refuses what Discord refuses. People are small numbers.
"""

import asyncio
import json
import re
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import WSMsgType, web

from tests.standins.serving import Server

TOKEN = "stand-in.discord.token"
BOT, APPLICATION, GUILD, GENERAL, BOT_ROLE, STAFF_ROLE = "900", "901", "500", "501", "510", "511"

_EPOCH_MS = 1_420_070_400_000
VOICE_MESSAGE = 1 << 13
_GUILDS, _GUILD_MESSAGES, _DIRECT_MESSAGES, _CONTENT = 1, 1 << 9, 1 << 12, 1 << 15


# Markup: the first rule that matches wins, except that the longest emphasis does.

_LINE_RULES = {
    "quote": r" *> +[^\n]*(?:\n *> +[^\n]*)*\n?",
    "long quote": r" *>>> ",
    "heading": r" *(?:#{1,3}|-#) ",
    "list": r" *(?:[-*]|\d+\.) ",
}
_RULES = {
    "block": r"```(?:[\w+#.-]+\n)?\n*(?P<in>[^\n].*?)\n*```",
    "escape": r"\\(?P<in>[^0-9A-Za-z\s])",
    "address": r"<(?P<in>https?://[^ >]+)>",
    "bare address": r"https?://[^\s<]+",
    "link": r"\[(?P<in>[^\]\n]+)\]\(<(?P<to>https?://[^\s<>()\\]+)>\)",
    "loose link": r"\[[^\]]*\]\(",
    "code": r"(`+)(?P<in>.*?[^`])\1(?!`)",
    "strike": r"~~(?P<in>.+?)~~(?!_)",
    "spoiler": r"\|\|.+?\|\|",
    "tag": r"<(?:@[!&]?|#|t:|a?:\w+:|/[\w -]+:)\d+[^>]*>|@everyone|@here",
    "emoji": r":[a-z_]+:",
}
_EMPHASES = {
    "bold": r"\*\*(?P<in>(?:\\.|[^\\])+?)\*\*(?!\*)",
    "italic": r"\*(?=\S)(?P<in>(?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
    "underscores": r"_(?:\\.|[^\\_])+_",
}
for _table in (_LINE_RULES, _RULES, _EMPHASES):
    _table.update({kind: re.compile(pattern, re.DOTALL) for kind, pattern in _table.items()})
_ORDINARY = re.compile(r"[^\n\\`<\[*_~|@:h]+|.", re.DOTALL)


def read_markup(content, kinds=()):
    """As (text, kinds) stretches. Markup that the adapter never means to write is an error."""
    stretches, position = [], 0
    while position < len(content):
        kind, match = _match(content, position, kinds)
        inside = (*kinds, kind)
        match kind:
            case "text":
                assert match[0] not in "\\`*~" or "link" in kinds, f"stray {match[0]}: {content!r}"
                stretches.append((match[0], kinds))
            case "escape":
                stretches.append((match[0] if "link" in kinds else match["in"], kinds))
            case "block" | "address":
                stretches.append((match["in"], inside))
            case "code":
                stretches.append((re.sub(r"^ (?= *`)|(` *) $", r"\1", match["in"]), inside))
            case "quote":
                stretches += read_markup(re.sub(r"(?m)^ *> ?", "", match[0]), inside)
            case "link":
                stretches += [*read_markup(match["in"], inside), (match["to"], ("target",))]
            case "bold" | "italic" | "strike":
                stretches += read_markup(match["in"], inside)
            case _:
                raise AssertionError(f"unintended {kind} in {content!r}")
        position = match.end()
    return stretches


def _match(content, position, kinds):
    at_line_start = position == 0 or content[position - 1] == "\n"
    for kind, rule in (_LINE_RULES | _RULES if at_line_start else _RULES).items():
        if kind not in kinds and (match := rule.match(content, position)):
            return kind, match
    found = [(kind, m) for kind, rule in _EMPHASES.items() if (m := rule.match(content, position))]
    if found:
        return max(found, key=lambda pair: pair[1].end())
    return "text", _ORDINARY.match(content, position)


def visible_text(content):
    stretches = read_markup(content)
    return "".join(text for text, kinds in stretches if "target" not in kinds).replace("\u200b", "")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def user(person, *, bot=False):
    name = "tidebot" if str(person) == BOT else f"user{person}"
    profile = {"id": str(person), "username": name, "global_name": None if bot else f"P{person}"}
    return profile | {"discriminator": "0", "avatar": None} | ({"bot": True} if bot else {})


def _json(body, status=200, headers=None):
    # The SDK reads an answer as JSON only if its type has no charset.
    headers = {"Content-Type": "application/json", **(headers or {})}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class _Refusal(Exception):
    """A status, a code and a message."""


def _valid(condition):
    if not condition:
        raise _Refusal(400, 50035, "Invalid Form Body")


@dataclass
class Fault:
    """What happens to the next call whose "METHOD /path" matches."""

    call: str
    status: int = 0
    """0 never answers."""
    body: dict | None = None
    lands: bool = False
    after: asyncio.Event | None = None
    """The call is only held up, until this is set."""


@dataclass
class Interaction:
    id: str
    type: int
    created: float = field(default_factory=time.monotonic)
    answer: dict | None = None


@dataclass
class _Session:
    intents: int
    events: list = field(default_factory=list)
    outgoing: asyncio.Queue | None = None


class Discord(Server):
    def __init__(self, token=TOKEN):
        super().__init__()
        self.token = token
        self.channels = {}
        self.messages = defaultdict(list)
        self.commands = []
        self.calls = []
        self.faults = []
        self.pings = []
        self.previewed = []
        self.uploads = {}
        self.hidden = set()
        """Channels that the bot may not view."""
        self.content_intent = True
        self.compresses = True
        self.silent = False
        self.sessions_left = 1000
        self.signature = "1"
        self.identifies = self.resumes = self.refused = 0
        self.nonces = {}
        self.pace = 0.0
        """If set, the rate bucket for sends holds one, and refills after this many seconds."""
        self._sessions = {}
        self._sockets = {}
        self._interactions = {}
        self._last_id = 0
        self._limit_seconds = self._limited_until = 0
        self._add_routes()
        self.add_channel("general", id=GENERAL)

    def _add_routes(self):
        chat, commands = "/channels/{chat}", f"/applications/{APPLICATION}/commands"
        for method, path, handler in (
            ("GET", "/users/@me", self._me),
            ("GET", "/gateway/bot", self._gateway_bot),
            ("GET", chat, self._get_channel),
            ("POST", f"{chat}/typing", self._typing),
            ("GET", f"{chat}/messages", self._history),
            ("POST", f"{chat}/messages", self._create),
            ("GET", f"{chat}/messages/{{id}}", self._get_message),
            ("PATCH", f"{chat}/messages/{{id}}", self._edit),
            ("DELETE", f"{chat}/messages/{{id}}", self._delete),
            ("GET", commands, self._get_commands),
            ("PUT", commands, self._put_commands),
            ("POST", "/interactions/{id}/{token}/callback", self._callback),
        ):
            self.app.router.add_route(method, f"/api/v10{path}", self._guarded(handler))
        self.app.router.add_get("/attachments/{id}", self._file)
        self.app.router.add_get("/{door:gateway|resume}", self._gateway)

    def settings(self):
        gateway = f"ws://127.0.0.1:{self.port}/gateway"
        return {"token": self.token, "api_url": f"{self.url}/api/v10", "gateway_url": gateway}

    # What people do.

    def new_id(self, ago=0):
        value = int((time.time() - ago) * 1000 - _EPOCH_MS) << 22
        if not ago:
            value = self._last_id = max(value, self._last_id + 1)
        return str(value)

    def add_channel(self, name, **fields):
        channel = {"id": self.new_id(), "type": 0, "name": name, "guild_id": GUILD} | fields
        self.channels[channel["id"]] = channel
        return channel["id"]

    def direct(self, person):
        return self.channels.setdefault(f"7{person}", {"id": f"7{person}", "type": 1})["id"]

    def open_thread(self, parent=GENERAL, under=None, *, announce=True, private=False):
        own_id = under["id"] if under else self.new_id()
        thread = self.add_channel("thread", id=own_id, type=12 if private else 11, parent_id=parent)
        if announce:
            self.dispatch("THREAD_CREATE", self.channels[thread])
        if under:
            self.say(1, "", thread, type=21, referenced_message=under)
        return thread

    def say(self, person, content, chat=None, *, bot=False, file=None, ago=0, **fields):
        """In the person's direct chat, unless `chat` is given."""
        message = {
            "id": self.new_id(ago),
            "channel_id": chat or self.direct(person),
            "type": 19 if "referenced_message" in fields else 0,
            "author": user(person, bot=bot),
            "content": content,
            "edited_timestamp": None,
            "mentions": [user(each) for each in re.findall(r"<@!?(\d+)>", content)],
            "mention_roles": re.findall(r"<@&(\d+)>", content),
            "attachments": [self.upload(*file)] if file else [],
            "embeds": [],
        } | fields
        self.messages[message["channel_id"]].append(message)
        self._announce("MESSAGE_CREATE", message)
        return message

    def upload(self, name, media_type, content):
        own_id = self.new_id()
        self.uploads[own_id] = content
        url = f"{self.url}/attachments/{own_id}?hm={self.signature}"
        described = {"filename": name, "content_type": media_type, "size": len(content)}
        return {"id": own_id, "url": url} | described

    def update(self, message, **fields):
        if "content" in fields:
            message["edited_timestamp"] = datetime.now(UTC).isoformat()
        message.update(fields)
        self._announce("MESSAGE_UPDATE", message)

    def command(self, person, name, text=None, chat=None, *, completing=False):
        (command,) = (each for each in self.commands if each["name"] == name)
        (option,) = command["options"]
        assert not completing or option.get("autocomplete"), "Discord would not ask"
        data = {"id": command["id"], "name": name, "type": 1}
        if text is not None:
            data["options"] = [{"name": option["name"], "type": 3, "value": text}]
        return self._interact(person, chat, 4 if completing else 2, data)

    def press(self, person, label, chat=None):
        messages = reversed(self.messages[chat or self.direct(person)])
        button = next(b for each in messages for b in buttons_of(each) if b["label"] == label)
        return self._interact(person, chat, 3, {"custom_id": button["custom_id"]})

    def _interact(self, person, chat, kind, data):
        interaction = Interaction(self.new_id(), kind)
        self._interactions[interaction.id, f"secret{interaction.id}"] = interaction
        channel = self.channels[chat or self.direct(person)]
        event = {"id": interaction.id, "token": f"secret{interaction.id}", "type": kind}
        if "guild_id" in channel:
            event |= {"guild_id": GUILD, "member": {"user": user(person), "nick": None}}
        else:
            event["user"] = user(person)
        self.dispatch("INTERACTION_CREATE", event | {"channel_id": channel["id"], "data": data})
        return interaction

    def sent(self, chat):
        return [each for each in self.messages[chat] if each["author"]["id"] == BOT]

    def shows(self, chat):
        return [visible_text(each["content"]) for each in self.sent(chat) if each["content"]]

    def count(self, call):
        return sum(bool(re.fullmatch(call, each)) for each in self.calls)

    def rate_limit(self, seconds):
        self._limit_seconds = seconds

    # The gateway.

    def _announce(self, name, message):
        """Only live events say which guild a message is in."""
        if message["channel_id"] not in self.hidden:
            in_guild = "guild_id" in self.channels[message["channel_id"]]
            self.dispatch(name, message | ({"guild_id": GUILD} if in_guild else {}))

    def dispatch(self, name, data):
        for session in self._sessions.values():
            seen = data
            if name.startswith("MESSAGE_") and isinstance(data, dict):
                in_guild = "guild_id" in data
                if not session.intents & (_GUILD_MESSAGES if in_guild else _DIRECT_MESSAGES):
                    continue
                if in_guild and not session.intents & _CONTENT:
                    seen = data | {"content": "", "attachments": []}
            self._emit(session, name, seen)

    def _emit(self, session, name, data):
        frame = json.dumps({"op": 0, "t": name, "s": len(session.events) + 1, "d": data})
        session.events.append(frame)
        if session.outgoing:
            session.outgoing.put_nowait(frame)

    @property
    def open_sockets(self):
        return len(self._sockets)

    def drop(self, *, resumable=True):
        """Cut the connections, with no close frame."""
        for session in self._sessions.values():
            session.outgoing = None
        if not resumable:
            self._sessions.clear()
        for transport, _ in self._sockets.values():
            transport.abort()

    def push(self, frame):
        """Send a frame, or close with a code."""
        for _, outgoing in self._sockets.values():
            outgoing.put_nowait(json.dumps(frame) if isinstance(frame, dict) else frame)

    async def _gateway(self, request):
        assert request.query["v"] == "10" and request.query["encoding"] == "json"
        socket, outgoing = web.WebSocketResponse(), asyncio.Queue()
        await socket.prepare(request)
        self._sockets[socket] = request.transport, outgoing
        writing = asyncio.create_task(self._write(socket, outgoing, request.query.get("compress")))
        outgoing.put_nowait(json.dumps({"op": 10, "d": {"heartbeat_interval": 41250}}))
        try:
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    self._on_frame(json.loads(message.data), outgoing, request.match_info["door"])
        finally:
            writing.cancel()
            del self._sockets[socket]
        return socket

    async def _write(self, socket, outgoing, compression):
        stream = zlib.compressobj()
        with suppress(ConnectionError):
            while isinstance(frame := await outgoing.get(), str):
                if self.silent:
                    continue
                if compression == "zlib-stream" and self.compresses:
                    packed = stream.compress(frame.encode()) + stream.flush(zlib.Z_SYNC_FLUSH)
                    await socket.send_bytes(packed)
                else:
                    await socket.send_str(frame)
            await asyncio.shield(socket.close(code=frame))

    def _on_frame(self, frame, outgoing, door):
        data = frame["d"]
        if frame["op"] == 1:
            outgoing.put_nowait(json.dumps({"op": 11}))
        elif data["token"] != self.token:
            outgoing.put_nowait(4004)
        elif frame["op"] == 2:
            self._identify(data["intents"], outgoing)
        elif door == "resume" and (session := self._sessions.get(data["session_id"])):
            session.outgoing = outgoing
            for missed in session.events[data["seq"] :]:
                outgoing.put_nowait(missed)
            self._emit(session, "RESUMED", {})
            self.resumes += 1
        else:
            outgoing.put_nowait(json.dumps({"op": 9, "d": False}))

    def _identify(self, intents, outgoing):
        self.identifies += 1
        self.sessions_left -= 1
        if intents & _CONTENT and not self.content_intent:
            outgoing.put_nowait(4014)
            return
        session_id = f"session{self.identifies}"
        session = self._sessions[session_id] = _Session(intents, outgoing=outgoing)
        ready = {
            "user": user(BOT, bot=True),
            "application": {"id": APPLICATION},
            "guilds": [{"id": GUILD, "unavailable": True}],
            "session_id": session_id,
            "resume_gateway_url": f"ws://127.0.0.1:{self.port}/resume",
        }
        self._emit(session, "READY", ready)
        if intents & _GUILDS:
            self._emit(session, "GUILD_CREATE", self.guild())

    def guild(self):
        listed = [
            {key: value for key, value in channel.items() if key != "guild_id"}
            | {"last_message_id": self.messages[chat][-1]["id"] if self.messages[chat] else None}
            for chat, channel in self.channels.items()
            if "guild_id" in channel
        ]
        return {
            "id": GUILD,
            "channels": [each for each in listed if each["type"] != 11],
            "threads": [each for each in listed if each["type"] == 11],
            "roles": [
                {"id": STAFF_ROLE, "name": "staff"},
                {"id": BOT_ROLE, "name": "tidebot", "tags": {"bot_id": BOT}},
            ],
        }

    # The REST API.

    def _guarded(self, handler):
        async def handle(request):
            call = f"{request.method} {request.path.removeprefix('/api/v10')}"
            self.calls.append(call)
            if "token" not in request.match_info:
                if request.headers.get("Authorization") != f"Bot {self.token}":
                    return _json({"code": 0, "message": "401: Unauthorized"}, 401)
                assert request.headers["User-Agent"].startswith("DiscordBot (")
            fault = next((each for each in self.faults if re.fullmatch(each.call, call)), None)
            if fault:
                self.faults.remove(fault)
                if not fault.after:
                    return await self._fail(fault, handler, request)
                await fault.after.wait()
            try:
                answer = await handler(request)
            except _Refusal as refusal:
                status, code, message = refusal.args
                return _json({"code": code, "message": message}, status)
            if isinstance(answer, web.Response):
                return answer
            return web.Response(status=204) if answer is None else _json(answer)

        return handle

    async def _fail(self, fault, handler, request):
        if fault.lands:
            await handler(request)
        if not fault.status:
            await asyncio.Event().wait()
        if fault.body is None:
            return web.Response(status=fault.status, text="<html>A proxy</html>")
        return _json(fault.body, fault.status, {"Via": "1.1 google"})

    def _chat(self, request):
        chat = request.match_info["chat"]
        if chat not in self.channels:
            raise _Refusal(404, 10003, "Unknown Channel")
        if chat in self.hidden:
            raise _Refusal(403, 50001, "Missing Access")
        return chat

    def _message(self, chat, message_id):
        for message in self.messages[chat]:
            if message["id"] == message_id:
                return message
        raise _Refusal(404, 10008, "Unknown Message")

    def _signed_afresh(self, found):
        return json.loads(re.sub(r"\?hm=\w+", f"?hm={self.signature}", json.dumps(found)))

    async def _me(self, request):
        return user(BOT, bot=True)

    async def _gateway_bot(self, request):
        limit = {"total": 1000, "remaining": self.sessions_left, "reset_after": 20}
        return {"url": self.settings()["gateway_url"], "shards": 1, "session_start_limit": limit}

    async def _get_channel(self, request):
        return self.channels[self._chat(request)]

    async def _typing(self, request):
        self._chat(request)

    async def _get_message(self, request):
        return self._signed_afresh(self._message(self._chat(request), request.match_info["id"]))

    async def _history(self, request):
        query, found = request.query, self.messages[self._chat(request)]
        limit = int(query.get("limit", 50))
        _valid(1 <= limit <= 100 and not ("before" in query and "after" in query))
        if "after" in query:
            found = [each for each in found if int(each["id"]) > int(query["after"])][:limit]
        if "before" in query:
            found = [each for each in found if int(each["id"]) < int(query["before"])]
        return self._signed_afresh(found[-limit:][::-1])

    async def _create(self, request):
        chat = self._chat(request)
        if self._limit_seconds:
            self._limited_until, self._limit_seconds = time.monotonic() + self._limit_seconds, 0
        if (wait := self._limited_until - time.monotonic()) > 0:
            self.refused += 1
            body = {"message": "You are being rate limited.", "retry_after": wait, "global": False}
            return _json(body, 429, {"Via": "1.1 google"})
        body, fields = await self._written(request)
        nonce = body.get("nonce")
        _valid(len(nonce or "") <= 25)
        if body.get("enforce_nonce") and nonce in self.nonces:
            return self._message(*self.nonces[nonce])
        self._notify(body)
        message = self.say(BOT, chat=chat, bot=True, **fields)
        self.nonces[nonce] = chat, message["id"]
        if not self.pace:
            return message
        self._limited_until = time.monotonic() + self.pace
        bucket = {"Bucket": "sends", "Limit": 1, "Remaining": 0, "Reset-After": self.pace + 0.005}
        return _json(message, headers={f"X-RateLimit-{k}": str(v) for k, v in bucket.items()})

    async def _edit(self, request):
        message = self._message(self._chat(request), request.match_info["id"])
        if message["author"]["id"] != BOT:
            raise _Refusal(403, 50005, "Cannot edit a message authored by another user")
        body, fields = await self._written(request)
        self._notify(body)
        self.update(message, **fields)
        return message

    async def _delete(self, request):
        chat = self._chat(request)
        self.messages[chat].remove(self._message(chat, request.match_info["id"]))

    async def _written(self, request):
        files = []
        if request.content_type == "multipart/form-data":
            form = await request.post()
            body = json.loads(form["payload_json"])
            for each in body["attachments"]:
                part = form[f"files[{each['id']}]"]
                with part.file as upload:
                    content = upload.read()
                if len(content) > 10 << 20:
                    raise _Refusal(413, 40005, "Request entity too large")
                files.append(self.upload(each["filename"], "application/octet-stream", content))
                if part.content_type.startswith("audio/"):
                    files[-1] |= {key: each.get(key) for key in ("duration_secs", "waveform")}
        else:
            body = await request.json()
        content = (body.get("content") or "").strip()
        if not content and not files:
            raise _Refusal(400, 50006, "Cannot send an empty message")
        if body.get("flags", 0) & VOICE_MESSAGE:
            _valid(not content and len(files) == 1 and files[0].get("duration_secs"))
        rows, buttons = body.get("components", []), buttons_of(body)
        _valid(units(content) <= 2000)
        _valid(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows))
        _valid(all(0 < len(b["label"]) <= 80 and len(b["custom_id"]) <= 100 for b in buttons))
        _valid(len({button["custom_id"] for button in buttons}) == len(buttons))
        fields = {key: body[key] for key in ("components", "flags") if key in body}
        return body, fields | {"content": content} | ({"attachments": files} if files else {})

    def _notify(self, body):
        """Neither escapes nor code stop a ping, and an edit inherits no restriction."""
        allowed = body.get("allowed_mentions", {"parse": ["everyone", "users", "roles"]})
        patterns = {"everyone": "@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}
        for kind in allowed.get("parse", ()):
            self.pings += re.findall(patterns[kind], body.get("content") or "")
        if not body.get("flags", 0) & 1 << 2:  # That flag suppresses embeds.
            self.previewed += re.findall(r"https?://\S+", body.get("content") or "")

    async def _get_commands(self, request):
        return self.commands

    async def _put_commands(self, request):
        commands = await request.json()
        _valid(len(commands) <= 100 and len({each["name"] for each in commands}) == len(commands))
        for part in (part for each in commands for part in (each, *each.get("options", ()))):
            _valid(re.fullmatch(r"[-\w]{1,32}", part["name"]) and part["name"].islower())
            _valid(1 <= len(part["description"]) <= 100)
            if part.get("autocomplete") is False:
                del part["autocomplete"]
        self.commands = [each | {"id": self.new_id(), "version": "1"} for each in commands]
        return self.commands

    async def _callback(self, request):
        interaction = self._interactions.get(tuple(request.match_info[k] for k in ("id", "token")))
        if not interaction or time.monotonic() - interaction.created > 3:
            raise _Refusal(404, 10062, "Unknown interaction")
        if interaction.answer:
            raise _Refusal(400, 40060, "Interaction has already been acknowledged.")
        body = await request.json()
        data = body.get("data", {})
        _valid(body["type"] in {2: (4, 5), 3: (4, 5, 6, 7), 4: (8,)}[interaction.type])
        _valid(body["type"] != 4 or 0 < units(data["content"]) <= 2000)
        choices = data.get("choices", ())
        _valid(len(choices) <= 25 and all(0 < len(each["name"]) <= 100 for each in choices))
        self._notify(data)
        interaction.answer = body

    async def _file(self, request):
        assert "Authorization" not in request.headers, "the token went to the file server"
        content = self.uploads.get(request.match_info["id"])
        if content is None or request.query["hm"] != self.signature:
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=content)


def buttons_of(message):
    return [button for row in message.get("components", ()) for button in row["components"]]
