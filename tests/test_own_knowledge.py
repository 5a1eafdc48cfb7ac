"""Knowledge files as they are downloaded, and the TOML file that describes one."""

import json
import tomllib
import unicodedata
from pathlib import Path

import pytest

import tiny
from harness import Entry, HarnessError
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from test_own_data import delimited, folder
from test_tasks import inputs

OTTER = Entry("Otters float on rivers.", "otter")


def read(content, file="facts.txt", toml=None):
    Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
    if toml is None:
        return inputs().knowledge(file).items
    Path("facts.toml").write_text(toml)
    return inputs().knowledge("facts.toml").items


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("a.jsonl", '{"id": "0", "contents": "Otters float."}', [Entry("Otters float.")]),
        ("a.tsv", "id\ttext\ttitle\n7\tOtters float.\tOtter", [Entry("Otters float.")]),
        ("a.tsv", "0\tOtters float.\n1\tOwls hunt.", [Entry("Otters float."), Entry("Owls hunt.")]),
        ("a.tsv", "Paris\tpopulation\t2100000", [Entry("Paris population 2100000.", "Paris")]),
        ("a.tsv", "owl\teats\tmice\t\n", [Entry("owl eats mice.", "owl")]),
        ("a.tsv", "Facts\nid\ttext\n7\tOwls hunt.", [Entry("Owls hunt.")]),
        (
            "a.tsv",
            "1990\tIt fell.\n1991\tIt rose.",
            [Entry("It fell.", "1990"), Entry("It rose.", "1991")],
        ),
        ("a.json", '["Owls hunt."]', [Entry("Owls hunt.")]),
        ("a.json", '{"otter": "Otters float on rivers."}', [OTTER]),
        ("a.txt", "Read the book, text, and notes.", [Entry("Read the book, text, and notes.")]),
        (
            "a.csv",
            'event,oReact,xWant,prefix\nPersonX naps,"[""none""]","[""to rise"", ""tea""]",[]',
            [
                Entry(f"PersonX naps. As a result, PersonX wants {tail}.", "PersonX naps", True)
                for tail in ("to rise", "tea")
            ],
        ),
    ],
)
def test_a_standard_form_needs_no_description(file, content, expected):
    assert read(content, file) == expected


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("otter\tOtters float on rivers.\t0.73", "key text score", OTTER),
        ("otter\tfloats on rivers\t0.73", "key text score", Entry("floats on rivers", "otter")),
        ("Otters float on rivers.\totter", "text key", OTTER),
        ("Otters float on rivers.\t0.73", "text score", Entry(OTTER.text)),
        ("q7\tOtters float on rivers.\totter", "id text key", OTTER),
        ("IsA\totter\tmammal", "relation head tail", Entry("otter is a mammal.", "otter")),
        ("otter\triver\tlives_in", "head tail relation", Entry("otter lives in river.", "otter")),
        (
            "".join(f"otter\tfish {n}\teats\n" for n in range(8)),
            "head tail relation",
            Entry("otter eats fish 0.", "otter"),
        ),
        ("otter\teats\tfish\t0.9", "head relation tail score", Entry("otter eats fish.", "otter")),
    ],
)
def test_columns_in_doubt_are_asked_for_and_the_right_order_is_offered(content, columns, expected):
    with pytest.raises(HarnessError, match=r"Save this as facts\.toml") as refusal:
        read(content)
    pasted = str(refusal.value).partition("\n\n")[2]
    assert tomllib.loads(pasted) == {"file": "facts.txt"}
    line = f"columns = {json.dumps(columns.split())}"
    assert read(content, toml=pasted.replace(f"# {line}", line))[0] == expected


@pytest.mark.parametrize(
    ("file", "content", "toml"),
    [
        ("a.csv", "Term,Gloss\notter,Otters float on rivers.", 'key = "Term"\ntext = "Gloss"'),
        ("a.csv", "otter;x;Otters float on rivers.", 'columns = ["key", "note", "text"]'),
        ("a.json", '[["otter", "Otters float on rivers."]]', 'columns = ["key", "text"]'),
        ("a.dat", "otter|Otters float on rivers.", 'columns = ["key", "text"]\nseparator = "|"'),
        (
            "a.jsonl",
            '{"key": "otter", "doc": {"body": "Otters float on rivers."}}',
            'text = "doc.body"',
        ),
        ("a.tsv", "otter\tOtters float on rivers.".encode("utf-16-be"), 'encoding = "utf-16-be"'),
    ],
)
def test_a_description_says_how_to_read_any_file(file, content, toml):
    assert read(content, file, f'file = "{file}"\n{toml}') == [OTTER]


