"""About how much memory a run needs on a GPU, judged before its model is built.

A guess that is too low costs only time, since the run is then tried again with more room.
"""

from statistics import fmean

from .._model.files import ModelFiles
from .._plan.run import Run
from .._training.device import activation_bytes, gpu_token_budget

_PROCESS = 1 << 30
"""CUDA's context and its libraries' workspaces."""
_FRAGMENTATION = 1.25
_BYTES_PER_PARAMETER = 18
"""The weight, its gradient, AdamW's two moments and a copy in half precision."""
_COPIES_WITH_RETRIEVAL = 2.5
"""As in `ok`, which has a second encoder and its own attention layers."""
_CHARACTERS_PER_TOKEN = 3


def runs_that_fit(run: Run, gpu_memory: int, *, pretraining: bool) -> int:
    info = run.data.model.info
    per_token = activation_bytes(info.layers, info.hidden_size)
    budget = run.plan.request.token_budget or gpu_token_budget(gpu_memory, per_token)
    tokens = min(budget, _stage_tokens(run) if pretraining else _batch_tokens(run))
    copies = _COPIES_WITH_RETRIEVAL if run.cell.method.retrieving else 1
    tensors = _BYTES_PER_PARAMETER * copies * parameters(run.data.model) + tokens * per_token
    return max(1, int(gpu_memory / (_PROCESS + _FRAGMENTATION * tensors)))


def parameters(model: ModelFiles) -> int:
    """Those of a standard transformer with the model's sizes."""
    layers, hidden = model.info.layers, model.info.hidden_size
    return hidden * (12 * layers * hidden + int(model.config.get("vocab_size", 0)))


def _stage_tokens(run: Run) -> int:
    return max(stage.batch_size * stage.max_length for stage in run.data.stages)


def _batch_tokens(run: Run) -> float:
    examples, schedule = run.data.train.items[:1000], run.schedule
    length = fmean(len(example.query) for example in examples) / _CHARACTERS_PER_TOKEN
    rows = fmean(len(example.choices) or 1 for example in examples)
    injector = run.cell.method.retrieving
    knowledge = 0.0
    if injector:
        entries = run.data.knowledge.items[:1000] if run.data.knowledge else ()
        texts = [entry.text for entry in entries] or [f for e in examples for f in e.facts] or [""]
        each = fmean(map(len, texts)) / _CHARACTERS_PER_TOKEN
        knowledge = injector.max_knowledge * min(each, injector.description_length or each)
    return schedule.batch_size * (rows * min(length, schedule.max_length) + knowledge)
