import json
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import plain
import tiny
from harness import MaskedLM
from harness._run.corpus import split_texts
from harness._run.language_model import MaskedModel, MaskedTexts
from harness._run.trainer import Trainer
from harness._storage import cache_dir

PASSAGES = [". ".join(tiny.sentences(4, seed)) + "." for seed in range(8)]


def drawn(texts, tokenizer, length=40, *, pairs=False, rounds=1):
    items = MaskedTexts(texts, tokenizer, length, pairs=pairs, seed=0)
    return [items[index] for _ in range(rounds) for index in range(len(items))]


def unmasked(item):
    ids = list(item.row.ids)
    for position, token in zip(item.row.reads[1:], item.targets, strict=True):
        ids[position] = token
    return ids


@pytest.mark.parametrize("pairs", [False, True])
def test_the_loss_is_the_stock_models(model, pairs):
    objective = MaskedModel(tiny.load(model), next_sentence=pairs)
    pairs &= "tiny-bert" in model.name
    assert bool(objective.next_sentence) == pairs
    items = drawn(PASSAGES, objective.backbone.tokenizer, pairs=pairs)

    kind = transformers.BertForPreTraining if pairs else transformers.AutoModelForMaskedLM
    stock = kind.from_pretrained(model).eval()
    rows = [(i.row.ids, [int(n >= i.row.first_segment) for n in range(len(i.row))]) for i in items]
    inputs = plain.pad(stock, rows)
    inputs["labels"] = torch.full_like(inputs["input_ids"], -100)
    for number, item in enumerate(items):
        inputs["labels"][number, list(item.row.reads[1:])] = torch.tensor(item.targets)
    if pairs:
        inputs["next_sentence_label"] = torch.tensor([int(item.unrelated) for item in items])

    in_pieces = objective.loss(items[:2], items) + objective.loss(items[2:], items)
    torch.testing.assert_close(in_pieces, stock(**inputs).loss)


def test_fifteen_percent_are_chosen_and_split_80_10_10(models):
    tokenizer = tiny.load(models["bert"]).backbone.tokenizer
    row, fates = tokenizer.row(*tokenizer.encode(["cat " * 40])), Counter()
    for item in drawn(["cat " * 40], tokenizer, 64, rounds=2000):
        chosen = set(item.row.reads[1:])
        assert len(chosen) == 6
        assert not {0, 41} & chosen
        assert unmasked(item) == list(row.ids)
        fates.update(item.row.ids[position] for position in chosen)
    assert fates[tokenizer.mask_id] / 12_000 == pytest.approx(0.8, abs=0.015)
    assert fates[row.ids[1]] / 12_000 == pytest.approx(0.1, abs=0.015)


def test_a_long_text_is_trained_on_to_its_end(models):
    tokenizer = tiny.load(models["bert"]).backbone.tokenizer
    items = drawn(PASSAGES[:1], tokenizer, 12)
    assert all(len(item.row) <= 12 for item in items)
    assert (
        tuple(token for item in items for token in unmasked(item)[1:-1])
        == tokenizer.encode(PASSAGES)[0]
    )


def test_half_of_the_pairs_follow_each_other_and_the_rest_come_from_another_text(models):
    tokenizer = tiny.load(models["bert"]).backbone.tokenizer
    # Each text has one noun of its own, and counts through the verbs.
    texts = [" ".join(f"{noun} {verb}." for verb in tiny.VERBS) for noun in tiny.NOUNS]
    whole = {ids[0]: list(ids) for ids in tokenizer.encode(texts)}
    items = drawn(texts, tokenizer, 24, pairs=True, rounds=200)
    for item in items:
        ids, middle = unmasked(item), item.row.first_segment
        first, second = ids[1 : middle - 1], ids[middle:-1]
        assert len(ids) <= 24
        assert (first[0] != second[0]) if item.unrelated else (first + second == whole[first[0]])
    assert sum(item.unrelated for item in items) / len(items) == pytest.approx(
        0.5 * 7 / 8, abs=0.04
    )


def test_held_out_texts_are_never_trained_on_and_the_cap_holds():
    texts = [f"text {number % 200}" for number in range(400)]
    settings = {"epochs": 1, "learning_rate": 1, "batch_size": 1, "max_length": 9}
    held_out, training = split_texts(MaskedLM(texts=texts, **settings), 0)
    assert (len(held_out), len(training), len({*held_out, *training})) == (10, 190, 200)
    capped = split_texts(MaskedLM(texts=texts, max_texts=50, **settings), 0)
    assert capped == (held_out, training[:50])


def test_fine_tuning_starts_from_the_stages_weights(compare, model, monkeypatch):
    starts, train = {}, Trainer.train

    def spy(self, objective, items, schedule, seed, title, **more):
        weights = objective.backbone.state_dict()
        starts[title.split("] ")[-1]] = {name: value.clone() for name, value in weights.items()}
        return train(self, objective, items, schedule, seed, title, **more)

    monkeypatch.setattr(Trainer, "train", spy)
    options = "continue:learning_rate=3e-3:epochs=2:batch_size=32"
    Path("facts.txt").write_text("\n".join(tiny.sentences(400)))
    assert (
        compare(f"--injectors {options} --knowledge facts.txt --seeds 2 --model", model).status == 0
    )

    [cell] = (cell for cell in tiny.cells().values() if cell["injector"] == "continue")
    loss = cell["stages"][0]["held_out_loss"]
    assert loss["after"] < loss["before"] - 0.5
    original = tiny.load(model).backbone.state_dict()
    for seed, run in enumerate(cell["runs"]):
        [stage] = json.loads(Path(f"results/runs/{run}.json").read_bytes())["stages"]
        saved = load_file(cache_dir() / "stages" / f"{stage['fingerprint']}.safetensors")
        staged = {name: saved[f"backbone.{name}"] for name in original}
        assert not any(torch.equal(staged[name], original[name]) for name in original)
        exact = {"atol": 0, "rtol": 0}
        torch.testing.assert_close(starts[f"{cell['method']}, Toy, seed {seed}"], staged, **exact)
        torch.testing.assert_close(starts[f"none, Toy, seed {seed}"], original, **exact)
