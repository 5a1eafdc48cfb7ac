"""transformers' `Trainer` as a user who cares about speed sets it up, as a loop for `Stepped`."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import LengthGroupedSampler

from harness import Example
from harness_injectors.lora import LoRA

from isolation import Tick
from workload import MAX_LENGTH, Case, Workload


def grouped_batches(cases: Sequence[Case], model: Path, size: int, steps: int) -> list[list[Case]]:
    """Batches of an epoch that `Trainer` groups by length: one to warm up on, and then a sample
    spread evenly from its shortest to its longest.

    An epoch of only a few batches would be grouped far worse than a real one.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    lengths = [len(_row(tokenizer, case.example)["input_ids"]) for case in cases]
    generator = torch.Generator().manual_seed(0)
    order = list(LengthGroupedSampler(size, lengths=lengths, generator=generator))
    epoch = [order[start : start + size] for start in range(0, len(order) - size + 1, size)]
    epoch.sort(key=lambda batch: max(lengths[index] for index in batch))
    timed = [epoch[int((step + 0.5) * len(epoch) / steps)] for step in range(steps)]
    return [[cases[index] for index in batch] for batch in [epoch[-1], *timed]]


def tuned_trainer(tick: Tick, work: Workload, precision: str) -> None:
    """`work` has its batches grouped already."""

    class Ticking(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            tick()

        on_step_end = on_train_begin

    examples = [case.example for batch in work.batches for case in batch]
    train(work, precision, examples, "sequential", [Ticking()])


def train(
    work: Workload,
    precision: str,
    examples: Sequence[Example],
    sampling: str,
    callbacks: list[Any] | None = None,
    epochs: int = 1,
) -> Callable[[Sequence[Example]], Any]:
    """Train with fused AdamW, and return a function that predicts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
    if masked := work.method == "continue":
        model = transformers.AutoModelForMaskedLM.from_pretrained(work.model)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(work.model)
        collator = transformers.DataCollatorWithPadding(tokenizer)
    if work.method == "lora":
        import peft

        config = peft.LoraConfig(task_type="SEQ_CLS", r=LoRA.rank, lora_alpha=LoRA.alpha)
        model = peft.get_peft_model(model, config)

    def rows(chosen: Sequence[Example]) -> list[dict[str, Any]]:
        return [_row(tokenizer, one) | ({} if masked else {"label": one.label}) for one in chosen]

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=work.schedule.batch_size,
            per_device_eval_batch_size=128,
            train_sampling_strategy=sampling,
            optim="adamw_torch_fused",
            learning_rate=work.schedule.learning_rate,
            num_train_epochs=epochs,
            use_cpu=work.device == "cpu",
            bf16=precision == "bf16",
            fp16=precision == "fp16",
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, arguments, collator, rows(examples), callbacks=callbacks
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return lambda chosen: trainer.predict(rows(chosen))


def _row(tokenizer: Any, example: Example) -> dict[str, Any]:
    return dict(tokenizer(example.text, example.pair, truncation=True, max_length=MAX_LENGTH))
