"""Each limit on a size or a depth holds exactly, and refusing far more costs little."""

import gzip
import json
import sqlite3
import struct
import tarfile
import zlib
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import pytest
import zstandard
from PIL import Image

from agents.definitions import skills
from agents.definitions.skill_archives import skill_in_archive
from agents.media.extractors import image, office
from agents.media.result import Unreadable
from agents.memory.files import lines_of
from agents.models.text_tool_calls.calls import UNREADABLE
from agents.models.text_tool_calls.scanner import Scanner
from agents.providers.errors import ModelError
from agents.providers.openai_chat_answer import ChatAnswer
from agents.providers.response_events import ResponseEvents
from agents.tools.builtin.schedule import JobRequest
from agents.tools.errors import ToolError
from agents.tools.web.request import checked_url
from channels.discord.descriptions import component_words
from channels.kit.mail.headers import read_headers
from channels.kit.mail.parsing import parse_mail
from channels.kit.mail.query import read_query
from channels.kit.mail.server import MailError
from channels.markdown.parser import tokens
from channels.slack.blocks import typed_text
from channels.telegram.rich_messages import read_rich
from config.errors import SetupError
from config.loading.sources import read_config, read_env_files
from config.nesting import is_too_deep
from config.sse import EventParser
from gateway.cli.openclaw.installation import read_installation
from gateway.cli.openclaw.report import NotImportable, Report
from gateway.cli.openclaw.source import Source
from gateway.cli.openclaw.stores import stored_sessions
from gateway.features.schedules.time_parsing import read_when
from sessions.search.words import parse_query
from tests.agents.media.samples import members_of, opendocument_of, saved, xlsx_of, zipped
from tests.limits.parsers import in_chunks
from tests.limits.trials import MB, MIB, Limits, file_of, stream_of

pytestmark = pytest.mark.slow

SKILL = "---\ndescription: Tides\n---\n"


LIMITS = Limits()
limit = LIMITS.add


def nested(inner, wrap, times):
    for _ in range(times):
        inner = wrap(inner)
    return inner


# Messages


@limit(MIB, far=1000 * MIB)
def bytes_of_a_signal_event(size):
    parser = EventParser(MIB)
    for chunk in stream_of(b"data:", size):
        parser.feed(chunk)
    return parser.feed(b"\n\n")[0].is_whole


@limit(199_900, far=50 * MB)
def characters_of_a_rich_message(size):
    """The blocks count a little too, so the step is 100 characters."""
    size += 100 * (size > 199_900)
    return not read_rich({"blocks": [{"type": "paragraph", "text": "x" * size}]}).attachments


@limit(32, far=100_000, refusal=ValueError)
def levels_of_slack_s_blocks(depth):
    elements = nested("tide", lambda inner: [inner], depth - 2)
    typed_text({"blocks": [{"type": "rich_text", "elements": elements}]})


@limit(10, far=100_000, refusal=ValueError)
def levels_of_discord_s_components(depth):
    component_words([nested({"type": 10}, lambda inner: {"components": [inner]}, depth)])


# Mail


@limit(200_000, far=10 * MB)
def characters_of_a_mail(size):
    return "too long" not in parse_mail(b"\n" + b"x" * size).text


@limit(8000, far=10 * MB)
def characters_of_a_mail_s_header(size):
    return bool(read_headers(b"Message-ID: x" + b"<a@example.org>".rjust(size - 1)).message_id)


@limit(30, far=5000)
def attachments_of_a_mail(count):
    part = b"\n--b\nContent-Type: image/png\n\nx"
    mail = parse_mail(b"Content-Type: multipart/mixed; boundary=b\n" + part * count + b"\n--b--")
    return len(mail.attachments) == count


@limit(30, far=100_000, refusal=RecursionError)
def levels_of_a_mail(depth):
    """The process that parses mail reports a `RecursionError` as a mail that is too complex."""
    return "tide" in parse_mail(b"Content-Type: message/rfc822\n\n" * depth + b"\ntide").text


@limit(500, far=1_000_000)
def levels_of_a_mail_s_html(depth):
    text = parse_mail(b"Content-Type: text/html\n\nhigh " + b"<font>" * (depth - 2) + b"tide").text
    assert text.startswith("high")
    return "nested too deeply" not in text


