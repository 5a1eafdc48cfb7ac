import re
from pathlib import Path

import pytest

import tiny
from harness._data.load import load_split
from harness._data.locate import Locator
from harness._data.prepared import load_parsed
from harness._plan.leaks import find_repeating
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness_knowledge.passages import CORPORA
from harness_tasks.reading import TASKS

QUESTIONS = (
    "Who helps?",
    "how good?",
    '"How so?',
    "Whose cat?",
    "However, what?",
    "What, and who?",
)


def passage(seed):
    return ". ".join(tiny.sentences(3, seed)) + "."


def write_mcscript(name, split, seeds, questions):
    answers = '<answer correct="True" text="cat"/><answer correct="False" text="dog"/>'
    asked = "".join(f"<question text='{text}'>{answers}</question>" for text in questions)
    instances = (
        f"<instance><text>{passage(n)}</text><questions>{asked}</questions></instance>"
        for n in seeds
    )
    path = Path("data", name, f"{split}-data.xml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<data>{''.join(instances)}</data>")


@pytest.fixture(autouse=True)
def data():
    write_mcscript("mcscript", "train", range(5), QUESTIONS)
    write_mcscript("mcscript2", "train", range(10, 14), ["Who?"])
    write_mcscript("mcscript2", "dev", range(20, 23), ["What?"])


@pytest.fixture
def sizes(monkeypatch):
    """How many examples each fine-tuning gets. Nothing is trained."""
    found = []
    monkeypatch.setattr(
        Trainer, "train", lambda _, __, items, *___, **____: found.append(len(items)) or []
    )
    return found


@pytest.mark.parametrize(
    ("more", "baseline", "stagewise"),
    [
        ("", 4, 4 + 5 * 3),
        ("--set stagewise.who_how=true", 4, 4 + 5 * 6),
        ("--set stagewise.auxiliary=mcscript,toy-choice", 4, 4 + 15 + 8),
        ("--limit 2", 2, 2 + 2),
    ],
)
def test_the_questions_that_stage_2_trains_on(compare, sizes, more, baseline, stagewise):
    outcome = compare(f"--injectors stagewise:corpora=none --task mcscript2 --data-dir data {more}")
    assert outcome.status == 0, outcome.err
    assert sizes == [baseline, stagewise]
    assert list(tiny.cells().values())[1]["settings"]["auxiliary_examples"] == stagewise - baseline


@pytest.mark.parametrize("more", ["--set stagewise.auxiliary=none", "--train-on mcscript"])
def test_with_no_stage_left_it_is_a_dash_and_not_a_copy_of_the_baseline(compare, sizes, more):
    compare(f"--injectors stagewise:corpora=none --task mcscript2 --data-dir data {more}")
    assert "only repeat the baseline" in list(tiny.cells().values())[1]["reason"]
    assert len(sizes) == 1


def test_training_on_another_task_with_scored_passages_is_reported(compare):
    line = "--injectors none --task mcscript2 --train-on mcscript --data-dir data"
    assert "for repeating" not in " ".join(compare(line).out.split())
    write_mcscript("mcscript", "train", [0, 22], ["What?"])
    assert "MCScript train: training leaves out 1 row for" in " ".join(compare(line).out.split())


def test_on_another_shape_stage_1_applies_alone(compare, trained):
    outcome = compare("--injectors stagewise:corpora=mcscript:auxiliary=mcscript --data-dir data")
    cell = list(tiny.cells().values())[1]
    # One of the five passages is made of the toy task's scored sentences.
    assert (cell["settings"]["auxiliary_examples"], cell["stages"][0]["texts_available"]) == (0, 4)
    assert "masked LM and next sentence for 3 epochs" in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("auxiliary", "message"), [("toy", "needs two choices"), ("mcscript2", "trained on already")]
)
def test_an_auxiliary_task_that_does_not_fit_is_refused(compare, auxiliary, message):
    line = (
        f"--injectors stagewise:corpora=none:auxiliary={auxiliary} --task mcscript2 --data-dir data"
    )
    outcome = compare(line)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_users_text_joins_stage_1_and_a_scored_passage_in_it_is_left_out(compare, tmp_path):
    line = f"--injectors stagewise:corpora=mcscript+{tmp_path}/des.txt"
    line += " --task mcscript2 --data-dir data"
    Path("des.txt").write_text(passage(99))
    assert "for repeating" not in " ".join(compare(line).out.split())

    # Copies, tokenised and in capitals.
    copies = [passage(n).replace(".", " .").upper() + end for n in (20, 21) for end in ("", " END")]
    Path("des.txt").write_text("\n".join(copies))
    outcome = compare(line)
    assert "its stages leave out 4 texts for repeating" in " ".join(outcome.out.split())
    assert list(tiny.cells().values())[1]["stages"][0]["texts_available"] == 5
    assert str(tmp_path) not in Path("results/leaderboard.json").read_text()


def test_auxiliary_questions_on_a_scored_passage_are_left_out_too(compare):
    write_mcscript("mcscript", "train", [0, 22], ["What?"])
    compare("--injectors stagewise:corpora=none --task mcscript2 --data-dir data")
    assert list(tiny.cells().values())[1]["settings"]["auxiliary_examples"] == 1


def test_the_real_auxiliary_questions(compare, real_data, sizes):
    xml = (real_data / "mcscript/train-data.xml").read_text()
    who_or_how = len(re.findall(r'<question id="\d+" text="\s*(?:who|how)\b', xml, re.IGNORECASE))
    Path("data/mcscript/train-data.xml").write_text(xml)
    rows = "stagewise:corpora=none,stagewise:corpora=none:who_how=true"
    assert compare(f"--injectors {rows} --task mcscript2 --data-dir data").status == 0
    assert sizes == [4, 4 + 9_731 - who_or_how, 4 + 9_731]


def test_inscripts_overlap_with_mcscript_is_found(real_data):
    locator = Locator(real_data, Progress(), download=False)
    stories = [entry.text for entry in load_parsed("", CORPORA["inscript"].data, locator).items]
    repeating = {
        split: find_repeating(
            stories, {e.text for e in load_split(TASKS["mcscript"], split, locator).items}
        )
        for split in ("train", "dev", "test")
    }
    assert len(repeating["dev"] | repeating["test"]) >= 55
    assert 178 <= len(set().union(*repeating.values())) <= 250


def test_a_stage_leaves_out_the_validation_passages(compare):
    Path("stories.txt").write_text("\n".join(tiny.sentences(24)))

    def texts(select):
        compare(f"--injectors stagewise:corpora=stories.txt --task toy-choice --select {select}")
        return list(tiny.cells().values())[1]["stages"][0]["texts_available"]

    assert texts("holdout") < texts("last")
