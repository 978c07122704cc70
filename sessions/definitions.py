"""The agents that owners have defined or changed at run time."""

from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class Definitions:
    database: Database
