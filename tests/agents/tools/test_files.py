import asyncio
import os
import re
import sys
import threading
import zipfile

import docx
import pytest

from agents.tools.builtin.files import FILE_TOOLS
from agents.tools.tool import tool
from agents.workspace.folder import Workspace
from config.settings.root import Settings
from tests.agents.media.samples import silence
from tests.agents.tools.calling import KEY, Sender
from tests.support.encodings import SAMPLES
from tests.support.files import png


@tool(read_only=True)
async def shout(times: int) -> str:
    """Make noise."""
    return "begin " + "a" * times + " end"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    (tmp_path / "work").mkdir()
    (tmp_path / "work-other").mkdir()
    return tmp_path / "work"


@pytest.fixture
def call(workspace):
    return Sender([*FILE_TOOLS, shout], workspace).call


async def test_a_file_is_written_edited_listed_and_read_byte_for_byte(call):
    await call("write_file", path="notes/a.txt", content="één\r\ntwee\r\n")
    await call("edit_file", path="notes/a.txt", old="twee", new="drie")
    assert (await call("list_files")).text == "notes/"
    assert (await call("list_files", path="notes")).text == "a.txt"
    assert (await call("read_file", path="notes/a.txt")).text == "één\r\ndrie\r\n"


@pytest.mark.parametrize("old", ["b", "a", ""])
async def test_an_edit_that_is_not_unique_changes_nothing(call, workspace, old):
    (workspace / "f").write_text("a a")
    assert (await call("edit_file", path="f", old=old, new="x")).failed
    assert (workspace / "f").read_text() == "a a"


@pytest.mark.parametrize(
    "path", ["../outside.txt", "{root}/outside.txt", "link", "up/outside.txt", "../work-other/new"]
)
async def test_no_path_leads_out_of_the_workspace(call, workspace, path):
    root = workspace.parent
    (workspace / "link").symlink_to(root / "outside.txt")
    (workspace / "up").symlink_to(root)
    path = path.format(root=root)
    for result in (
        await call("read_file", path=path),
        await call("list_files", path=path),
        await call("write_file", path=path, content="x"),
        await call("edit_file", path=path, old="private", new="x"),
    ):
        assert result.failed and "outside the workspace" in result.text
    assert (root / "outside.txt").read_text() == "private"
    assert list((root / "work-other").iterdir()) == []


@pytest.mark.slow
async def test_a_folder_that_a_command_keeps_swapping_for_a_link_never_leads_out(call, workspace):
    root, stop = workspace.parent, False
    (workspace / "folder").mkdir()
    (workspace / "link").symlink_to(root)

    def swap():
        while not stop:
            for name in ("folder", "link"):
                (workspace / name).rename(workspace / "door")
                (workspace / "door").rename(workspace / name)

    swapping = asyncio.create_task(asyncio.to_thread(swap))
    try:
        results = [await call("read_file", path="door/outside.txt") for _ in range(150)]
    finally:
        stop = True
        await swapping
    assert all(result.failed for result in results)


async def test_a_pipe_is_refused_and_not_waited_on(call, workspace):
    os.mkfifo(workspace / "pipe")
    assert "special file" in (await call("read_file", path="pipe")).text
    assert "No line" in (await call("search_files", text="x")).text


async def test_a_search_gives_file_and_line_and_skips_links_and_binary_files(call, workspace):
    await call("write_file", path="a/tides.md", content="low\nHigh PRIVATE tide\n")
    await call("write_file", path="b.txt", content="private too")
    (workspace / "c.md").write_bytes(b"\0private")
    (workspace / "d.md").symlink_to(workspace.parent / "outside.txt")
    (workspace / "up").symlink_to(workspace.parent)
    found = await call("search_files", text="private", names="*.md")
    assert found.text == "a/tides.md:2: High PRIVATE tide"
    assert len((await call("search_files", text="private")).text.splitlines()) == 2


async def test_an_edited_script_stays_executable(call, workspace):
    (workspace / "run").write_text("old")
    (workspace / "run").chmod(0o700)
    await call("edit_file", path="run", old="old", new="new")
    assert (workspace / "run").stat().st_mode & 0o100


@pytest.mark.parametrize("path", [".", "a\0b", "x" * 5000, "binary/under"])
async def test_an_unusable_path_is_explained_without_the_host_s_paths(call, workspace, path):
    (workspace / "binary").write_bytes(b"\xff")
    for result in (
        await call("read_file", path=path),
        await call("write_file", path=path, content=""),
    ):
        assert result.failed and str(workspace) not in result.text


async def test_a_long_file_is_read_a_page_at_a_time(call, workspace):
    (workspace / "f").write_text("a" * 15_900 + "tail")
    assert (await call("read_file", path="f")).text.endswith("read on with offset=15900]")
    assert (await call("read_file", path="f", offset=15_900)).text == "tail"


@pytest.mark.usefixtures("under_a_cap")
async def test_a_huge_result_keeps_its_head_and_tail_and_is_saved_whole(call, workspace):
    text = (await call("shout", times=2_000_000)).text
    assert len(text) < 17_000
    assert text.startswith("begin") and text.endswith("end") and "results/call0.txt" in text
    assert (workspace / "results/call0.txt").stat().st_size == 2_000_010


async def test_a_configured_secret_is_masked_in_a_result(call, workspace):
    (workspace / "f").write_text(f"key={KEY}")
    assert (await call("read_file", path="f")).text == "key=[secret]"


async def test_no_page_or_excerpt_ends_inside_a_secret(call, workspace):
    (workspace / "f").write_text("a " * 7940 + KEY + " b" * 50)
    (workspace / "g").write_text(f"{KEY} {'. ' * 44}needle{' .' * 40} {KEY}")
    results = await call("read_file", path="f"), await call("search_files", text="needle")
    assert not any(part in each.text for each in results for part in (KEY[:7], KEY[-5:]))
    assert (await call("read_file", path="f", offset=15_880)).text.startswith("[secret] b")


