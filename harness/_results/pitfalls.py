"""Warnings that a run's score says something other than it seems to, each with its cause."""

from collections.abc import Iterator

from .._contracts.errors import Caveat
from .._data.load import FEW
from .._plan.leaks import quotes
from .._plan.run import Run
from .retrieved import retrieved_texts
from .store import Result

_MANY_UNKNOWN = 0.1


def run_pitfalls(run: Run, result: Result) -> Iterator[str | Caveat]:
    scored, model = run.scored, run.cell.model.name
    total, has_candidates = len(scored.items), bool(scored.items[0].choices)
    if result.unknown_tokens >= _MANY_UNKNOWN:
        yield Caveat(
            f"{result.unknown_tokens:.0%} of the tokens of {scored.title} are unknown to {model}, "
            "which therefore sees little of the text. Use a model for its language or script.",
            "unknown-tokens",
        )
    equal = "have two equal candidates" if has_candidates else "have the same input as another"
    causes = {
        "truncation": f"truncation to {result.max_length} tokens. Raise --max-length.",
        "tokenizer": f"tokenising for {model}, which drops case or has unknown tokens.",
    }
    for cause, count in result.made_equal.items():
        text = (
            f"{count:,} of the {total:,} examples of {scored.title} {equal} after {causes[cause]}"
        )
        yield text if count < FEW * total else Caveat(text, "equal-inputs")
    if run.cell.method.retriever and not run.context.reads_generated:
        found = (retrieved_texts(run, result, index) for index in range(total))
        if count := sum(map(quotes, found, scored.items)):
            yield Caveat(
                f"its retrieved knowledge quotes {count:,} of the {total:,} examples of "
                f"{scored.title}, which may raise its score.",
                "leak",
            )
