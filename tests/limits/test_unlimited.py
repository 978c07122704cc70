"""What has no limit, since a limit would lose data, is handled in less memory than its size."""

import gzip
import io
import shutil
import tarfile

import pytest

from agents.memory.files import Line, add_line, lines_of, note_files, remove_lines, replace_lines
from config.errors import SetupError
from sessions.maintenance.backup import MANIFEST
from sessions.maintenance.restore import restore
from tests.limits.trials import MB
from tests.support.capping import capped

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    """It is removed at once, since pytest would keep its large files."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return gzip.compress(info.tobuf(), 1)


def backup_of(*parts):
    """A gzip file may be made of many, so a large one takes no time to make."""
    manifest = gzip.compress(b'{"version": 1, "created": 1, "live": false}'.ljust(512))
    ending = gzip.compress(bytes(1024))
    return io.BytesIO(b"".join([member(MANIFEST, size=512), manifest, *parts, ending]))


def zeros(mebibytes):
    return gzip.compress(bytes(1 << 20)) * mebibytes


def test_a_backup_with_a_large_file_and_many_others_is_restored(folder):
    # Each header has as many bytes as those of a few hundred ordinary files take in memory.
    padded = {"pax_headers": {"comment": "x" * 80_000}}
    files = [member(f"file {n}", **padded) for n in range(1500)]
    links = [member(f"link {n}", type=tarfile.SYMTYPE, linkname="a", **padded) for n in range(1500)]
    backup = backup_of(member("a", size=200 << 20), zeros(200), *files, *links)

    with capped(seconds=60, megabytes=50):
        restore(folder, backup, replace=False)

    assert len(list(folder.iterdir())) == 3001
    assert (folder / "link 1499").stat().st_size == 200 << 20


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_backup_with_an_endless_header_is_refused(folder, kind):
    backup = backup_of(member("a", type=kind, size=4000 << 20), zeros(4000))

    with capped(megabytes=50), pytest.raises(SetupError, match="header is too long"):
        restore(folder, backup, replace=False)


def test_notes_are_changed_at_the_end_of_a_huge_file_and_the_rest_is_kept(folder):
    path, filler = folder / "MEMORY.md", b"- ".ljust(9998, b"x") + b"\r\n"
    with path.open("wb") as file:
        file.writelines([filler] * 25_000)
        file.write(b"- low\r\n- neap\r\n")

    with capped(seconds=60, megabytes=200):
        remove_lines([path], lambda line: line.written == "- low")
        replace_lines([path], lambda line: line.written == "- neap", Line("- slack"))
        add_line(path, Line("- spring"))

    with path.open("rb") as file:
        assert all(file.readline() == filler for _ in range(25_000))
        assert file.read() == b"- slack\r\n"
    assert lines_of(folder / "MEMORY.part2.md") == [Line("- spring")]


def test_a_line_of_any_length_is_kept_when_a_note_is_removed(folder):
    with (path := folder / "MEMORY.md").open("wb") as file:
        file.writelines([b"- low\n", *[b"x" * MB] * 250])

    with capped(seconds=60, megabytes=200):
        remove_lines([path], lambda line: line.written == "- low")

    assert path.stat().st_size == 250 * MB


def test_a_note_for_a_file_that_has_too_many_goes_where_it_is_read(folder):
    (path := folder / "2024-03-01.md").write_text("- tide\n" * 100_000)

    add_line(path, Line("- spring"))

    assert any(Line("- spring") in lines_of(each) for each in note_files(folder))
