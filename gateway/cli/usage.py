"""Prints what model calls have cost, for `tidegate usage`."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from agents.spending.caps import Caps
from agents.spending.money import NANOS_PER_DOLLAR, cost_in_words
from config.home import Home
from gateway.access.people import People
from gateway.app.settings import load
from gateway.cli.common import print_json
from sessions.db.opening import open_database
from sessions.stores.directory import Directory
from sessions.stores.ledger import Dimension, Ledger, Total
from sessions.stores.pairing import Pairing


async def show_usage(home: Home, by: Sequence[Dimension], days: int | None, as_json: bool) -> bool:
    home.prepare()
    caps = Caps(settings := load(home, home.named_config))
    today = caps.day(time.time())
    since = today - timedelta(days=days - 1) if days else today.replace(day=1)
    overall = caps.overall(today)
    async with open_database(home) as database:
        await (directory := Directory(database)).load()
        ledger = Ledger(database, name_of=People(settings, Pairing(database), directory).name_of)
        rows, whole = await ledger.totals(by, since), await ledger.totals((), since)
        spent = await ledger.spent(overall)

    if as_json:
        report = {"since": since, "rows": [_as_json(by, row) for row in rows]}
        print_json(report)
        return True
    if whole:
        heading = [*by, "calls", "tokens in", "cached", "tokens out", "cost"]
        lines = [[*row.names, *_figures(row)] for row in rows]
        _print_table([heading, *lines, ["total", *[""] * (len(by) - 1), *_figures(whole[0])]])
    else:
        print(f"No model has been called since {since}.")
    for cap, amount in zip(overall, spent, strict=True):
        if amount or not cap.in_tokens:
            print(f"{cap.setting}: {cap.in_words(amount)} of {cap.in_words(cap.amount)} is spent")
    return True


def _figures(total: Total) -> list[str]:
    counts = (total.calls, total.input, total.cached, total.output)
    return [*(f"{count:,}" for count in counts), cost_in_words(total)]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _as_json(by: Sequence[Dimension], total: Total) -> dict[str, Any]:
    fields = asdict(total)
    cost = None if total.unpriced == total.calls else total.cost / NANOS_PER_DOLLAR
    return dict(zip(by, fields.pop("names"), strict=True)) | fields | {"cost": cost}
