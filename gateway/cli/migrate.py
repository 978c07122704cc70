"""`tidegate migrate`."""

import typer

from config.errors import SetupError
from config.home import Home
from config.loading import load
from gateway.cli.common import ConfigOption
from sessions.lock import lock_home

app = typer.Typer()


@app.command()
def migrate(config: ConfigOption = None) -> None:
    """Move this home's data into the PostgreSQL of storage.url. The gateway must be stopped."""
    home = Home.from_environment()
    if (url := load(home, config).storage.url) is None:
        raise SetupError(
            "There is nowhere to move to. Set `storage.url` or TIDEGATE_STORAGE__URL to an empty "
            "database, as postgresql://USER:PASSWORD@HOST/DATABASE."
        )
    from sessions.postgres.migrating import move_home

    with lock_home(home):
        moved = move_home(home, url.get_secret_value())
    rows = sum(count for table, count in moved.rows.items() if not table.startswith("transcript"))
    print(
        f"PostgreSQL now holds this home: {moved.rows['transcripts']:,} transcripts and {rows:,} "
        "rows, checked against the originals. The nodes can start.\n"
        "workspaces/, memory/ and agents/ stay here, and every node needs the same ones.\n"
        f"The old files are in {moved.aside}. Delete that once all is well: it still holds "
        "whatever people later ask to have forgotten."
    )
