"""The options that every training stage takes: augmentation, replay and the KL term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from annotated_types import Ge, Gt, Lt

from harness import Augmentation, Context, Entry, HarnessError, Injector, Model, Question, Write

from .augmentation import Kind, write_about
from .augmentation_files import passages_of, read_written, written_about


@dataclass(frozen=True, kw_only=True)
class StageOptions(Injector):
    """A base class. A subclass gives `**self.stage_options(context)` to each of its stages."""

    questions_only: ClassVar[bool] = False

    augment: tuple[Kind, ...] = ()
    """What the writer adds to the passages."""
    writer: Model | None = None
    """By default, the model that is trained."""
    samples: Annotated[int, Gt(0)] = 2
    """For each passage: how many rewrites, lists of implications, and completions of a file."""
    questions: Annotated[int, Gt(0)] = 16
    """How many the writer is asked for on each passage."""
    augment_from: tuple[Path, ...] = ()
    """Files of texts or questions that were written elsewhere."""
    replay: Annotated[float, Ge(0), Lt(1)] = 0
    kl: Annotated[float, Ge(0)] = 0
    general_text: str | None = None

    @property
    def augments(self) -> bool:
        return bool(self.augment or self.augment_from)

    def depends_on(self) -> dict[str, str]:
        return {"augmentation": "1"} if self.augment or self.augment_from else {}

    def around(self, epochs: str, rate: str) -> dict[str, Sequence[object]]:
        """A search space for a stage, given the names of its epochs and its learning rate."""
        factors = {epochs: (2,), rate: (0.3, 3, 10)} | ({"kl": (0.2,)} if self.kl else {})
        return {name: [getattr(self, name) * f for f in own] for name, own in factors.items()}

    def stage_options(self, context: Context, passages: Sequence[Entry] = ()) -> dict[str, Any]:
        """`passages` are those to augment. By default, they are the comparison's knowledge."""
        if self.writer and not self.augment:
            raise HarnessError("A writer has nothing to write. Add augment=rewrites+questions.")
        is_asked = self.augment or self.augment_from
        given = (passages or context.knowledge()) if is_asked else ()
        return {
            "augmentation": self._augmentation(context, given) if given else None,
            "replay": self.replay,
            "kl": self.kl,
            "general_text": self.general_text,
        }

    def _augmentation(self, context: Context, passages: Sequence[Entry]) -> Augmentation:
        rows = [row for path in self.augment_from for row in read_written(path, self.samples)]
        files = " and ".join(path.name for path in self.augment_from)
        if rows and not (covered := {*passages_of(rows, passages)} - {None}):
            raise HarnessError(
                f"No row of {files} is on a passage of the knowledge. Give files that were written "
                "from it, or on squad add among=FILE to the task."
            )
        if rows and Entry("") not in covered and len(covered) < len(set(passages)):
            context.warn(
                f"{files} has texts for only {len(covered):,} of the {len(set(passages)):,} "
                "passages.",
                "data",
            )
        if self.questions_only:
            if texts := sum(isinstance(item, str) for item in written_about(rows, passages)):
                context.warn(
                    f"it learns from questions alone, and leaves out the other texts of {files} "
                    f"({texts:,}).",
                    "data",
                )
            rows = [row._replace(texts=()) for row in rows]

        def make(cleaned: Sequence[Entry], write: Write) -> Iterator[str | Question]:
            yield from write_about(cleaned, write, self.augment, self.samples, self.questions)
            yield from written_about(rows, cleaned)

        writer = self.writer.name if self.writer else "the model itself"
        titles = [f"{' and '.join(self.augment)} by {writer}"] if self.augment else []
        titles += [f"from {files}, whose writing is not timed"] if rows else []
        return Augmentation(
            title="; ".join(titles), passages=passages, make=make, writer=self.writer
        )
