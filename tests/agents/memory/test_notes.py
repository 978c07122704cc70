import pytest

from agents.memory.files import Line, add_line, note_files, read_lines, remove_lines, replace_lines
from config.settings.root import TERMINAL_USER
from sessions.stores.pending_notes import PendingNote
from tests.standins.model import Answer, Failure, ToolCall
from tests.support.encodings import SAMPLES
from tests.support.groups import GROUP, in_group
from tests.support.harness import MEMBER, OWNER, texts
from tests.support.memory import recall, remember, undated, written

SMALL_WINDOW = {"catalog": {"acme/big": {"context_window": 10_000}}}


async def test_a_note_is_pending_over_a_restart_and_written_before_the_next_run(world):
    await world.start()
    await remember(world, "Ana likes\ngreen tea.")
    assert written(world) == ""
    await world.start()
    await world.ask("hi")
    await world.ask("hi again")
    assert written(world) == "- Ana likes green tea.\n"


@pytest.mark.slow
async def test_a_flush_that_was_cut_short_writes_no_note_twice(world):
    await world.start()
    await remember(world, "Ana likes tea.")
    await world.ask("hi")
    await world.gateway.storage.notes.add("ana", PendingNote("Ana likes tea.", world.clock()))
    await world.ask("hi")
    assert written(world) == "- Ana likes tea.\n"
    assert await world.gateway.storage.notes.of("ana") == []


@pytest.mark.slow
async def test_a_note_that_cannot_be_written_stays_pending_and_the_turn_goes_on(world):
    await world.start()
    await remember(world, "Ana likes tea.")
    (world.home.root / "memory").write_text("a file in the way")
    assert await world.ask("hi") == "Hello."
    (world.home.root / "memory").unlink()
    await world.ask("hi")
    assert written(world) == "- Ana likes tea.\n"


async def test_a_search_notices_files_that_were_edited_added_and_removed_since_the_last(world):
    await world.start()
    (folder := world.home.memory("ana")).mkdir(parents=True)

    async def found():
        return {note.text for note in await world.gateway.services.memory.search(["ana"], "tea", 9)}

    for name in ("a.md", ".hidden.md", "other.txt"):
        (folder / name).write_text(f"Tea in {name}")
    (folder / "folder.md").mkdir()
    (folder / "broken.md").symlink_to("missing")
    (folder / "loop.md").symlink_to("loop.md")
    assert await found() == await found() == {"Tea in a.md"}
    (folder / "a.md").write_text("Green tea")
    assert await found() == {"Green tea"}
    (folder / "linked.md").symlink_to("other.txt")
    assert await found() == {"Green tea", "Tea in other.txt"}
    (folder / "a.md").unlink()
    assert await found() == {"Tea in other.txt"}


@pytest.mark.slow
async def test_recall_searches_pending_notes_files_and_the_conversation(world):
    await world.start()
    world.home.memory("ana").mkdir(parents=True)
    (world.home.memory("ana") / "MEMORY.md").write_bytes("\ufeffOolong on Sundays\r\n".encode())
    await world.ask("I had oolong in 台北")
    calls = [
        ToolCall("remember", {"text": "Oolong is best."}),
        ToolCall("recall", {"query": "OOLONG"}),
    ]
    world.model.script += [calls, "There."]
    await world.ask("what about oolong?")
    assert undated(texts(world.model.requests[-1], "tool")[-1]).splitlines() == [
        "note, DATE: Oolong is best.",
        "note: Oolong on Sundays",
        "person, DATE: I had oolong in 台北",
        "you, DATE: Hello.",
    ]
    assert await recall(world, "best") == "note, DATE: Oolong is best."


@pytest.mark.slow
async def test_recall_reaches_back_over_resets_channels_and_agents_but_not_to_others(world):
    await world.start(
        people={"ana": {"ids": [f"telegram:{OWNER}", TERMINAL_USER]}},
        agents={"main": {}, "desk": {}},
        bindings=[{"channel": "terminal", "agent": "desk"}],
        channels={"telegram": {"groups": [GROUP]}},
    )
    write = ToolCall("write_file", {"path": "plover", "content": "plover"})
    world.model.script += [[write], "A plover, then."]
    await world.ask("My plover is Ada.")
    await world.ask("/new")
    await world.tell("The terminal plover.")
    await world.ask("Ben's plover.", MEMBER)
    await in_group(world, OWNER, "The group's plover.")
    await in_group(world, OWNER, "The topic's plover.", topic=7)
    assert sorted((await recall(world, "plover")).splitlines()) == [
        "person, DATE: My plover is Ada.",
        "person, DATE: The terminal plover.",
        "you, DATE: A plover, then.",
        "you, DATE: Hello.",
    ]
    assert await recall(world, "plover", MEMBER) == "person, DATE: Ben's plover.\nyou, DATE: Hello."
    world.model.script += [[ToolCall("recall", {"query": "plover"})], "There."]
    await in_group(world, OWNER, "look it up")
    found = undated(texts(world.model.requests[-1], "tool")[-1])
    assert found == "person, DATE: The group's plover.\nyou, DATE: Hello."
    assert await recall(world, "Ana UTC User1001") == "Nothing found. Try other words."


