"""Multiple choice and cloze: their rows, their heads, and what they train on."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers

import plain
import tiny
from harness import Example, Injector, Shape, hookimpl
from harness._model.examples import encode_examples
from harness._run.trainer import Trainer

CHOICE, CLOZE = Shape.MULTIPLE_CHOICE, Shape.CLOZE


def laid_out(folder, example, shape, length=64):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    [encoded] = encode_examples([example], shape, tiny.load(folder).backbone.tokenizer, length)
    return [" ".join(tokenizer.convert_ids_to_tokens(list(row.ids))) for row in encoded.rows]


@pytest.mark.parametrize(
    ("example", "shape", "length", "expected"),
    [
        (
            Example("the cat", choices=("good", "a dog")),
            CHOICE,
            64,
            ["[CLS] the cat [SEP] good [SEP]", "[CLS] the cat [SEP] a dog [SEP]"],
        ),
        (
            Example("the cat and the fox", "help a frog ?", choices=("good", "a dog")),
            CHOICE,
            11,
            [
                "[CLS] the cat [SEP] help a frog ? good [SEP]",
                "[CLS] the cat [SEP] help a frog ? a dog [SEP]",
            ],
        ),
        (
            Example("and it feels", choices=("owl", "a dog"), blank=(4, 6)),
            CHOICE,
            64,
            ["[CLS] and owl feels [SEP]", "[CLS] and a dog feels [SEP]"],
        ),
        (
            Example("cat dog fox and it feels good bad", choices=("owl", "a dog"), blank=(16, 18)),
            CLOZE,
            7,
            ["[CLS] fox and [MASK] feels good [SEP]", "[CLS] and [MASK] [MASK] feels good [SEP]"],
        ),
    ],
    ids=["question", "only the passage is cut", "in the blank", "cut around the masks"],
)
def test_layouts(models, example, shape, length, expected):
    assert laid_out(models["bert"], example, shape, length) == expected


def test_cloze_equals_plain_transformers_in_scores_and_loss(model):
    network, examples = tiny.task_model(model, Injector(), CLOZE), tiny.schemas(6, 0)
    encoded = encode_examples(examples, CLOZE, network.backbone.tokenizer, 64)
    stock = transformers.AutoModelForMaskedLM.from_pretrained(model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)

    loss = 0
    for example, ours in zip(examples, network(encoded), strict=True):
        scores = plain.cloze_scores(stock, tokenizer, example)
        torch.testing.assert_close(ours[: len(scores)], scores)
        right = scores[example.label]
        wrong = [score for index, score in enumerate(scores) if index != example.label]
        loss += -right + sum(20 * max(0, 0.2 + score - right) for score in wrong)
    ours = network.loss(encoded, encoded)
    torch.testing.assert_close(ours, loss / 6)
    ours.backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_cloze_logits_stay_in_fp32_so_that_rounding_makes_no_ties(models):
    network, kinds = tiny.task_model(models["bert"], Injector(), CLOZE), []
    network.head.vocabulary.register_forward_hook(lambda _, __, logits: kinds.append(logits.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        network(encode_examples(tiny.schemas(2, 0), CLOZE, network.backbone.tokenizer, 64))
    assert kinds == [torch.float32]


def test_multiple_choice_equals_the_stock_model(models):
    network, examples = tiny.task_model(models["bert"], Injector(), CHOICE), tiny.questions(4, 0)
    encoded = encode_examples(examples, CHOICE, network.backbone.tokenizer, 64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["bert"])
    stock = transformers.BertForMultipleChoice.from_pretrained(models["bert"]).eval()
    stock.classifier.load_state_dict(network.head.scorer.output.state_dict())

    loss = 0
    for example, ours in zip(examples, network(encoded), strict=True):
        pairs = [(example.text, f"{example.pair} {choice}") for choice in example.choices]
        inputs = tokenizer(pairs, padding=True, return_tensors="pt")
        output = stock(
            **{k: v[None] for k, v in inputs.items()}, labels=torch.tensor([example.label])
        )
        torch.testing.assert_close(ours[: len(pairs)], output.logits[0])
        loss += output.loss
    torch.testing.assert_close(network.loss(encoded, encoded), loss / 4)


@pytest.mark.parametrize("shape", [CHOICE, CLOZE])
def test_a_tie_is_never_right(models, shape):
    network = tiny.task_model(models["bert"], Injector(), shape)
    example = Example("and it feels", choices=("owl", "cat", "Owl"), blank=(4, 6))
    encoded = encode_examples([example] * 3, shape, network.backbone.tokenizer, 64)
    scores = torch.tensor([[2.0, 2.0, 0.0], [2.0, 1.0, 1.999], [0.0, 1.0, 0.0]])
    assert network.head.predict(scores, encoded) == [-1, -1, 1]


def test_every_injector_runs_on_every_shape_with_bert_and_roberta(compare, models):
    injectors = "ok,ok:site=cls,ok:site=phrase,ok:wiring=released,ok:encoder=frozen,"
    injectors += "expbert,expbert:interpreter=frozen:mlp=8,continue,stagewise:corpora=toy"
    outcome = compare(
        f"--injectors {injectors} --task toy,toy-score,toy-choice,toy-cloze --formulation cloze",
        *("--model", f"{models['bert']},{models['roberta']}"),
    )
    assert outcome.status == 0, outcome.err
    cells = tiny.board()["cells"]
    assert len(cells) == 80
    assert len({(cell["row"], cell["task"]) for cell in cells}) == 80
    for cell in cells:
        dash = (cell["injector"], cell["task"]) == ("expbert", "toy-cloze")
        assert cell["status"] == ("unsupported" if dash else "complete")
        assert len(cell["predictions"]) == (not dash)
    # No row is a silent copy of another.
    assert len({str(cell["predictions"]) for cell in cells if cell["task"] == "toy-score"}) == 20
    assert outcome.err.index("does not support cloze") < outcome.err.index("[1/")
    rows = [line.split()[0] for line in outcome.out.splitlines() if line.startswith("tiny-")]
    assert rows == ["tiny-bert"] * 10 + ["tiny-roberta"] * 10
    assert "tiny-roberta: masked LM alone (the model has no next-sentence head)" in " ".join(
        outcome.out.split()
    )


def test_the_formulation_follows_the_model_unless_it_is_given(compare, models):
    both = f"{models['bert']},{models['roberta']}"
    compare("--injectors expbert --task toy-cloze --model", both)
    cells = tiny.board()["cells"]
    assert [cell["shape"] for cell in cells] == ["cloze"] * 2 + ["multiple-choice"] * 2
    assert [cell["status"] for cell in cells] == ["complete", "unsupported", "complete", "complete"]
    compare("--injectors expbert --task toy-cloze --formulation multiple-choice --model", both)
    assert {cell["shape"] for cell in tiny.board()["cells"]} == {"multiple-choice"}


@pytest.fixture
def more_tasks(plugins):
    toy = tiny.harness_tasks()

    def is_new(example):
        return example.text not in {other.text for other in tiny.schemas(24, 0)}

    def scored_only(seed):
        return replace(
            toy["toy-cloze"],
            title=f"Scored {seed}",
            splits={
                "dev": tiny.generated(lambda: [e for e in tiny.schemas(10, seed) if is_new(e)])
            },
            train_on={CLOZE: "toy-cloze"},
            resembles={"toy-cloze": frozenset({0, 5})},
        )

    test = {"test": tiny.generated(lambda: tiny.examples(7, 9, int))}
    tasks = {
        "first": scored_only(5),
        "second": scored_only(6),
        "reversed": replace(toy["toy"], labels=("yes", "no")),
        "tested": replace(toy["toy"], splits=toy["toy"].splits | test),
    }
    plugins["more"] = SimpleNamespace(harness_tasks=hookimpl(lambda: tasks))


def test_tasks_without_a_training_split_share_one_training(compare, trained, more_tasks):
    outcome = compare("--injectors ok --task first,second")
    assert trained == [f"{row}, Scored 5 and Scored 6, seed 0" for row in ("none", "ok + window")]
    shared = tiny.cells()["ok + window", "second"]
    assert (shared["trained_on"], shared["settings"]["train_examples"]) == ("toy-cloze", 22)
    assert "2 rows that resemble scored ones are left out" in outcome.out
    compare("--injectors ok --task second --out alone")
    alone = tiny.cells("alone")["ok + window"]
    assert (alone["runs"], alone["predictions"]) == (shared["runs"], shared["predictions"])


def test_training_on_another_task_maps_its_labels_by_name(compare, more_tasks, monkeypatch):
    seen = []
    monkeypatch.setattr(
        Trainer, "train", lambda _, __, items, *___, **____: seen.extend(items) or []
    )
    assert compare("--injectors none --task reversed --train-on toy").status == 0
    assert [item.label for item in seen] == [1 - e.label for e in tiny.examples(24, 0, int)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--task toy --train-on toy-score", "cannot be trained on"),
        ("--task toy --train-on rte", "classification into entailment, not_entailment"),
        ("--task toy-cloze --train-on toy-choice", "cannot be trained on"),
        ("--task toy-cloze --train-on wsc273", "WSC273 has no training split"),
        ("--task toy --train-on wscrr", "Did you mean 'wscr'?"),
        ("--task toy --score-on test", "no labelled test split"),
        ("--task toy-cloze --formulation mask", "Choose from: auto, cloze, multiple-choice"),
    ],
)
def test_a_protocol_that_cannot_work_is_refused(compare, line, message):
    outcome = compare(f"--injectors none {line}")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_scoring_the_test_split_is_said_on_the_table(compare, more_tasks):
    outcome = compare("--injectors none --task tested --score-on test")
    assert "Toy (test)" in outcome.out
    assert "on 7 test examples" in outcome.out
    assert tiny.board()["tasks"]["tested"]["split"] == "test"


def test_scores_break_down_by_group(compare):
    outcome = compare("--injectors none --task toy-choice")
    cell, column = tiny.cells()["none"], tiny.board()["tasks"]["toy-choice"]
    right = [a == b for a, b in zip(column["gold"], cell["predictions"][0], strict=True)]
    assert cell["groups"]["hard"]["accuracy"]["mean"] == sum(right[::4]) / 3
    assert cell["groups"]["easy"]["accuracy"]["mean"] == (sum(right) - sum(right[::4])) / 9
    assert column["clusters"] == [number // 2 for number in range(12)]
    for table in (outcome.out, Path("results/leaderboard.md").read_text()):
        assert "Toy: easy (9)" in table
        assert "Toy: hard (3)" in table
