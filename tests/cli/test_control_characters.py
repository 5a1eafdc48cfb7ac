"""A user's text stays text: no terminal obeys it, and no spreadsheet splits it or runs it."""

import base64
import csv
import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from boards import board, cell, column
from harness import HarnessError, Leaderboard

ODD = "\x1b[1m\x07\x9b\x08\x7f\u202e"
SPELT = r"\x1b[1m\x07\x9b\x08\x7f\u202e"
TEXTS = ["the cat\r=1+1", "=the dog", "\t@the owl", "a fox\r\n-2", f"a cat {ODD}", 'a bird, "b"']


def assert_clean(text):
    assert not set(text) & {*ODD, "\r"} - set("[1m")


@pytest.fixture
def outcome(compare):
    """Of a comparison with control characters in its title, labels, groups, texts and facts."""
    Path("own").mkdir()
    for split in ("train", "dev"):
        rows = [
            {"text": f"{text} {split}", "label": ["=a", f"c{ODD}"][n % 2], "kind": f"k{ODD}"}
            for n, text in enumerate(TEXTS)
        ]
        Path(f"own/{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    title = json.dumps(f"My\rtask{ODD}").replace("\x7f", r"\u007f")
    Path("own/task.toml").write_text(f'title = {title}\ngroup = "kind"\n')
    Path("kb.txt").write_text(f"the cat {ODD} sat\nthe dog ran\n", encoding="utf-8")
    done = compare(
        "--injectors concat --task ./own --knowledge kb.txt --retrievers bm25 --seeds 2",
        "--keep-models",
    )
    assert done.status == 0, done.err
    return done


def test_no_output_has_a_raw_control_character(outcome, harness):
    assert_clean(outcome.out + outcome.err + Path("results/leaderboard.md").read_text("utf-8"))
    assert rf"My\rtask{SPELT}" in outcome.out
    assert rf"My\rtask{SPELT}" in outcome.err
    stored = Leaderboard.read("results")
    assert stored.tasks["own"].title == f"My\rtask{ODD}"
    for name in ("terminal", "markdown", "latex", "html", "csv", "predictions", "json"):
        assert harness(f"report results --format {name} -o written").status == 0
        assert_clean(Path("written").read_bytes().decode() + stored.render(name))
    assert json.loads(Path("written").read_text())["tasks"]["own"]["title"] == f"My\rtask{ODD}"
    latex = harness("report results --format latex --scores-only").out
    assert (r"\textbackslash{}x1b" in latex, r"\x1b" in latex) == (True, False)
    page = stored.render("html")
    assert not re.search("&#(27|155|8238);", page)
    images = re.findall('base64,([^"]+)', page)
    assert images
    for image in images:
        ElementTree.fromstring(base64.b64decode(image))

    [model, *_] = Path("results/models").glob("*concat*")
    for line in (
        "data show ./own",
        "data show kb.txt",
        "retrieve --retriever bm25 --knowledge kb.txt --text cat",
        f"explain {model} --example 4",
        "analyze drift results",
    ):
        shown = harness(line)
        assert_clean(shown.out + shown.err)
        assert (shown.status, r"\x1b[1m" in shown.out) == (0, True), line
    answers = harness(f"predict {model} --split dev").out.splitlines()
    assert len(answers) == len(TEXTS)
    assert set(answers) <= {"=a", f"c{SPELT}"}


def test_a_line_of_predictions_is_one_row_and_has_no_formula(outcome, harness):
    printed = harness("report results --format predictions").out
    rows = list(csv.DictReader(io.StringIO(printed, newline="")))
    assert len(rows) == 2 * 2 * len(TEXTS)
    assert [row["text"].removesuffix(" dev") for row in rows[: len(TEXTS)]] == [
        r"the cat\r=1+1",
        "'=the dog",
        "'@the owl",
        "a fox\n-2",
        f"a cat {SPELT}",
        'a bird, "b"',
    ]
    assert rows[0]["gold_answer"] == "'=a"
    assert f"the cat {SPELT} sat" in json.loads(rows[-2]["retrieved"])
    assert Leaderboard.read("results").predictions().text[0] == "the cat\r=1+1 dev"


def test_an_answer_of_several_lines_is_printed_on_one(compare, harness):
    Path("own").mkdir()
    for split in ("train", "dev"):
        rows = [
            {"question": f"who {split} {'a' * n}", "choices": ["a\ncat", "a\ndog"], "label": n % 2}
            for n in range(1, 7)
        ]
        Path(f"own/{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert compare("--injectors none --task ./own --keep-models").status == 0
    answers = harness("predict --split dev", *Path("results/models").iterdir()).out.splitlines()
    assert (len(answers), set(answers) - {r"a\ncat", r"a\ndog"}) == (6, set())


def test_an_error_spells_out_what_it_quotes(harness):
    outcome = harness("report", f"absent{ODD}")
    assert (outcome.status, f"absent{SPELT}" in outcome.err) == (2, True)
    with pytest.raises(HarnessError, match=re.escape(SPELT)):
        Leaderboard.read(f"absent{ODD}")


def test_the_gates_reports_spell_out_a_rows_name(harness):
    of = column([0, 1, 0, 1])
    Path("a.json").write_text(board([of], [cell(f"x{ODD}", [[0, 1, 1, 1]], of)]).to_json())
    outcome = harness("gate a.json a.json --junit gate.xml --summary gate.md")
    assert_clean(outcome.out + Path("gate.md").read_text("utf-8"))
    assert ElementTree.parse("gate.xml").find(".//testcase").get("name") == f"x{SPELT} @ m"
