"""The HTTP server's routes. Every request passes the `Guard` first."""

from importlib.metadata import version

from fastapi import FastAPI

from gateway.console import admin_routes, chat_routes, files
from gateway.gateway import Gateway
from gateway.http import api, health, hooks, login, status, terminal
from gateway.http.credentials import Credentials
from gateway.http.guard import Guard


def make_app(gateway: Gateway, credentials: Credentials) -> FastAPI:
    app = FastAPI(
        title="Tidegate",
        version=version("tidegate"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Those pages load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(Guard, gateway=gateway, credentials=credentials)
    app.include_router(login.routes(credentials))
    for module in (health, status, hooks, terminal, admin_routes, chat_routes):
        app.include_router(module.routes(gateway))
    api.add_to(app, gateway)
    files.add_to(app)
    return app
