"""python-telegram-bot's way to the network, on aiohttp."""

import io
import json
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson
from telegram.request import BaseRequest, RequestData

from channels.files import read_within
from channels.telegram.connection import CallFailed, Connector, network_failure
from channels.telegram.timing import Timing
from config.network import proxy_for
from config.secrets import MASK
from config.settings import ChannelSettings


class Transport(BaseRequest):
    """Takes paths such as "/getMe", and alone knows the token and the webhook's secret.

    The SDK writes what it is given into logs and exceptions, so it is never given those.
    """

    def __init__(self, settings: ChannelSettings, timing: Timing, connections: int) -> None:
        token = settings.token.get_secret_value()
        self._settings = settings
        self._base_url = f"{settings.api_url}/bot{quote(token, safe=':')}"
        self._file_url = f"{settings.api_url}/file/bot{quote(token, safe=':')}"
        self._timing = timing
        self._connections = connections
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    @property
    def read_timeout(self) -> float:
        return self._timing.answer

    async def initialize(self) -> None:
        self._closed = False

    async def shutdown(self) -> None:
        session, self._session, self._closed = self._session, None, True
        if session:
            await session.close()

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        body = decode(payload)
        if "result" not in body:
            raise CallFailed("the answer was not the Bot API's; check api_url")
        return body

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        answer = read_timeout if isinstance(read_timeout, int | float) else self._timing.answer
        connect = self._timing.connect
        body: aiohttp.FormData | aiohttp.BytesPayload
        if request_data and request_data.contains_files:
            body, answer = _form(request_data), self._timing.transfer
        else:
            parameters: dict[str, Any] = request_data.parameters if request_data else {}
            if url == "/setWebhook" and (secret := self._settings.webhook_secret):
                parameters["secret_token"] = secret.get_secret_value()
            body = aiohttp.BytesPayload(orjson.dumps(parameters), content_type="application/json")
        try:
            # aiohttp repeats only idempotent methods by itself, and a POST when redirected.
            async with self._open_session().post(
                self._base_url + url,
                data=body,
                timeout=aiohttp.ClientTimeout(connect + answer, connect=connect, sock_read=answer),
                allow_redirects=False,
            ) as response:
                payload = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = network_failure(error)
        else:
            if response.status == 200:
                return response.status, payload
            failure = self._refusal(response, payload)
        # Raised out here because aiohttp's errors hold the URL, and so must not be chained.
        raise failure

    async def download(self, path: str, limit: int) -> bytes:
        """`path` is from getFile, after a slash. It is only ever asked of the Bot API's host."""
        timing = self._timing
        timeout = aiohttp.ClientTimeout(
            timing.transfer, connect=timing.connect, sock_read=timing.answer
        )
        try:
            async with self._open_session().get(
                self._file_url + quote(path), timeout=timeout, allow_redirects=False
            ) as response:
                if response.status == 200:
                    return await read_within(limit, response)
                failure = self._refusal(response, await response.content.read(4096))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = network_failure(error)
        raise failure

    def _open_session(self) -> aiohttp.ClientSession:
        if self._closed:
            raise CallFailed("the channel is closed", sent=False)
        if self._session is None:
            proxy = proxy_for(self._settings.api_url)
            self._session = aiohttp.ClientSession(
                connector=Connector(limit=self._connections, keepalive_timeout=self._timing.idle),
                headers={"User-Agent": self.USER_AGENT},
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=proxy,
            )
        return self._session

    def _refusal(self, response: aiohttp.ClientResponse, payload: bytes) -> CallFailed:
        body = decode(payload)
        description = quotable(str(body.get("description") or "no description"), self._settings)
        reason = f"HTTP {response.status}, {description}"
        match body:
            case {"parameters": {"migrate_to_chat_id": int(chat)}}:
                return CallFailed(reason, status=response.status, moved_to=chat)
            case {"parameters": {"retry_after": int(seconds) | float(seconds)}}:
                retry_after: float | None = seconds
            case _:
                header = response.headers.get("Retry-After", "")
                retry_after = float(header) if header.isdecimal() else None
        return CallFailed(reason, status=response.status, retry_after=retry_after)


def quotable(words: str, settings: ChannelSettings) -> str:
    """The server's words, short and without secrets."""
    token = settings.token.get_secret_value()
    secret = token.partition(":")[2] or token
    hook_secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    for each in filter(None, (secret, quote(secret, safe=":"), hook_secret)):
        words = words.replace(each, MASK)
    return words[:200]


def _form(request_data: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in request_data.multipart_data.items():
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=name, content_type=media_type)
    return form


def decode(payload: bytes) -> dict[str, Any]:
    """Empty unless it is a JSON object."""
    try:
        body = orjson.loads(payload)
    except orjson.JSONDecodeError:
        # orjson refuses a whole batch for one lone surrogate or bad byte in it.
        try:
            body = json.loads(payload.decode(errors="replace"))
        except ValueError:
            return {}
    return body if isinstance(body, dict) else {}
