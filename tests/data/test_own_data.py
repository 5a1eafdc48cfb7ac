import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from datafiles import HEADER, ROWS, SAVED, delimited, folder, inputs, parquet, workbook
from harness import Example, HarnessError, Shape, read_header

CLEAN = [Example(text, label=int(label)) for text, label in ROWS]


def read(content, file="train.csv", toml="", name="own"):
    files = {file: content, file.replace("train", "dev"): content, "task.toml": toml}
    return inputs().split(folder(files, name), "train").items


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("zipped", [False, True])
def test_a_file_as_people_save_it_gives_the_clean_ones_examples(name, zipped):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    file = f"train{Path(name).suffix}{'.gz' * zipped}"
    assert read(gzip.compress(content) if zipped else content, file) == CLEAN


@pytest.mark.parametrize("name", ["plain.csv", "titled.csv", "all-quoted.tsv"])
def test_a_plugin_can_read_the_header_alone(name):
    Path(name).write_text(SAVED[name], "utf-8")
    assert read_header(Path(name), HEADER) == HEADER


def test_stray_quotes_in_an_unquoted_file_are_text():
    texts = ['"Open only', "plain words", 'close only"', '"Whole."', 'a "b" c']
    content = "sentence\tlabel\n" + "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts))
    assert [example.text for example in read(content, "train.tsv")] == texts


TEXT = (
    st.text(st.sampled_from("ab ,;\t\"\n'é\\"), min_size=1, max_size=8).map(str.strip).filter(bool)
)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_quoted_text_is_read_whole_or_refused(delimiter, quoting):
    @given(st.lists(TEXT, min_size=2, max_size=6))
    def check(texts):
        rows = [HEADER, *([text, n % 2] for n, text in enumerate(texts))]
        try:
            examples = read(delimited(rows, delimiter=delimiter, quoting=quoting))
        except HarnessError:
            # A tab and a line break in one field look like rows between two stray quotes.
            assert delimiter == "\t"
            assert any("\t" in text for text in texts)
        else:
            assert [example.text for example in examples] == texts

    check()


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "xlsx"])
def test_any_text_survives_the_other_formats(suffix):
    @given(st.lists(TEXT, min_size=2, max_size=4))
    def check(texts):
        objects = [{"text": text, "label": n % 2} for n, text in enumerate(texts)]
        content = {
            "jsonl": lambda: "\n".join(map(json.dumps, objects)),
            "json": lambda: json.dumps(objects),
            "parquet": lambda: parquet(objects),
            "xlsx": lambda: workbook([HEADER, *(list(one.values()) for one in objects)]),
        }[suffix]()
        assert [example.text for example in read(content, f"train.{suffix}")] == texts

    check()


