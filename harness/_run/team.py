"""What the training loop asks of the processes that train one model. Usually there is one."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor

from .._contracts.nn.backbone import Backbone


class Team:
    """This class is a single process. Every process of a larger team must make the same calls."""

    size, rank = 1, 0

    def agree(self, *flags: bool) -> list[bool]:
        """For each flag, whether any process has set it."""
        return list(flags)

    def begin_step(self, seed: int, step: int) -> None:
        """Give each process its own random numbers."""

    def average(self, weights: Sequence[Tensor]) -> None:
        """Make their gradients those of the whole batch."""

    def gathered(self, tensor: Tensor) -> Tensor:
        """All of a tensor that may be sharded."""
        return tensor

    def like(self, tensor: Tensor, weight: Tensor) -> Tensor:
        """The whole `tensor`, sharded if `weight` is."""
        return tensor

    def training(self, backbone: Backbone) -> AbstractContextManager[None]:
        """Within this, the processes share the work and the weights."""
        return nullcontext()

    def alone(self) -> AbstractContextManager[None]:
        """Within this, the leader can run the model by itself."""
        return nullcontext()
