"""The trainer's settings, and the named sets of defaults for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The hyper-parameters of one training."""

    epochs: int
    learning_rate: float
    batch_size: int
    """Examples per update, however many micro-batches that takes."""
    max_length: int
    warmup: float = 0.1
    """The share of the steps over which the learning rate rises; it then falls to zero."""
    weight_decay: float = 0.01
    max_gradient_norm: float = 1.0

    def steps(self, examples: int) -> int:
        return self.epochs * math.ceil(examples / self.batch_size)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The defaults that `--preset` names."""

    models: tuple[str, ...]
    chat_model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """In place of `models`, for a task whose answers are generated."""
    seeds: int
    schedule: Schedule
    """Its `max_length` stands only for a model whose config is not here. Others use their own."""
    caps: Mapping[str, object]
    """Defaults for every injector that has an option of that name, built in or not."""
    grid: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Values to search, in place of the schedule's own."""
    select: str | None = None

    def schedules(self, *layers: Mapping[str, Any]) -> list[Schedule]:
        """The grid of all combinations of the settings. A later layer overrides an earlier one."""
        choices = {
            name: value if isinstance(value, Sequence) else [value]
            for layer in (self.grid, *layers)
            for name, value in layer.items()
            if value is not None and hasattr(self.schedule, name)
        }
        return [
            replace(self.schedule, **dict(zip(choices, values, strict=True)))
            for values in product(*map(dict.fromkeys, choices.values()))
        ]


PRESETS = {
    "quick": Preset(
        models=("google/bert_uncased_L-2_H-128_A-2",),
        chat_model="HuggingFaceTB/SmolLM2-135M-Instruct",
        seeds=3,
        schedule=Schedule(epochs=3, learning_rate=1e-4, batch_size=32, max_length=512),
        caps={"max_knowledge": 8, "max_texts": 50_000, "max_passages": 2_000},
    ),
    "standard": Preset(
        models=("google-bert/bert-base-uncased",),
        seeds=5,
        schedule=Schedule(epochs=3, learning_rate=2e-5, batch_size=32, max_length=512),
        caps={},
    ),
    "paper": Preset(
        models=("google-bert/bert-base-uncased", "FacebookAI/roberta-large"),
        seeds=5,
        schedule=Schedule(epochs=10, learning_rate=2e-5, batch_size=32, max_length=512),
        caps={},
        grid={"learning_rate": (1e-5, 2e-5, 5e-5), "batch_size": (8, 16, 32, 64)},
        select="holdout",
    ),
}
