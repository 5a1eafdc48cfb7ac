"""Where `concat` puts the facts, what it cuts, and retrieval for each candidate."""

from pathlib import Path

import pytest
import torch
import transformers

import tiny
from harness import Example, Leaderboard, Shape
from harness._run.encoding import Fact, Preprocessor
from harness_injectors.concat import Concat

FACTS = [Fact("owl feels good", entry=5), Fact("fox feels bad", entry=7)]
QUESTION = Example("the dog push", choices=("cat", "a bad goat"))


def encode(folder, example, position="before", length=64, shape=Shape.MULTIPLE_CHOICE):
    injector = Concat(position=position)
    model = tiny.task_model(folder, injector, shape)
    preprocessor = Preprocessor(encoder=model.encoder, shape=shape, max_length=length)
    [encoded] = preprocessor.encode([example], [[FACTS]])
    return model, encoded, list(map(model.encoder.with_facts, encoded.rows, encoded.row_knowledge))


def words(folder, rows):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [" ".join(tokenizer.convert_ids_to_tokens(list(row.ids))[1:-1]) for row in rows]


@pytest.mark.parametrize(
    ("position", "first", "second"),
    [
        ("before", "owl feels good fox feels bad the dog push", "cat"),
        ("between", "the dog push owl feels good fox feels bad", "cat"),
        ("after", "the dog push", "cat [SEP] owl feels good fox feels bad"),
    ],
)
def test_it_equals_the_stock_model_on_the_joined_text(models, position, first, second):
    folder = models["bert"]
    model, _, [row, _] = encode(folder, QUESTION, position)
    stock = transformers.AutoModel.from_pretrained(folder).eval()
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(first, second, return_tensors="pt")
    assert list(row.ids) == inputs["input_ids"][0].tolist()
    expected = stock(**inputs).last_hidden_state[:, 0]
    torch.testing.assert_close(model.backbone([row]), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("length", "text", "entries"),
    [
        (15, "owl feels good fox feels bad the dog push", [5, 7]),
        (13, "owl feels good fox the dog push", [5, 7]),
        (9, "the dog push", []),
        (7, "the", []),
    ],
)
def test_facts_are_cut_first_then_the_question_and_alike_for_all_candidates(
    models, length, text, entries
):
    _, encoded, rows = encode(models["bert"], QUESTION, length=length)
    assert words(models["bert"], rows) == [f"{text} [SEP] cat", f"{text} [SEP] a bad goat"]
    assert encoded.entries == [entries]
    assert encoded.cut_entries == ([(0, 1, len("fox"))] if length == 13 else [])
    assert (encoded.knowledge_truncated, encoded.truncated) == (length < 15, length < 9)


def test_a_question_after_a_passage_is_cut_before_the_candidate_is(models):
    example = Example("the dog push", "the fox and the owl", choices=("cat", "a bad goat"))
    _, _, rows = encode(models["bert"], example, length=8)
    assert words(models["bert"], rows) == ["[SEP] the fox cat", "[SEP] the fox a bad goat"]


@pytest.mark.parametrize("position", ["before", "between", "after"])
@pytest.mark.parametrize("length", [12, 17, 64])
def test_rows_fit_and_cloze_still_reads_its_masks(model, position, length):
    example = Example("the _ feels good", choices=("cat", "a bad owl"), blank=(4, 5))
    task_model, _, rows = encode(model, example, position, length, Shape.CLOZE)
    assert max(map(len, rows)) <= length
    mask = task_model.backbone.tokenizer.mask_id
    for row in rows:
        assert row.reads == tuple(place for place, token in enumerate(row.ids) if token == mask)


@pytest.fixture
def batches(monkeypatch):
    """For each example that a model was given, the facts of each of its rows."""
    from harness._run.task_model import TaskModel

    seen, forward = [], TaskModel.forward

    def spy(self, examples, *rest):
        seen.extend([[fact.text for fact in facts] for facts in e.row_knowledge] for e in examples)
        return forward(self, examples, *rest)

    monkeypatch.setattr(TaskModel, "forward", spy)
    return seen


@pytest.mark.parametrize("injector", ["concat", "ok", "expbert"])
@pytest.mark.parametrize("task", ["toy-choice", "toy-cloze"])
def test_each_candidate_retrieves_its_own_facts(compare, harness, batches, injector, task):
    Path("facts.txt").write_text("cat\nowl\nbad\n")
    line = f"--injectors {injector} --task {task} --retrievers bm25 --knowledge facts.txt"
    compare(f"{line} --formulation multiple-choice --query candidate --keep-models")
    cell = tiny.cells()[f"{injector} + bm25"]
    assert cell["settings"]["query"] == "candidate"
    batches.clear()
    again = harness(f"predict {cell['runs'][0]} --split dev --json --device cpu").json
    assert [answer["prediction"] for answer in again] == cell["predictions"][0]
    # No text has "bad", and one candidate does.
    place = 1 if task == "toy-choice" else 2
    for rows in batches:
        assert ["bad" in facts for facts in rows] == [row == place for row in range(len(rows))]
    ranked = harness(f"explain {cell['runs'][0]} --example 1 --json --device cpu").json
    assert {fact["text"] for fact in ranked["knowledge"]} == {"cat", "owl", "bad"}


def test_the_query_changes_only_the_runs_that_it_bears_on(compare, trained):
    line = "--injectors ok --task toy,toy-choice --controls empty"
    compare(line)
    first = Leaderboard.read("results")
    trained.clear()
    outcome = compare(f"{line} --query candidate")
    assert (trained, "retrieval per candidate" in outcome.out) == (
        ["ok + window, Toy, seed 0"],
        True,
    )
    merged = first.merge(Leaderboard.read("results"))
    assert [cell.method for cell in merged.cells if cell.task == "toy-choice"] == [
        "none",
        "ok + window [per example]",
        "ok (empty)",
        "ok + window [per candidate]",
    ]
    assert "has no effect" in compare("--injectors ok --query candidate --dry-run").out
