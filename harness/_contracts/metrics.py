"""What a stored prediction means, and the metrics. An undefined score is None, never zero."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .answers import ANSWER_METRICS
from .errors import HarnessError, unknown
from .hashing import digest_files

TIE = -1
"""The prediction when the best candidates are level, which is never right."""


def name_answer(prediction: float, names: Sequence[str]) -> str:
    """`names` are the classes or the candidates. A regression has none."""
    if not names:
        return f"{prediction:g}"
    return "(tie)" if prediction == TIE else names[int(prediction)]


Values = Sequence[Any]
"""One for each example: a number or, for generation, its right answers or the generated one."""


@dataclass(frozen=True)
class Metric:
    """A score of predictions against gold labels, and the task shapes that it applies to.

    Higher is better, and tables show it times 100. None means that it is undefined.
    """

    shapes: tuple[str, ...]
    score: Callable[[Values, Values], float | None]
    """Takes gold labels, then predictions. For generation, it must be a mean over examples."""


def _accuracy(gold: Values, predicted: Values) -> float:
    return sum(a == b for a, b in zip(gold, predicted, strict=True)) / len(gold)


def _f1(gold: Values, predicted: Values) -> float:
    from sklearn.metrics import f1_score

    return float(f1_score(gold, predicted, zero_division=0))


def _macro_f1(gold: Values, predicted: Values) -> float:
    from sklearn.metrics import f1_score

    # Over the classes that are a label or a prediction, as scikit-learn does by default.
    return float(f1_score(gold, predicted, average="macro", zero_division=0))


def _matthews(gold: Values, predicted: Values) -> float:
    from sklearn.metrics import matthews_corrcoef

    # By GLUE's convention, predicting one class scores 0.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return float(matthews_corrcoef(gold, predicted))


def _correlation(function: str) -> Callable[[Values, Values], float | None]:
    def score(gold: Values, predicted: Values) -> float | None:
        from scipy import stats

        if len(set(gold)) < 2 or len(set(predicted)) < 2:
            return None
        return float(getattr(stats, function)(gold, predicted).statistic)

    return score


def _mean_of(score: Callable[[Sequence[str], str], float]) -> Callable[[Values, Values], float]:
    return lambda gold, answers: sum(map(score, gold, answers)) / len(gold)


METRICS = {
    "accuracy": Metric(("classification", "multiple-choice", "cloze"), _accuracy),
    "f1": Metric(("classification",), _f1),
    "macro_f1": Metric(("classification",), _macro_f1),
    "matthews": Metric(("classification",), _matthews),
    "pearson": Metric(("regression",), _correlation("pearsonr")),
    "spearman": Metric(("regression",), _correlation("spearmanr")),
    **{name: Metric(("generation",), _mean_of(score)) for name, score in ANSWER_METRICS.items()},
}


PLUGGED: dict[str, Metric] = {}
"""Those that plugins add. The registry fills this in, for leaderboards that are read later too."""


def metric(name: str) -> Metric:
    if name not in METRICS and name not in PLUGGED:
        raise HarnessError(
            f"No installed plugin offers the metric {name!r}. Install the one that does, since "
            "the significance test computes the metric again."
        )
    return METRICS.get(name) or PLUGGED[name]


def check_metrics(names: Sequence[str], shape: str) -> None:
    fitting = [name for name, known in (METRICS | PLUGGED).items() if shape in known.shapes]
    for name in names:
        if name not in fitting:
            raise unknown(f"{shape} metric", name, fitting)


def metric_digests(names: Sequence[str]) -> list[str]:
    """Of the files that define the plugins' metrics among them."""
    functions = (PLUGGED[name].score for name in names if name not in METRICS)
    modules = (inspect.getmodule(getattr(function, "func", function)) for function in functions)
    files = (Path(getattr(module, "__file__", None) or "") for module in modules)
    return [digest_files([file]) for file in files if file.is_file()]


def mean_score(metrics: Sequence[str], gold: Values, predicted: Values) -> float | None:
    scores = [metric(name).score(gold, predicted) for name in metrics]
    return None if None in scores else sum(filter(None, scores)) / len(scores)


def best_of(scores: Sequence[float | None]) -> int:
    """The index of the highest score: the first of equals, and an undefined one only if all are."""
    return max(
        range(len(scores)), key=lambda place: (scores[place] is not None, scores[place] or 0)
    )
