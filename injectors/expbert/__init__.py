"""ExpBERT (Murty, Koh and Liang, 2020); by default as the OK-Transformer paper runs it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge, Gt

from harness import Context, Example, HarnessError, RetrievingInjector, Shape, read_lines

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder

_ENTITY = re.compile(r"\{e([1-9])\}")


@dataclass(frozen=True)
class ExpBERT(RetrievingInjector):
    """The text paired with each description in turn, and the pairs' vectors concatenated."""

    results_version = "expbert/1"
    reads_task_name = False
    shapes = frozenset(Shape) - {Shape.CLOZE, Shape.GENERATION}

    max_knowledge: Annotated[int, Gt(0)] = 48
    """The number of slots that retrieval fills."""
    explanations: Path | None = None
    """A fixed list in place of retrieval: a slot per line, with `{e1}` and `{e2}` filled in."""
    explanation_length: Annotated[int, Gt(0)] | None = None
    """A cap on each explanation's tokens."""
    interpreter: Literal["trained", "frozen"] = "trained"
    mlp: Annotated[int, Ge(0)] = 0
    """The width of a hidden layer between the vectors and the head, or 0 for none."""

    @property
    def retrieves(self) -> bool:
        return self.explanations is None

    @cached_property
    def _templates(self) -> list[str]:
        if self.explanations is None:
            return []
        if templates := [line.strip() for _, line in read_lines(self.explanations)]:
            return templates
        raise HarnessError(f"{self.explanations} is empty. Give it an explanation per line.")

    def describe(self, example: Example) -> list[str]:
        def entity(match: re.Match[str]) -> str:
            if int(match[1]) > len(example.entities):
                raise HarnessError(
                    f"{self.explanations} names {match[0]}, and this example has "
                    f"{len(example.entities)} entities. Use a task that has them, such as disease."
                )
            return example.entities[int(match[1]) - 1]

        return [_ENTITY.sub(entity, template) for template in self._templates]

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import ExpEncoder

        cap = self.description_length if self.retrieves else self.explanation_length
        if self.retrieves and cap == backbone.max_length // 2:  # As it is when none was set.
            cap = None
        return ExpEncoder(
            backbone,
            slots=self.max_knowledge if self.retrieves else len(self._templates),
            length=cap,
            frozen=self.interpreter == "frozen",
            mlp=self.mlp,
        )
