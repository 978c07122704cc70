"""The console's pages, scripts and styles, served as they are written."""

from pathlib import Path

from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")
FOR_LOGGING_IN = ("login.js", "style.css", "icon.svg")


def add_to(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/login", include_in_schema=False)
    async def login_page() -> FileResponse:
        return FileResponse(STATIC / "login.html")

    @app.get("/login/{name}", include_in_schema=False)
    async def login_file(name: str) -> FileResponse:
        if name not in FOR_LOGGING_IN:
            raise HTTPException(404)
        return FileResponse(STATIC / name)

    app.mount("/static", StaticFiles(directory=STATIC))