@limit(500, far=10 * MB, refusal=MailError)
def characters_of_a_mail_search(size):
    read_query("x" * size)


# Files


@limit(8000, far=20_000, refusal=Unreadable)
def rows_of_an_image_that_is_8000_wide(height):
    png = bytearray(saved(Image.new("1", (8000, 8000)), "png"))
    png[20:24] = struct.pack(">I", height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    image.shrink(bytes(png))


@limit(1000, far=100_000, refusal=Unreadable)
def pages_of_a_tiff_file(count):
    """Each page has one pixel, which is the file's first byte."""
    tags = {256: 1, 257: 1, 258: 8, 262: 1, 273: 0, 279: 1}
    page = struct.pack("<H", len(tags))
    page += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    starts = [8 + number * (len(page) + 4) for number in range(1, count)]
    pages = (page + struct.pack("<I", following) for following in [*starts, 0])
    image.pictures_of(b"II*\0\x08\0\0\0" + b"".join(pages))


@limit(2_000_000, far=40_000_000, refusal=Unreadable, seconds=90)
def rows_of_an_xlsx_sheet(count):
    members = members_of(xlsx_of([1]))
    start, end = members[sheet := "xl/worksheets/sheet1.xml"].split(b"</sheetData>")
    members[sheet] = b"".join([start, b"<row/>" * (count - 1), b"</sheetData>", end])
    office.text_of(zipped(members))


@limit(5000, far=10**12, refusal=Unreadable)
def repeated_ods_rows_of_1000_cells(count):
    cell = '<table:table-cell table:number-columns-repeated="1000" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="{count}">{cell}</table:table-row>'
    office.text_of(opendocument_of("spreadsheet", f"<table:table>{row}</table:table>"))


@limit(2_000_000 - 1, far=9 * MB)
def characters_of_a_document(size):
    """The line break after the text counts too."""
    return b"too long" not in office.text_of(
        opendocument_of("text", f"<text:p>{'x' * size}</text:p>")
    )


@limit(10 * MB, far=60 * MB, refusal=Unreadable)
def bytes_of_one_text_in_xml(size):
    office.text_of(opendocument_of("text", f"<text:p>{'x' * size}</text:p>"))


@limit(256, far=1_000_000, refusal=Unreadable)
def levels_of_xml(depth):
    deep = "<a>" * (depth - 3) + "</a>" * (depth - 3)
    office.text_of(opendocument_of("text", f"<text:p>tide</text:p>{deep}"))


@limit(100, far=10**12)
def copies_of_a_space(count):
    body = f'<text:p>a<text:s text:c="{count}"/>b</text:p>'
    return office.text_of(opendocument_of("text", body)).count(b" ") == count


@limit(64 * MIB, far=4000 * MIB, refusal=Unreadable)
def unpacked_bytes_of_an_office_file(size):
    content = bytearray(zipped({"mimetype": "application/vnd.oasis.opendocument.base"}))
    at = content.rindex(b"PK\1\2") + 24
    content[at : at + 4] = size.to_bytes(4, "little")
    office.text_of(bytes(content))


# Models


@limit(4 * MIB, far=100_000 * MIB, refusal=ModelError)
def bytes_of_a_model_s_event(size):
    events = ResponseEvents()
    for chunk in stream_of(b"data:", size):
        list(events.feed(chunk))


def answer_with(deltas):
    answer = ChatAnswer(None, states_cost=False)
    for delta in deltas:
        answer.read({"choices": [{"index": 0, "delta": delta}]})


@limit(2 * MB, far=100_000 * MB, refusal=ModelError)
def characters_of_a_model_s_answer(size):
    answer_with({"content": chunk.decode()} for chunk in stream_of(b"", size))


@limit(1000, far=10**9, refusal=ModelError)
def parts_of_a_model_s_answer(count):
    call = {"function": {"name": "tides", "arguments": "{}"}}
    answer_with({"tool_calls": [call | {"index": n, "id": str(n)}]} for n in range(count))


@limit(500_000, far=2 * MB)
def characters_of_a_call_in_text(size):
    start, end = '<tool_call>{"name": "tides", "arguments": {"city": "', '"}}'
    scanner = Scanner({"tides"}, starts_in_reasoning=False, reads_fences=True)
    for chunk in in_chunks(start.ljust(size - len(end), "x") + end, 1000):
        scanner.feed(chunk)
    scanner.close(was_cut_off=False)
    return scanner.calls[0].arguments != UNREADABLE


@limit(64, far=100_000)
def levels_of_a_tool_s_arguments(depth):
    return not is_too_deep({"a": nested(1, lambda inner: [inner], depth - 1)})


@limit(18, far=100_000)
def levels_of_quotes_in_a_reply(depth):
    return [each.content for each in tokens("> " * depth + "tide") if each.content] == ["tide"]


# Tools


@limit(8000, far=2 * MB, refusal=ToolError)
def characters_of_a_url(size):
    checked_url("https://example.org/".ljust(size, "a"))


@limit(200, far=2 * MB, refusal=ToolError)
def characters_of_a_job_s_time(size):
    read_when(JobRequest(delay="1.".ljust(size - 1, "0") + "h"), "UTC", 0, 60)


@limit(500, far=2 * MB)
def characters_of_a_search_of_notes(size):
    return parse_query("tide".rjust(size)) == parse_query("tide")


# The home


def has_no_faults(read):
    read(faults := [])
    return not faults


def is_loaded(path):
    return has_no_faults(lambda faults: read_config(path, faults, required=True))


@limit(MB, far=100_000 * MB)
def characters_of_a_config(size):
    return is_loaded(file_of("config.toml", "#", size))


@limit(MB, far=100_000 * MB)
def characters_of_an_env_file(size):
    return has_no_faults(lambda faults: read_env_files([file_of(".env", "#", size)], faults))


@limit(64, far=400_000)
def levels_of_lists_in_a_config(depth):
    return is_loaded(file_of("config.toml", "a = " + "[" * (depth - 1) + "]" * (depth - 1)))


@limit(64, far=400_000)
def parts_of_a_key_in_a_config(depth):
    return is_loaded(file_of("config.toml", "a." * (depth - 1) + "a = 1"))


@limit(64, far=200_000)
def quoted_parts_of_a_table_s_name_in_a_config(depth):
    return is_loaded(file_of("config.toml", "[" + '"a".' * (depth - 2) + "a]"))


@limit(20 * MB, far=100_000 * MB)
def bytes_of_a_note_file(size):
    with (path := file_of("MEMORY.md", size=size)).open("r+b") as file:
        file.seek(size - 5)
        file.write(b"\ntide")
    return "tide" in [line.text for line in lines_of(path)]


@limit(100_000, far=10 * MB)
def notes_in_a_file(count):
    return len(lines_of(file_of("MEMORY.md", "a\n" * count))) == count


# Skills


def load_skill(text=SKILL):
    file_of("SKILL.md", text)
    skills.load(Path.cwd())


@limit(500, far=3000, refusal=skills.BrokenSkill)
def files_of_a_skill(count):
    for number in range(count - 1):
        file_of(f"{number}.md")
    load_skill()


@limit(10 * MB, far=100_000 * MB, refusal=skills.BrokenSkill)
def bytes_of_a_skill(size):
    file_of("table.csv", size=size - len(SKILL))
    load_skill()


@limit(60_000, far=9 * MB, refusal=skills.BrokenSkill)
def characters_of_a_skill_s_instructions(size):
    load_skill(SKILL + "x" * size)


@limit(50_000, far=9 * MB, refusal=skills.BrokenSkill)
def characters_of_front_matter(size):
    load_skill("---\n" + "description: ".ljust(size - 1, "x") + "\n---\n")


@limit(100 * MB, far=5000 * MB, refusal=skills.BrokenSkill)
def unpacked_bytes_of_a_skill_s_archive(size):
    manifest = tarfile.TarInfo("tides/SKILL.md").tobuf()
    whole, rest = divmod(size - len(manifest), MB)
    skill_in_archive(
        gzip.compress(manifest) + gzip.compress(bytes(MB)) * whole + gzip.compress(bytes(rest))
    )


@limit(50_000, far=2_000_000, refusal=skills.BrokenSkill)
def files_of_a_skill_s_archive(count):
    """The archive's directory names one file again and again."""
    content = zipped({"a": "", "tides/SKILL.md": SKILL})
    first, last, end = content.index(b"PK\1\2"), content.rindex(b"PK\1\2"), len(content) - 22
    directory = content[first:last] * (count - 1) + content[last:end]
    ending = struct.pack("<4s8xIIH", b"PK\5\6", len(directory), first, 0)
    skill_in_archive(content[:first] + directory + ending)


@limit(50, far=30_000, refusal=skills.BrokenSkill)
def levels_of_a_skill_s_archive(depth):
    skill_in_archive(zipped({"a/" * (depth - 1) + "SKILL.md": SKILL}))


# Imports


def openclaw():
    return Source(Path.cwd(), [], Report(), ExitStack())


@limit(2 * MB, far=100_000 * MB, refusal=SetupError)
def bytes_of_openclaw_s_config(size):
    file_of("openclaw.json", "{}", size)
    read_installation(openclaw())


@limit(40, far=300_000, refusal=SetupError)
def levels_of_openclaw_s_config(depth):
    file_of("openclaw.json", '{"a":' * depth + "1" + "}" * depth)
    read_installation(openclaw())


@limit(200, far=100_000, refusal=SetupError)
def files_of_openclaw_s_config(count):
    file_of("a", "{}")
    file_of("openclaw.json", json.dumps({"$include": ["a"] * (count - 1)}))
    read_installation(openclaw())


@limit(20 * MB, far=100_000 * MB, refusal=NotImportable)
def bytes_of_an_imported_file(size):
    openclaw().read(file_of("USER.md", size=size))


def read_conversation():
    source = openclaw()
    with source.copies:
        (session,) = stored_sessions(source, "main")
        return session.read()


def conversation_in_a_file(text="", size=None):
    (folder := Path("agents/main/sessions")).mkdir(parents=True)
    file_of(folder / "sessions.json", '{"agent:main:main": {"sessionId": "a"}}')
    file_of(folder / "a.jsonl", text, size)
    return read_conversation()


def conversation_in_a_database(count, text="NULL", packed="NULL"):
    """Each entry's content is an expression in SQL, so that it takes no room on the disk."""
    (folder := Path("agents/main/agent")).mkdir(parents=True)
    with closing(sqlite3.connect(folder / "openclaw-agent.sqlite")) as db:
        db.executescript(f"""
            CREATE TABLE session_nodes AS SELECT 'main' session_key, 'a' current_session_id;
            CREATE TABLE transcript_events
                (seq, session_id AS ('a'), event_json AS ({text}), event_zstd AS ({packed}));
            WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
                INSERT INTO transcript_events SELECT i FROM n;
        """)
    return read_conversation()


@limit(200_000, far=20_000_000, refusal=NotImportable, seconds=40)
def entries_of_a_conversation_in_a_file(count):
    conversation_in_a_file("{}\n" * count)


@limit(200_000, far=2_000_000, refusal=NotImportable, seconds=40)
def entries_of_a_conversation_in_a_database(count):
    conversation_in_a_database(count, "'{}'")


@limit(500 * MB, far=100_000 * MB, refusal=NotImportable, seconds=40, megabytes=1700)
def bytes_of_a_conversation_in_a_file(size):
    conversation_in_a_file(size=size)


@limit(500, far=100_000, refusal=NotImportable, seconds=40)
def megabytes_of_a_conversation_in_a_database(count):
    conversation_in_a_database(count, f"zeroblob({MB})")


@limit(16 * MB, far=2000 * MB)
def bytes_of_a_compressed_entry(size):
    stream = zstandard.ZstdCompressor().compressobj()
    packed = b"".join(map(stream.compress, chain(stream_of(b'{"a": "', size - 2), [b'"}'])))
    return conversation_in_a_database(1, packed=f"x'{(packed + stream.flush()).hex()}'")[0].given


@pytest.mark.parametrize("limit", LIMITS)
def test_the_limit_holds_under_a_cap(limit, tmp_path, monkeypatch):
    limit.check(tmp_path, monkeypatch)
