"""The product and its peers, each as a loop for `Stepped`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import transformers

import plain
from harness import Injector, Shape
from harness._model.examples import encode_examples
from harness._model.files import ModelFiles
from harness._model.pretrained import load_pretrained, load_tokenizer
from harness._progress import Progress
from harness._training.device import Device
from harness._training.masked_lm import MaskedModel
from harness._training.masking import MaskedTexts
from harness._training.task_model import TaskModel
from harness._training.trainer import Trainer
from harness.nn import Description
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer

from workload import DESCRIPTION_LENGTH, MAX_LENGTH, Case, Workload

Tick = Callable[[], None]

INJECTORS = {"none": Injector(), "ok": OKTransformer(), "expbert": ExpBERT()}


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
        texts = MaskedTexts([one.text for one in examples], tokenizer, MAX_LENGTH, pairs=False)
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
    device.prepare()
    model, items = prepare(work, work.unshuffled())
    Trainer(device, _Ticking(tick)).train(model, items, work.schedule, 0, "")


def stock_trainer(tick: Tick, work: Workload, precision: str) -> None:
    """transformers' `Trainer` with its defaults, each batch padded to its own longest row."""

    class Ticking(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            tick()

        on_step_end = on_train_begin

    tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
    examples = [case.example for batch in work.batches for case in batch]
    rows = [tokenizer(e.text, e.pair, truncation=True, max_length=MAX_LENGTH) for e in examples]
    if work.method == "continue":
        model = transformers.AutoModelForMaskedLM.from_pretrained(work.model)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(work.model)
        collator = transformers.DataCollatorWithPadding(tokenizer)
        rows = [{**row, "label": one.label} for row, one in zip(rows, examples, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=work.schedule.batch_size,
            train_sampling_strategy="sequential",
            learning_rate=work.schedule.learning_rate,
            num_train_epochs=1,
            use_cpu=work.device == "cpu",
            bf16=precision == "bf16",
            fp16=precision == "fp16",
            disable_tqdm=True,
        )
        transformers.Trainer(model, arguments, collator, rows, callbacks=[Ticking()]).train()


def plain_loop(tick: Tick, work: Workload, precision: str) -> None:
    """The padded transcriptions that the tests hold the product to, under fused attention."""
    lengths = {"max_length": MAX_LENGTH, "description_length": DESCRIPTION_LENGTH}
    slots, is_ok = ExpBERT().max_knowledge, work.method == "ok"
    if is_ok:
        encoder = plain.PlainOK(work.model, attention="sdpa", **lengths)
    else:
        encoder = plain.PlainExpBERT(work.model, slots, attention="sdpa", **lengths)
    hidden = transformers.AutoConfig.from_pretrained(work.model).hidden_size
    head = torch.nn.Linear(hidden if is_ok else slots * hidden, 2)
    model = torch.nn.ModuleList([encoder, head]).to(work.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), work.schedule.learning_rate, fused=True)
    scaler = torch.amp.GradScaler(work.device, enabled=precision == "fp16")
    tick()
    for batch in work.batches:
        # On a CPU, ExpBERT goes an example at a time: that fits in memory, and pads the least.
        for micro_batch in (
            [batch] if is_ok or work.device == "cuda" else [[case] for case in batch]
        ):
            texts = [(case.example.text, case.example.pair) for case in micro_batch]
            labels = torch.tensor([case.example.label for case in micro_batch], device=work.device)
            with Device(work.device, precision).autocast():
                states = encoder(texts, [case.knowledge for case in micro_batch])
                logits = head(states[:, 0] if is_ok else states)
                loss = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
            scaler.scale(loss / len(batch)).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        tick()
