"""`--weights` and `--baseline`, and what the plan says of memory."""

import hashlib
import json
import os
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from datafiles import inputs
from harness import Leaderboard, Model
from harness._contracts.hashing import digest_files
from harness._plan.device import Device
from harness._plan.plan import make_plan
from harness._plan.request import make_request
from harness._plan.weights import least_bytes
from harness._run.runner import Runner

LLAMA_3_8B = {"model_type": "llama", "vocab_size": 128_256, "hidden_size": 4096}
LLAMA_3_8B |= {"num_hidden_layers": 32, "intermediate_size": 14_336, "num_attention_heads": 32}
LLAMA_3_8B |= {"num_key_value_heads": 8, "torch_dtype": "bfloat16"}


@pytest.fixture
def half(tmp_path):
    folder = tiny.save_stock("llama", tmp_path / "half", hidden_size=64)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def loaded(monkeypatch):
    """By injector, the type of the embeddings as they were loaded."""
    found, load = {}, Runner.load

    def spy(runner, run):
        pretrained = load(runner, run)
        found[run.cell.method.injector.name] = pretrained.backbone.words.weight.dtype
        return pretrained

    monkeypatch.setattr(Runner, "load", spy)
    return found


@pytest.fixture
def on_the_hub(monkeypatch):
    """Llama-3-8B's config, and a GPU's 24 GB. No weights can be fetched."""
    monkeypatch.setattr(Model, "local_folder", lambda _: None)
    monkeypatch.setattr(Model, "hub_config", lambda _: LLAMA_3_8B)
    monkeypatch.setattr(Model, "_download", lambda _: pytest.fail("It was downloaded."))
    monkeypatch.setattr(Device, "memory", 24e9)


def test_frozen_weights_stay_as_saved_and_give_the_same_results(compare, half, loaded):
    line = "--injectors lora:stage_epochs=1 --task toy-score --precision bf16 --workers 0"
    assert compare(f"{line} --model", half).status == 0
    assert loaded == {"none": torch.float32, "lora": torch.bfloat16}
    assert compare(f"{line} --weights fp32 --out wide --model", half).status == 0
    assert loaded["lora"] == torch.float32
    for cell, wide in zip(tiny.cells().values(), tiny.cells("wide").values(), strict=True):
        assert cell["runs"] == wide["runs"]
        assert cell["predictions"][0] == pytest.approx(wide["predictions"][0], abs=1e-4)


def test_a_lora_in_4_bits_trains_is_kept_and_equals_one_on_a_quantised_checkpoint(
    compare, harness, half
):
    pytest.importorskip("bitsandbytes")
    line = "--injectors lora+concat,continue,kblam --task toy-answers --precision bf16 --workers 0"
    line += (
        f" --set kblam.sentence_encoder={tiny.save_model('bert', Path('bert'))} --forgetting none"
    )
    line += " --set lora.kl=0 --set lora.until=none --set lora.stage_epochs=1"
    assert "--baseline lora" in compare(f"{line} --weights 4bit --model", half).err
    outcome = compare(f"{line} --weights 4bit --baseline lora --keep-models --model", half)
    assert outcome.status == 0, outcome.err
    assert "frozen weights in 4bit" in outcome.out
    cells = {cell["injector"]: cell for cell in tiny.cells().values()}
    assert "4 bits do not allow" in cells["continue"]["reason"]
    stored = Leaderboard.read("results").predictions()
    answers = list(stored[stored.row == cells["lora"]["row"]].prediction)
    again = harness(f"predict {cells['lora']['runs'][0]} --split dev --json").json
    assert [one["answer"] for one in again] == answers

    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    transformers.AutoModelForCausalLM.from_pretrained(
        half, quantization_config=config, device_map="cpu", dtype=torch.bfloat16
    ).save_pretrained("small")
    transformers.AutoTokenizer.from_pretrained(half).save_pretrained("small")
    assert compare(f"{line} --baseline lora --out second --model small").status == 0
    second = {cell["injector"]: cell for cell in tiny.cells("second").values()}
    assert second["lora"]["losses"] == cells["lora"]["losses"]


def test_another_baseline_replaces_full_fine_tuning(compare, harness, trained):
    outcome = compare("--injectors concat --baseline lora:rank=2 --seeds 2 --workers 0")
    assert "The baseline is lora:rank=2." in " ".join(outcome.out.split())
    assert not any(title.startswith("none") for title in trained)
    for board in (Leaderboard.read("results"), Leaderboard.read_all("results")):
        lora, concat = board.cells
        assert (lora.differences, board.baseline(concat)) == ({}, lora)
        assert concat.differences["baseline"].value == pytest.approx(concat.score - lora.score)
    assert "should be one row" in compare("--injectors ok --baseline lora+concat").err


def test_a_row_that_cannot_fit_is_refused_before_any_download(compare, on_the_hub):
    outcome = compare("--injectors lora --model meta/llama --precision bf16")
    assert outcome.status == 2
    assert "none needs at least 14" in outcome.err
    assert "--baseline lora" in outcome.err
    assert "lora needs" not in outcome.err


@pytest.mark.parametrize(
    ("flags", "most"),
    [({"epochs": 0}, 18), ({}, 22), ({"weights": "4bit"}, 10)],
)
def test_the_memory_of_8_billion_parameters(on_the_hub, plugins, flags, most):
    flags |= {"injectors": "none" if "epochs" in flags else "lora", "task": "toy-choice"}
    plan = make_plan(make_request(flags | {"model": "meta/llama", "precision": "bf16"}), inputs())
    cell = plan.cells[-1]
    assert cell.outline.parameters == 8_030_261_248
    assert 0.75 * most < least_bytes(plan, cell, cell.outline) / 1e9 <= most


def test_a_large_file_is_hashed_once_until_it_is_written(monkeypatch):
    monkeypatch.setattr("harness._contracts.hashing._LARGE", 1)
    monkeypatch.setattr("harness._contracts.hashing._SETTLED_SECONDS", -1)
    (file := Path("weights")).write_text("one")
    first, status, reads, read = digest_files([file]), file.stat(), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: reads.append(1) or read(*given))
    assert (digest_files([file]), reads) == (first, [])
    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_text("two")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest_files([file]) != first


def test_a_model_that_lacks_a_shard_is_not_taken_for_whole(compare, half):
    transformers.AutoModelForCausalLM.from_pretrained(half).save_pretrained(
        "parts", max_shard_size="50KB"
    )
    transformers.AutoTokenizer.from_pretrained(half).save_pretrained("parts")
    last = max(
        json.loads(Path("parts/model.safetensors.index.json").read_text())["weight_map"].values()
    )
    Path("parts", last).unlink()
    assert f"it lacks {last}" in compare("--injectors none --model ./parts").err
