"""The routes behind the console's chat."""

import mimetypes
import uuid
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from config.settings import TERMINAL_USER, WEB
from config.values import Name
from gateway.attachments import MOST_FILES
from gateway.console.chat_view import ChatMessage, ChatNews, ChatView
from gateway.gateway import Gateway
from sessions.envelope import Address, Attachment, File, Incoming
from sessions.web_chat import StoredFile, WebChatTitle, WebMessage

ANY_FILE = "application/octet-stream"
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Only these are shown in the page. SVG and HTML could carry scripts."""

Place = Annotated[int, Field(ge=0, lt=2**62)]


class Said(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Name = Field(description="Chosen by the sender. A message that is sent again runs once.")
    text: str = Field("", max_length=200_000)
    files: list[Name] = Field([], max_length=MOST_FILES)


def routes(gateway: Gateway) -> APIRouter:
    router, stored = APIRouter(prefix="/api/web", tags=["web chat"]), gateway.storage.web_chat

    @router.get("/chats")
    async def list_chats() -> list[WebChatTitle]:
        return await stored.titles()

    @router.get("/chats/{chat}")
    async def follow(chat: Name, after: Place | None = None, seen: Place | None = None) -> ChatNews:
        """The chat's state and new messages. Waits up to 20 s for a version other than `seen`."""
        if gateway.wiring.chats.web.stopped:
            raise HTTPException(503, "Tidegate is stopping.")
        return await ChatView(gateway, chat).news(after, seen)

    @router.get("/chats/{chat}/messages")
    async def earlier(chat: Name, before: Place) -> list[ChatMessage]:
        return await ChatView(gateway, chat).before(before)

    @router.post("/chats/{chat}/messages", status_code=204)
    async def say(chat: Name, said: Said) -> None:
        """Once this has answered, the message is on disk."""
        if not (said.text.strip() or said.files):
            raise HTTPException(400, "The message is empty. Send text or a file.")
        files = tuple([await uploaded(chat, file_id) for file_id in said.files])
        message = Incoming(
            f"{WEB}:{chat}:{said.id}",
            Address(WEB, chat),
            TERMINAL_USER,
            said.text,
            "the owner",
            attachments=tuple(map(_attachment, files)),
        )
        await gateway.started.wait()
        shown = WebMessage(message.id, gateway.clock(), "question", said.text, files=files)
        await stored.add(chat, shown)
        await gateway.intake.accept([message])
        gateway.wiring.chats.web.changed.ring()

    async def uploaded(chat: str, file_id: str) -> StoredFile:
        if not (file := await stored.about_file(chat, file_id)):
            raise HTTPException(404, "That file is not among this chat's. Attach it again.")
        return file

    @router.post("/files")
    async def upload(
        chat: Name, name: Annotated[str, Query(min_length=1, max_length=255)], request: Request
    ) -> StoredFile:
        """The body is the file's content."""
        megabytes, content = gateway.wiring.settings.media.max_file_mb, bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > megabytes * 1e6:
                too_large = f"The file is over `media.max_file_mb`, which is {megabytes:g} MB."
                raise HTTPException(413, f"{too_large} Send a smaller one.")
        file = File(name, bytes(content))
        return await stored.keep_file(chat, uuid.uuid4().hex, file, gateway.clock())

    @router.get("/files/{file_id}", response_class=Response)
    async def download(file_id: Name) -> Response:
        if not (file := await stored.file(file_id)):
            raise HTTPException(404, "That file is no longer kept.")
        media_type = _media_type(file.name)
        if media_type in PICTURES:
            return Response(file.content, media_type=media_type)
        saved_as = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
        return Response(file.content, 200, {"Content-Disposition": saved_as}, ANY_FILE)

    return router


def _attachment(file: StoredFile) -> Attachment:
    media_type = _media_type(file.name)
    kind = "photo" if media_type in PICTURES else "file"
    return Attachment(kind, file.id, file.name, media_type, file.size)


def _media_type(name: str) -> str:
    suffix = f".{name.rpartition('.')[2].lower()}"
    return {".webp": "image/webp"}.get(suffix) or mimetypes.types_map.get(suffix, ANY_FILE)
