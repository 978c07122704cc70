"""Copies tables into PostgreSQL a row at a time, and reads them back. Every call here blocks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg

from config.errors import SetupError
from sessions.postgres.home_tables import Table, quoted
from sessions.postgres.values import storable

Target = psycopg.Connection[Any]


@dataclass
class Tally:
    """It does not depend on the order of the rows."""

    rows: int = 0
    checksum: int = 0

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any]]) -> "Tally":
        tally = cls()
        for row in rows:
            tally.add(row)
        return tally

    def add(self, row: Sequence[Any]) -> None:
        digest = hashlib.sha256()
        for value in row:
            raw = value if isinstance(value, bytes) else repr(value).encode()
            digest.update(b"%d %b" % (len(raw), raw))
        self.rows += 1
        self.checksum += int.from_bytes(digest.digest())


def copy_table(target: Target, table: Table) -> Tally:
    name, columns = quoted(table.name), ", ".join(map(quoted, table.columns))
    rows, sent = storable_rows(target, table), Tally()
    with target.cursor() as cursor:
        with cursor.copy(f"COPY {name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
                sent.add(row)
        stored = Tally.of(cursor.stream(f"SELECT {columns} FROM {name}", binary=True))
    if stored != sent:
        raise SetupError(
            f"`{table.name}` did not read back as it was written ({sent.rows:,} rows sent, "
            f"{stored.rows:,} found), so nothing was moved. Give a new, empty database."
        )
    _continue_numbering(target, table)
    return sent


def storable_rows(target: Target, table: Table) -> Iterator[Sequence[Any]]:
    types = dict(
        target.execute(
            "SELECT attname, atttypid::regtype::text FROM pg_attribute"
            " WHERE attrelid = to_regclass(%s)",
            [quoted(table.name)],
        ).fetchall()
    )
    if unknown := [column for column in table.columns if column not in types]:
        raise SetupError(
            f"PostgreSQL has no place for `{table.name}.{unknown[0]}`, so nothing was moved. "
            "If it is not Tidegate's own, take it out of state.db."
        )
    kinds = [types[column] for column in table.columns]
    return (list(map(_as_kind, row, kinds)) for row in table.rows())


def _as_kind(value: object, kind: str) -> object:
    """A column of SQLite's takes any type, and its text any character."""
    if kind == "bytea":
        return value.encode() if isinstance(value, str) else value
    if kind == "text" and isinstance(value, bytes):
        value = value.decode()
    if kind == "double precision" and isinstance(value, int):
        return float(value)
    return storable(value)


def _continue_numbering(target: Target, table: Table) -> None:
    name = quoted(table.name)
    query = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attidentity != ''"
    for (column,) in target.execute(query, [name]).fetchall():
        target.execute(
            "SELECT setval(pg_get_serial_sequence(%s, %s),"
            f" greatest(max({quoted(column)}), %s) + 1, FALSE) FROM {name}",
            [name, column, table.highest_number],
        )
