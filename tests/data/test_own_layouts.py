"""Task files as they are downloaded: the standard forms, task.toml, and the advice to paste."""

import json
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example as for_example
from hypothesis import given
from hypothesis import strategies as st

import tiny
from datafiles import delimited, folder, inputs, parquet
from harness import Example, HarnessError, read_lines

CHOICES = [("red fox", "owl's nest", "a cat"), ("the dog", "a goat", "frog")] * 3
LABELS = [2, 0, 1, 1, 0, 2]
EXPECTED = [
    Example(f"Who is number {n}?", label=label, choices=choices)
    for n, (choices, label) in enumerate(zip(CHOICES, LABELS, strict=True))
]


def lettered(example):
    return dict(zip("ABC", example.choices, strict=True))


def objects(example):
    return [{"label": letter, "text": text} for letter, text in lettered(example).items()]


def jsonl(make, examples=EXPECTED):
    return "".join(json.dumps(make(example)) + "\n" for example in examples)


def table(make, examples=EXPECTED, **dialect):
    rows = list(map(make, examples))
    return delimited([list(rows[0]), *(list(row.values()) for row in rows)], **dialect)


def train(files):
    """With a dev file that is a copy of train, so that no row is held out."""
    dev = {re.sub("train", "dev", name): content for name, content in files.items()}
    return inputs().split(folder(dev | files), "train").items


def advice(files):
    """The refusal's TOML as it is printed, and the commented lines without their #."""
    with pytest.raises(HarnessError) as refusal:
        train(files)
    pasted = str(refusal.value).partition("\n\n")[2]
    options = [line.removeprefix("# ") for line in pasted.splitlines() if line.startswith("#")]
    assert all(map(tomllib.loads, [pasted + "\n_ = 0", *options]))
    return pasted, options


def chosen(files, *starts):
    """The refusal's TOML, with the # removed from the lines that start so."""
    pasted, options = advice(files)
    lines = [next(line for line in options if line.startswith(start)) for start in starts]
    return "\n".join([pasted, *lines, files.get("task.toml", "")])


STANDARD = {
    "nested": lambda e: {
        "id": "x",
        "question": {"stem": e.text, "choices": objects(e)},
        "answerKey": "ABC"[e.label],
    },
    "objects": lambda e: {"question": e.text, "choices": objects(e), "answerKey": "ABC"[e.label]},
    "objects of other names": lambda e: {
        "question": e.text,
        "options": [{"key": k, "body": text} for k, text in zip("pqr", e.choices, strict=True)],
        "answer": "pqr"[e.label],
    },
    "by letter": lambda e: {
        "question": e.text,
        "options": dict(reversed(lettered(e).items())),
        "answer": f"({'ABC'[e.label]})",
    },
    "hub": lambda e: {
        "question_stem": e.text,
        "choices": {"text": e.choices, "label": ["1", "2", "3"]},
        "answerKey": str(e.label + 1),
    },
    "label in a list": lambda e: {"query": e.text, "choices": e.choices, "gold": [e.label]},
    "scored": lambda e: {
        "input": e.text,
        "target_scores": {text: float(n == e.label) for n, text in enumerate(e.choices)},
    },
    "an empty passage, and a text in a list": lambda e: {
        "passage": None,
        "question": e.text.split(),
        "options": e.choices,
        "label": "ABC"[e.label],
    },
    "other columns that could count candidates": lambda e: {
        "question": e.text,
        **lettered(e),
        "Class": 1 + len(e.choices[e.label]) % 3,
        "Correct Answer": e.choices[e.label],
    },
    "one-hot": lambda e: {
        "question": e.text,
        "choices": e.choices,
        "labels": [int(n == e.label) for n in range(3)],
    },
}


@pytest.mark.parametrize("name", STANDARD)
def test_a_standard_form_needs_no_setting_and_gets_no_warning(name):
    assert train({"train.jsonl": jsonl(STANDARD[name])}) == EXPECTED
    assert inputs().task("own").caveats == ()


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        list,
        lambda choices: np.array2string(np.array(choices, object), max_line_width=12),
        lambda choices: {"text": np.array(choices, object), "label": np.array(list("ABC"), object)},
        lambda choices: list(map(lambda text: {"text": text}, choices)),  # noqa: C417
    ],
)
def test_a_list_in_a_csv_file_is_read_however_it_was_printed(spell):
    content = table(lambda e: {"question": e.text, "choices": spell(e.choices), "gold": [e.label]})
    assert train({"train.csv": content}) == EXPECTED


