"""The routes for programs, and the OpenAPI document that describes all routes."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse

from gateway.gateway import Gateway
from gateway.http import errors, turns
from gateway.http.compatible import routes as compatible

NEED_NO_TOKEN = ("/healthz", "/readyz", "/login", "/hooks/channels/{name}")
BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "`server.token`, or for a hook its own.",
}


def add_to(app: FastAPI, gateway: Gateway) -> None:
    errors.add_to(app)
    app.include_router(compatible.routes(gateway))
    app.include_router(turns.routes(gateway))

    @app.get("/metrics", tags=["health"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        from gateway.telemetry import exposition

        return Response(await exposition.scrape(gateway), media_type=exposition.CONTENT_TYPE)

    def document() -> dict[str, Any]:
        return _with_the_guard(FastAPI.openapi(app))

    app.openapi = document  # type: ignore[method-assign]


def _with_the_guard(document: dict[str, Any]) -> dict[str, Any]:
    """It stands before the routes, so FastAPI does not know of it."""
    document["components"]["securitySchemes"] = {"bearer": BEARER}
    document["security"] = [{"bearer": []}]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path in NEED_NO_TOKEN:
                operation["security"] = []
            else:
                operation["responses"]["401"] = {"description": "The token is missing or wrong."}
    return document
