"""The routes behind the owner's pages."""

from fastapi import APIRouter
from pydantic import BaseModel

from gateway.console.admin import agents, health, jobs, sessions, spend, turns
from gateway.gateway import Gateway


class Refusal(BaseModel):
    detail: str
    """The cause and the fix."""


def routes(gateway: Gateway) -> APIRouter:
    router = APIRouter(
        prefix="/api", responses={code: {"model": Refusal} for code in (400, 404, 409)}
    )
    for module in (sessions, turns, spend, health, jobs, agents):
        router.include_router(module.routes(gateway))
    return router
