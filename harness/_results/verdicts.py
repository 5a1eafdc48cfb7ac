"""Turns measured differences into verdicts, and says what an inconclusive one would need."""

from collections.abc import Sequence
from dataclasses import replace

from .._contracts.results import Difference, Verdict
from .bootstrap import ALPHA, Measured, Noise

POWER = 0.8
_SMALLEST_OF_INTEREST = 0.01
_FACTORS = (1.5, 2, 3, 4, 6, 10, 15, 20, 30)


def judge(family: Sequence[Measured], at_least: int = 0) -> list[Difference]:
    """With Holm's correction for testing them all, or for `at_least` that many tests."""
    tested = sorted((test.p, place) for place, test in enumerate(family) if test.error is not None)
    corrected, highest, tests = {}, 0.0, max(len(tested), at_least)
    for rank, (p, place) in enumerate(tested):
        corrected[place] = highest = min(1.0, max(highest, p * (tests - rank)))
    return [
        _judge(test, corrected[place], tests)
        if place in corrected
        else Difference(value=test.value)
        for place, test in enumerate(family)
    ]


def _judge(measured: Measured, p_holm: float, tests: int) -> Difference:
    value, half = measured.value, measured.quantile(1 - ALPHA / 2)
    verdict: Verdict = "inconclusive" if p_holm >= ALPHA else "better" if value > 0 else "worse"
    difference = Difference(
        value=value,
        low=value - half,
        high=value + half,
        p=measured.p,
        p_holm=p_holm,
        # Identical predictions say nothing of what could be detected.
        detectable=_detectable(measured, tests) or None,
        verdict=verdict,
    )
    if verdict == "inconclusive" and measured.noise:
        return _with_needs(difference, measured.noise, tests)
    return difference


def _detectable(measured: Measured, tests: int) -> float:
    """At Holm's strictest level."""
    return measured.quantile(1 - ALPHA / 2 / tests) + measured.quantile(POWER)


def _with_needs(difference: Difference, noise: Noise, tests: int) -> Difference:
    target = max(abs(difference.value), _SMALLEST_OF_INTEREST)
    if (difference.detectable or 0) <= target:
        return difference

    def is_enough(seeds: float, examples: float) -> bool:
        of_runs = (noise.of_seeds + noise.of_either / examples) / seeds
        variances = [
            (of_runs, noise.folds * (noise.seeds * seeds - 1) or noise.folds - 1),
            (noise.of_examples / examples, noise.examples * examples - 1),
        ]
        return _detectable(Measured.of(0, variances), tests) <= target

    seeds = next((factor for factor in _FACTORS if is_enough(factor, 1)), None)
    examples = next((factor for factor in _FACTORS if is_enough(1, factor)), None)
    if needs_both := not (seeds or examples):
        examples = next((factor for factor in _FACTORS if is_enough(factor, factor)), None)
        seeds = examples and next(factor for factor in _FACTORS if is_enough(factor, examples))
    return replace(
        difference,
        seeds_needed=_rounded(seeds * noise.seeds + 0.4) if seeds else None,
        examples_needed=_rounded(examples * noise.examples) if examples else None,
        needs_both=needs_both,
    )


def _rounded(count: float) -> int:
    """To two figures, since it rests on a variance that is itself estimated."""
    return round(float(f"{count:.2g}"))
