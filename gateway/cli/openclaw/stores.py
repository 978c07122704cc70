"""Finds conversations in OpenClaw's two kinds of store: SQLite, and JSONL files with an index."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from gateway.cli.openclaw.json_reader import JsonNode, parse_json
from gateway.cli.openclaw.report import NotImportable
from gateway.cli.openclaw.source import AGENT_DATABASE, Source

MAX_TRANSCRIPT_BYTES = 500_000_000
MAX_EVENTS = 200_000
MAX_EVENT_BYTES = 16_000_000
MAX_COLD_BYTES = 64 << 20
"""OpenClaw itself makes no cold archive that unpacks to more."""
KNOWN_TRANSCRIPT_VERSION, KNOWN_COLD_VERSION = 4, 1
COLD_NAME = re.compile(r"[0-9a-f]{64}\.jsonl\.zst")
KINDS = {
    *("session", "message", "compaction", "reset", "branch_summary", "custom_message", "leaf"),
    *("custom", "model_change", "thinking_level_change", "label", "session_info"),
}
ROLES = {"user", "assistant", "toolResult", "custom", "hookMessage", "bashExecution"}


@dataclass(frozen=True)
class StoredSession:
    key: str
    id: str
    entry: JsonNode
    """This is the session's entry in OpenClaw's index."""
    is_current: bool
    read: Callable[[], list[JsonNode]]


def stored_sessions(source: Source, agent: str) -> list[StoredSession]:
    """Returns an agent's sessions, newest first.

    The first one that is imported into a chat becomes its current conversation.
    """
    folder = source.root / "agents" / agent
    found = {each.id: each for each in _in_database(source, folder / AGENT_DATABASE)}
    for each in _in_files(source, folder / "sessions", set(found)):
        found.setdefault(each.id, each)
    return sorted(
        found.values(),
        key=lambda each: (not each.is_current, -(each.entry["updatedAt"].number or 0)),
    )


def _in_database(source: Source, file: Path) -> Iterator[StoredSession]:
    windows: dict[str, list[str]] = {}
    for row in source.rows(file, "session_windows"):
        windows.setdefault(row["session_key"].text, []).append(row["session_id"].text)
    for row in source.rows(file, "session_nodes"):
        key, current = row["session_key"].text, row["current_session_id"].text
        entry = JsonNode(source.parsed(row["entry_json"].value, f"the settings of {key}").value)
        for session in dict.fromkeys([current, *windows.pop(key, ())]):
            read = partial(_read_rows, source, file, session, key)
            yield StoredSession(key, session, entry, session == current, read)
    for key in windows:
        source.report.leave(f"the conversation {key}", "OpenClaw's index no longer has it")
    for row in source.rows(file, "session_transcript_archives"):
        name = f"an archived conversation of {row['session_key'].text}"
        source.report.leave(name, f"it was {row['reason'].text} in OpenClaw")


def _read_rows(source: Source, file: Path, session: str, key: str) -> list[JsonNode]:
    rows, size = list[JsonNode](), 0
    for row in _stored_rows(source, file, session, key):
        size += _size(row["event_json"].value) + _size(row["event_zstd"].value)
        _check_limits(len(rows) + 1, size)
        rows.append(row)
    rows.sort(key=lambda row: row["seq"].number or 0)
    contents = (
        row["event_json"].value or _unpacked(row["event_zstd"].value, MAX_EVENT_BYTES)
        for row in rows
    )
    return _events(source, key, contents)


def _stored_rows(source: Source, file: Path, session: str, key: str) -> Iterator[JsonNode]:
    yield from source.each_row(file, "transcript_events", session_id=session)
    for archive in source.each_row(file, "session_transcript_cold_archives", session_id=session):
        yield from _cold_rows(source, file.parent.with_name("sessions") / "cold", archive, key)


def _cold_rows(source: Source, folder: Path, archive: JsonNode, key: str) -> Iterator[JsonNode]:
    """Returns the rows that OpenClaw moved out of its table of events, as they had grown old.

    They are in a file, or after a backup in the archive's own row.
    """
    name, packed = archive["archive_name"].text, archive["archive_blob"].value
    if not isinstance(packed, bytes):
        if not COLD_NAME.fullmatch(name):
            raise NotImportable("its cold archive has no valid name")
        try:
            packed = source.read(folder / name, MAX_COLD_BYTES)
        except NotImportable as reason:
            raise NotImportable(f"it is in {source.name(folder / name)}, and {reason}") from None
    if hashlib.sha256(packed).hexdigest() != archive["archive_sha256"].text:
        raise NotImportable(f"its cold archive {name} is damaged. Restore that from a backup")
    if not (lines := _unpacked(packed, MAX_COLD_BYTES)):
        most = f"{MAX_COLD_BYTES >> 20} MiB"
        raise NotImportable(f"its cold archive {name} does not unpack, or not within {most}")
    records = (JsonNode(parse_json(line)) for line in io.BytesIO(lines))
    version = next(records)["version"].number
    source.check_version(f"the cold archive of {key}", version, KNOWN_COLD_VERSION)
    # The other kinds of record are indexes of the events.
    return (record["row"] for record in records if record["kind"].text == "event")


def _unpacked(packed: object, most: int) -> bytes | None:
    """Returns the content, or None if it is damaged or longer than `most`."""
    from zstandard import ZstdDecompressor, ZstdError

    if isinstance(packed, bytes):
        with suppress(ZstdError):
            content = ZstdDecompressor().stream_reader(packed).read(most + 1)
            return content if len(content) <= most else None
    return None


def _in_files(source: Source, folder: Path, migrated: set[str]) -> Iterator[StoredSession]:
    files = {path.name: path for path in source.children(folder) if ".jsonl" in path.name}
    unused = set(files)
    for key, node in source.json(folder / "sessions.json", MAX_TRANSCRIPT_BYTES).items():
        entry = JsonNode(node.value)
        session = entry["sessionId"].text
        # The path is from the machine that wrote it, so only the file's name is used.
        names = [PureWindowsPath(entry["sessionFile"].text).name, f"{session}.jsonl"]
        names.append(f"{session}-topic-{key.rpartition(':')[2]}.jsonl")
        if name := next((each for each in names if each in files), None):
            unused.discard(name)
            read = partial(_read_file, source, files[name], key)
            yield StoredSession(key, session or name, entry, True, read)
        elif session not in migrated:
            source.report.leave(f"the conversation {key}", "its transcript is missing")
    for name in sorted(unused):
        if name.partition(".")[0].partition("-topic-")[0] not in migrated:
            reason = "it was closed, and OpenClaw's index no longer says whose it is"
            source.report.leave(source.name(files[name]), reason)
    source.used.update(files.values())


def _read_file(source: Source, path: Path, key: str) -> list[JsonNode]:
    lines = io.BytesIO(source.read(path, MAX_TRANSCRIPT_BYTES))
    return _events(source, key, (line for line in lines if line.strip()))


def _events(source: Source, key: str, contents: Iterable[object]) -> list[JsonNode]:
    """Parses a transcript's events.

    A damaged event is kept as a blank, since the speaker may have changed in it.
    """
    events, size = list[JsonNode](), 0
    for content in contents:
        size += _size(content)
        _check_limits(len(events) + 1, size)
        try:
            value = parse_json(content)
        except NotImportable:
            value = None
        events.append(JsonNode(value if isinstance(value, dict) else None))
    if events and events[0]["type"].text == "session":
        version = events[0]["version"].number
        source.check_version(f"the conversation {key}", version, KNOWN_TRANSCRIPT_VERSION)
    if damaged := sum(not event.given for event in events):
        source.report.leave(f"{damaged} of the entries of {key}", "damaged")
    if unknown := sum(event.given and not _is_known(event) for event in events):
        source.report.leave(f"{unknown} of the entries of {key}", "of an unknown kind")
    return events


def _size(content: object) -> int:
    return len(content) if isinstance(content, str | bytes) else 0


def _check_limits(events: int, size: int) -> None:
    if events > MAX_EVENTS or size > MAX_TRANSCRIPT_BYTES:
        most = f"{MAX_EVENTS:,} entries or {MAX_TRANSCRIPT_BYTES // 1_000_000} MB"
        raise NotImportable(f"it has over {most}")


def _is_known(event: JsonNode) -> bool:
    kind = event["type"].text
    return event["message"]["role"].text in ROLES if kind == "message" else kind in KINDS
