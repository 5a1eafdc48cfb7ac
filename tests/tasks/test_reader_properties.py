"""What holds for every reader: any rows come back whole, and any damage gets a message."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import test_tasks
from datafiles import ASSERTION, SAVED, delimited, parquet, workbook
from harness import HarnessError
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress

registry = cache(Registry.discover)

# Words that a careless reader takes for quoting, markup, a number or a missing value.
WORDS = [
    "NA",
    "null",
    "1.0",
    "owl",
    "café",
    "'s",
    'a"b',
    "x,y",
    "x;y",
    "<b>",
    "&amp;",
    "\\n",
    "{0}",
]
TEXT = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)
ROWS = st.lists(
    st.tuples(TEXT, st.integers(0, 1)), min_size=1, max_size=5, unique_by=lambda r: r[0]
)


def read(folder, files, load):
    for name, content in files.items():
        (path := Path("data", folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(Inputs(registry(), Path("data"), Progress(), download=False)).items


def read_task(name, files):
    task = name if name != "own" else "data/own"
    return read(name, files, lambda inputs: inputs.split(task, "dev"))


def read_knowledge(name, files):
    source = name if name != "own" else f"data/own/{next(iter(files))}"
    return read(name, files, lambda inputs: inputs.knowledge(source))


def lines(template, rows, header=""):
    return header + "".join(f"{template(*row)}\n" for row in rows)


def objects(template, rows):
    return lines(lambda *row: json.dumps(template(*row)), rows)


def schema(text, label):
    return (
        f"<schema><text><txt1>{escape(text)}</txt1><pron>it</pron><txt2>.</txt2></text><answers>"
        f"<answer>x</answer><answer>y</answer></answers><correctAnswer>{'AB'[label]}"
        "</correctAnswer></schema>"
    )


def instance(text, label):
    answers = "".join(f'<answer correct="{n == label}" text="{n}"/>' for n in (0, 1))
    question = f"<question text={quoteattr(text)}>{answers}</question>"
    return f"<instance><text>{escape(text)}</text><questions>{question}</questions></instance>"


def race(rows):
    texts, labels = zip(*rows, strict=True)
    answers, options = ["AB"[label] for label in labels], [["x", "y"]] * len(rows)
    return json.dumps({"article": "P", "questions": texts, "options": options, "answers": answers})


def commonsenseqa(text, label):
    choices = [{"label": letter, "text": letter} for letter in "AB"]
    return {"answerKey": "AB"[label], "question": {"stem": text, "choices": choices}}


# Per task: how its files hold rows of a text and a label, and how an example then has that text.
TASKS = {
    "cola": (lambda r: {"dev.tsv": lines(lambda t, n: f"s\t{n}\t\t{t}", r)}, "{}"),
    "disease": (
        lambda r: {"dev.txt": lines(lambda t, n: f"{t}\tx\ty\t7\t{2 * n - 1}", r)},
        "{}\nx ; y",
    ),
    "pdp": (lambda r: {"PDPChallenge2016.xml": f"<c>{lines(schema, r)}</c>"}, "{} it.\nx\ny"),
    "wscr": (
        lambda r: {"test.c.txt": lines(lambda t, n: f"{t} it\nit\nx,y\n{'xy'[n]}\n", r)},
        "{} it\nx\ny",
    ),
    "winogender": (
        lambda r: {
            "all_sentences.tsv": lines(
                lambda t, n: f"x.y.{n}.male.txt\t{t} he", r, "sentid\tsentence\n"
            )
        },
        "{} he\nthe x\nthe y",
    ),
    "winogrande": (
        lambda r: {
            "dev.jsonl": objects(
                lambda t, n: {"sentence": "_", "option1": t, "option2": "y", "answer": n + 1}, r
            )
        },
        "_\n{}\ny",
    ),
    "commonsenseqa": (lambda r: {"dev_rand_split.jsonl": objects(commonsenseqa, r)}, "{}\nA\nB"),
    "piqa": (
        lambda r: {
            "dev.jsonl": objects(lambda t, _: {"goal": t, "sol1": "x", "sol2": "y"}, r),
            "dev-labels.lst": lines(lambda _, n: n, r),
        },
        "{}\nx\ny",
    ),
    "swag": (
        lambda r: {
            "val.csv": "sent1,sent2,ending0,ending1,ending2,ending3,label\n"
            + delimited([t, *"vwxyz", n] for t, n in r)
        },
        "{}\nv\nw\nx\ny\nz",
    ),
    "race": (lambda r: {"dev/high/1.txt": race(r)}, "P\n{}\nx\ny"),
    "mcscript": (lambda r: {"dev-data.xml": f"<d>{lines(instance, r)}</d>"}, "{0}\n{0}\n0\n1"),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_rows_come_back_whole_and_in_order(name):
    files, query = TASKS[name]

    @given(ROWS)
    def check(rows):
        examples = read_task(name, files(rows))
        assert [(one.query, one.label) for one in examples] == [
            (query.format(text), label) for text, label in rows
        ]

    check()


def triples(rows):
    return [["Head", "Relation", "Tail"], *(["owl", "likes", text] for text, _ in rows)]


def keyed(rows):
    return [{"key": "owl", "text": text} for text, _ in rows]


SOURCES = {
    "atomic2020": (lambda r: {"a.tsv": lines(lambda t, _: f"x\tCauses\t{t}", r)}, "x causes {}."),
    "conceptnet": (lambda r: {"100k": lines(lambda t, _: f"HasA\tx\t{t}\t1", r)}, "x has {}."),
    "record": (lambda r: {"train.jsonl": objects(lambda t, _: {"passage": {"text": t}}, r)}, "{}"),
    "rocstories": (
        lambda r: {
            "a.csv": "sentence1,sentence2,sentence3,sentence4,sentence5\n"
            + delimited([*"wxyz", t] for t, _ in r)
        },
        "w x y z {}",
    ),
    "own txt": (lambda r: {"a.txt": lines(lambda t, _: t, r)}, "{}"),
    "own tsv": (lambda r: {"a.tsv": lines(lambda t, _: f"owl\t{t}.", r)}, "{}."),
    "own csv": (lambda r: {"a.csv": delimited(triples(r), delimiter=";")}, "owl likes {}."),
    "own xlsx": (lambda r: {"a.xlsx": workbook(triples(r))}, "owl likes {}."),
    "own json": (lambda r: {"a.json": json.dumps(keyed(r))}, "{}"),
    "own parquet": (lambda r: {"a.parquet": parquet(keyed(r))}, "{}"),
}


@pytest.mark.parametrize("case", SOURCES)
def test_a_sources_rows_come_back_whole_and_in_order(case):
    files, sentence = SOURCES[case]

    @given(ROWS)
    def check(rows):
        # Lines that all have as many bare commas could be rows, and are asked about.
        assume(case != "own txt" or sum(bool({*",;"} & {*t}) for t, _ in rows) <= len(rows) / 2)
        entries = read_knowledge(case.split()[0], files(rows))
        assert [entry.text for entry in entries] == [sentence.format(text) for text, _ in rows]

    check()


def test_any_story_comes_back_from_inscripts_xml():
    @given(TEXT)
    def check(text):
        story = f"<story><text><content>{escape(text)}</content></text></story>"
        assert [one.text for one in read_knowledge("inscript", {"corpus/1.xml": story})] == [text]

    check()


SCRAPS = [b"", b"\n", b"\t", b",", b'"', b"\xff", b"\x00", b"null", b"7", b"[]", b"{}", b'""']


def damaged(files):
    """One of the files, with a scrap in place of a few bytes, of a word, or of its end."""

    def ways(name):
        content = files[name] if isinstance(files[name], bytes) else files[name].encode()
        starts = st.integers(0, len(content))
        words = [word.span() for word in re.finditer(rb"\w+", content)]
        spans = st.one_of(
            st.sampled_from(words),
            st.builds(lambda start, size: (start, start + size), starts, st.integers(0, 4)),
            starts.map(lambda start: (start, len(content))),
        )
        return st.builds(
            lambda span, scrap: files | {name: content[: span[0]] + scrap + content[span[1] :]},
            spans,
            st.sampled_from(SCRAPS),
        )

    return st.one_of(*map(ways, files))


SAMPLE = [("owl", 0), ("café x,y", 1)]
SOUND = {
    **{name: (read_task, files(SAMPLE)) for name, (files, _) in TASKS.items()},
    **{case: (read_knowledge, files(SAMPLE)) for case, (files, _) in SOURCES.items()},
    "conceptnet assertions": (
        read_knowledge,
        {"assertions": ASSERTION.format("UsedFor", "en")},
    ),
    "wsc273": (read_task, test_tasks.CASES["wsc273"][0]),
    **{
        f"own {name}": (read_task, {f"train{Path(name).suffix}": SAVED[name]})
        for name in ("titled.csv", "utf-16.tsv", "nested.json", "table.parquet", "sheet.xlsx")
    },
}


@pytest.mark.parametrize("case", SOUND)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(case):
    reader, sound = SOUND[case]
    name = case.split()[0]
    assert reader(name, sound)

    @given(damaged(sound))
    def check(files):
        with suppress(HarnessError):
            assert all(isinstance(item.text, str) for item in reader(name, files))

    check()


def retyped(value):
    """Every way to give one part of a JSON value another type."""
    yield from (None, 7, "", [], [7], {})
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in retyped(value[key]))
    elif isinstance(value, list):
        yield from ([other, *value[1:]] for other in retyped(value[0]))


@pytest.mark.parametrize(
    "name", ["winogrande", "commonsenseqa", "piqa", "race", "record", "own json", "own nested.json"]
)
def test_json_of_another_layout_is_read_or_refused_and_never_crashes(name):
    reader, sound = SOUND[name]
    file, content = next(iter(sound.items()))
    first, *rest = content.splitlines()
    for value in retyped(json.loads(first)):
        with suppress(HarnessError):
            items = reader(name.split()[0], sound | {file: "\n".join([json.dumps(value), *rest])})
            assert all(isinstance(item.text, str) for item in items)
