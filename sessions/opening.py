"""Opens the database and the transcripts, wherever `[storage]` puts them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from config.errors import SetupError
from config.home import Home
from config.loading import load_storage
from config.owner_settings import StorageSettings
from sessions.database import Database
from sessions.folder_shelf import FolderShelf
from sessions.sqlite import SqliteDatabase
from sessions.store import SessionStore


@asynccontextmanager
async def open_database(
    home: Home, settings: StorageSettings | None = None
) -> AsyncIterator[Database]:
    """Safe beside a running daemon. Without `settings`, those of the home's config hold."""
    database: Database
    if url := (settings or load_storage(home)).url:
        from sessions.postgres.database import PostgresDatabase

        if home.database.exists():
            raise SetupError(
                f"`storage.url` is set, but {home.database} still holds this home's own data. "
                "Move it into PostgreSQL with `tidegate migrate`, or move the file away."
            )
        database = await PostgresDatabase.open(url.get_secret_value())
    else:
        database = await SqliteDatabase.open(home.database)
    async with aclosing(database):
        yield database


async def open_sessions(home: Home, database: Database, *, to_write: bool) -> SessionStore:
    if isinstance(database, SqliteDatabase):
        folder = home.root / "sessions"
        return SessionStore(await FolderShelf.open(folder, database.outage, to_write=to_write))
    from sessions.postgres.shelf import TableShelf

    return SessionStore(TableShelf(database))
