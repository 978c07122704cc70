"""The sessions, by when each was last used."""

from dataclasses import dataclass

from sessions.database import Database
from sessions.store import SessionStore


@dataclass(frozen=True)
class Listing:
    database: Database
    sessions: SessionStore
