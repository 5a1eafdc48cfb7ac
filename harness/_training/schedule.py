"""The trainer's settings."""

import math
from dataclasses import dataclass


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