@pytest.mark.parametrize(
    ("content", "toml", "shape", "labels"),
    [
        ("premise,hypothesis,label\na,b,Yes\nc,d, no\ne,f,YES", "", "classification", [1, 0, 1]),
        ("text,label\na,10\nb,2\nc,1", "", "classification", [2, 1, 0]),
        ("text,label\na,no\nb,yes", 'labels = ["Yes", "No"]', "classification", [1, 0]),
        (
            "id,words,mood\n1,a b,up\n2,c d,down\n3,e f,up\n4,g h,up",
            "",
            "classification",
            [1, 0, 1, 1],
        ),
        ("text;score\na;3,5\nb;1\nc;-0,25", "", "regression", [3.5, 1, -0.25]),
        ("text,rating\na,1\nb,5\nc,3", "", "regression", [1, 5, 3]),
        ("text;label\na;1,250\nb;2\nc;3", 'decimal = ","', "regression", [1.25, 2, 3]),
        ("text;label\na;1,250\nb;2\nc;3", 'decimal = "."', "regression", [1250, 2, 3]),
        (
            "question,choice1,choice2,choice3,label\nq,x,y,,1\nr,x,y,z,3",
            "",
            "multiple-choice",
            [0, 2],
        ),
        ("question,A,B,answer\nq,x,y,B\nr,x,y,a", "", "multiple-choice", [1, 0]),
        (
            'question,options,answer\nq,"[""x"", ""y""]",y\nr,"[""x"", ""y""]",x',
            "",
            "multiple-choice",
            [1, 0],
        ),
        ("sentence,option1,option2,answer\n_ won,x,y,1\nso _ lost,x,y,2", "", "cloze", [0, 1]),
        (
            delimited(
                [
                    ["question", "choices", "answerKey"],
                    ["q", json.dumps({"text": ["x", "y"], "label": ["B", "1"]}), "1"],
                    ["r", json.dumps({"text": ["x", "y"], "label": ["P", "Q"]}), "P"],
                ]
            ),
            "",
            "multiple-choice",
            [1, 0],
        ),
        (
            "question,options,answer\nq,\"['X', 'x']\",x\nr,\"['x', 'y']\",X",
            "",
            "multiple-choice",
            [1, 0],
        ),
        ("text,ans0,ans1,label\nq,x,y,ans1\nr,x,y,ans0", "", "multiple-choice", [1, 0]),
        ("text,label\na,1\nb,-1\nc,0", "", "classification", [2, 0, 1]),
        ("text,spam\na,spam\nb,ham\nc,ham\nd,ham", "", "classification", [1, 0, 0, 0]),
        ("Class Index,text\n2,a\n1,b\n1,c\n1,d", "", "classification", [1, 0, 0, 0]),
        ("Survey, March\ntext,label\na,1\nb,0", "", "classification", [1, 0]),
        ("text;label\na;1.000\nb;1.250,5\nc;3", 'decimal = ","', "regression", [1000, 1250.5, 3]),
        (
            "One,Two,Mark\na b,c d,x\ne f,g h,y",
            'text = "Two"\npair = "One"\nlabel = "Mark"',
            "classification",
            [0, 1],
        ),
    ],
)
def test_the_shape_and_the_labels_are_inferred_or_given(content, toml, shape, labels):
    assert [example.label for example in read(content, toml=toml)] == labels
    assert inputs().task("own").shape is Shape(shape)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.csv": 'text,label\n"a\nb",1\nc\n'}, "train.csv, line 4: expected 2 comma"),
        ({"train.csv": "text,label\na,1\nb,0,x\n"}, "train.csv, line 3: expected 2 comma"),
        ({"train.tsv": "text\tlabel\na\t1\nb\n"}, "train.tsv, line 3: expected 2 tab"),
        ({"train.csv": 'text,label\na,1\n"b,0\nc,1\n'}, "train.csv, line 3: the quoting is broken"),
        (
            {"train.csv": "text,label\na,1\nb, \n"},
            "train.csv, line 3: the label, 'label', is empty",
        ),
        ({"train.csv": "text,label\na,1\n,0\n"}, "line 3: the text, 'text', is empty"),
        (
            {"train.jsonl": '{"text": "a", "label": 1}\n{"text": "b", "label": null}'},
            "line 2: the label",
        ),
        ({"train.json": '[{"text": "a",\n"label": }]'}, "line 2: this is not JSON"),
        (
            {"dev.csv": "text,label\na,1\nb,2\n"},
            "dev.csv, line 3: the label '2' is not one of training's",
        ),
        ({"train.csv": "text,label\na,up\nb,down\nc,up.\n"}, "line 4: the label 'up.' is nearly"),
        ({"train.csv": "text,label\na,up\nb,down\nc,-1\n"}, "line 4: the label '-1' usually"),
        ({"train.csv": "text;score\na;1,5\nb;1.000\nc;3"}, "line 3: the label '1.000' is not"),
        ({"train.csv": "text,score\na,1.5\nb,1\nTotal,2.5"}, "line 4: this seems to sum up"),
        ({"train.csv": "text,label\na,up\nText,Label\nb,down"}, "line 3: this is the header again"),
        (
            {"train.csv": "text,from,mood\n" + "a,x,up\na,y,up\n" * 600 + "a,x,no"},
            "what is in 'from', 'mood'",
        ),
        ({"train.csv": "text,假设,label\na,这是一个句子,1\nb,那是一个句子,0"}, "what is in '假设'"),
        (
            {"train.csv": "text,a,b,label\nq,x,y,a", "dev.csv": "text,a,b,c,label\nq,x,y,z,a"},
            "dev.csv has a candidate in 'c'",
        ),
        (
            {"train.json": json.dumps([{"text": "\ud83d", "label": n} for n in (0, 1)])},
            "item 1: 'text' has half",
        ),
        ({"train.jsonl": "{}"}, "line 1: it has no column"),
        ({"train.parquet.gz": gzip.compress(b"PAR1")}, "Cannot read own/train.parquet.gz"),
        ({"train.xlsx.gz": gzip.compress(b"PK")}, "Cannot read own/train.xlsx.gz"),
        ({"task.toml": "skip = [0, 1]"}, "no labels but those to `skip`"),
        ({"dev.csv": "text\na\n"}, "dev.csv has no labels"),
        ({"dev.csv": "text,label\na,-1\nb,-1"}, "dev.csv has no labels"),
        ({"dev.csv": "text,label\n"}, "dev.csv has no row"),
        (
            {"train.csv": "text,label\na,1\nb,0\nc,1\nd,n/a\n"},
            "line 5: the label 'n/a' is not a number",
        ),
        (
            {"train.csv": "text;score\na;1,5\nb;2.5\nc;3\n"},
            "line 3: the label '2.5' is not a number, or",
        ),
        ({"train.csv": "text;score\na;1,500\nb;2\nc;3\n"}, "could mark decimals or thousands"),
        ({"train.tsv": "text\tlabel\na\t27\nb\t2\nc\t8,2"}, "or part several labels"),
        (
            {"train.csv": "question,a,b,c,label\n" + "q,x,y,z,1\nr,x,y,z,2\n" * 20 + "s,x,y,z,0"},
            "# first_choice = 1",
        ),
        ({"train.csv": "```\ntext,label\na,1\nb,0\n```"}, "found 1, starting with '```'"),
        ({"train.csv": "a b,up\nc d,up\ne f,down\ng h,up\ni j,down"}, "# columns = ["),
        ({"train.csv": "text,title,label\na b,c d,1\ne f,g h,0"}, "what is in 'title'"),
        ({"train.csv": "text,class,score\na,1,2\nb,0,1"}, "which column holds the label"),
        ({"train.csv": "question,a,b,c,label\nq,x,y,z,1\nr,x,y,z,2"}, "# first_choice = 1"),
        (
            {"train.csv": "text,label\né,1\n".encode() + b"\xe9,0\n"},
            "train.csv is not valid UTF-8",
        ),
        ({"train.csv": "text,label\na,1\nb,0".encode("utf-16-le")}, "UTF-16 without its mark"),
        ({"train.csv": "text,label\na,1\nb,0".encode("utf-16-be")}, '# encoding = "utf-16-be"'),
        ({"train.xlsx": b"PK"}, "Cannot read own/train.xlsx"),
        ({"train.xlsx": workbook([HEADER, ["a", 0], [1.5, 1]])}, "row 3: 'text' should be text"),
        ({"train.csv": SAVED["plain.csv"], "train.tsv": ""}, "could each be the train split"),
        ({"task.toml": 'lable = "x"'}, "Did you mean 'label'?"),
        ({"task.toml": 'label = "lable"'}, "Did you mean 'label'?"),
        ({"task.toml": 'shape = "cloze"'}, "needs `choices`"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_what_is_broken_or_ambiguous_is_refused_with_its_place(compare, files, message):
    usual = (
        {} if any(name.startswith("train") for name in files) else {"train.csv": SAVED["plain.csv"]}
    )
    outcome = compare("--injectors none --task", folder(usual | files))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    ("files", "doubt", "settled"),
    [
        ({"train.csv": "text,label\na,up\nb,NA\nc,down"}, "class 'na' may mean", 'skip = "NA"'),
        ({"train.csv": "text,label\n" + "a,0\nb,1\n" * 20 + "c,-1"}, "'-1' may mean", "skip = -1"),
        (
            {"train.csv": "text,target,topic\n" + "a,x,cats\nb,y,dogs\n" * 2},
            "could be 'topic' instead",
            'label = "target"',
        ),
        (
            {
                "train.csv": "passage,question,answer,label\na,b,ใช่,0\ne,f,ไม่,1",
                "task.toml": 'text = "passage"\npair = "question"',
            },
            "No model sees 'answer'",
            'text = "passage"\npair = "answer"\nignore = "question"',
        ),
        (
            {"train.csv": "text,label\na,fit\nb,unfit", "task.toml": 'metrics = "f1"'},
            "F1 is seldom meant for 'unfit'",
            'metrics = "f1"\nlabels = ["unfit", "fit"]',
        ),
        ({"train.csv": SAVED["plain.csv"], "dev.xls": ""}, "dev.xls is not read", None),
    ],
)
def test_a_doubtful_reading_is_a_warning_until_it_is_settled(files, doubt, settled):
    assert doubt in " ".join(caveat.text for caveat in inputs().task(folder(files)).caveats)
    folder({"task.toml": settled} if settled else {"dev.csv": SAVED["plain.csv"]})
    assert inputs().task("own").caveats == ()


