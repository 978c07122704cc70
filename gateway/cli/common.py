"""What subcommands share."""

import sys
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
    went_well = uvloop.run(work)
    sys.stdout.flush()  # Now, since a reader such as `head` that has left is a fault at exit.
    if not went_well:
        raise typer.Exit(1)
