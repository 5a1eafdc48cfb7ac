"""A scorecard for facts: did they go in, do they survive rewording, and what was lost?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt

from harness import (
    Decoding,
    Generation,
    Generator,
    HarnessError,
    Loader,
    Prompt,
    Settings,
    Shape,
    Task,
)

from . import changing, sources, unbalanced, withholding
from .questions import make_questions


@dataclass(frozen=True)
class Facts(Generator):
    """The options of `--task facts:count=200`."""

    count: Annotated[int, Ge(4)] = 400
    """How many facts are scored as new, how many as untouched, and how many of each kind train.

    It is rounded down to whole blocks of questions."""
    seed: Annotated[int, Ge(0)] = 0
    knowledge_wordings: Annotated[int, Gt(0)] = 3
    """The most sentences that the knowledge has for each fact."""
    triples: Path | None = None
    wordings: Path | None = None
    """With `triples`, a user's own facts in place of T-REx and ParaRel."""
    balanced: bool = True
    """False gives the draw that older kept models have, in which a frequent object is a cue."""

    def generate(self, load: Loader) -> Generation:
        if self.triples and self.wordings:
            facts, wordings = sources.read_own(self.triples, self.wordings)
            withhold = withholding.withhold_facts if self.balanced else unbalanced.withhold_facts
            drawn = withhold(facts, self.count, self.seed)
            title = f"the facts of {self.triples.name}"
        elif self.triples or self.wordings:
            raise HarnessError(
                "Your own facts need both files: --task facts:triples=FILE:wordings=FILE."
            )
        else:
            facts, wordings = sources.read_public(load)
            change = changing.change_facts if self.balanced else unbalanced.change_facts
            drawn = change(facts, self.count, self.seed)
            title = "T-REx's facts, changed to be false"
        return make_questions(drawn, wordings, self.knowledge_wordings, self.seed, title)

    def note(self) -> str:
        new = "one of your facts" if self.triples else "a changed fact, which is false on purpose,"
        withheld = (
            "one of your facts that was withheld"
            if self.triples
            else "a true fact about a subject that the knowledge never mentions"
        )
        return (
            f"Facts: `same` asks for {new} in a wording that the knowledge has, `reworded` in one "
            f"that it lacks, and `untouched` for {withheld}. Training asks about other subjects."
        )


_LEARNT = 0.01
"""The facts count as learnt when their loss has fallen to this share of what it was. That is about
0.1 nats, at which a token of an object has a probability of 90%."""


def _settings(rate: float, stage: tuple[int, float], adapters: tuple[int, float]) -> Settings:
    """`stage` is the epochs and the learning rate of `continue`, and `adapters` those of `lora`."""
    return Settings(
        epochs=1,
        learning_rate=rate,
        batch_size=16,
        max_knowledge=3,
        options={
            "continue": {
                "loss_on": "object",
                "until": _LEARNT,
                "epochs": stage[0],
                "learning_rate": stage[1],
                "batch_size": 32,
            },
            "lora": {
                "loss_on": "object",
                "until": _LEARNT,
                "stage_epochs": adapters[0],
                "stage_learning_rate": adapters[1],
                "stage_batch_size": 32,
                "targets": "all",
                "rank": 128,
                "alpha": 128,
            },
        },
    )


TASK = Task(
    title="Facts",
    shape=Shape.CLOZE,
    metrics=("accuracy",),
    splits={},
    generator=Facts,
    formulation=Shape.CLOZE,
    # The whole sentence from the object on, since the object may come before the subject.
    prompt=Prompt("{before}", "{choice}{after}"),
    decoding=Decoding(max_tokens=20),
    retriever="bm25",
    settings={
        "quick": _settings(1e-4, (10, 3e-4), (30, 1e-3)),
        **dict.fromkeys(("standard", "paper"), _settings(1e-5, (3, 1e-4), (3, 5e-4))),
    },
)