def test_lines_between_two_stray_quotes_get_a_warning(capsys):
    assert len(read('label,text\n1,"Good\n0,bad\n1,6 ft 2"\n0,poor')) == 2
    assert "train.csv, line 2: a quote joins lines" in capsys.readouterr().err
    assert len(read('label\ttext\n1\t"Good\n0\t6 ft 2"', "train.tsv", name="tabs")) == 2
    assert "train.tsv: its quotes are read as text" in capsys.readouterr().err


def test_of_several_sheets_the_one_with_a_header_is_read(capsys):
    book = openpyxl.load_workbook(io.BytesIO(SAVED["sheet.xlsx"]))
    book.create_sheet("Read me", 0).append(["Collected in March"])
    book.save("a.xlsx")
    assert read(Path("a.xlsx").read_bytes(), "train.xlsx") == CLEAN
    assert "only Sheet is read" in capsys.readouterr().err
    book.create_sheet("More").append(HEADER)
    book.save("a.xlsx")
    with pytest.raises(HarnessError, match="Read me, Sheet, More"):
        read(Path("a.xlsx").read_bytes(), "train.xlsx")


def test_keys_that_differ_in_case_stay_apart():
    rows = [{"Text": "a", "label": n, "Label": 1 - n} for n in (0, 1)]
    assert [one.label for one in read(json.dumps(rows), "train.json", 'text = "text"')] == [0, 1]
    assert "No model sees 'Label'" in inputs().task("own").caveats[0].text


