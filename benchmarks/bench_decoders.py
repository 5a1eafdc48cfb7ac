"""A decoder's generation, LoRA stage and edits beside their peers."""

import json
import statistics

import pytest

from harness import Model

import decoders
from isolation import Stepped

DECODER = "HuggingFaceTB/SmolLM2-135M"
ASKED = {
    "NQ-open, 5 shots": {
        "task": "nq-open:count=128:rules=lm-eval",
        "shots": 5,
        "injectors": "none",
    },
    "SQuAD, 3 passages": {"task": "squad:passages=8", "injectors": "concat"},
}


def timed(loop, *arguments):
    """Of the second step, since the first warms up."""
    with Stepped(loop, *arguments) as stepped:
        stepped.step()
        stepped.step()
    return stepped.seconds[1], stepped.peak_memory


def beside(peer, ours, theirs):
    best = min(theirs, key=theirs.get)
    return {
        f"{peer}, s": ", ".join(f"{key}: {seconds:.1f}" for key, (seconds, _) in theirs.items()),
        "Harness, s": f"{ours[0]:.1f}",
        "Speed-up": f"{theirs[best][0] / ours[0]:.2f}×",
        f"{peer}, GB": f"{theirs[best][1] / 1e9:.2f}",
        "Harness, GB": f"{ours[1] / 1e9:.2f}",
    }


@pytest.mark.parametrize("work", ASKED)
def bench_generation(benchmark, show, device, tmp_path, work):
    flags = ASKED[work] | {"model": DECODER, "epochs": 0, "device": device.kind}
    ours = benchmark.pedantic(timed, (decoders.product_answers, flags, tmp_path))
    given = (decoders.lm_eval_answers, Model(DECODER).folder, device, tmp_path)
    sizes = (32, 128, 512) if device.kind == "cuda" else (4, 8, 16, 32)
    theirs = {size: timed(*given, size) for size in sizes}
    answers = [json.loads((tmp_path / f"{who}.json").read_text()) for who in ("ours", "theirs")]
    same = [a == b for a, b in zip(*answers, strict=True)]
    # In half precision, rounding decides between two tokens that are nearly as likely.
    assert all(same) or (device.precision != "fp32" and statistics.mean(same) > 0.5)
    row = {"Work": work, "Same answers": f"{sum(same)} of {len(same)}"}
    show("Generation, beside lm-eval", row | beside("lm-eval", ours, theirs))


def bench_lora_stage(benchmark, show, device, tmp_path):
    flags = {"injectors": "lora:kl=0", "task": "squad:passages=16", "model": DECODER}
    ours = benchmark.pedantic(timed, (decoders.product_stage, flags, tmp_path))
    given = (decoders.trl_stage, Model(DECODER).folder, device, tmp_path)
    theirs = {layout: timed(*given, layout) for layout in ("packed", "grouped")}
    show("An epoch of a LoRA stage, beside TRL", beside("TRL", ours, theirs))


def bench_edits(benchmark, show, device, tmp_path):
    flags = {"injectors": "memit", "task": "counterfact", "model": "openai-community/gpt2"}
    ours = benchmark.pedantic(timed, (decoders.product_edits, flags, tmp_path))
    each, memory = timed(decoders.plain_edits, Model(flags["model"]).folder, device, tmp_path)
    theirs = {"one at a time": (each * 100 / decoders.PLAIN_EDITS, memory)}
    show("100 MEMIT edits, beside a plain transcription", beside("Plain", ours, theirs))
