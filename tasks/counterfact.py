"""CounterFact (Meng et al., 2022): false facts to put in, with paraphrases and neighbours."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated, NamedTuple

from annotated_types import Ge, Gt

from harness import (
    Caveat,
    Data,
    Decoding,
    Entry,
    Example,
    Files,
    Generation,
    Generator,
    HarnessError,
    Hub,
    Loader,
    Prompt,
    Record,
    Shape,
    Task,
    Triple,
    read_table,
)


class Case(NamedTuple):
    subject: str
    relation: str
    prompt: str
    new: str
    true: str
    paraphrases: Sequence[str]
    neighbours: Sequence[str]
    """Prompts on other subjects, whose answer is the true object too."""

    @property
    def sentence(self) -> str:
        return f"{self.prompt} {self.new}."


def _read(records: Iterable[Record]) -> Iterator[Case]:
    for record in records:
        edit = record.with_values(record["requested_rewrite"])
        if (pattern := edit.text("prompt")).count("{}") != 1:
            raise record.error("its prompt needs {} for the subject, once")
        yield Case(
            subject := edit.text("subject"),
            edit.text("relation_id"),
            pattern.replace("{}", subject),
            edit.text("target_new.str"),
            edit.text("target_true.str"),
            record.texts("paraphrase_prompts"),
            record.texts("neighborhood_prompts"),
        )


_DATA = Data[Case](
    origins=(
        *(
            Files((name,), lambda path: _read(read_table(path)))
            for name in ("counterfact.json*", "counterfact_*.json*")
        ),
        Hub("azhx/counterfact", None, "train", _read),
    ),
    folders=("counterfact",),
    homepage="https://rome.baulab.info/data/dsets/",
)
_RECORDS = 21_919


@dataclass(frozen=True)
class CounterFact(Generator):
    """The options of `--task counterfact:count=100`."""

    makes_training = False

    count: Annotated[int, Gt(0)] = 100
    """How many facts are changed. A smaller sample is a part of a larger one."""
    skip: Annotated[int, Ge(0)] = 0
    """Pass over so many first, to choose settings on other records than are scored."""

    def generate(self, load: Loader) -> Generation:
        records = load("CounterFact", _DATA)
        # Two edits of one subject have nearly the same key, and would undo each other.
        cases = list({case.subject.casefold(): case for case in records}.values())
        if self.skip + self.count > len(cases):
            raise HarnessError(
                f"This copy of CounterFact has {len(cases):,} subjects, and count and skip ask for "
                f"{self.skip + self.count:,}. Lower them."
            )
        cases = Random(0).sample(cases, len(cases))[self.skip : self.skip + self.count]
        subjects = "|".join(re.escape(case.subject) for case in cases)
        is_edited = re.compile(rf"(?<!\w)(?:{subjects})(?!\w)").search
        examples = []
        for case in cases:
            untouched = (prompt for prompt in case.neighbours if not is_edited(prompt))
            examples += [_ask(case, case.prompt, "same")]
            examples += (_ask(case, prompt, "reworded") for prompt in case.paraphrases)
            examples += (_ask(case, prompt, "untouched") for prompt in untouched)
        partial = f"CounterFact is a partial copy: {len(records):,} of its {_RECORDS:,} records."
        return Generation(
            dev=list(dict.fromkeys(examples)),
            knowledge=[Triple.of(Entry(c.sentence, c.subject), c.relation, c.new) for c in cases],
            knowledge_title="CounterFact's false facts",
            caveats=[Caveat(partial, "data")] if len(records) < _RECORDS else [],
        )


def _ask(case: Case, prompt: str, group: str) -> Example:
    choices, is_new = tuple(sorted((case.new, case.true))), group != "untouched"
    return Example(
        f"{prompt} _.",
        label=choices.index(case.new if is_new else case.true),
        choices=choices,
        blank=(len(prompt) + 1, len(prompt) + 2),
        group=group,
        cluster=case.subject,
        facts=(case.sentence,) if is_new else (),
    )


TASK = Task(
    title="CounterFact",
    shape=Shape.CLOZE,
    metrics=("accuracy",),
    splits={},
    generator=CounterFact,
    formulation=Shape.CLOZE,
    prompt=Prompt("{before}", "{choice}"),
    decoding=Decoding(max_tokens=8),
    retriever="bm25",
    note=(
        "CounterFact: `same` and `reworded` need the new, false object to be likelier than the "
        "true one, and `untouched` needs the true one for a similar subject. Most questions are "
        "`untouched`, so read the groups and not the total."
    ),
)
