"""`tidegate import`."""

from pathlib import Path
from typing import Annotated

import typer
import uvloop

from config.home import Home

app = typer.Typer()
sources = typer.Typer(help="Move in from another gateway.")
app.add_typer(sources, name="import", no_args_is_help=True)


@sources.command()
def openclaw(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Such as ~/.openclaw.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would happen, and write nothing.")
    ] = False,
    also: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Something outside DIR that may be read too."),
    ] = None,
) -> None:
    """Carry over OpenClaw's settings, keys, conversations, memory, skills and jobs."""
    from gateway.importing.openclaw import import_openclaw

    home = Home.from_environment()
    report = uvloop.run(import_openclaw(home, folder, also or (), dry_run=dry_run))
    print(*report.lines(dry_run=dry_run), sep="\n")