def test_rows_are_left_out_only_when_asked_and_are_counted(compare):
    labels = ["up", -1, "down", None, "-1.0"]
    rows = json.dumps([{"text": f"cat {n}", "label": one} for n, one in enumerate(labels)])
    assert [one.text for one in read(rows, "train.json", 'skip = [-1, ""]')] == ["cat 0", "cat 2"]
    folder({"dev.json": rows.replace("cat", "the cat")})
    Path("facts.tsv").write_text("cat\teats\tmice\ncat\teats\t\n")
    outcome = compare("--injectors ok --task own --knowledge facts.tsv")
    for split in ("train", "dev"):
        assert f"own {split}: 2 kept (dropped label '-1': 2, label '': 1)." in outcome.err
    assert "facts.tsv: 1 kept (dropped empty tail: 1)." in outcome.err
    assert "leaving out rows labelled '-1', ''" in " ".join(outcome.out.split())


def test_a_folder_is_compared_with_a_held_out_split_and_its_path_stays_private(
    compare, harness, tmp_path
):
    rows = [[n, text, ("bad", "good")[n % 2]] for n, text in enumerate(tiny.sentences(40))]
    path = tmp_path / folder(
        {"train.csv": delimited([["id", "review", "mood"], *rows]), "test.csv": "review\na"}
    )
    outcome = compare("--injectors ok --knowledge toy --keep-models --task", path)
    assert outcome.status == 0, outcome.err
    reading = "own is read as classification: text from 'review'; "
    reading += "the label from 'mood' (bad, good); ignoring 'id'."
    assert reading in outcome.err
    assert "no dev file, so a seeded 8 of its training rows" in " ".join(outcome.out.split())
    cell = tiny.cells()["ok + window"]
    assert (cell["task"], cell["examples"], cell["settings"]["train_examples"]) == ("own", 8, 32)
    assert str(tmp_path) not in Path("results/leaderboard.json").read_text()

    again = harness(f"predict {cell['runs'][0]} --split dev --json").json
    assert [one["prediction"] for one in again] == cell["predictions"][0]
    assert harness(f"predict {cell['runs'][0]} own/test.csv").out in ("bad\n", "good\n")
    assert harness("data show own --json").json["missing"] == ["test"]
    assert "no labels" in compare("--injectors none --task own --score-on test").err
    assert "no file or folder" in compare("--injectors none --task ./absent").err
    Path("new.csv").write_text("text,review\nx,a\ny,\n")
    assert (
        "line 3: the text, 'review', is empty" in harness(f"predict {cell['runs'][0]} new.csv").err
    )
    Path("new.txt").write_text("a cat\n")
    assert harness(f"predict {cell['runs'][0]} new.txt").out in ("bad\n", "good\n")
    path.rename("moved")
    assert "give its new place as `task`" in harness(f"predict {cell['runs'][0]} new.csv").err


def test_a_hub_data_set_is_downloaded_once_and_read_as_a_folder_is(
    harness, compare, monkeypatch, tmp_path
):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    # `datasets` takes a folder of that name for the Hub's repository.
    Path("some/reviews").mkdir(parents=True)
    for split in ("train", "validation"):
        data = datasets.Dataset.from_list(
            [{"text": f"{split} {n}", "label": n % 2} for n in range(3)]
        )
        data.cast_column("label", datasets.ClassLabel(names=["neg", "pos"])).to_parquet(
            f"some/reviews/{split}.parquet"
        )
    assert "is not cached" in compare("--injectors none --task hub:some/reviews --dry-run").out
    assert compare("--injectors none --task hub:some/reviews").status == 0
    assert tiny.cells()["none"]["task"] == "some/reviews"
    Path("some").rename("gone")
    shown = harness("data show --json", folder({"task.toml": 'hub = "some/reviews"'})).json
    assert shown["splits"]["dev"]["labels"] == {"neg": 2, "pos": 1}
