"""The test under `--folds`, with learners whose folds really share their training data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from boards import board, cell, column
from harness import Leaderboard
from harness import compare as compare_in_python

SIGNAL = 0.2


def cross_validate(random, *, folds, seeds, features, own, luck, gain=0.0, examples=400):
    """The difference between two ridge classifiers, which have `own` features each beside the rest.

    Without a `gain` they are equally good by symmetry, though not on any one data set. `luck` is
    the noise that a seed adds to the weights.
    """
    gold = random.integers(2, size=examples)
    sign, fold_of = 2.0 * gold - 1, np.arange(examples) % folds

    def drawn(count, signal):
        strength = signal * (10 / features) ** 0.5
        return random.normal(size=(examples, count)) + strength * sign[:, None]

    shared, systems = drawn(features - own, SIGNAL), []
    for signal in (SIGNAL + gain, SIGNAL):
        x, predicted = np.hstack([shared, drawn(own, signal)]), np.zeros((seeds, examples), int)
        for fold in range(folds):
            train, scored = x[fold_of != fold], x[fold_of == fold]
            weights = np.linalg.solve(
                train.T @ train + np.eye(features), train.T @ sign[fold_of != fold]
            )
            noisy = weights + luck * weights.std() * random.normal(size=(seeds, features))
            predicted[:, fold_of == fold] = noisy @ scored.T > 0
        systems.append(predicted)
    of = replace(column(gold), folds=fold_of.tolist())
    cells = [cell(name, own, of) for name, own in zip(("ok", "none"), systems, strict=True)]
    return board([of], cells).differences([tuple(cells)])[0]


def share_of_verdicts(repeats, **setting):
    random = np.random.default_rng(0)
    found = [cross_validate(random, **setting) for _ in range(repeats)]
    return np.mean([difference.verdict != "inconclusive" for difference in found])


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "seeds"), [(5, 1), (5, 3), (10, 3)])
@pytest.mark.parametrize(
    ("features", "own", "luck"), [(10, 0, 1.0), (10, 5, 0.2), (100, 100, 0.2), (100, 30, 1.0)]
)
def test_false_verdicts_are_at_most_five_percent(folds, seeds, features, own, luck):
    setting = {"folds": folds, "seeds": seeds, "features": features, "own": own, "luck": luck}
    share = share_of_verdicts(1000, **setting)
    print(setting, f"{share:.1%}")
    assert share <= 0.05


def test_equal_learners_seldom_differ_and_a_better_one_usually_does():
    setting = {"folds": 5, "seeds": 3, "features": 10, "own": 5, "luck": 0.2}
    assert share_of_verdicts(60, **setting) <= 0.05
    assert share_of_verdicts(20, **setting, gain=0.3) >= 0.8


def test_where_only_the_folds_differ_it_is_the_corrected_resampled_t_test():
    errors, fold_of = np.array([100, 900, 300, 1200, 700]), np.arange(10_000) // 2000
    of = replace(column([0, 1] * 5000), folds=fold_of.tolist())
    wrong = np.arange(10_000) % 2000 < errors[fold_of]
    cells = [cell("ok", [of.gold] * 2, of), cell("none", [of.gold ^ wrong] * 2, of)]
    [found], gains = board([of], cells).differences([tuple(cells)]), errors / 2000
    t = gains.mean() / ((1 / 5 + 1 / 4) * gains.var(ddof=1)) ** 0.5
    assert found.p == pytest.approx(2 * stats.t.sf(t, 4), rel=0.02)


def some_seeds(whole, seeds):
    [original] = whole.cells
    of = whole.tasks[original.task]
    return cell("none", [original.predictions[s] for s in seeds], of, task=original.task)


@pytest.mark.slow
@pytest.mark.hub
def test_the_baseline_is_not_told_from_itself_with_other_seeds(real_data):
    from itertools import permutations

    compare_in_python("none", "rte", folds=5, seeds=6, preset="quick", data_dir=real_data)
    whole = Leaderboard.read("results")
    # Every way to pair three of the seeds with the other three.
    pairings = {frozenset(zip(p[:3], p[3:], strict=True)) for p in permutations(range(6))}
    sides = [list(zip(*sorted(pairing), strict=True)) for pairing in pairings]
    found = [whole.differences([(some_seeds(whole, a), some_seeds(whole, b))])[0] for a, b in sides]
    false = sum(difference.verdict != "inconclusive" for difference in found)
    print(f"{false} false verdicts in {len(found)}")
    assert false <= 0.05 * len(found)
