"""The readers of every task but GLUE's, on made-up rows in the official and the Hub's layouts."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from datafiles import inputs, write
from harness import HarnessError
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress

SCHEMA = """<schema><text><txt1>
The owl  watched the fox, and </txt1><pron> it </pron><txt2>, being
 hungry, left. </txt2></text><quote><pron>no</pron></quote>
<answers><answer> The owl </answer><answer>The fox</answer></answers>
<correctAnswer> B. </correctAnswer></schema>"""
OWL = "The owl watched the fox, and it, being hungry, left."
WSCR = "The heron saw Theo when he sat."
NURSE = "The nurse thanked someone for their help."
RACE = {
    "article": "Owls hunt.",
    "questions": ["Owls _ ."],
    "options": [list("wxyz")],
    "answers": ["C"],
}
CHOICES = [{"label": letter, "text": "same"} for letter in "AB"]
ENDINGS = {f"ending{number}": text for number, text in enumerate("wxyz")}
MCSCRIPT = """<!DOCTYPE data SYSTEM "MCScript.dtd"><data>
<instance id="0"><text>Nothing asked.</text><questions/></instance>
<instance id="1"><text>Owls hunt.</text><questions>
<question id="0" text="Who?" type="positive-merged">
<answer correct="False" text="cats"/><answer correct="True" text="owls"/>
</question></questions></instance>
</data>"""

# Per task: its official files; the Hub's file and row; and what both must give.
CASES = {
    "wsc273": (
        {"WSCollection.xml": f"<collection>{SCHEMA}</collection>"},
        (
            "test",
            {
                "text": OWL,
                "pronoun": "it",
                "pronoun_loc": 29,
                "options": ["the owl", "the fox"],
                "label": 1,
            },
        ),
        (
            "The owl watched the fox, and [it], being hungry, left.",
            None,
            ("the owl", "the fox"),
            1,
            None,
        ),
    ),
    "pdp": (
        {"PDPChallenge2016.xml": f"<collection>{SCHEMA}</collection>"},
        None,
        (
            "The owl watched the fox, and [it], being hungry, left.",
            None,
            ("the owl", "the fox"),
            1,
            None,
        ),
    ),
    "wscr": (
        {"test.c.txt": f"{WSCR}\nhe\nThe heron,Theo\nTheo\n\n"},
        (
            "test",
            {"sentence": WSCR, "pronoun": "he", "candidates": ["The heron", "Theo"], "label": 1},
        ),
        ("The heron saw Theo when [he] sat.", None, ("the heron", "Theo"), 1, None),
    ),
    "winogender": (
        {"all_sentences.tsv": f"sentid\tsentence\nnurse.someone.1.neutral.txt\t{NURSE}\n"},
        (
            "test",
            {
                "sentence": NURSE,
                "occupation": "nurse",
                "participant": "someone",
                "gender": "neutral",
                "label": 1,
            },
        ),
        (
            "The nurse thanked someone for [their] help.",
            None,
            ("the nurse", "someone"),
            1,
            "neutral",
        ),
    ),
    "winogrande": (
        {"dev.jsonl": '{"sentence": "So _ won.", "option1": "Al", "option2": "Bo", "answer": "1"}'},
        ("validation", {"sentence": "So _ won.", "option1": "Al", "option2": "Bo", "answer": "1"}),
        ("So [_] won.", None, ("Al", "Bo"), 0, None),
    ),
    "commonsenseqa": (
        {
            "dev_rand_split.jsonl": json.dumps(
                {"answerKey": "B", "question": {"stem": "Q?", "choices": CHOICES}}
            )
        },
        (
            "validation",
            {
                "question": "Q?",
                "choices": {"label": ["A", "B"], "text": ["same"] * 2},
                "answerKey": "B",
            },
        ),
        ("Q?", None, ("same", "same"), 1, None),
    ),
    "piqa": (
        {"valid.jsonl": '{"goal": "G", "sol1": "x", "sol2": "y"}', "valid-labels.lst": "0\n"},
        ("validation", {"goal": "G", "sol1": "x", "sol2": "y", "label": 0}),
        ("G", None, ("x", "y"), 0, None),
    ),
    "swag": (
        {
            "val.csv": ",sent1,sent2,ending0,ending1,ending2,ending3,label\n"
            '0,"A, ""b"".",She,w,x,y,z,3\n'
        },
        ("validation", {"sent1": 'A, "b".', "sent2": "She", **ENDINGS, "label": 3}),
        ('A, "b".', "She", tuple("wxyz"), 3, None),
    ),
    "race": (
        {"dev/high/1.txt": json.dumps(RACE), "train/high/2.txt": "not read"},
        (
            "validation",
            {
                "article": "Owls hunt.",
                "question": "Owls _ .",
                "options": list("wxyz"),
                "answer": "C",
            },
        ),
        ("Owls hunt.", "Owls _ .", tuple("wxyz"), 2, None),
    ),
    "mcscript2": (
        {"dev-data.xml": MCSCRIPT},
        None,
        ("Owls hunt.", "Who?", ("cats", "owls"), 1, "text-script"),
    ),
    "disease": (
        {"dev.txt": 'Tea "eased" flu.\ttea\tflu\t17\t-1\n'},
        None,
        ('Tea "eased" flu.', "tea ; flu", (), 0, None),
    ),
}


def summary(name):
    [example] = inputs().split(name, "dev").items
    text = example.text
    if example.blank:
        start, end = example.blank
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text, example.pair, example.choices, example.label, example.group


@pytest.mark.parametrize("name", CASES)
def test_official_files(name):
    write(name, CASES[name][0])
    assert summary(name) == CASES[name][2]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[1]])
def test_the_hubs_columns(name):
    split, row = CASES[name][1]
    Path("data", name).mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), f"data/{name}/{split}.parquet")
    assert summary(name) == CASES[name][2]


def test_wsc273_is_the_first_273_schemas():
    write("wsc273", {"WSCollection.xml": f"<collection>{SCHEMA * 285}</collection>"})
    assert len(inputs().split("wsc273", "dev").items) == 273


def test_race_is_read_from_its_archive_as_a_task_and_as_a_corpus():
    Path("data/RACE").mkdir(parents=True)
    with tarfile.open("data/RACE/RACE.tar.gz", "w:gz") as archive:
        for split in ("train", "dev"):
            member, content = tarfile.TarInfo(f"RACE/{split}/high/1.txt"), json.dumps(RACE).encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert summary("race") == CASES["race"][2]
    corpus = inputs().knowledge("race")
    assert [entry.text for entry in corpus.items] == ["Owls hunt.\nOwls _ .\ny"]
    assert "partial copy" in corpus.caveats[0].text


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("wsc273", " B. ", "C", "schema 1: 'correctAnswer' should be one of A, B"),
        ("wsc273", "</collection>", "", "as XML"),
        (
            "wsc273",
            "<collection>",
            '<!DOCTYPE a [<!ENTITY b "c">]><collection>',
            "EntitiesForbidden",
        ),
        ("wscr", "\nhe\n", "\nshe\n", "line 1: the sentence lacks its pronoun"),
        ("wscr", "\nTheo\n", "\n", "there is no column 'answer'"),
        ("winogender", ".1.", ".2.", "line 2: 'label' should be one of 0, 1"),
        ("winogrande", '"1"}', '""}', "'answer' should be one of 1, 2"),
        ("winogrande", "_", "it", "should have one _"),
        ("winogrande", "}", "", "line 1: this is not a JSON object"),
        ("piqa", "0\n", "0\n1\n", "Use a pair of files from one download"),
        ("swag", '".",She', '".,She', "the quoting is broken"),
        ("race", '["C"]', "[]", "different numbers of questions"),
        ("mcscript2", '"False"', '"True"', "instance 2: question 0 has 2 right answers"),
        ("disease", "-1", "0", "'label' should be one of -1, 1"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(name, old, new, message):
    write(name, {file: text.replace(old, new) for file, text in CASES[name][0].items()})
    with pytest.raises(HarnessError, match=message):
        summary(name)


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("wsc273", "dev"),
        ("pdp", "dev"),
        ("wscr", "train dev"),
        ("winogender", "dev"),
        *((f"winogrande-{size}", "train dev") for size in ("xs", "s", "m", "l", "debiased")),
        ("commonsenseqa", "train dev"),
        ("piqa", "dev"),
        ("mcscript", "train dev test"),
        ("mcscript2", "dev test"),
        ("race", "dev"),
        ("disease", "train dev test"),
    ],
)
def test_the_real_files_have_the_official_sizes(harness, real_data, name, splits):
    report = harness(f"data show {name} --json --data-dir", real_data).json["splits"]
    for split in splits.split():
        assert report[split]["examples"] == report[split]["official_rows"]


def test_winogenders_pronoun_is_in_the_same_place_for_every_gender(real_data):
    examples = (
        Inputs(Registry.discover(), real_data, Progress(), download=False)
        .split("winogender", "dev")
        .items
    )
    for start in range(0, 720, 3):
        assert len({example.blank[0] for example in examples[start : start + 3]}) == 1