def test_an_array_that_numpy_cut_short_is_refused():
    with pytest.raises(HarnessError, match="NumPy array that was cut short"):
        train({"train.csv": "question,choices,answer\nq,['a' 'b' ... 'z'],0"})


@pytest.mark.parametrize("prefix", ["", "option_", "Choice "])
def test_any_number_of_columns_can_hold_candidates(prefix):
    letters = "abcdefghijklmnopqrstuvwxyz"
    header = ["question", *(prefix + letter for letter in letters), "answer"]
    [example] = train({"train.csv": delimited([header, ["q", *range(100, 126), "z"]])})
    assert (example.choices, example.label) == (tuple(map(str, range(100, 126))), 25)


def test_candidates_may_be_numbers():
    rows = [{"question": "q", "options": [10, 2.5, -7], "answer": answer} for answer in (2.5, -7)]
    examples = train({"train.json": json.dumps(rows)})
    assert [(e.choices, e.label) for e in examples] == [(("10", "2.5", "-7"), n) for n in (1, 2)]


def test_a_label_that_could_be_the_value_or_the_place_is_never_guessed():
    content = "question,A,B,C,answer\nq,3,1,2,3\nr,2,3,1,1\ns,1,2,3,2"
    pasted, options = advice({"train.csv": content})
    assert [tomllib.loads(line) for line in options] == [
        {"label_is": "number"},
        {"label_is": "text"},
    ]
    assert advice({"train.csv": content, "task.toml": pasted})[1] == options
    for line, labels in zip(options, ([2, 0, 1], [0, 2, 1]), strict=True):
        assert [e.label for e in train({"train.csv": content, "task.toml": line})] == labels
        assert inputs().task("own").caveats == ()
    # What the first release advised for this file still reads as it did, with a warning.
    train({"train.csv": content, "task.toml": "first_choice = 1"})
    assert "set `label_is`" in inputs().task("own").caveats[0].text


def test_columns_that_may_be_candidates_are_named_and_never_dropped_in_silence():
    def row(e):
        return {
            "premise": e.text,
            "ask-for": ("cause", "effect")[e.label % 2],
            "label": e.label % 2,
        } | {f"hypothesis{n}": f"It was {e.choices[n]}." for n in (1, 2)}

    files = {"train.jsonl": jsonl(row)}
    toml = chosen(files, 'text = "premise"', 'pair = "ask-for"', 'choices = ["hypothesis1", "hy')
    [first, *_] = train(files | {"task.toml": toml})
    assert (first.pair, first.choices) == ("cause", ("It was owl's nest.", "It was a cat."))
    train(files | {"task.toml": 'text = "premise"'})
    assert (
        "sees 'ask-for' or 'hypothesis1' or 'hypothesis2'" in inputs().task("own").caveats[0].text
    )


@pytest.mark.parametrize(
    ("toml", "warned"),
    [
        ('text = "question"\nchoices = ["a", "b"]', "No model sees 'c'"),
        ('text = "question"', "No model sees 'about.why'"),
        ('text = "question"\nignore = "about"', None),
        ('text = "question"\nfacts = "about.why"', None),
    ],
)
def test_what_no_model_sees_warns_whatever_else_is_set(toml, warned):
    def row(e):
        about = {"why": f"Because it is {e.choices[0]}.", "level": "high school"}
        return {"question": e.text, **lettered(e), "about": about, "answer": "AB"[e.label % 2]}

    train({"train.jsonl": jsonl(row), "task.toml": toml})
    warnings = " ".join(caveat.text for caveat in inputs().task("own").caveats)
    assert warned in warnings if warned else not warnings


