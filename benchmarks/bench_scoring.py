"""A decoder's zero-shot scoring, beside lm-eval at its best batch size."""

import json
import random

import pytest

from harness import Model
from harness._model.prompting import render
from harness._plugins.options import configure
from harness._progress import Progress
from harness._run.retrieval import Retrieval

from isolation import Stepped
from scoring import Question, lm_eval_scores, product_scores

DECODER = "HuggingFaceTB/SmolLM2-135M"


def questions(inputs, task, count, facts):
    """A sample of the dev split as the task words it, each after a line for each of its facts."""
    definition = inputs.registry.tasks[task]
    examples = random.Random(0).sample(list(inputs.split(task, "dev").items), count)
    lines = [""] * count
    if facts:
        bm25 = configure(inputs.registry.retrievers, "bm25", {})
        retrieval = Retrieval(bm25, inputs.knowledge(definition.knowledge), Progress())
        hits = retrieval.hits([example.query for example in examples], task)
        best = (hits.best(i, example.query, 0, facts) for i, example in enumerate(examples))
        lines = ["".join(f"{retrieval.entries[hit.entry].text}\n" for hit in own) for own in best]
    rendered = (render(example, definition.prompt) for example in examples)
    return [
        Question(before + pairs[0][0], tuple(continuation for _, continuation in pairs))
        for before, pairs in zip(lines, rendered, strict=True)
    ]


def timed(loop, *arguments):
    with Stepped(loop, *arguments) as scoring:
        scoring.step()
        scoring.step()
    return scoring.seconds[1], scoring.peak_memory


@pytest.mark.parametrize(("task", "count", "facts"), [("qasc", 50, 4), ("piqa", 300, 0)])
def bench_beside_lm_eval(benchmark, show, inputs, device, tmp_path, task, count, facts):
    on_gpu = device.kind == "cuda"
    sample = questions(inputs, task, count * (6 if on_gpu else 1), facts)
    given = (Model(DECODER).folder, device, [sample[:4], sample])
    ours, theirs = tmp_path / "ours.json", tmp_path / "theirs.json"
    sizes = (32, 128, 512) if on_gpu else (4, 16, 64)
    peers = {size: timed(lm_eval_scores, *given, theirs, size) for size in sizes}
    seconds, memory = benchmark.pedantic(timed, (product_scores, *given, ours))
    tolerance = 1e-4 if device.precision == "fp32" else 0.1
    assert json.loads(ours.read_text()) == pytest.approx(json.loads(theirs.read_text()), tolerance)
    best = min(peers, key=peers.get)
    row = {
        "Work": f"{task}, {len(sample)} questions, {facts} facts, {device.precision}",
        "lm-eval by batch size, s": ", ".join(f"{size}: {s:.1f}" for size, (s, _) in peers.items()),
        "Harness, s": f"{seconds:.1f}",
        "Speed-up": f"{peers[best][0] / seconds:.2f}×",
        "lm-eval, GB": f"{peers[best][1] / 1e9:.2f}",
        "Harness, GB": f"{memory / 1e9:.2f}",
    }
    show("Zero-shot scoring, beside lm-eval", row)
