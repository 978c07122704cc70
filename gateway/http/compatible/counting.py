"""Refuses a body that would take many times its size in memory once it is parsed."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from gateway.http.errors import Refusal

MOST_VALUES = 1_000_000
"""Marks within strings count too, but no model's window holds that many."""


class CountingRoute(APIRoute):
    """A dependency would be too late: FastAPI parses the body first."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def count_and_handle(request: Request) -> Response:
            body = await request.body()
            if sum(map(body.count, b",[{")) > MOST_VALUES:
                problem = f"The body has over {MOST_VALUES} commas and opening brackets."
                raise Refusal(413, f"{problem} Send less at once.")
            return await handle(request)

        return count_and_handle
