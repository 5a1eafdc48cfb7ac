"""What the plan accepts of today's decoders must run."""

from pathlib import Path

import pytest
import transformers

import harness as api
import tiny

ROWS = ["ok", "kblam", "kadapter", "cartridge", "memit", "lora+concat:lora.targets=all"]


@pytest.mark.parametrize("kind", tiny.CURRENT)
def test_every_row_runs_or_says_beforehand_why_not(stock_models, models, plugins, kind):
    options = tiny.small_options(Path(), models["bert"])
    board = api.compare(
        ROWS,
        "toy-answers",
        model=stock_models(kind),
        knowledge="facts.csv",
        set={name: own for name, own in options.items() if name in " ".join(ROWS)},
        **{"seeds": 1, "limit": 4, "workers": 0, "device": "cpu", "forgetting": "none"},
    )
    assert [
        f"{cell.injector}: {cell.reason}" for cell in board.cells if cell.status == "failed"
    ] == []
    done = {cell.injector for cell in board.cells if cell.status == "complete"}
    assert {"none", "concat", "lora", "lora+concat"} <= done


def test_the_parts_for_images_are_not_adapted_or_counted_and_an_export_has_them(
    compare, harness, stock_models
):
    folder = stock_models("gemma3")
    stock = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    line = "--injectors lora:stage_epochs=0 --task toy-answers --limit 4 --keep-models --model"
    assert compare(line, folder).status == 0
    none, lora = tiny.cells().values()
    assert none["cost"]["parameters"] == [stock.model.language_model.num_parameters()]
    text_only = tiny.load(stock_models("gemma3_text")).backbone
    linear = [m for m in text_only.modules() if hasattr(m, "in_features")]
    assert lora["cost"]["trainable_parameters"] == [32 * sum(sum(m.weight.shape) for m in linear)]
    assert harness(f"export {lora['runs'][0]} whole --merge").status == 0
    exported = type(stock).from_pretrained("whole").model.vision_tower.state_dict()
    assert all(t.equal(exported[name]) for name, t in stock.model.vision_tower.state_dict().items())