def test_a_second_column_that_answers_otherwise_is_asked_about():
    def row(e):
        return {"question": e.text, **lettered(e), "answer": "ABC"[e.label], "label": e.label // 2}

    files = {"train.csv": table(row)}
    assert train(files | {"task.toml": chosen(files, 'label = "answer"')}) == EXPECTED


@pytest.mark.parametrize(
    "wrong",
    [
        lambda texts: {"incorrect_answers": texts},
        lambda texts: {f"distractor{n}": text for n, text in enumerate(texts)},
    ],
)
@pytest.mark.parametrize("right", ["correct_answer", "answer"])
def test_a_right_answer_beside_wrong_ones_needs_no_setting(wrong, right):
    def row(e):
        return {"question": e.text, right: e.choices[2], **wrong(list(e.choices[:2]))}

    examples = train({"train.csv": table(row)})
    assert examples == [replace(example, label=2) for example in EXPECTED]


@pytest.mark.parametrize(
    "stored",
    [
        {"keywords": ["a"], "examples": [{"text": "x", "label": 0}, {"text": "y", "label": 1}]},
        {"text": {"0": "x", "1": "y"}, "label": {"0": 0, "1": 1}},
        {"text": {"p": "x", "q": "y"}, "label": {"p": 0, "q": 1}},
        {"p": {"text": "x", "label": 0}, "q": {"text": "y", "label": 1}},
    ],
)
def test_json_in_other_usual_layouts(stored):
    assert train({"train.json": json.dumps(stored)}) == [
        Example("x", label=0),
        Example("y", label=1),
    ]


@pytest.mark.parametrize("header", ["message,spam", "ข้อความ,ชนิด", "sms,label", "text,kind"])
def test_the_last_column_for_a_role_needs_no_known_name(header):
    rows = [f"ก{n},{('ham', 'spam')[n % 2]}" for n in range(6)]
    examples = train({"train.csv": "\n".join([header, *rows])})
    assert examples == [Example(f"ก{n}", label=n % 2) for n in range(6)]


@pytest.mark.parametrize("premise", ["แมวกินปลา", "猫吃鱼", "Cats eat fish", "x"])
@pytest.mark.parametrize("name", ["premise", "story", "source"])
def test_a_second_text_is_asked_about_in_any_script_and_at_any_length(premise, name):
    expected = [replace(e, text=f"{premise}{n}", pair=e.text) for n, e in enumerate(EXPECTED)]

    def row(e):
        return {name: e.text, "question": e.pair, "choices": e.choices, "label": e.label}

    files = {"train.jsonl": jsonl(row, expected)}
    toml = chosen(files, f'text = "{name}"', 'pair = "question"')
    examples = train(files | {"task.toml": toml})
    assert examples == [replace(example, cluster=example.text) for example in expected]


@pytest.mark.parametrize("words", [("oak", "fir", "elm"), ("1", "2", "3"), ("猫", "犬", "鳥")])
def test_short_candidates_under_other_names_are_asked_about(words):
    expected = [
        replace(e, choices=(*words[n % 3 :], *words[: n % 3])) for n, e in enumerate(EXPECTED)
    ]

    def row(e):
        picks = dict(zip(("first", "second", "third"), e.choices, strict=True))
        return {"question": e.text, **picks, "label": "ABC"[e.label]}

    files = {"train.csv": table(row, expected)}
    assert train(files | {"task.toml": chosen(files, "choices")}) == expected


@pytest.mark.parametrize("name", ["toxicity", "confidence"])
def test_the_label_is_not_picked_from_two_columns(name):
    rows = [[f"post {n}", ("sport", "news")[n % 2], n / 8] for n in range(8)]
    files = {"train.csv": delimited([["comment", "forum", name], *rows])}
    examples = train(files | {"task.toml": chosen(files, f'label = "{name}"')})
    assert examples == [Example(text, label=score) for text, _, score in rows]


def test_ids_and_metadata_need_no_setting():
    def row(e):
        about = {"qID": e.text[-2], "url": f"http://a/{e.text[-2]}", "level": e.label % 2}
        return about | {"batch": "first", "blank": None} | STANDARD["objects"](e)

    assert train({"train.jsonl": jsonl(row)}) == EXPECTED
    assert inputs().task("own").caveats == ()


@pytest.mark.parametrize("mark", ["; ", "|", ", ", "\n", "、"])
@pytest.mark.parametrize(
    ("wrong", "toml"),
    [
        ("Incorrect Answers", ""),
        ("Incorrect Answers", 'choices = ["incorrect answers", "best answer"]\nlabel_is = "text"'),
        ("Others", 'choices = ["others", "best answer"]\nlabel = "best answer"'),
    ],
)
def test_candidates_that_share_a_cell_are_never_read_as_one(mark, wrong, toml):
    def row(e):
        return {"Question": e.text, "Best Answer": e.choices[2], wrong: mark.join(e.choices[:2])}

    toml += '\nlabel = "best answer"' if "label_is" in toml else ""
    files = {"train.csv": table(row), "task.toml": toml}
    separator = f"choice_separator = {json.dumps(mark.strip(' '), ensure_ascii=False)}"
    examples = train(files | {"task.toml": chosen(files, separator)})
    assert examples == [replace(example, label=2) for example in EXPECTED]


def test_one_cell_may_hold_all_the_candidates():
    content = table(lambda e: {"question": e.text, "options": "|".join(e.choices), "gold": e.label})
    files = {"train.csv": content}
    assert train(files | {"task.toml": chosen(files, 'choice_separator = "|"')}) == EXPECTED


@pytest.mark.parametrize("lacking", [{"passage": ""}, {"passage": None}, {}])
def test_a_passage_may_be_in_some_rows_only(lacking):
    def row(e):
        return ({"passage": "It rained."} if e.label else lacking) | STANDARD["objects"](e)

    expected = [
        replace(e, text="It rained.", pair=e.text, cluster="It rained.") if e.label else e
        for e in EXPECTED
    ]
    assert train({"train.jsonl": jsonl(row)}) == expected
    files = {"train.jsonl": jsonl(row).replace("passage", "story")}
    toml = 'text = "story"\npair = "question"\n'
    with pytest.raises(HarnessError, match='set optional = "story"'):
        train(files | {"task.toml": toml})
    assert train(files | {"task.toml": toml + 'optional = "story"'}) == expected


def test_dotted_paths_reach_into_objects_and_lists():
    def row(e):
        answers = [{"Body": text, "votes": 1} for text in e.choices]
        return {
            "item": {"Ask": [e.text], "answers": answers},
            "key": {"n": e.label},
            "why": ["a", "b"],
        }

    toml = 'text = "item.ask.0"\nchoices = "item.answers.body"\nlabel = "key.n"\nfacts = "why"'
    examples = train({"train.jsonl": jsonl(row), "task.toml": toml})
    assert examples == [replace(example, facts=("a", "b")) for example in EXPECTED]


def test_labels_in_a_file_of_their_own():
    files = {
        "train.jsonl": jsonl(
            lambda e: (
                {"goal": e.text, "type": e.choices[0][:3]}
                | {f"sol{k}": t for k, t in lettered(e).items()}
            )
        ),
        "train-labels.lst": "".join(f"{label + 1}\r\n" for label in LABELS),
    }
    pasted, _ = advice(files)
    assert tomllib.loads(pasted)["label_files"] == {
        "train": "train-labels.lst",
        "dev": "dev-labels.lst",
    }
    assert train(files | {"task.toml": pasted}) == inputs().split("own", "dev").items == EXPECTED
    with pytest.raises(HarnessError, match=r"has 6 rows, and own/train-labels\.lst has 2 labels"):
        train(files | {"train-labels.lst": "1\n2\n"})


@pytest.mark.parametrize(
    ("file", "separator"), [("train.tsv", "\t"), ("train.csv", ","), ("train.csv", ";")]
)
def test_a_file_without_a_header(file, separator):
    rows = [[text, "YN"[n % 2]] for n, text in enumerate(tiny.sentences(6))]
    content = delimited(rows, delimiter=separator)
    pasted = advice({file: content})[1][0]
    trailing = train({file: content.replace("\n", f"{separator}\n"), "task.toml": pasted})
    assert (
        trailing
        == train({file: content})
        == [Example(text, label="NY".index(label)) for text, label in rows]
    )

    content = delimited(
        [[e.text, *e.choices, "ABC"[e.label]] for e in EXPECTED], delimiter=separator
    )
    _, [columns, *_] = advice({file: content, "task.toml": ""})
    assert train({file: content, "task.toml": columns}) == EXPECTED


def part(*numbers):
    return [{"text": f"row {number}", "label": number % 2} for number in numbers]


def texts(split):
    return [int(example.text.split()[1]) for example in inputs().split("own", split).items]


@pytest.mark.parametrize(
    ("first", "second", "dev", "toml"),
    [
        ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001", ""),
        ("data/train-00000-of-00002", "data/train-00001-of-00002", "data/dev-00000-of-00001", ""),
        ("ARC-Easy-Train", None, "ARC-Easy-Dev", ""),
        ("train_rand_split", None, "dev_rand_split", ""),
        ("train_xl", None, "dev", ""),
        ("part-9", "part-10", "held", 'files = { train = "part-*", dev = "held.parquet" }'),
        ("train", None, "test", 'files.dev = "test.parquet"'),
    ],
)
def test_files_are_found_by_their_names_or_as_given(first, second, dev, toml):
    Path("own/data").mkdir(parents=True)
    parts = {first: part(0, 1), second: part(2, 3)} if second else {first: part(0, 1, 2, 3)}
    files = {f"{name}.parquet": parquet(rows) for name, rows in (parts | {dev: part(4, 5)}).items()}
    folder(files | {"task.toml": toml, "README.txt": "About."})
    assert (texts("train"), texts("dev")) == ([0, 1, 2, 3], [4, 5])
    assert list(inputs().task("own").splits) == ["train", "dev"]


@pytest.mark.parametrize(
    ("names", "cause", "offered"),
    [
        (["train_s", "train_l"], "could each be the train split", 'files.train = "train_s.json"'),
        (["train-00000-of-00002"], "1 of the 2 shards", 'files.train = "train-*-of-00002*.json"'),
        (["reviews"], "has no training file", 'files.train = "reviews.json"'),
    ],
)
def test_file_names_that_leave_a_doubt_get_advice_that_works(names, cause, offered):
    folder({f"{name}.json": json.dumps(part(*range(10))) for name in names})
    with pytest.raises(HarnessError, match=cause) as refusal:
        inputs().task("own")
    assert f"# {offered}" in str(refusal.value).splitlines()
    folder({"task.toml": offered})
    assert sorted(texts("train") + texts("dev")) == list(range(10))


def test_a_dev_file_of_another_name_is_not_taken_for_granted():
    folder({name: json.dumps(part(*range(10))) for name in ("train.json", "dev_old.json")})
    assert "dev_old.json is not read" in inputs().task("own").caveats[0].text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sound_unicode_is_never_taken_for_another_encoding(encoding):
    @given(st.text(st.characters(min_codepoint=0xA1, categories=["L", "S", "P", "N"]), min_size=1))
    @for_example("旷秸涸凉旷秸涸凉")
    def check(text):
        lines = [f"the mill, {text}", *tiny.sentences(4)]
        Path("a.txt").write_bytes("\n".join(lines).encode(encoding))
        assert [line for _, line in read_lines(Path("a.txt"))] == lines

    check()


@pytest.mark.parametrize(("encoding", "town"), [("cp1250", "Łódź"), ("cp1252", "Nîmes")])
@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_legacy_encoding_is_asked_for_and_never_guessed(encoding, town, split):
    plain = "text,label\nLeeds,0\nPorto,1"
    folder({"train.csv": plain, "dev.csv": plain})
    folder({f"{split}.csv": plain.replace("Leeds", town).encode(encoding)})
    with pytest.raises(HarnessError, match=f"{split}.csv is not valid UTF-8") as refusal:
        inputs().split("own", split)
    [line] = [line for line in str(refusal.value).splitlines() if f'"{encoding}"' in line]
    assert town in line
    folder({"task.toml": line.removeprefix("# ")})
    assert inputs().split("own", split).items[0].text == town


def test_stated_encodings_reach_kept_models(compare, harness):
    rows = [[f"{text} Łódź", n % 2] for n, text in enumerate(tiny.sentences(8))]
    content = delimited([["text", "label"], *rows])
    legacy = content.encode("cp1250")
    other = content.replace("Łódź", "Żory").encode("cp1250")
    folder({"train.csv": other, "dev.csv": legacy, "task.toml": 'encoding = "cp1250"'})
    Path("facts.tsv").write_bytes("Łódź\tŁódź is a city.".encode("cp1250"))
    Path("new.csv").write_bytes(legacy)
    Path("unicode.csv").write_text(content, "utf-8")
    for name in ("facts.tsv", "new.csv"):
        Path(name).with_suffix(".toml").write_text(f'file = "{name}"\nencoding = "cp1250"')
    outcome = compare("--injectors concat --task own --knowledge facts.toml --keep-models")
    assert outcome.status == 0, outcome.err
    line = f"predict {tiny.cells()['concat + window']['runs'][0]} --json --device cpu"
    scored = harness(line, "--split", "dev").json
    assert scored[0]["knowledge"] == ["Łódź is a city."]
    for name in ("own/dev.csv", "new.toml", "unicode.csv"):
        assert harness(line, name).json == scored
    assert "Save this as new.toml" in harness(line, "new.csv").err


def test_an_encoding_and_a_separator_can_be_given():
    content = "\n".join(["text|label", "Привет, как дела|да", "жизнь прекрасна|нет"]).encode(
        "cp1251"
    )
    toml = 'encoding = "cp1251"\nseparator = "|"\nfiles = { train = "train.dat", dev = "dev.dat" }'
    [first, _] = train({"train.dat": content, "task.toml": toml})
    assert first == Example("Привет, как дела", label=0)
    with pytest.raises(HarnessError, match="no encoding called 'cyrillic-1'"):
        train({"task.toml": 'encoding = "cyrillic-1"'})


@pytest.mark.parametrize(
    ("classes", "several"),
    [
        (["joy", "anger", "joy,anger"], True),
        (["joy|fear", "fear|joy", "anger"], True),
        (["joy", "anger", "joy anger"], True),
        (["['joy']", "['joy', 'anger']"], True),
        (["sci/tech", "world", "very good", "good"], False),
    ],
)
def test_labels_that_look_like_several_get_a_warning(classes, several):
    train({"train.csv": delimited([["text", "labels"], *(["a", name] for name in classes)])})
    warnings = " ".join(caveat.text for caveat in inputs().task("own").caveats)
    assert ("seem to have several labels" in warnings) == several


def test_data_show_prints_what_a_model_gets(harness):
    def row(e):
        return STANDARD["nested"](e) | {"fact": "It is\na \x1b[31mcat."}

    train({"train.jsonl": jsonl(row), "task.toml": 'facts = "fact"'})
    shown = " ".join(harness("data show own --first 1").out.split())
    assert (
        "text: Who is number 0? candidate 1: red fox candidate 2: owl's nest candidate 3: a cat "
        r"answer: a cat (candidate 3) gold fact: It is\na \x1b[31mcat."
    ) in shown
    assert "number 1?" not in shown
    first = harness("data show own --json").json["splits"]["dev"]["first"]
    assert [example["answer"] for example in first] == ["a cat", "the dog", "owl's nest"]


def test_with_facts_the_gold_control_works_and_the_pool_is_the_default(compare, harness):
    def row(e):
        return STANDARD["nested"](e) | {"fact": f"{e.text} {e.choices[e.label]}"}

    dev = jsonl(row).replace("Who is", "Who was")
    folder({"train.jsonl": jsonl(row), "dev.jsonl": dev, "task.toml": 'facts = "fact"'})
    outcome = compare("--injectors concat --task ./own --controls gold --keep-models")
    cells = tiny.cells()
    assert [cell["status"] for cell in cells.values()] == ["complete"] * 3
    assert "own is open-book here" in outcome.out
    assert str(Path.cwd()) not in Path("results/leaderboard.json").read_text()
    for row in ("concat + bm25", "concat (gold)"):
        again = harness(f"predict {cells[row]['runs'][0]} own/dev.jsonl --json --device cpu").json
        assert [answer["prediction"] for answer in again] == cells[row]["predictions"][0]


LABEL_FILES = 'label_files = { train = "train-labels.lst", dev = "dev-labels.lst" }'


@pytest.mark.parametrize(
    ("name", "toml"),
    [
        ("qasc", 'facts = ["fact1", "fact2"]'),
        ("openbookqa", 'facts = "fact1"'),
        ("commonsenseqa", ""),
        ("socialiqa", LABEL_FILES),
        ("piqa", LABEL_FILES),
        (
            "ecare",
            'text = "premise"\npair = "ask-for"\nchoices = ["hypothesis1", "hypothesis2"]\n'
            'facts = "conceptual_explanation"',
        ),
    ],
)
def test_official_files_read_as_ones_own_equal_the_built_in_task(real_data, name, toml):
    Path("data").symlink_to(real_data)
    folder({"task.toml": toml})
    for file in (real_data / name).iterdir():
        Path("own", file.name).symlink_to(file)
    loaded = inputs()
    assert loaded.task("own").splits.keys() == loaded.task(name).splits.keys()
    for split in loaded.task(name).splits:
        assert loaded.split("own", split).items == loaded.split(name, split).items


def test_a_stated_encoding_does_not_garble_a_utf8_file_beside_it(harness):
    Path("own").mkdir()
    for split, encoding in (("train", "cp1250"), ("dev", "utf-8")):
        Path(f"own/{split}.csv").write_text(f"text,label\nŁódź {split},a\nŻory,b\n", encoding)
    Path("own/task.toml").write_text('encoding = "cp1250"')
    outcome = harness("data show ./own")
    assert (outcome.status, "dev.csv is in UTF-8" in " ".join(outcome.err.split())) == (2, True)
