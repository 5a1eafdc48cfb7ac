"""The loaded inputs of one cell, which all its runs share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._contracts.knowledge import Entry, Retriever
from .._contracts.stages import MaskedLM, Pretraining
from .._contracts.tasks import Example
from .._data.folds import Fold
from .._data.load import Loaded
from .._model.files import ModelFiles
from .._plugins.options import Configured
from .context import RunContext


@dataclass(frozen=True, kw_only=True)
class RunData:
    """The pretrained model, the examples and the knowledge that a run reads."""

    model: ModelFiles
    train: Loaded[Example]
    validation: Loaded[Example] | None
    """The examples on which the best epoch and the best hyper-parameters are chosen."""
    scored: Loaded[Example]
    """The evaluation set, whose score the table shows."""
    fold: Fold | None
    """Under `--folds`, the one that is scored."""
    auxiliary: Sequence[Loaded[Example]]
    """Examples that the injector mixes into the training set."""
    knowledge: Loaded[Entry] | None
    """What the retriever searches, if there is one."""
    context: RunContext
    stages: Sequence[MaskedLM | Pretraining]
    """The pretraining that comes before fine-tuning, in order."""
    weight_fingerprints: Sequence[str]
    """Of the pretrained weights, and then of each stage's recipe, which has no seed."""
    grouping: tuple[Configured[Retriever], Loaded[Entry]] | None
    """Under `--batches shared`, the retrieval that decides the batches of every row."""
    unsupported: str | None
    """Why the method cannot run here, if it cannot."""
    texts_left_out: int
    """How many of the stages' texts repeated a scored or validation passage."""
    shuffle: int
    """The seed by which a prompt's lettered candidates are shuffled, or 0."""
    facts_in_source: Mapping[str, float]
    """If the scored examples have gold facts, the share that is in each source that is read."""

    @property
    def splits(self) -> list[Loaded[Example]]:
        """Every set of examples that the run encodes."""
        return [self.train, *filter(None, [self.validation]), self.scored, *self.auxiliary]

    @property
    def all(self) -> list[Loaded[Any]]:
        """Every data set that the run reads."""
        asked: list[Loaded[Any]] = [*self.context.splits.values(), *self.context.sources.values()]
        return [*self.splits, *asked]
