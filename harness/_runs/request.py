"""A comparison as the user asked for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import HarnessError, unknown


@dataclass(frozen=True, kw_only=True)
class Request:
    """None, or nothing, leaves a choice to the preset or the task."""

    injectors: Sequence[str] = ()
    tasks: Sequence[str] = ("probe",)
    retrievers: Sequence[str] = ("window",)
    knowledge: str | None = None
    models: Sequence[str] = ()
    preset: str | None = None
    options: Sequence[str] = ()
    seeds: int | None = None
    epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    max_length: int | None = None
    limit: int | None = None
    token_budget: int | None = None
    precision: str = "auto"
    device: str = "auto"

    def __post_init__(self) -> None:
        least = {"epochs": 0, "max_length": 8} | dict.fromkeys(
            ("seeds", "batch_size", "limit", "token_budget"), 1
        )
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and value < bound:
                flag = name.replace("_", "-")
                raise HarnessError(f"--{flag} must be {bound} or more, not {value}.")
        if self.lr is not None and not 0 < self.lr < math.inf:
            raise HarnessError(f"--lr must be a number above 0, such as 2e-5, not {self.lr}.")
        choices = {"precision": ("auto", "fp32", "bf16"), "device": ("auto", "cpu", "cuda")}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise unknown(name, getattr(self, name), allowed)
