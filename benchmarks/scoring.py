"""A decoder's zero-shot scoring by the product and by lm-eval, as loops for `Stepped`.

Both start from text and a loaded model, and write each candidate's log-likelihood to a file.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from harness import Example, Injector, Prompt, Shape
from harness._model.files import ModelFiles
from harness._model.pretrained import load_pretrained, load_tokenizer
from harness._model.prompting import Prompting, encode_prompts
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.memory import prepare_process
from harness._run.task_model import TaskModel
from harness._run.trainer import Trainer

from isolation import Tick

_DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


class Question(NamedTuple):
    context: str
    continuations: tuple[str, ...]


Parts = Sequence[Sequence[Question]]
"""Each part is a step. The first warms up."""


def product_scores(tick: Tick, model: Path, device: Device, parts: Parts, out: Path) -> None:
    prepare_process(device)
    files = ModelFiles(model)
    tokenizer = load_tokenizer(files)
    context: Any = SimpleNamespace(shape=Shape.MULTIPLE_CHOICE)
    network = TaskModel(load_pretrained(files, tokenizer), Injector(), context, 0, 0)
    tick()
    for part in parts:
        examples = [Example(context, choices=choices) for context, choices in part]
        prompt, length = Prompt("{text}", "{choice}"), network.backbone.max_length
        encoded = encode_prompts(examples, Prompting(prompt), tokenizer, length)
        scores = network.scores(encoded, Trainer(device, Progress()))
        out.write_text(json.dumps(scores.flatten().tolist()))
        tick()


def lm_eval_scores(
    tick: Tick, model: Path, device: Device, parts: Parts, out: Path, batch_size: int
) -> None:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    dtype = _DTYPES[device.precision]
    scorer = HFLM(str(model), device=device.kind, dtype=dtype, batch_size=batch_size)
    tick()
    for part in parts:
        pairs = [(context, text) for context, continuations in part for text in continuations]
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        scores = scorer.loglikelihood(requests, disable_tqdm=True)
        out.write_text(json.dumps([score for score, _ in scores]))
        tick()
