"""What an injector wraps the backbone in, and what that is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, cast

from torch import Tensor, nn

from ..errors import HarnessError
from ..stages import MaskedLM, Pretraining
from .backbone import Backbone
from .rows import Row


@dataclass(frozen=True, slots=True)
class Description:
    """One piece of knowledge that an example is given, such as a retrieved fact."""

    text: str
    ids: tuple[int, ...]
    """Its tokens, without special ones: all, unless there is a cap or no room for them."""
    phrase: str | None = None
    """The words of the example that it matched, if the retriever says."""
    key: str = field(default="", compare=False)
    """Its entry's key, if that has one."""
    score: float | None = field(default=None, compare=False)
    """The retriever's score. A gold fact has none."""
    span: tuple[int, int] | None = field(default=None, compare=False)
    """Where `phrase` is among the characters of the query."""
    characters: int | None = field(default=None, compare=False)
    """If `ids` are cut short, how much of `text` they stand for."""


@dataclass(frozen=True)
class Batch:
    """An encoder's input: a row per example, or per candidate answer. It holds no label."""

    rows: Sequence[Row]
    knowledge: Sequence[Sequence[Description]]
    """For each row, its descriptions, best first. An example's rows all have the same ones,
    unless each candidate retrieves its own."""
    candidate_lengths: Sequence[int] = ()
    """In multiple choice, how many tokens at the end of each row's text are its candidate's. It is
    0 where the candidate fills a blank."""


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
    scores_with_knowledge: bool = True
    """Unset this if descriptions serve only in training, or the table says it ignores them."""
    trains_pretrained_heads: bool = True
    """Unset this to freeze the model's pooler and language-model head. A new head still trains."""
    uses_logits: ClassVar[bool] = False
    """Set this in the class to call `backbone.logits`. The language-model head is then a part of
    the backbone on every task, and is trained, frozen, copied and kept with it."""
    shares_prefixes: bool = True
    """Unset this if `forward` calls `backbone.run`, which unlike `backbone(rows)` computes the
    common prefix of a decoder's candidates for each of them. It serves to count tokens."""
    decodes_with_cache: bool = True
    """While an answer is generated, `backbone(rows)` reuses the keys and values of earlier tokens.
    Unset this if hooks of yours make a token's states depend on more than the tokens up to it."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        backbone._enter_encoder(uses_logits=self.uses_logits)

    def forward(self, batch: Batch) -> Tensor:
        """The hidden states at the rows' `reads` positions, or else `[rows, features]`."""
        return cast(Tensor, self.backbone(batch.rows))

    def combine(self, logits: Tensor) -> Tensor:
        """Turns `[reads, passes, vocabulary]` into the logits from which a word is predicted.

        It is called if `forward` returns the states of several passes, `[reads, passes, hidden]`.
        """
        raise HarnessError(f"{type(self).__name__} gives several passes, so it needs combine().")

    def loss_term(self, batch: Batch, states: Tensor, labels: Tensor) -> Tensor | None:
        """A term to add to the task's loss: one value for each row, or their mean.

        It is called in training, right after `forward` gave `states`. `labels` has each row's
        class or number, or for a candidate's row 1 if it is the right one and otherwise 0. In
        generation, the row ends with the right answer, and has 1.
        """
        return None

    def rate_factors(self) -> Mapping[nn.Module | nn.Parameter, float]:
        """Modules or parameters that train at a multiple of the learning rate."""
        return {}

    def enter_stage(self, stage: MaskedLM | Pretraining | None) -> None:
        """Freeze and unfreeze, before each stage that trains this encoder. None is the task."""

    def prepare_stage(self, stage: Pretraining, batch: Batch) -> None:
        """Receives all the rows of a `Pretraining` stage before it trains, as a teacher needs.

        They come in batches whose neighbours share descriptions, with no gradient or dropout.
        """

    def stage_loss(self, stage: Pretraining, batch: Batch, labels: Tensor) -> Tensor:
        """The loss of a `Pretraining` stage: one value for each row, or their mean."""
        raise HarnessError(f"The stage {stage.title!r} needs {type(self).__name__}.stage_loss().")

    def preload(self, descriptions: Sequence[Description]) -> None:
        """Receives all of a split's descriptions before its batches, for work that is done once."""

    def text_length(self, max_length: int) -> int:
        """How long a row may be when it arrives, given the task's maximum."""
        return max_length

    def description_room(self, row: Row) -> int | None:
        """The most tokens that it can read of one description, beside this row.

        None means that it reads `text` and not `ids`, so that nothing is cut. An encoder that
        inlines its descriptions is not asked.
        """
        return self.backbone.max_length // 2

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        """About how many tokens this row sends through the layers. It bounds memory."""
        return len(row) + sum(len(description.ids) for description in knowledge)

    def without(self, knowledge: Sequence[Description], index: int) -> Sequence[Description]:
        """What an example's knowledge becomes when one description is taken away."""
        return [*knowledge[:index], *knowledge[index + 1 :]]
