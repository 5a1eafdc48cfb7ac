"""Questions whose answers a model must write: SQuAD, NQ-open, PopQA and HotpotQA."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from annotated_types import Ge, Gt

from harness import (
    Caveat,
    Data,
    Decoding,
    Example,
    Files,
    Generation,
    Generator,
    HarnessError,
    Hub,
    Loader,
    Passage,
    Prompt,
    Record,
    Settings,
    Shape,
    Task,
    read_table,
)

Item = TypeVar("Item")
Count = Annotated[int, Gt(0)]


class Question(NamedTuple):
    example: Example
    passages: Sequence[Passage] = ()
    """What it adds to the task's knowledge."""


class _Questions(Generator):
    makes_training = False


Reader = Callable[[Iterable[Record]], Iterator[Question]]


def _files(read: Reader, *patterns: str) -> tuple[Files[Question], ...]:
    return tuple(Files((name,), lambda path: read(read_table(path))) for name in patterns)


def _training(data: Data[Question]) -> Data[Example]:
    def examples(read: Callable[..., Iterable[Any]], *given: object) -> Iterator[Example]:
        return (question.example for question in read(*given))

    given: Sequence[Any] = data.origins
    origins = tuple(replace(origin, read=partial(examples, origin.read)) for origin in given)
    return Data(origins=origins, folders=data.folders, size=data.size, homepage=data.homepage)


def _sample(items: Sequence[Item], count: int | None) -> list[Item]:
    """In their order. A smaller sample is a part of a larger one."""
    order = Random(0).sample(range(len(items)), len(items))
    return [items[index] for index in sorted(order[:count])]


def _generation(
    title: str, data: Data[Question], rows: int, chosen: Sequence[Question]
) -> Generation:
    partial_copy = (
        f"{title} is a partial copy: {rows:,} rows, where the official one has {data.size:,}."
    )
    return Generation(
        dev=[question.example for question in chosen],
        knowledge=list(dict.fromkeys(p for question in chosen for p in question.passages)),
        knowledge_title=f"{title}'s passages",
        caveats=[Caveat(partial_copy, "data")] if rows < (data.size or 0) else [],
    )


def _task(
    title: str, generator: type[Generator], train: Data[Question] | None, note: str = ""
) -> Task:
    return Task(
        title=title,
        shape=Shape.GENERATION,
        metrics=("match",),
        splits={"train": _training(train)} if train else {},
        generator=generator,
        retriever="bm25",
        # The training split is for --shots, and for fine-tuning if --epochs asks for that.
        settings=dict.fromkeys(("quick", "standard", "paper"), Settings(epochs=0)),
        note=note,
    )


def _squad_question(title: str, context: str, question: str, answers: Iterable[str]) -> Question:
    """Its questions were written beside their passage, and many make no sense without the topic."""
    passage = Passage.of(title := title.replace("_", " "), " ".join(context.split()))
    example = Example(
        f"Topic: {title}",
        question,
        answers=tuple(dict.fromkeys(filter(None, map(str.strip, answers)))),
        cluster=passage.text,
        facts=(passage.text,),
    )
    return Question(example, [passage])


def _read_squad(records: Iterable[Record]) -> Iterator[Question]:
    """The official articles, the Hub's rows, or SEAL's passages."""
    for record in records:
        ask = partial(_squad_question, record.text("title"))
        if "answers" in record:
            yield ask(record.text("context"), record.text("question"), record.texts("answers.text"))
        elif "questions" in record:
            for row in map(record.with_values, record["questions"]):
                yield ask(record.text("context"), row.text("question"), [row.text("answer")])
        else:
            for paragraph in map(record.with_values, record["paragraphs"]):
                for row in map(record.with_values, paragraph["qas"]):
                    yield ask(
                        paragraph.text("context"), row.text("question"), row.texts("answers.text")
                    )


def _squad(hub_split: str, size: int, *patterns: str) -> Data[Question]:
    return Data(
        origins=(
            *_files(_read_squad, *patterns),
            Hub("rajpurkar/squad", None, hub_split, _read_squad),
        ),
        folders=("squad",),
        size=size,
        homepage="https://rajpurkar.github.io/SQuAD-explorer/",
    )


@dataclass(frozen=True)
class Squad(_Questions):
    """The options of `--task squad:passages=200`."""

    passages: Count = 50
    """A sample of this many is the knowledge, and all their questions are scored. Dev has 2,067."""
    among: Path | None = None
    """Sample only passages that this table has as `context`, as a file of written texts does."""
    skip: Annotated[int, Ge(0)] = 0
    """Pass over so many first, to choose settings on other passages than are scored."""

    def generate(self, load: Loader) -> Generation:
        questions = load("SQuAD dev", data := _squad("validation", 10_570, "dev-v1.1.json*"))
        passages = list(dict.fromkeys(question.example.cluster for question in questions))
        if self.among:
            listed = {" ".join(row.text("context").split()) for row in read_table(self.among)}
            bodies = (p for question in questions for p in question.passages)
            among = {p.text for p in bodies if p.text.removeprefix(f"{p.key}: ") in listed}
            if not (passages := [passage for passage in passages if passage in among]):
                raise HarnessError(f"{self.among} has no passage of SQuAD dev. Give another file.")
        if self.skip >= len(passages):
            raise HarnessError(f"SQuAD has {len(passages):,} passages to sample. Lower `skip`.")
        skipped = _sample(passages, self.skip)
        chosen = set(_sample(passages, self.skip + self.passages)).difference(skipped)
        own = [question for question in questions if question.example.cluster in chosen]
        return _generation("SQuAD", data, len(questions), own)


