"""The metrics, as fractions. An undefined one is None, never zero."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Values = Sequence[float]


@dataclass(frozen=True)
class Metric:
    """A score of predictions against gold labels, and the task shapes that it applies to."""

    shapes: tuple[str, ...]
    score: Callable[[Values, Values], float | None]
    """Takes gold labels, then predictions."""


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


METRICS = {
    "accuracy": Metric(("classification", "multiple-choice", "cloze"), _accuracy),
    "f1": Metric(("classification",), _f1),
    "macro_f1": Metric(("classification",), _macro_f1),
    "matthews": Metric(("classification",), _matthews),
    "pearson": Metric(("regression",), _correlation("pearsonr")),
    "spearman": Metric(("regression",), _correlation("spearmanr")),
}


def mean_score(metrics: Sequence[str], gold: Values, predicted: Values) -> float | None:
    scores = [METRICS[name].score(gold, predicted) for name in metrics]
    return None if None in scores else sum(filter(None, scores)) / len(scores)


def best_of(scores: Sequence[float | None]) -> int:
    """The index of the highest score: the first of equals, and an undefined one only if all are."""
    return max(
        range(len(scores)), key=lambda place: (scores[place] is not None, scores[place] or 0)
    )