async def test_a_note_file_is_searched_as_it_now_reads(world):
    await world.start()
    path = world.home.memory("ana") / "2024-03-01.md"
    path.parent.mkdir(parents=True)
    path.write_text("- The gate code is 1234.\n")
    assert "2024-03-01: The gate code is 1234." in await world.ask("/memory gate")
    path.write_text("- The gate code is 56789.\n")
    assert await recall(world, "1234 56789") == "note, DATE: The gate code is 56789."
    path.unlink()
    assert "Nothing found" in await world.ask("/memory 56789")


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be")]
)
async def test_adding_and_removing_notes_keeps_a_file_as_its_editor_saved_it(
    tmp_path, mark, encoding
):
    path = tmp_path / "2024-03-01.md"
    kept = "Ana préfère un café très serré après le déjeuner."
    path.write_bytes(f"{mark}- Thé\r\n\r\n- {kept}".encode(encoding))
    for text in ("- Crème", "- Crème", "- 台北"):
        add_line(path, Line(text))
    remove_lines(note_files(tmp_path), lambda line: line.text == "Thé")
    notes = [line.text for file in note_files(tmp_path) for line in await read_lines(file)]
    assert sorted(notes) == [kept, "Crème", "台北"]
    assert path.read_bytes().startswith(f"{mark}\r\n- {kept}\r\n- Crème\r\n".encode(encoding))


@pytest.mark.parametrize(("encoding", "first", "second"), SAMPLES)
async def test_a_note_is_added_and_removed_in_the_encoding_of_its_file(
    tmp_path, encoding, first, second
):
    path = tmp_path / "2024-03-01.md"
    path.write_bytes(f"- {first}\n".encode(encoding))
    add_line(path, Line(f"- {second}"))
    assert path.read_bytes() == f"- {first}\n- {second}\n".encode(encoding)
    assert [line.text for line in await read_lines(path)] == [first, second]
    remove_lines([path], lambda line: line.text == first)
    assert path.read_bytes() == f"- {second}\n".encode(encoding)


@pytest.mark.parametrize(("encoding", "first", "second"), SAMPLES)
def test_an_edited_note_keeps_its_place_layout_and_encoding(tmp_path, encoding, first, second):
    layout, path = "{0}\r\n\r\n  - {0}\r\n- {1} {1}", tmp_path / "MEMORY.md"
    path.write_bytes(layout.format(first, first).encode(encoding))
    replace_lines([path], lambda line: line.text == first, Line(f"- {second}"))
    assert path.read_bytes() == layout.format(second, first).encode(encoding)


async def test_an_edit_that_its_file_s_encoding_cannot_hold_goes_to_a_file_beside_it(tmp_path):
    encoding, first, second = SAMPLES[0]
    (path := tmp_path / "MEMORY.md").write_bytes(f"- {first}\n- {second}\n".encode(encoding))
    replace_lines([path], lambda line: line.text == first, Line("- 台北"))
    assert path.read_bytes() == f"- {second}\n".encode(encoding)
    assert await read_lines(tmp_path / "MEMORY.part2.md") == [Line("- 台北")]


async def test_a_note_is_not_appended_to_a_file_that_was_cut_within_a_character(tmp_path):
    path = tmp_path / "2024-03-01.md"
    path.write_bytes(cut := "- Привет, мир".encode()[:-1])
    add_line(path, Line("- Café"))
    notes = [line.text for file in note_files(tmp_path) for line in await read_lines(file)]
    assert sorted(notes) == ["Café", "Привет, ми\ufffd"] and path.read_bytes() == cut


@pytest.mark.slow
async def test_notes_travel_with_the_first_message_of_a_new_conversation_only(world):
    await world.start()
    await remember(world, "Ana likes tea.")
    await world.ask("/new")
    await world.ask("one")
    await world.ask("two")
    assert ["Ana likes tea." in text for text in texts(world.model.requests[-1])] == [
        *(False, True, False, False)
    ]


@pytest.mark.slow
async def test_one_person_s_notes_and_files_never_reach_another(world):
    await world.start()
    world.model.script.append([ToolCall("write_file", {"path": "plover", "content": "x"})])
    await remember(world, "The word is plover.")
    await world.ask("hi")
    world.model.script.append([ToolCall("list_files")])
    assert "Nothing found" in await recall(world, "word", MEMBER)
    assert b"plover" not in world.model.requests[-1].raw


@pytest.mark.slow
async def test_near_a_compaction_the_agent_gets_one_silent_turn_to_save_notes(world):
    await world.start(models=SMALL_WINDOW)
    world.model.script += [
        Answer("Hi.", input_tokens=7200),
        [ToolCall("remember", {"text": "Ana flies on Friday."})],
        "silent words",
        Answer("Second.", input_tokens=7300),
        "Third.",
    ]
    for text in ("one", "two", "three"):
        await world.ask(text)

    assert world.shows() == ["Hi.", "Second.", "Third."]
    silent = world.model.requests[1].body
    assert [tool["function"]["name"] for tool in silent["tools"]] == ["remember", "recall"]
    assert written(world) == "- Ana flies on Friday.\n"
    assert texts(world.model.requests[-1], "assistant") == ["Hi.", "Second."]


@pytest.mark.parametrize("failure", [Failure(400), Answer(delay=600)], ids=["error", "hang"])
async def test_a_silent_turn_that_fails_does_not_cost_the_answer(world, failure):
    await world.start(models=SMALL_WINDOW, compaction={"timeout_s": 1})
    world.model.script += [Answer("Hi.", input_tokens=7200), failure]
    await world.ask("one")
    assert await world.ask("mk000001") == "echo mk000001"