def _read_nq(records: Iterable[Record]) -> Iterator[Question]:
    for record in records:
        answers = tuple(filter(None, record.texts("answer")))
        yield Question(Example(record.text("question"), answers=answers))


def _nq(hub_split: str, size: int, *patterns: str) -> Data[Question]:
    hub = Hub("google-research-datasets/nq_open", None, hub_split, _read_nq)
    return Data(
        origins=(*_files(_read_nq, *patterns), hub),
        folders=("nq_open",),
        size=size,
        homepage="https://github.com/google-research-datasets/natural-questions",
    )


@dataclass(frozen=True)
class NaturalQuestions(_Questions):
    count: Count | None = None
    """Score a sample of this many questions."""
    rules: Literal["ours", "lm-eval"] = "ours"
    """Whose prompt to use, and where an answer ends."""

    def generate(self, load: Loader) -> Generation:
        questions = load("NQ-open dev", data := _nq("validation", 3_610, "NQ-open.dev.jsonl*"))
        return _generation("NQ-open", data, len(questions), _sample(questions, self.count))

    def adjust(self, task: Task) -> Task:
        if self.rules == "ours":
            return replace(task, prompt=Prompt("Question: {text}?\nAnswer:"))
        return replace(
            task,
            prompt=Prompt(
                "Q: {text}?\nA:", instruction="Answer these questions:\n\n", separator="\n"
            ),
            decoding=Decoding(max_tokens=256, stop=("\n", ".", ","), skip_space=False),
        )


_RARE = 100
"""In monthly views of the subject's page, as PopQA's long tail is usually defined."""


def _read_popqa(records: Iterable[Record]) -> Iterator[Question]:
    for record in records:
        if "possible_answers" in record:
            record = record.with_values(
                {
                    **{n: record[n] for n in record.columns},
                    "answer": json.loads(record.text("possible_answers")),
                }
            )
        rows = list(map(record.with_values, record["paragraphs"])) if "paragraphs" in record else []
        passages = [
            Passage.of(row.text("title"), " ".join(row.text("text").split())) for row in rows
        ]
        # The other paragraph is about the answer, and does not say that it is the answer.
        facts = [
            p.text for p in passages if "s_wiki_title" in record and p.key == record["s_wiki_title"]
        ]
        popularity = record.number("s_pop") if "s_pop" in record else None
        example = Example(
            record.text("question"),
            answers=tuple(filter(None, record.texts("answer"))),
            group=None if popularity is None else "rare" if popularity < _RARE else "popular",
            facts=tuple(facts[:1]),
        )
        yield Question(example, passages)


@dataclass(frozen=True)
class PopQA(_Questions):
    count: Count | None = None
    paragraphs: bool = True
    """Prefer a copy whose questions come with paragraphs, which are then the knowledge."""

    def generate(self, load: Loader) -> Generation:
        patterns = ["popQA.tsv", "test.tsv", "test-questions.jsonl*"]
        patterns[:0] = ["*with-paragraphs.json*"] if self.paragraphs else []
        hub = Hub("akariasai/PopQA", None, "test", _read_popqa)
        data = Data[Question](
            origins=(*_files(_read_popqa, *patterns), hub),
            folders=("popqa",),
            size=14_267,
            homepage="https://github.com/AlexTMallen/adaptive-retrieval",
        )
        questions = load("PopQA", data)
        return _generation("PopQA", data, len(questions), _sample(questions, self.count))


def _read_hotpot(records: Iterable[Record]) -> Iterator[Question]:
    for record in records:
        context, supporting = record["context"], record["supporting_facts"]
        if isinstance(context, dict):  # The Hub has a list for each part.
            context = zip(context["title"], context["sentences"], strict=True)
            titles = set(supporting["title"])
        else:
            titles = {title for title, _ in supporting}
        passages = [Passage.of(t, " ".join("".join(sentences).split())) for t, sentences in context]
        example = Example(
            record.text("question"),
            answers=(record.text("answer"),),
            group=record.text("type"),
            facts=tuple(passage.text for passage in passages if passage.key in titles),
        )
        yield Question(example, passages)


def _hotpot(hub_split: str, size: int, *patterns: str) -> Data[Question]:
    hub = Hub("hotpotqa/hotpot_qa", "distractor", hub_split, _read_hotpot)
    return Data(
        origins=(*_files(_read_hotpot, *patterns), hub),
        folders=("hotpotqa", "hotpot_qa"),
        size=size,
        homepage="https://hotpotqa.github.io/",
    )


@dataclass(frozen=True)
class HotpotQA(_Questions):
    count: Count | None = None

    def generate(self, load: Loader) -> Generation:
        data = _hotpot("validation", 7_405, "hotpot_dev_distractor_v1.json*", "dev*.jsonl*")
        questions = load("HotpotQA dev", data)
        return _generation("HotpotQA", data, len(questions), _sample(questions, self.count))


TASKS = {
    "squad": _task(
        "SQuAD",
        Squad,
        _squad("train", 87_599, "train-v1.1.json*", "train-part.json"),
        "SQuAD: a question comes with its topic and without its passage. The knowledge has the "
        "passages of the scored questions, and none of the training questions.",
    ),
    "nq-open": _task(
        "NQ-open",
        NaturalQuestions,
        _nq("train", 87_925, "NQ-open.train.jsonl*", "NQ-open.efficientqa.dev*.jsonl*"),
    ),
    "popqa": _task("PopQA", PopQA, None),
    "hotpotqa": _task(
        "HotpotQA",
        HotpotQA,
        _hotpot("train", 90_447, "hotpot_train_v1.1.json*", "train*.jsonl*"),
        "HotpotQA: the knowledge pools the ten paragraphs of each scored question, and has none "
        "of the training questions.",
    ),
}
