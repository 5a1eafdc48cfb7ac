"""Stagewise fine-tuning (Liu et al., 2019)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from harness import Auxiliary, Context, HarnessError, MaskedLM, Shape, Stage

from .stage_options import StageOptions

_AUTO = ("auto",)
_WHO_OR_HOW = re.compile(r"\W*(who|how)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Stagewise(StageOptions):
    """Masked LM and next sentence on passages, then the task with auxiliary questions mixed in."""

    results_version = "stagewise/1"
    reads_task_name = False

    corpora: tuple[str, ...] = ("race", "record")
    """Stage 1: knowledge sources or files. `none` skips the stage."""
    auxiliary: tuple[str, ...] = _AUTO
    """Stage 2: multiple-choice tasks. `auto` is mcscript for mcscript2, and else none."""
    who_how: bool = False
    """Whether to keep auxiliary questions that begin with who or how."""
    epochs: Annotated[int, Gt(0)] = 3
    learning_rate: Annotated[float, Gt(0)] = 3e-5
    batch_size: Annotated[int, Gt(0)] = 32
    max_length: Annotated[int, Gt(7)] = 350
    max_passages: Annotated[int, Gt(0)] | None = None

    def search_space(self) -> dict[str, Sequence[object]]:
        return self.around("epochs", "learning_rate")

    def stages(self, context: Context) -> list[Stage]:
        return [*self._passages(context), *self._questions(context)]

    def _passages(self, context: Context) -> Iterator[MaskedLM]:
        if self.corpora:
            passages = [entry for name in self.corpora for entry in context.knowledge(name)]
            yield MaskedLM(
                texts=[passage.text for passage in passages],
                next_sentence=True,
                epochs=self.epochs,
                learning_rate=self.learning_rate,
                batch_size=self.batch_size,
                max_length=self.max_length,
                max_texts=self.max_passages,
                **self.stage_options(context, passages),
            )

    def _questions(self, context: Context) -> Iterator[Auxiliary]:
        if context.shape is not Shape.MULTIPLE_CHOICE:
            return
        usual = ("mcscript",) if context.task == context.trained_on == "mcscript2" else ()
        for name in usual if self.auxiliary == _AUTO else dict.fromkeys(self.auxiliary):
            if name == context.trained_on:
                raise HarnessError(
                    f"stagewise.auxiliary names {name}, which is trained on already. Leave it out."
                )
            questions = context.examples(name)
            # The question follows its passage, if it has one.
            examples = [
                q for q in questions if self.who_how or not _WHO_OR_HOW.match(q.pair or q.text)
            ]
            filtered = " without who and how questions" if len(examples) < len(questions) else ""
            yield Auxiliary(title=f"{name}{filtered}", examples=examples)
