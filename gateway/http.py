"""The HTTP routes."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from channels.contract import WebRequest
from config.values import Name
from gateway.gateway import Gateway
from gateway.schedules.hooks import LARGEST_PAYLOAD, TooManyCalls

LARGEST_BODY = 1_000_000


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Annotated[str, Field(pattern=r"\S")]
    chat: Name = "main"


def make_app(gateway: Gateway, tokens: Sequence[str]) -> FastAPI:
    async def require_token(request: Request) -> None:
        given = _bearer(request).encode()
        if not any(secrets.compare_digest(given, token.encode()) for token in tokens):
            raise _unauthorised("the server's")

    app = FastAPI(title="Tidegate", openapi_url=None)
    private = APIRouter(dependencies=[Depends(require_token)])

    @app.get("/healthz")
    async def alive() -> dict[str, Any]:
        return _health(gateway)

    @app.get("/readyz")
    async def ready(response: Response) -> dict[str, Any]:
        health = _health(gateway)
        response.status_code = 200 if health["status"] == "ok" else 503
        return health

    @app.post("/hooks/channels/{name}")
    async def webhook(name: str, request: Request) -> Response:
        """It takes no token: the channel checks its platform's secret or signature."""
        body = await _bounded_body(request)
        answer = await gateway.webhook(name, WebRequest(dict(request.headers), body))
        return Response(answer.body, answer.status, media_type=answer.content_type)

    @app.post("/hooks/{name}", status_code=202)
    async def hook(name: str, request: Request) -> dict[str, str]:
        if not gateway.hooks.admits(name, _bearer(request)):
            raise _unauthorised("this hook's")
        if not (key := request.headers.get("idempotency-key", "").strip()):
            detail = "Send an `Idempotency-Key` header: new for each event, the same for a retry."
            raise HTTPException(400, detail)
        if not gateway.started.is_set():
            raise HTTPException(503, "It is starting. Try again.", headers={"Retry-After": "5"})
        body = await _bounded_body(request, LARGEST_PAYLOAD)
        try:
            is_new = await gateway.hooks.receive(name, key, body)
        except TooManyCalls as refusal:
            wait = {"Retry-After": str(refusal.retry_after)}
            raise HTTPException(429, str(refusal), headers=wait) from None
        return {"status": "accepted" if is_new else "duplicate"}

    @private.post("/api/chat")
    async def chat(request: Request) -> StreamingResponse:
        # Read here rather than by FastAPI, which would take in any size before the token check.
        try:
            body = ChatRequest.model_validate_json(await _bounded_body(request))
        except ValidationError as error:
            raise HTTPException(422, error.errors(include_input=False, include_url=False)) from None

        async def lines() -> AsyncIterator[bytes]:
            async with aclosing(gateway.converse(body.chat, body.text)) as updates:
                async for update in updates:
                    yield orjson.dumps(update, option=orjson.OPT_APPEND_NEWLINE)

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    app.include_router(private)
    return app


def _health(gateway: Gateway) -> dict[str, Any]:
    channels = gateway.health()
    status = "ok" if all(health.ok for health in channels.values()) else "degraded"
    return {"status": status if gateway.started.is_set() else "starting", "channels": channels}


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _unauthorised(whose: str) -> HTTPException:
    detail = f"Send {whose} token as `Authorization: Bearer TOKEN`."
    return HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})


async def _bounded_body(request: Request, most: int = LARGEST_BODY) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise HTTPException(413, f"The body is over {most} bytes. Send less at once.")
    return bytes(body)
