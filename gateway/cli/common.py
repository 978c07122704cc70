"""What subcommands share."""

from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer
import uvloop

ConfigOption = Annotated[
    Path | None, typer.Option("--config", help="Instead of config.toml in TIDEGATE_HOME.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def complete(work: Coroutine[Any, Any, bool]) -> None:
    """Run it, and exit with a failure unless it says that all went well."""
    if not uvloop.run(work):
        raise typer.Exit(1)
