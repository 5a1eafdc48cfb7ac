"""What one command keeps in the cache, so that the next starts at once."""

from pathlib import Path

import pytest

import tiny
from harness._data import prepared
from harness._plan import leaks, wording
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress

ROWS = [
    "PersonX calls the caf\u0065\u0301\txWant\tto book",
    "PersonX calls the caf\u0065\u0301\txWant\tto book.",
    "PersonX helps\toReact\tnone",
    'kettle\tObjectUse\tboil "water"',
]


@pytest.fixture
def parses(monkeypatch):
    """Has an item for each time that a source was prepared."""
    calls, load = [], prepared.load_knowledge
    monkeypatch.setattr(prepared, "load_knowledge", lambda *given: calls.append(1) or load(*given))
    monkeypatch.setattr(prepared, "_LARGE", 0)
    return calls


def atomic(rows):
    (folder := Path("data/atomic2020")).mkdir(parents=True, exist_ok=True)
    (folder / "mine.tsv").write_text("\n".join(rows), encoding="utf-8")
    inputs = Inputs(Registry.discover(), folder.parent, Progress(), download=False)
    loaded = inputs.knowledge("atomic2020")
    return loaded, loaded.digest, loaded.is_composed, list(map(type, loaded.items))


def test_a_parsed_source_is_the_same_as_one_that_is_read(parses, monkeypatch):
    first, again = atomic(ROWS), atomic(ROWS)
    assert len(parses) == 1
    monkeypatch.setattr(prepared, "_LARGE", 1 << 30)
    assert first == again == atomic(ROWS)
    assert (len(again[0].items), again[0].dropped["duplicate"], again[2]) == (2, 1, False)


def test_it_is_parsed_again_if_its_file_the_code_or_the_copy_changes(parses, monkeypatch):
    atomic(ROWS)
    edited = [row.replace("boil", "heat") for row in ROWS]
    expected = atomic(edited)
    assert "heat" in expected[0].items[-1].text
    [copy] = Path("cache/prepared").glob("[!.]*")
    copy.write_bytes(copy.read_bytes().replace(b"heat", b"cool"))
    assert atomic(edited) == expected
    monkeypatch.setattr(prepared, "_code", lambda: "another release")
    assert atomic(edited) == expected
    assert len(parses) == 4


def test_a_cache_that_cannot_be_written_changes_nothing(parses):
    Path("cache").touch()
    assert atomic(ROWS) == atomic(ROWS)
    assert len(parses) == 2


def test_remembered_warnings_follow_the_knowledge(compare, monkeypatch):
    for module in (leaks, wording):
        monkeypatch.setattr(module, "MANY", 0)
    scored = [f"the big old grey fat cat\t{example.text}" for example in tiny.examples(12, 1, int)]
    for lines, warned in ([], False), (scored, True):
        Path("facts.tsv").write_text(
            "\n".join(["key\ttext", "owl\tAn owl.", "fox\tA fox.", *lines])
        )
        for _ in range(2):
            printed = compare("--injectors continue,concat --epochs 0 --knowledge facts.tsv").out
            printed = " ".join(printed.split())
            assert ("its stages leave out" in printed, "never match" in printed) == (warned, warned)