@pytest.mark.parametrize("header", ["TERM\tGENERIC SENTENCE", "word\tgloss"])
def test_a_header_of_other_names_is_not_taken_for_a_fact(header):
    content = "\n".join([header, *[f"{OTTER.key}\t{OTTER.text}"] * 3])
    with pytest.raises(HarnessError) as refusal:
        read(content)
    pasted = str(refusal.value).partition("\n\n")[2]
    for role, name in zip(("key", "text"), header.lower().split("\t"), strict=True):
        pasted = pasted.replace(f'# {role} = "{name}"', f'{role} = "{name}"')
    assert read(content, toml=pasted) == [OTTER]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("MED-10\tOtters float.\nMED-14\tOwls hunt.", "looks like ids"),
        ("/m/01\t/film/genre\t/m/02", "looks like ids"),
        ("owl|eats|mice\nfox|eats|hens", "is read as a text per line"),
        ("".join(f"owl {n}\t{'xy'[n % 2]}\teats\n" for n in range(4)), "last column repeats more"),
    ],
)
def test_a_reading_that_may_be_wrong_gets_a_warning(capsys, content, warning):
    assert read(content)
    assert warning in capsys.readouterr().err


def test_a_description_finds_its_files_beside_it_and_names_the_columns_of_a_triple(harness):
    rows = {f"{n}.jsonl": json.dumps({"s": "owl", "p": "eats", "o": str(n)}) for n in (1, 2)}
    folder(rows | {"kb.toml": 'file = "*.jsonl"\nhead = "s"\nrelation = "p"\ntail = "o"'})
    shown = " ".join(harness("data show own/kb.toml").out.split())
    assert "2 entries. key: owl text: owl eats 1. key: owl text: owl eats 2." in shown


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('file = "facts.txt"\ncolums = []', "Did you mean 'columns'"),
        ('file = "other.txt"', "there is no file other.txt"),
        ('text = "a"', "file is not valid"),
        ('file = "facts.txt"\nencoding = "x"', "unknown encoding"),
        ('file = "facts.txt"\ntext = "gloss"', "there is no column 'gloss'"),
    ],
)
def test_a_wrong_description_is_refused(toml, message):
    with pytest.raises(HarnessError, match=message):
        read("key\ttext\notter\tIt floats.", toml=toml)


@pytest.mark.parametrize("retriever", ["window", "bm25"])
@pytest.mark.parametrize(("of_key", "of_text"), [("NFD", "NFC"), ("NFC", "NFD"), ("NFD", "NFD")])
def test_keys_and_texts_match_in_any_normal_form(harness, retriever, of_key, of_text):
    read(unicodedata.normalize(of_key, "key,text\ncafé,A café sells tea."), "facts.csv")
    text = unicodedata.normalize(of_text, "Él is at the café.")
    line = f"retrieve --knowledge facts.csv --retriever {retriever} --json --text"
    [hit] = harness(line, text).json["hits"]
    assert hit["matched"] == ("café" if retriever == "window" else None)


def test_only_runs_on_decomposed_text_are_redone(compare):
    def corrections(form):
        read(unicodedata.normalize(form, "key,text\ncat,A café cat."), "facts.csv")
        compare("--injectors ok --knowledge facts.csv")
        files = (Path("results/runs", f"{cell['runs'][0]}.json") for cell in tiny.cells().values())
        return [json.loads(file.read_text())["identity"].get("corrections") for file in files]

    assert (corrections("NFC"), corrections("NFD")) == ([None, None], [None, ["retrieval in NFC"]])


def test_the_runs_stored_for_stsb_stay_valid(real_data):
    dev = Inputs(Registry.discover(), real_data, Progress(), download=False).split("stsb", "dev")
    assert not all(unicodedata.is_normalized("NFC", example.query) for example in dev.items)
    assert dev.is_composed


def test_keys_that_can_never_match_are_counted(compare, harness):
    rows = [["key", "text"], ["cat", "x"], ["the big old grey fat cat", "y"], ["!", "z"]]
    read(delimited(rows), "facts.csv")
    sentence = "window can never match 1 of the 3 entries of facts.csv, since their keys are longer"
    assert sentence in harness("retrieve --knowledge facts.csv --text cat").out
    assert sentence in " ".join(compare("--injectors ok --knowledge facts.csv").out.split())
    unreachable = harness("retrieve --knowledge facts.csv --text cat --json").json["unreachable"]
    assert list(unreachable.values()) == [1, 1]
