"""Named sets of defaults."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._training.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class Preset:
    models: tuple[str, ...]
    seeds: int
    schedule: Schedule
    caps: Mapping[str, object]
    """Defaults for every injector that has an option of that name, built in or not."""


PRESETS = {
    "quick": Preset(
        models=("google/bert_uncased_L-2_H-128_A-2",),
        seeds=3,
        schedule=Schedule(epochs=3, learning_rate=1e-4, batch_size=32, max_length=128),
        caps={"max_knowledge": 8, "max_texts": 50_000, "max_passages": 2_000},
    ),
    "standard": Preset(
        models=("google-bert/bert-base-uncased",),
        seeds=5,
        schedule=Schedule(epochs=3, learning_rate=2e-5, batch_size=32, max_length=128),
        caps={},
    ),
}
