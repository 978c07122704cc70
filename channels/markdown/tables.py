"""Tables for platforms that have none."""

import unicodedata
from collections.abc import Container, Sequence

from channels.markdown.runs import Mark, Run, link_of, plain_text, text_of

MAX_GRID_WIDTH = 72
"""Wider lines wrap on any screen, and then padding only gets in the way."""
MAX_LABEL_LENGTH = 40
MAX_GROWTH = 10
"""How many times its own size a table may gain from repeating its labels."""

Row = Sequence[Sequence[Run]]


def table_runs(rows: Sequence[Row], flush_right: Container[int]) -> list[Run]:
    """A monospace grid if that is readable, and otherwise wrapping text. Row 0 is the header."""
    texts = [[text_of(cell) for cell in row] for row in rows]
    widths = [1] * max(map(len, texts))
    for row in texts:
        for column, text in enumerate(row):
            widths[column] = max(widths[column], _width(text))
    has_links = any(link_of(run.marks) for row in rows for cell in row for run in cell)
    if not has_links and sum(widths) + 3 * (len(widths) - 1) <= MAX_GRID_WIDTH:
        return [Run(_grid(texts, widths, flush_right), (Mark("block"),))]
    if _suits_records(rows):
        return _records(rows[0], rows[1:])
    return _joined([_joined(row, " | ") for row in rows], "\n")


def _grid(texts: list[list[str]], widths: list[int], flush_right: Container[int]) -> str:
    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - _width(text))
        return padding + text if column in flush_right else text + padding

    lines = [" | ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in texts]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join(lines)


def _suits_records(rows: Sequence[Row]) -> bool:
    header, *body = rows
    sizes = [sum(len(plain_text(cell)) + 1 for cell in row) for row in rows]
    return (
        bool(body)
        and all(len(row) == len(header) for row in body)
        and all(0 < len(text_of(label)) <= MAX_LABEL_LENGTH for label in header)
        and sizes[0] * len(body) <= MAX_GROWTH * sum(sizes)
    )


def _records(header: Row, body: Sequence[Row]) -> list[Run]:
    """Each row as a paragraph of "label: value" lines."""
    records = [
        _joined([_joined(pair, ": ") for pair in zip(header, row, strict=True)], "\n")
        for row in body
    ]
    return _joined(records, "\n\n")


def _joined(parts: Sequence[Sequence[Run]], separator: str) -> list[Run]:
    return [run for part in parts for run in (Run(separator), *part)][1:]


def _width(text: str) -> int:
    """In monospace columns."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
