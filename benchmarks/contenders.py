"""The product, as a loop for `Stepped`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from harness import Injector, Shape
from harness._model.examples import encode_examples
from harness._model.files import ModelFiles
from harness._model.pretrained import load_pretrained, load_tokenizer
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.language_model import MaskedModel, MaskedTexts
from harness._run.memory import prepare_process
from harness._run.task_model import TaskModel
from harness._run.trainer import Trainer
from harness.nn import Description
from harness_injectors.expbert import ExpBERT
from harness_injectors.lora import LoRA
from harness_injectors.ok import OKTransformer

from isolation import Tick
from workload import DESCRIPTION_LENGTH, MAX_LENGTH, Case, Workload

INJECTORS = {"none": Injector(), "ok": OKTransformer(), "expbert": ExpBERT(), "lora": LoRA()}


class _Ticking(Progress):
    def __init__(self, tick: Tick) -> None:
        self._tick = tick

    @contextmanager
    def track(self, title: str, total: int) -> Iterator[Tick]:
        self._tick()
        yield self._tick


def prepare(work: Workload, cases: Sequence[Case]) -> tuple[Any, Any]:
    """The product's model, and the cases as its items."""
    files = ModelFiles(work.model)
    tokenizer = load_tokenizer(files)
    pretrained, examples = load_pretrained(files, tokenizer), [case.example for case in cases]
    if work.method == "continue":
        texts = MaskedTexts(
            [one.text for one in examples], tokenizer, MAX_LENGTH, pairs=False, seed=0
        )
        return MaskedModel(pretrained, next_sentence=False), texts
    context: Any = SimpleNamespace(shape=Shape.CLASSIFICATION)
    model = TaskModel(pretrained, INJECTORS[work.method], context, 2, 0)
    length = model.encoder.text_length(MAX_LENGTH)
    encoded = encode_examples(examples, context.shape, tokenizer, length)

    def described(texts: Sequence[str]) -> list[Description]:
        pairs = zip(texts, tokenizer.encode(texts), strict=True)
        return [Description(text, ids[:DESCRIPTION_LENGTH]) for text, ids in pairs]

    pairs = zip(encoded, cases, strict=True)
    return model, [replace(one, knowledge=[described(case.knowledge)]) for one, case in pairs]


def product(tick: Tick, work: Workload, precision: str) -> None:
    device = Device(work.device, precision)
    prepare_process(device)
    model, items = prepare(work, work.unshuffled())
    Trainer(device, _Ticking(tick)).train(model, items, work.schedule, 0, "")
