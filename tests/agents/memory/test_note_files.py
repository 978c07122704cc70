"""Changing a damaged or large file of notes touches only the note that is meant."""

import pytest

from agents.memory.files import Line, add_line, lines_of, note_files, remove_lines, replace_lines


def test_a_nul_within_a_line_ending_does_not_shift_the_lines(tmp_path):
    path = tmp_path / "MEMORY.md"
    path.write_bytes(b"\xef\xbb\xbf- high\r\0\n- low\n- neap\n- spring")

    remove_lines([path], lambda line: line.text == "low")
    replace_lines([path], lambda line: line.text == "neap", Line("- slack"))

    assert path.read_bytes() == b"\xef\xbb\xbf- high\r\0\n- slack\n- spring"


def test_a_note_goes_to_the_first_part_that_can_take_it(tmp_path):
    for name in ("2024-03-01.md", "2024-03-01.part2.md"):
        (tmp_path / name).write_bytes("- Привет, мир".encode()[:-1])

    for _ in range(2):  # As after a crash.
        add_line(tmp_path / "2024-03-01.md", Line("- spring"))

    newest, *older = note_files(tmp_path)
    assert (newest.name, lines_of(newest)) == ("2024-03-01.part3.md", [Line("- spring")])
    assert [path.name for path in older] == ["2024-03-01.part2.md", "2024-03-01.md"]


def test_a_utf8_file_of_the_first_release_is_read_and_forgotten_from(tmp_path):
    (tmp_path / "2024-03-01.utf8.md").write_text("- 台北\n- spring\n", "utf-8")

    remove_lines(note_files(tmp_path), lambda line: line.text == "spring")

    assert [lines_of(path) for path in note_files(tmp_path)] == [[Line("- 台北")]]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-be"])
def test_a_note_is_found_wherever_a_block_of_the_file_ends(tmp_path, encoding):
    path, note = tmp_path / "MEMORY.md", "- 🌊\r\n"
    width = len("x".encode(encoding))
    for before_the_end in range(1, len(note.encode(encoding)) // width + 1):
        # The blocks have a MiB each, and begin after the byte order mark.
        filler = "\n".rjust(2**20 // width - before_the_end, "x")
        start = f"\ufeff{filler}".encode(encoding)
        path.write_bytes(start + f"{note}- neap".encode(encoding))

        remove_lines([path], lambda line: line.text == "🌊")

        assert path.read_bytes() == start + "- neap".encode(encoding)