async def test_a_file_that_merely_looks_masked_can_be_rewritten(call, workspace):
    (workspace / "f.ini").write_text("[secret]\nkey=1")
    seen = (await call("read_file", path="f.ini")).text
    assert not (await call("write_file", path="f.ini", content=seen + "0")).failed


async def test_busy_file_tools_leave_threads_for_transcripts_and_other_workspaces(call, workspace):
    release = threading.Event()
    busy = [Workspace(workspace).run("x", release.wait) for _ in range(64)]
    waiting = asyncio.gather(*busy)
    try:
        other = Sender(FILE_TOOLS, workspace.parent / "work-other")
        assert "empty" in (await asyncio.wait_for(other.call("list_files"), 10)).text
    finally:
        release.set()
        await waiting


async def test_a_mask_is_never_written_in_place_of_the_secret(call, workspace):
    (workspace / "f").write_text(f"key={KEY}\nport=1")
    seen = (await call("read_file", path="f")).text
    assert "is a mask" in (await call("write_file", path="f", content=seen + "0")).text
    await call("edit_file", path="f", old="port=1", new="port=10")
    assert (workspace / "f").read_text() == f"key={KEY}\nport=10"


@pytest.mark.parametrize(("encoding", "first", "second"), SAMPLES)
async def test_a_file_is_read_searched_and_edited_in_its_own_encoding(
    call, workspace, encoding, first, second
):
    (workspace / "f").write_bytes(f"{first}\r\nTODO\r\n".encode(encoding))
    assert not (await call("edit_file", path="f", old="TODO", new=second)).failed
    assert (workspace / "f").read_bytes() == f"{first}\r\n{second}\r\n".encode(encoding)
    assert (await call("read_file", path="f")).text == f"{first}\r\n{second}\r\n"
    assert (await call("search_files", text=second)).text == f"f:2: {second}"


async def test_an_edit_that_the_encoding_cannot_hold_changes_nothing(call, workspace):
    (workspace / "f").write_bytes(content := "Встреча переносится на среду.".encode("cp1251"))
    result = await call("edit_file", path="f", old="среду", new="水曜日")
    assert result.failed and "write_file" in result.text
    assert (workspace / "f").read_bytes() == content


async def test_a_binary_file_is_not_read_as_text(call, workspace):
    (workspace / "f").write_bytes(bytes(range(256)))
    assert (await call("read_file", path="f")).text == "f is not a text file."


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        ("rope\r\ntar\r\n", "rope\ntar", "rope\npitch", "rope\r\npitch\r\n"),
        ("rope\r\ntar\r\n", "tar", "tar\npitch", "rope\r\ntar\r\npitch\r\n"),
        ("rope\r\ntar", "tar", "tar\npitch", "rope\r\ntar\r\npitch"),
        ("rope\r\ntar\r\n", "\ntar", "", "rope\r\n"),
        ("rope\ntar\n", "rope\r\ntar", "oak\r\npitch", "oak\npitch\n"),
        ("rope\rtar\r", "rope\ntar", "oak\npitch", "oak\rpitch\r"),
        ("a\nrope\r\nb\n", "rope", "oak\ntar", "a\noak\r\ntar\r\nb\n"),
        ("cafe\u0301 noir", "caf\u00e9", "th\u00e9", "th\u00e9 noir"),
        ("a.b a+b", "a+b", "\\1", "a.b \\1"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_an_edit_is_made_whatever_the_line_ends_and_the_file_keeps_its_own(
    call, workspace, encoding, content, old, new, expected
):
    (workspace / "f").write_bytes(content.encode(encoding))
    assert not (await call("edit_file", path="f", old=old, new=new)).failed
    assert (workspace / "f").read_bytes() == expected.encode(encoding)


@pytest.mark.slow
async def test_a_document_is_read_like_an_attachment_and_a_long_one_is_converted_once(
    call, workspace
):
    words = [f"word{number}" for number in range(2500)]
    document = docx.Document()
    document.add_paragraph(" ".join(words))
    document.save(workspace / "log")
    first, _, remark = (await call("read_file", path="log")).text.rpartition("\n")
    path, offset = re.fullmatch(r".* in (\S+) with offset=(\d+)]", remark).groups()
    for source in (path, "log"):
        rest = await call("read_file", path=source, offset=int(offset))
        assert (first + rest.text).split() == words


@pytest.mark.slow
async def test_a_file_that_cannot_be_read_is_named_with_the_cause(call, workspace):
    (workspace / "a.png").write_bytes(png()[:30])
    (workspace / "big.png").write_bytes(png() + bytes(20_000_000))
    with zipfile.ZipFile(workspace / "a.zip", "w") as archive:
        archive.writestr("a", "b")
    for path, cause in {"a.png": "damaged", "big.png": "over 20 MB", "a.zip": "Try exec"}.items():
        result = await call("read_file", path=path)
        assert result.failed and path in result.text and cause in result.text


@pytest.mark.parametrize("role", ["owner", "member", "guest"])
async def test_only_an_owner_is_told_how_to_make_a_file_readable(tmp_path, monkeypatch, role):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    (tmp_path / "memo.wav").write_bytes(silence(1))
    settings = Settings(media={"transcription": "local/tiny"})

    result = await Sender(FILE_TOOLS, tmp_path, role=role, settings=settings).call(
        "read_file", path="memo.wav"
    )

    advice = " For the owner: install Tidegate's `voice` extra" if role == "owner" else ""
    assert result.text == f"memo.wav was not read: local transcription is not installed.{advice}"
