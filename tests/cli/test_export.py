"""`harness export`, and kept models that hold only what changed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from harness import Leaderboard

QUESTIONS = [f"the {noun}?" for noun in tiny.NOUNS]
ELSEWHERE = """
import json, sys
import transformers
questions, found = json.loads(sys.argv[1]), []
for folder in sys.argv[2:]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    found.append([])
    for question in questions:
        message = [{"role": "user", "content": f"Question: {question}\\nAnswer:"}]
        given = tokenizer.apply_chat_template(
            message, add_generation_prompt=True, return_tensors="pt"
        )
        out = model.generate(**given, max_new_tokens=32, do_sample=False)
        text = tokenizer.decode(out[0, given["input_ids"].shape[1]:], skip_special_tokens=True)
        found[-1].append(text.lstrip().partition("\\n")[0].strip())
assert not [name for name in sys.modules if name.startswith("harness")]
print(json.dumps(found))
"""
LORA = "lora:rank=2:stage_epochs=1:stage_learning_rate=0.01"
ROWS = f"continue:epochs=1:learning_rate=0.01,{LORA}"


@pytest.fixture(autouse=True)
def files(isolated):
    Path("q.csv").write_text("\n".join(["question,answer", *(f"{q},good" for q in QUESTIONS)]))
    Path("docs").mkdir()
    Path("docs/all.txt").write_text(". ".join(tiny.sentences(40)))


def kept(name, out="results"):
    [folder] = Path(out, "models").glob(f"*-{name}*")
    return folder


def answers(name, out="results"):
    frame = Leaderboard.read(out).predictions()
    return list(frame[frame.row.str.startswith(name)].prediction)


def test_exports_give_the_harnesss_answers_without_it(compare, harness, tmp_path):
    base = tiny.save_chat("llama", tmp_path / "base")
    compare(f"--injectors {ROWS} --task q.csv --knowledge docs --keep-models --model", base)
    assert "a model for transformers" in harness("export", kept("continue"), "whole").out
    outcome = harness("export", kept("lora"), "adapter")
    assert ("a peft adapter" in outcome.out, "warning" in outcome.err) == (True, False)
    assert harness("export --merge", kept("lora"), "merged").status == 0
    command = [sys.executable, "-c", ELSEWHERE, json.dumps(QUESTIONS), "whole", "adapter", "merged"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found == [answers("continue"), answers("lora"), answers("lora")]
    assert answers("none") not in found

    for name, expected in zip(("whole", "adapter"), found, strict=False):
        compare(f"--injectors none --task q.csv --model {name} --out {name}-out --keep-models")
        assert answers("none", f"{name}-out") == expected
        again = harness("predict --json", kept("none", f"{name}-out"), "q.csv").json
        assert [each["answer"] for each in again] == expected


@pytest.mark.parametrize("kind", ["gpt2", "qwen2_moe", "opt"])
def test_an_adapter_is_named_as_transformers_names_its_model(compare, harness, stock_models, kind):
    compare(
        f"--injectors {LORA} --task q.csv --knowledge docs --keep-models --model",
        stock_models(kind),
    )
    harness("export", kept("lora"), "adapter")
    outcome = compare("--injectors none --task q.csv --model adapter --out again")
    assert outcome.status == 0, outcome.err
    assert answers("none", "again") == answers("lora") != answers("none")


def test_a_kept_lora_holds_only_its_adapters_and_checks_its_base(compare, harness, tmp_path):
    base = tiny.save_chat("llama", tmp_path / "base")
    compare(f"--injectors {ROWS} --task q.csv --knowledge docs --keep-models --model", base)
    small, whole = ((kept(n) / "trained.safetensors").stat().st_size for n in ("lora", "continue"))
    assert small < whole / 5
    assert [
        e["answer"] for e in harness("predict --json --split dev", kept("lora")).json
    ] == answers("lora")
    shutil.move(base, "moved")
    assert "Put that model back" in harness("predict --split dev", kept("lora")).err
    assert harness("predict --split dev", kept("continue")).status == 0
    tiny.save_stock("llama", base, initializer_range=0.1)
    assert "have changed since" in harness("predict --split dev", kept("lora")).err


def test_an_encoder_is_exported_without_heads_that_it_has_no_weights_for(compare, harness, models):
    compare("--injectors lora --keep-models")
    assert "without the new head" in harness("export", kept("none"), "body").out
    body, original = map(transformers.AutoModel.from_pretrained, ("body", models["bert"]))
    ours, theirs = (model.encoder.layer[0].output.dense.weight for model in (body, original))
    assert not torch.equal(ours, theirs)
    assert torch.allclose(ours, theirs, atol=0.02)
    assert json.loads(Path("body/config.json").read_text())["architectures"] == ["BertModel"]
    harness("export", kept("lora"), "adapter")
    assert compare("--injectors none --model adapter --out again").status == 0


def test_what_cannot_be_exported_says_why(compare, harness, stock_models):
    compare(
        "--injectors ok,concat --task q.csv --knowledge docs --keep-models --model",
        stock_models("llama"),
    )
    assert (
        "adds parameters that transformers has no place for"
        in harness("export", kept("ok"), "a").err
    )
    assert "changes no weight" in harness("export", kept("concat"), "a").err
    assert not Path("a").exists()
    assert "is not an empty folder" in harness("export", kept("none"), "docs").err
    assert "Influence" in harness("explain --example 0", kept("concat")).out


def test_an_adapter_for_another_model_is_refused(compare, harness, stock_models):
    compare(
        f"--injectors {LORA} --task q.csv --knowledge docs --keep-models --model",
        stock_models("llama"),
    )
    harness("export", kept("lora"), "adapter")
    from safetensors.torch import load_file, save_file

    file = Path("adapter/adapter_model.safetensors")
    save_file(
        {n.replace("model.layers", "layers"): t.clone() for n, t in load_file(file).items()}, "new"
    )
    shutil.move("new", file)
    outcome = compare("--injectors none --task q.csv --model adapter --out again")
    assert "the model has no place for" in outcome.err
    assert outcome.status
