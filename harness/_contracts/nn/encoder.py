"""What an injector wraps the backbone in, and what that is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn

from .backbone import Backbone
from .rows import Row


@dataclass(frozen=True, slots=True)
class Description:
    """One piece of knowledge that an example is given, such as a retrieved fact."""

    text: str
    ids: tuple[int, ...]
    """Its tokens, truncated to the injector's `description_length`, without special ones."""
    phrase: str | None = None
    """The words of the example that it matched, if the retriever says."""


@dataclass(frozen=True)
class Batch:
    """An encoder's input: a row per example, or per candidate answer. It holds no label."""

    rows: Sequence[Row]
    knowledge: Sequence[Sequence[Description]]
    """For each row, its descriptions, best first. An example's rows all have the same ones,
    unless each candidate retrieves its own."""


class Encoder(nn.Module):
    """The model between a `Batch` and the task's head. This base class ignores the knowledge.

    An injector's subclass overrides `forward`, and the other members as it needs.
    """

    features: int | None = None
    """Set this to return that many features per row, which the head reads without pooling."""
    shares_descriptions: bool = False
    """Set this if a description is encoded once per batch, however many rows have it."""
    inlines_descriptions: bool = False
    """Set this if descriptions are put into the rows. Each row then arrives with no more of them
    than fit beside it in `text_length`, so descriptions are cut before the text is."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, batch: Batch) -> Tensor:
        """The hidden states at the rows' `reads` positions, or else `[rows, features]`."""
        return cast(Tensor, self.backbone(batch.rows))

    def text_length(self, max_length: int) -> int:
        """How long a row may be when it arrives, given the task's maximum."""
        return max_length

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        """About how many tokens this row sends through the layers. It bounds memory."""
        return len(row) + sum(len(description.ids) for description in knowledge)

    def without(self, knowledge: Sequence[Description], index: int) -> Sequence[Description]:
        """What an example's knowledge becomes when one description is taken away."""
        return [*knowledge[:index], *knowledge[index + 1 :]]
