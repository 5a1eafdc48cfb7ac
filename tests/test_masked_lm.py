from collections import Counter

import pytest
import torch
import transformers
from safetensors.torch import load_file

import plain
import tiny
from harness import MaskedLM
from harness._disk import cache_dir
from harness._training import masked_lm
from harness._training.trainer import Trainer


def test_the_loss_is_the_stock_models(model):
    objective = masked_lm.MaskedModel(tiny.load(model))
    rows = masked_lm._rows(tiny.sentences(6), objective.backbone, 32)
    corrupted = [objective.corrupt(row) for row in rows]
    stock = transformers.AutoModelForMaskedLM.from_pretrained(model).eval()
    inputs = plain.pad(stock, [(row.ids, [0] * len(row)) for row in corrupted])
    labels = torch.full_like(inputs["input_ids"], -100)
    for number, (row, masked) in enumerate(zip(rows, corrupted, strict=True)):
        labels[number, list(masked.reads)] = torch.tensor(row.ids)[list(masked.reads)]

    objective.reseed("training")
    in_pieces = objective.loss(rows[:2], rows) + objective.loss(rows[2:], rows)
    torch.testing.assert_close(in_pieces, stock(**inputs, labels=labels).loss)


def test_fifteen_percent_are_chosen_and_split_80_10_10(models):
    objective = masked_lm.MaskedModel(tiny.load(models["bert"]))
    [row] = masked_lm._rows(["cat " * 40], objective.backbone, 64)
    fates = Counter()
    for _ in range(2000):
        masked = objective.corrupt(row)
        assert len(set(masked.reads)) == 6
        assert {i for i in range(42) if masked.ids[i] != row.ids[i]} <= set(masked.reads)
        assert not {0, 41} & set(masked.reads)
        fates.update(masked.ids[position] for position in masked.reads)
    assert fates[objective.backbone.tokenizer.mask_id] / 12_000 == pytest.approx(0.8, abs=0.015)
    assert fates[row.ids[1]] / 12_000 == pytest.approx(0.1, abs=0.015)


def test_held_out_texts_are_never_trained_on_and_the_cap_holds():
    texts = [f"text {number % 200}" for number in range(400)]
    settings = {"epochs": 1, "learning_rate": 1, "batch_size": 1, "max_length": 9}
    held_out, training = masked_lm._divide(MaskedLM(texts=texts, **settings))
    assert (len(held_out), len(training), len({*held_out, *training})) == (10, 190, 200)
    capped = masked_lm._divide(MaskedLM(texts=texts, max_texts=50, **settings))
    assert capped == (held_out, training[:50])


def test_fine_tuning_starts_from_the_stages_weights(compare, model, monkeypatch):
    starts, train = {}, Trainer.train

    def spy(self, objective, items, schedule, seed, title):
        weights = objective.backbone.state_dict()
        starts[title.split("] ")[-1]] = {name: value.clone() for name, value in weights.items()}
        return train(self, objective, items, schedule, seed, title)

    monkeypatch.setattr(Trainer, "train", spy)
    options = "continue:learning_rate=3e-3:epochs=4:batch_size=16"
    assert compare(f"--injectors {options} --seeds 2 --model", model).status == 0

    [cell] = (cell for cell in tiny.cells().values() if cell["injector"] == "continue")
    loss = cell["stages"][0]["held_out_loss"]
    assert loss["after"] < loss["before"] - 0.5
    [saved] = map(load_file, (cache_dir() / "stages").glob("*.safetensors"))
    original = tiny.load(model).backbone.state_dict()
    staged = {name: saved[f"backbone.{name}"] for name in original}
    assert not any(torch.equal(staged[name], original[name]) for name in original)
    for seed in (0, 1):
        exact = {"atol": 0, "rtol": 0}
        torch.testing.assert_close(starts[f"{cell['method']}, Toy, seed {seed}"], staged, **exact)
        torch.testing.assert_close(starts[f"none, Toy, seed {seed}"], original, **exact)
