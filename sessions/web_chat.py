"""What the web chat shows."""

from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class WebChat:
    database: Database
