"""Damage, free space and replies that did not go out."""

import asyncio
import shutil
import time

from config.home import Home
from gateway.checks.findings import Finding, failure, ok, warning
from sessions.checking import database_faults, transcript_faults
from sessions.database import Database
from sessions.outbox import Outbox

MB = 1_000_000
LOW_SPACE, NO_SPACE = 1000 * MB, 50 * MB
LATE_S = 120
MOST_COUNTED = 1000
MOST_NAMED = 5


async def check_storage(home: Home, database: Database) -> list[Finding]:
    findings = [_free_space(home), *await asyncio.to_thread(_transcripts, home)]
    if faults := await asyncio.to_thread(database_faults, home):
        fix = "Stop the gateway, and use `tidegate restore`, or move the file away to start afresh."
        return [failure("storage", f"{home.database} is damaged: {faults[0]}", fix), *findings]
    whole = ok("storage", "The database passes its integrity check.")
    return [whole, *findings, await _undelivered(Outbox(database))]


def _free_space(home: Home) -> Finding:
    free = shutil.disk_usage(home.root).free
    text = f"{free // MB:,} MB are free."
    if free >= LOW_SPACE:
        return ok("storage", text)
    fix = f"Make room on the disk of {home.root}, or shorten `[retention]`."
    return (failure if free < NO_SPACE else warning)("storage", f"Only {text}", fix)


def _transcripts(home: Home) -> list[Finding]:
    every = list(transcript_faults(home))
    faulty = [f"{path} {fault}." for path, fault in every if fault]
    if len(faulty) > MOST_NAMED:
        faulty[MOST_NAMED:] = [f"{len(faulty) - MOST_NAMED} more transcripts have faults."]
    fix = "What cannot be read is skipped. Mend the file, or put back a copy from a backup."
    return [warning("storage", text, fix) for text in faulty] or [
        ok("storage", f"Every transcript can be read ({len(every):,}).")
    ]


async def _undelivered(outbox: Outbox) -> Finding:
    pieces = await outbox.undelivered(time.time() - LATE_S, MOST_COUNTED)
    if not pieces:
        return ok("replies", "None is undelivered.")
    newest = pieces[0]
    text = (
        f"Undelivered: {len(pieces)}. The newest, for {newest.address.channel} chat "
        f"{newest.address.chat}: {newest.error or 'it is still waiting.'}"
    )
    fix = "With the gateway running and that mended, retry them on the console's Health page."
    return warning("replies", text, fix)
