import gzip
import json
from pathlib import Path

import pytest

import tiny
from datafiles import ASSERTION, inputs, write
from harness import Entry, HarnessError

KETTLE = Entry("tea kettle is used for boil water.", "tea kettle")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("train100k.txt", "UsedFor\ttea kettle\tboil water\t2.3\nIsA\tkettle\tbird\t0.0\n"),
        ("conceptnet100k.tsv", "tea kettle\tUsedFor\tboil water\n"),
        ("conceptnet-assertions-5.7.0.csv", ASSERTION.format("UsedFor", "en")),
    ],
)
def test_conceptnet_in_each_format_by_name_and_by_path(file, content):
    write("conceptnet", {file: content})
    assert inputs().knowledge("conceptnet").items == [KETTLE]
    assert inputs().knowledge(f"data/conceptnet/{file}").items == [KETTLE]


def test_conceptnet_counts_the_assertions_that_it_drops():
    rows = [("UsedFor", "en"), ("UsedFor", "fr"), ("dbpedia/genre", "en"), ("UsedFor", "en")]
    write("conceptnet", {"assertions.csv": "".join(ASSERTION.format(*row) for row in rows)})
    loaded = inputs().knowledge("conceptnet")
    assert loaded.dropped == {"not English": 1, "relation dbpedia": 1, "duplicate": 1}
    assert loaded.caveats == []


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("a.txt", "Owls hunt, at night.\n\nNA\n", [Entry("Owls hunt, at night."), Entry("NA")]),
        ("a.tsv", "owl\tOwls hunt.\n", [Entry("Owls hunt.", "owl")]),
        ("a.tsv", "Text\tKey\nOwls hunt.\towl\n", [Entry("Owls hunt.", "owl")]),
        ("a.tsv", "Facts\nhead;relation;tail\nowl;eats;mice\n", [Entry("owl eats mice.", "owl")]),
        ("a.tsv", '"key"\t"text"\n"owl"\t"Owls hunt."\n', [Entry("Owls hunt.", "owl")]),
        ("a.tsv", 'owl\t"Owls ""hunt""."\n', [Entry('Owls "hunt".', "owl")]),
        ("a.json", '{"facts": [{"Text": "Owls hunt."}]}', [Entry("Owls hunt.")]),
        ("a.tsv", "owl\thuntsAt\tnight\n", [Entry("owl hunts at night.", "owl")]),
        ("a.txt", "owl\thunts_at\tnight.\n", [Entry("owl hunts at night.", "owl")]),
        (
            "a.tsv",
            "PersonX naps\txWant\tto rest\n",
            [Entry("PersonX naps. As a result, PersonX wants to rest.", "PersonX naps")],
        ),
        (
            "a.csv",
            'id,Object,Subject,Predicate\n1,"mice, voles",owl,eats\n',
            [Entry("owl eats mice, voles.", "owl")],
        ),
        (
            "a.jsonl",
            '{"text": "Owls hunt."}\n'
            '{"head": "tea kettle", "relation": "UsedFor", "tail": "boil water"}',
            [Entry("Owls hunt."), KETTLE],
        ),
    ],
)
def test_a_users_file(file, content, expected):
    Path(file).write_text(content)
    Path(f"{file}.gz").write_bytes(gzip.compress(content.encode("utf-8-sig")))
    assert inputs().knowledge(file).items == inputs().knowledge(f"{file}.gz").items == expected


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.tsv", "owl\teats\tmice\nfox\teats\n", "a.tsv, line 2: expected 3"),
        ("a.tsv", "a\tb\tc\td\te\n", "has no header that names its columns"),
        ("a.csv", "owl,eats,mice\nfox,eats,hens\n", "has no header that names its columns"),
        ("a.txt", "Facts\nowl\teats\tmice\n", "line 2: expected 1 tab"),
        ("a.txt", "Owls hunt.\n" * 9 + "owl\teats\n", "line 10 has a tab"),
        ("a.tsv", "head\trel\ttail\nowl\teats\tmice\n", '# relation = "rel"'),
        ("a.tsv", "relation\ttail\neats\tmice\n", "expected the columns"),
        ("a.jsonl", '{"text": 3.5}', "'text' should be text"),
        ("a.txt", "\n", "a.txt is empty"),
        ("a.odt", "", "No plugin reads a.odt"),
    ],
)
def test_a_users_file_that_cannot_be_read_is_refused(file, content, message):
    Path(file).write_text(content)
    with pytest.raises(HarnessError, match=message):
        inputs().knowledge(file)


@pytest.mark.parametrize(
    ("file", "content", "warning"),
    [
        ("a.csv", "title,text\nowl,Owls hunt.\n", "title is not read"),
        ("a.txt", "Owls hunt, at night.\t\nFoxes eat 1,000 hens.\t\n", ""),
    ],
)
def test_a_users_file_that_may_be_meant_otherwise_gets_a_warning(capsys, file, content, warning):
    Path(file).write_text(content)
    assert inputs().knowledge(file).items
    said = capsys.readouterr().err
    assert (warning in said, bool(said)) == (True, bool(warning))


def test_a_comparison_takes_a_users_file_and_publishes_its_name_alone(compare, tmp_path):
    assert "There is no file" in compare("--injectors ok --knowledge facts.txt").err
    Path("facts.txt").write_text("a cat feels good\nthe fox feels bad\n")
    assert compare("--injectors ok --knowledge", tmp_path / "facts.txt").status == 0
    assert tiny.cells()["ok + window"]["knowledge"] == "facts.txt"
    assert str(tmp_path) not in Path("results/leaderboard.json").read_text()


def test_knowledge_that_reaches_no_example_or_no_row_is_a_warning(compare):
    Path("facts.txt").write_text("Kettles boil water.")
    assert (
        "WARNING: ok + window: 0.0% of the training"
        in compare("--injectors ok --knowledge facts.txt").out
    )
    assert "WARNING: ok + window: 7" not in compare("--injectors ok").out
    assert "No row reads --knowledge" in compare("--injectors none --knowledge facts.txt").err


@pytest.mark.parametrize(
    ("name", "file", "content", "expected"),
    [
        (
            "record",
            "train.jsonl",
            json.dumps(
                {"passage": {"text": "Owls hunt.\n@highlight\nMice hide\n@highlight\nDawn."}}
            ),
            "Owls hunt.\nMice hide.\nDawn.",
        ),
        (
            "rocstories",
            "cloze_test_val.csv",
            "InputSentence1,InputSentence2,InputSentence3,InputSentence4,RandomFifthSentenceQuiz1,"
            "RandomFifthSentenceQuiz2,AnswerRightEnding\nA.,B.,C.,D.,Wrong.,Right.,2",
            "A. B. C. D. Right.",
        ),
        (
            "rocstories",
            "stories.csv",
            "sentence1,sentence2,sentence3,sentence4,sentence5\nA.,B.,C.,D.,E.",
            "A. B. C. D. E.",
        ),
        (
            "inscript",
            "corpus/bath/1.xml",
            "<story><text><content>I washed . \nI dried .</content></text></story>",
            "I washed . I dried .",
        ),
    ],
)
def test_passage_corpora(name, file, content, expected):
    write(name, {file: content})
    assert inputs().knowledge(name).items == [Entry(expected)]
