"""Written training data: who writes it, what the writer sees, what it costs, and its controls."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from harness import Entry, Leaderboard, Model, Question
from harness._model.files import ModelFiles
from harness._model.reuse import Ledger
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness._run.writing import Writer
from harness_injectors.augmentation import write_about
from harness_injectors.augmentation_files import read_written, written_about

SCORED = "whom does the cat help?"
CAT, DOG = "The cat help a good owl and a frog.", "The dog push a bad fox and a goat."
LINE = "--task q.csv --knowledge docs --forgetting none --model"


@pytest.fixture(autouse=True)
def files(isolated):
    Path("q.csv").write_text(f"question,answer\n{SCORED},owl\n")
    Path("docs").mkdir()
    Path("docs/cat.txt").write_text(f"{SCORED.capitalize()} {CAT}")
    Path("docs/dog.txt").write_text(DOG)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat") / "chat"
    tiny.save_stock("llama", folder, max_position_embeddings=1024)
    (folder / "chat_template.jinja").write_text(tiny.TEMPLATE)
    return folder


@pytest.fixture
def taught(monkeypatch):
    """For each stage that trains: its rows as text, and the part of each that has a loss."""
    stages, train = [], Trainer.train

    def spy(self, model, items, *others, **more):
        if "pretraining" in others[2]:
            decode, own = (
                model.backbone.tokenizer._stock.decode,
                [*map(items.__getitem__, range(len(items)))],
            )
            stages.append([(decode(i.row.ids), decode(i.targets), len(i.row)) for i in own])
        return train(self, model, items, *others, **more)

    monkeypatch.setattr(Trainer, "train", spy)
    return stages


def writer_of(folder):
    trainer = Trainer(Device("cpu", "fp32"), Progress())
    return Writer(Model(str(folder)), ModelFiles(folder), trainer, Ledger(Progress()), "auto")


def test_the_writer_samples_from_the_models_distribution_in_its_template(chat):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat)
    model = transformers.AutoModelForCausalLM.from_pretrained(chat)
    ids = tokenizer("<s>user\nthe cat</s>\n<s>assistant\nA", add_special_tokens=False).input_ids
    greedy = model.generate(torch.tensor([ids]), max_new_tokens=9, do_sample=False)[
        0, len(ids) - 1 :
    ]
    expected = tokenizer.decode(greedy, skip_special_tokens=True).strip()
    assert writer_of(chat)([("the cat", "A")], max_tokens=9) == [expected]

    chances = Counter()
    for token, p in enumerate(
        (model(torch.tensor([ids])).logits[0, -1] / 0.5).softmax(-1).tolist()
    ):
        chances[tokenizer.decode([ids[-1], token], skip_special_tokens=True).strip()] += p
    drawn = Counter(writer_of(chat)([("the cat", "A")] * 1000, max_tokens=1, temperature=0.5))
    assert max(abs(drawn[text] / 1000 - p) for text, p in chances.items()) < 0.04


def test_each_line_and_each_pair_is_a_text_under_its_title():
    def write(prompts, **_):
        replies = {
            "": "It is blue. It was ma",
            "1.": "1. The sky is **blue** by day.\nNotes:\n- no.",
        }
        return [replies.get(start, f"{start} is it") for _, start in prompts]

    passage = Entry("Sky: it is blue.", "Sky")
    assert [*write_about([passage], write, ["implications", "questions"], 1, 2)] == [
        "Sky: The sky is blue by day.",
        Question("What is it?", "It is blue.", passage),
        Question("Who is it?", "It is blue.", passage),
    ]


def test_the_writer_sees_no_scored_question_and_writes_once(
    compare, chat, stock_models, monkeypatch
):
    seen, write = [], Writer._continue
    monkeypatch.setattr(Writer, "_continue", lambda s, t, *a: seen.extend(t) or write(s, t, *a))
    row = f"continue:epochs=1:kl=0:augment=rewrites+questions:samples=1:questions=2:writer={chat}"
    outcome = compare(f"--seeds 2 --injectors {row} {LINE}", stock_models("gpt2"))
    assert outcome.status == 0, outcome.err
    assert len(seen) == 2 + 4 + 4
    assert sum(CAT in prompt for prompt in seen) == 5
    assert not any("whom does" in prompt.lower() for prompt in seen)
    cell = Leaderboard.read("results").cells[1]
    first, second = (json.loads(Path(f"results/runs/{run}.json").read_text()) for run in cell.runs)
    # The second seed reads the cache, and is charged what the first one took.
    seconds = [run["stages"][0]["writing_seconds"] for run in (first, second)]
    assert seconds[1] == pytest.approx(seconds[0], rel=0.5)
    assert second["stages"][0]["seconds"] > seconds[1]
    assert "rewrites and questions by chat" in " ".join(cell.method_notes)


def write_rows(path, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("passage", "text", "question", "answer"), *rows])


def test_a_file_is_trained_on_in_the_tasks_form_and_has_controls(compare, chat, taught):
    text = "a goat and a bad fox follow the dog."
    write_rows(
        "more.csv",
        [
            (DOG, text, "", ""),
            (DOG, "", "whom does the dog push?", "a bad fox"),
            (CAT, "", "Whom does the CAT help", "leaked"),
            ("Another passage altogether.", "it is about nothing in the knowledge.", "", ""),
        ],
    )
    row = "continue:epochs=1:until=none:kl=0:augment_from=more.csv"
    outcome = compare(f"--injectors {row} --controls repeat,random {LINE}", chat)
    assert outcome.status == 0, outcome.err
    method, repeat, shuffled = taught
    asked = "<s>user\nQuestion: whom does the dog push?\nAnswer:</s>\n<s>assistant\na bad fox</s>"
    assert [item[:2] for item in method[2:]] == [
        (f"<s>dog: {text}", f"dog: {text}</s>"),
        (asked, "a bad fox</s>"),
    ]
    assert set(repeat) == set(method[:2])
    tokens = [sum(item[2] for item in stage) for stage in (method, repeat)]
    assert abs(tokens[0] - tokens[1]) < max(item[2] for item in repeat)
    assert len(shuffled) == len(method)
    assert not set(shuffled[:3]) & set(method)
    cell = Leaderboard.read("results").cells[1]
    assert cell.differences.keys() == {"baseline", "repeat", "random"}
    assert "taken out of 1 of the written items" in " ".join(cell.method_notes)

    write_rows("more.csv", [(DOG, f"{text} Really.", "", "")])
    assert "has texts for only 1 of the 2" in compare(f"--injectors {row} {LINE}", chat).err
    assert len(taught) == 4


def test_an_encoder_reads_questions_as_text(compare, taught):
    write_rows("more.csv", [("", "", "who help the owl?", "a frog")])
    assert compare("--injectors continue:augment_from=more.csv").status == 0
    assert len(taught[0]) == len(tiny.entries()) + 1


def test_seals_files_are_read_without_their_scored_questions():
    completions = ["Who is it?\nAnswer 1: A dog.\n\nQuestion 2: 2. Why?\nAnswer 2: So.\nMore", "x"]
    rows = [{"context": DOG, "questions": [{"question": "scored?"}], "completions": completions}]
    Path("seal.json").write_text(json.dumps(rows))
    passage = Entry(f"dog: {DOG.replace(' ', '  ')}", "dog")
    assert [*written_about(read_written(Path("seal.json"), 1), [passage])] == [
        Question("Who is it?", "A dog.", passage),
        Question("Why?", "So.", passage),
    ]


@pytest.mark.parametrize(
    ("row", "content", "advice"),
    [
        ("continue:augment_from=f.csv", "passage,text\nElse.,It is else.\n", "No row of f.csv"),
        ("continue:augment_from=f.csv", "question,answer\nWho?,\n", "go together"),
        ("continue:augment_from=f.csv", "passage,words\na,b\n", "needs the column `text`"),
        ("continue:writer={chat}", "", "nothing to write"),
        ("continue:augment=rewrites:writer={bert}", "", "cannot write"),
        ("context-distill:augment=rewrites", "", "questions alone"),
        (
            "cartridge:augment=none:augment_from=f.csv",
            "question,answer\nA?,B\nC?,D\n",
            "no passage",
        ),
    ],
)
def test_bad_input_names_its_cause(compare, chat, models, row, content, advice):
    Path("f.csv").write_text(content)
    outcome = compare(f"--injectors {row.format(chat=chat, bert=models['bert'])} {LINE}", chat)
    assert outcome.status != 0
    assert advice in outcome.err


@pytest.mark.parametrize("name", ["context-distill", "cartridge:tokens=8"])
def test_a_distilled_model_is_kept_and_answers_alike(compare, harness, chat, name):
    outcome = compare(f"--injectors {name}:questions=3:epochs=8 --keep-models {LINE}", chat)
    assert outcome.status == 0, outcome.err
    board = Leaderboard.read("results")
    loss = board.cells[1].stages[0]["held_out_loss"]
    assert loss["after"] < loss["before"]
    [kept] = Path("results/models").glob(f"*{name[:7]}*")
    [found] = harness(f"predict {kept} q.csv --json").json
    assert found["answer"] == board.predictions().prediction[1] != board.predictions().prediction[0]


def test_distillation_takes_the_questions_of_a_file_that_also_has_texts(compare, chat):
    asked = [(DOG, "", f"whom does the {noun} push?", "a fox") for noun in ("dog", "goat")]
    write_rows("more.csv", [(DOG, "the dog is with a fox.", "", ""), *asked])
    row = "context-distill:augment=none:augment_from=more.csv:kl=0:until=none"
    outcome = compare(f"--injectors {row} {LINE}", chat)
    assert outcome.status == 0, outcome.err
    cell = Leaderboard.read("results").cells[1]
    assert (cell.stages[0]["written_texts"], cell.stages[0]["written_questions"]) == (0, 2)
    assert any("leaves out the other texts of more.csv (1)" in w for w in cell.warnings)


def test_a_text_in_a_file_is_whole_however_short_and_however_its_accents_are_saved():
    write_rows("more.csv", [("Le cafe\u0301 ouvre.", "Ouve\u0301rt.", "", "")])
    passage = Entry("T: Le caf\xe9 ouvre.", "T")
    assert [*written_about(read_written(Path("more.csv"), 1), [passage])] == ["T: Ouv\xe9rt."]
