"""MEMIT and AlphaEdit, which solve for changes to a decoder's MLPs. See `model.py`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from annotated_types import Ge, Gt, Lt

from harness import Context, Edit, HarnessError, Injector, ModelInfo, Shape, Triple

if TYPE_CHECKING:
    from harness.nn import Backbone

    from .model import Solver

MOST_EDITS = 10_000
"""As many as MEMIT's paper makes."""


class Request(NamedTuple):
    """One edit. The prompt is `before + subject + after`, and the object follows it."""

    before: str
    subject: str
    after: str
    object: str
    """With any space before it."""


def requests(triples: Sequence[Triple]) -> list[Request]:
    """One for each fact, from its first sentence that has the subject before the object."""
    found: dict[tuple[str, str, str], Request] = {}
    for triple in triples:
        subject, tail = re.escape(triple.key), re.escape(triple.tail.rstrip(". ") or triple.tail)
        patterns = (
            rf"(.*?)(?<!\w)({subject})(?!\w)(.*?)(\s*(?<!\w){tail})(?!\w)(?!.*\b{tail}\b)",
            rf"(.*?)({subject})(.*?)(\s*{tail})",  # In a script without spaces.
        )
        matches = (re.match(each, triple.text, re.IGNORECASE | re.DOTALL) for each in patterns)
        if match := triple.key and next(filter(None, matches), None):
            found.setdefault((triple.key, triple.relation, triple.tail), Request(*match.groups()))
    return list(found.values())


@dataclass(frozen=True)
class Editor(Injector):
    """Finds the state that would make the model give each new object, and then solves for it."""

    reads_task_name = False
    fine_tunes = False
    shapes = frozenset({Shape.MULTIPLE_CHOICE, Shape.CLOZE, Shape.GENERATION})

    layers: tuple[Annotated[int, Ge(0)], ...] = ()
    """Counted from 0. By default, up to five that end at 35% of the model's depth."""
    steps: Annotated[int, Gt(1)] = 20
    rate: Annotated[float, Gt(0)] = 0.2
    """Adam's, as a share of the root mean square of the state that it changes."""
    clip: Annotated[float, Gt(0)] = 0.75
    """The most that a state may change, as a share of its norm."""
    general_tokens: Annotated[int, Gt(0)] = 10
    """The covariance is over this many tokens for each dimension of a key."""
    general_text: str | None = None

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if not (model.decoder and model.logits):
            return "It needs a decoder with a language-model head."
        if not (model.mlp and model.steps and model.layers > 1):
            return "It needs two layers or more, each with an MLP that every token passes through."
        if self.layers and max(self.layers) >= model.layers - 1:
            raise HarnessError(
                f"An edit to layer {max(self.layers)} could not reach the answer in a model of "
                f"{model.layers} layers. Give layers from 0 to {model.layers - 2}."
            )
        return None

    def stages(self, context: Context) -> list[Edit]:
        triples = context.triples()
        facts = len({(triple.key, triple.relation, triple.tail) for triple in triples})
        if facts > MOST_EDITS:
            raise HarnessError(
                f"The knowledge has {facts:,} facts, and the limit for editing is {MOST_EDITS:,}. "
                "Give --knowledge a file with fewer triples."
            )
        if not (usable := len(requests(triples))):
            return []
        if usable < facts:
            context.warn(
                f"it leaves out {facts - usable:,} of the {facts:,} facts, which no sentence "
                "states with the subject before the object.",
                "data",
            )
        general = self.general_text
        return [Edit(title="editing", knowledge=triples, apply=self.edit, general_text=general)]

    def edit(self, backbone: Backbone, triples: Sequence[Triple], seed: int) -> str:
        from .model import edit_model

        last = min(round(0.35 * backbone.depth), backbone.depth - 2)
        usual = range(max(0, last + 1 - min(5, max(1, round(backbone.depth / 4)))), last + 1)
        layers = sorted(set(self.layers or usual))
        return edit_model(backbone, requests(triples), layers, self, seed)

    def solver(self) -> Solver:
        raise NotImplementedError


_ADAPTATION = (
    "the covariance comes from a little general text, by default the model's own, and not from "
    "Wikipedia. The layers follow from the model's depth, and Adam's rate from the state's size."
)


@dataclass(frozen=True)
class MEMIT(Editor):
    """MEMIT (Meng et al., 2023): a least-squares update that keeps the outputs for general text."""

    results_version = "memit/1"
    adaptation = _ADAPTATION

    preservation: Annotated[float, Gt(0)] = 2_000
    """The paper's λ: how many keys of general text each layer must leave as they are."""

    def search_space(self) -> dict[str, Sequence[object]]:
        return {"preservation": [self.preservation * f for f in (0.2, 5)], "clip": (0.75, 1.5)}

    def solver(self) -> Solver:
        from .model import LeastSquares

        return LeastSquares(self.preservation)


@dataclass(frozen=True)
class AlphaEdit(Editor):
    """AlphaEdit (Fang et al., 2025): an update within the null space of general text's keys."""

    results_version = "alphaedit/1"
    adaptation = f"{_ADAPTATION} The threshold and β are relative to the keys' size."

    threshold: Annotated[float, Gt(0)] = 0.5
    """An eigenvalue of the covariance counts as zero below this share of the median one."""
    ridge: Annotated[float, Gt(0)] = 500
    """The paper's β, in units of that median."""
    batch_size: Annotated[int, Gt(0), Lt(MOST_EDITS + 1)] = 100

    def search_space(self) -> dict[str, Sequence[object]]:
        return {"ridge": [self.ridge * f for f in (0.2, 5)], "threshold": (0.5, 1)}

    def solver(self) -> Solver:
        from .model import NullSpace

        return NullSpace(self.threshold, self.ridge, self.batch_size)
