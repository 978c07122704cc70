"""The two health checks. They need no token."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from channels.contract import Health
from gateway.gateway import Gateway


class Condition(BaseModel):
    status: Literal["ok", "degraded", "starting"]
    channels: dict[str, Health]
    storage: Health


def routes(gateway: Gateway) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def alive() -> Condition:
        channels, outage = gateway.health(), gateway.storage.outage.reason
        storage = Health(not outage, outage or "ready")
        if not gateway.started.is_set():
            return Condition(status="starting", channels=channels, storage=storage)
        is_well = all(health.ok for health in (storage, *channels.values()))
        return Condition(status="ok" if is_well else "degraded", channels=channels, storage=storage)

    @router.get("/readyz")
    async def ready(response: Response) -> Condition:
        condition = await alive()
        response.status_code = 200 if condition.status == "ok" else 503
        return condition

    return router
