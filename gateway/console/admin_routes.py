"""The console's admin routes."""

from fastapi import APIRouter

from gateway.gateway import Gateway


def routes(gateway: Gateway) -> APIRouter:
    return APIRouter()
