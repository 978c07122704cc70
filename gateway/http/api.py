"""The routes for programs."""

from fastapi import FastAPI

from gateway.gateway import Gateway


def add_to(app: FastAPI, gateway: Gateway) -> None:
    pass
