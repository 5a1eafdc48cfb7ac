"""A difference with its standard error, and where that error comes from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtr, stdtridf, stdtrit

_LEVEL = 0.975


@dataclass(frozen=True, kw_only=True)
class Noise:
    """The variance of a difference, divided by what would shrink each part of it."""

    of_examples: float
    of_seeds: float
    of_either: float
    """From the luck of one run on one example, which more seeds or more examples average out."""
    seeds: int
    examples: int
    folds: int = 1


@dataclass(frozen=True)
class Measured:
    """A difference with its standard error, before the correction for multiple tests."""

    value: float
    error: float | None = None
    """Its standard error, which needs folds, or two seeds on each side that is random."""
    degrees_of_freedom: float = 1
    noise: Noise | None = None

    @classmethod
    def of(
        cls,
        value: float,
        variances: Iterable[tuple[float, float]],
        noise: Noise | None = None,
        *,
        cautious: bool = False,
    ) -> "Measured":
        """From independent variances, each with its degrees of freedom.

        `cautious` is for a variance from very few seeds that may be most of the total. When that
        comes out low by luck, Satterthwaite's formula is too confident, and Banerjee's is not.
        """
        parts = [(variance, n) for variance, n in variances if round(variance, 20) > 0]
        if not (total := sum(variance for variance, _ in parts)):
            return cls(value, 0)
        if cautious:
            squared = sum(stdtrit(n, _LEVEL) ** 2 * variance for variance, n in parts) / total
            return cls(value, total**0.5, float(stdtridf(_LEVEL, squared**0.5)), noise)
        # A variance from a few seeds is itself unsure: Student's t, with Satterthwaite's formula.
        return cls(value, total**0.5, 1 / sum((v / total) ** 2 / n for v, n in parts), noise)

    @property
    def p(self) -> float:
        if not self.error:
            return float(self.value == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.error))

    def quantile(self, probability: float) -> float:
        """Of Student's t, times the standard error."""
        return float(stdtrit(self.degrees_of_freedom, probability)) * (self.error or 0)


def average(differences: Sequence[Measured]) -> Measured:
    """The mean of differences on separate tasks."""
    value = round(fmean(each.value for each in differences), 12)
    if any(each.error is None for each in differences):
        return Measured(value)
    count = len(differences)
    return Measured.of(
        value, ((((each.error or 0) / count) ** 2, each.degrees_of_freedom) for each in differences)
    )
