"""An injector never owns a training loop. It names stages, wraps the backbone, or both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Protocol

from annotated_types import Gt

from .configurable import Configurable
from .knowledge import Entry, Triple
from .models import ModelInfo
from .stages import Stage
from .tasks import Example, Shape

if TYPE_CHECKING:
    from .nn.backbone import Backbone
    from .nn.encoder import Encoder


class Context(Protocol):
    """What an injector may know about a run. Labels of the scored split are not part of it.

    The run's fingerprint covers the data that `stages` asks for. So if `wrap` needs data, ask for
    the same data in `stages` too.
    """

    @property
    def shape(self) -> Shape: ...

    @property
    def task(self) -> str:
        """The name of the task that is scored."""

    @property
    def trained_on(self) -> str:
        """The name of the task that is trained on, which is usually the same."""

    def examples(self, task: str) -> Sequence[Example]:
        """The training examples of a task, by name. They include no scored or validation example.

        For the task that is trained on, these are the run's own, after `--limit`. They come
        without their gold facts.
        """

    def knowledge(self, name: str | None = None) -> Sequence[Entry]:
        """The entries of a named source or a file; by default, of the comparison's own."""

    def triples(self, name: str | None = None) -> Sequence[Triple]:
        """Those of the source's entries that were made from triples. Plain text has none."""

    def warn(self, text: str, kind: str = "plugin") -> None:
        """Mark this row's cell with a warning, which is printed under the table."""


@dataclass(frozen=True)
class Injector(Configurable):
    """A method of giving knowledge to a model. With nothing overridden, it is plain fine-tuning.

    A subclass is a frozen dataclass whose fields are its options.
    """

    shapes: ClassVar[frozenset[Shape]] = frozenset(Shape)
    """The kinds of task that it supports."""
    adaptation: ClassVar[str] = ""
    """How it departs from the method's paper. This is printed under every table that has it."""
    fine_tunes: ClassVar[bool] = True
    """Unset this if the model is scored as its stages leave it, with no training on the task."""
    reads_task_name: ClassVar[bool] = True
    """Unset this if only `stages` reads `context.task` or `context.trained_on`, or nothing does.
    Tasks that have the same training data then share one trained model."""
    in_backbone: ClassVar[bool] = False
    """Set this if `wrap` puts all that it adds into the backbone, as adapters are, and leaves the
    encoder's `forward` alone. Another injector can then run that backbone, in a row `A+B`."""
    freezes_model: ClassVar[bool] = False
    """Set this if it never changes a pretrained weight. Those can then be held in half precision
    or in 4 bits, as `--weights` says."""
    for_documents: ClassVar[Mapping[str, object]] = {}
    """Defaults for its options where the knowledge is documents, or the answers are generated."""

    @property
    def augments(self) -> bool:
        """Whether a `MaskedLM` stage of it has an `augmentation`. It then has a repeat control."""
        return False

    def own_rate(self, usual: float) -> float:
        """Its default learning rate for fine-tuning, given the rate that the other rows use."""
        return usual

    def search_space(self) -> Mapping[str, Sequence[object]]:
        """For `--tune`: some of its options, each with the values to try.

        The harness adds the learning rate of any fine-tuning, and every option's present value.
        """
        return {}

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        """Why it cannot run with this model, if it cannot. Its cell is then not supported."""
        return None

    def stages(self, context: Context) -> Sequence[Stage]:
        """What changes the model before the task, and the data that is mixed into the task's."""
        return ()

    def describe(self, example: Example) -> Sequence[str]:
        """Descriptions that need no retriever. The example comes without answer or gold facts."""
        return ()

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        """The model that turns a batch into what the head reads."""
        from .nn.encoder import Encoder

        return Encoder(backbone)


@dataclass(frozen=True)
class RetrievingInjector(Injector):
    """An injector whose batches carry each example's retrieved descriptions."""

    max_knowledge: Annotated[int, Gt(0)] = 32
    """The most descriptions that an example gets."""
    description_length: Annotated[int, Gt(0)] | None = None
    """A cap on each description's tokens. By default a description is whole, if the model has room.

    `wrap` always finds a number here: without a cap, half of what the model takes.
    """

    @property
    def retrieves(self) -> bool:
        """False if the options replace retrieval, as a fixed list does."""
        return True

    @property
    def needs_spans(self) -> bool:
        """Whether the encoder needs each description's `phrase`."""
        return False

    def search_space(self) -> Mapping[str, Sequence[object]]:
        return {"max_knowledge": (1, max(1, self.max_knowledge // 2), 2 * self.max_knowledge)}
