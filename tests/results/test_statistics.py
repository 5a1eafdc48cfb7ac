from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from boards import board, cell, column, simulate
from harness._contracts.answers import ANSWER_METRICS
from harness._contracts.metrics import METRICS
from harness._results.bootstrap import Measured
from harness._results.resampled import RESAMPLED
from harness._results.verdicts import judge
from harness_leaderboards.gate import run_gate


def difference(of, ours, theirs):
    both = board([of], [cell("none", theirs, of), cell("ok", ours, of)])
    return both.merge().cells[1].differences["baseline"]


@pytest.mark.parametrize("name", [name for name in METRICS if name not in ANSWER_METRICS])
def test_a_resampled_metric_is_the_librarys_on_the_repeated_examples(name):
    value = st.integers(0, 1 if name == "f1" else 3)

    @given(st.lists(st.tuples(value, value, st.integers(0, 3)), min_size=1, max_size=12))
    def check(rows):
        gold, predicted, counts = np.array([*rows, (1, 0, 1)]).T
        repeated = (values.repeat(counts).tolist() for values in (gold, predicted))
        expected = METRICS[name].score(*repeated)
        [ours] = RESAMPLED[name](1.0 * gold, 1.0 * predicted, 1.0 * counts[None])
        assert ours == pytest.approx(np.nan if expected is None else expected, nan_ok=True)

    check()


def test_with_no_seed_noise_it_is_a_paired_test_over_examples():
    of, ([ours], [theirs]) = simulate(np.random.default_rng(0), (0.7, 0.62), 1)
    expected = stats.ttest_rel(1.0 * (ours == of.gold), 1.0 * (theirs == of.gold))
    found = difference(of, [ours] * 3, [theirs] * 3)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=0.002)
    assert found.p == pytest.approx(expected.pvalue, rel=0.3)


def test_where_seed_noise_is_all_it_is_a_t_test_over_seeds():
    of, errors = column([0, 1] * 2500), np.array([[500, 900, 2000], [2400, 1100, 2300]])
    ours, theirs = (of.gold ^ (np.arange(5000) < own[:, None]) for own in errors)
    expected = stats.ttest_rel(*(1 - errors / 5000))
    assert difference(of, ours, theirs).p == pytest.approx(expected.pvalue, rel=0.1)


def test_copies_in_a_cluster_add_no_evidence():
    of, systems = simulate(np.random.default_rng(1), (0.7, 0.6), 1, examples=100)
    systems = [own.repeat(3, axis=0) for own in systems]
    gold, copies = np.repeat(of.gold, 4), [own.repeat(4, axis=1) for own in systems]
    once = difference(of, *systems)
    clustered = difference(column(gold, clusters=[i // 4 for i in range(400)]), *copies)
    assert (clustered.low, clustered.high) == pytest.approx((once.low, once.high), abs=0.004)
    assert difference(column(gold), *copies).detectable == pytest.approx(
        once.detectable / 2, rel=0.1
    )


def test_holm_corrects_across_the_family_and_leaves_out_what_is_untested():
    family = [Measured(stats.norm.isf(p / 2), 1, 1e9) for p in (0.04, 0.01, 0.03, 0.005)]
    judged = judge([*family, Measured(0.5), replace(family[3], value=-family[3].value)])
    assert [one.p_holm for one in judged] == pytest.approx([0.06, 0.03, 0.06, 0.025, None, 0.025])
    verdicts = ["inconclusive", "better", "inconclusive", "better", None, "worse"]
    assert [one.verdict for one in judged] == verdicts
    assert judged[0].detectable == pytest.approx(stats.norm.isf(0.005) + stats.norm.ppf(0.8))


@pytest.mark.parametrize("seeds", [(1, 1), (1, 3), (3, 1)])
def test_one_seed_gives_no_verdict_however_large_the_difference(seeds):
    of = column([0, 1] * 50)
    found = difference(of, [of.gold] * seeds[0], [[0] * 100] * seeds[1])
    assert (found.value, found.verdict, found.p, found.low) == (0.5, None, None, None)


def test_identical_predictions_are_inconclusive_and_different_numbers_of_seeds_compare():
    of, [ours, theirs] = simulate(np.random.default_rng(2), (0.9, 0.6), 5)
    same = difference(of, ours, ours)
    assert (same.value, same.p, same.verdict, same.detectable) == (0, 1, "inconclusive", None)
    assert difference(of, ours[:3], theirs).verdict == "better"


def rates(trials, seeds, drop, skill):
    """How often there is a verdict, the gate fails, and the interval holds the truth."""
    random, outcomes = np.random.default_rng([seeds, round(100 * drop)]), []
    for _ in range(trials):
        of, (ours, theirs) = simulate(random, (0.66 - drop, 0.66), seeds, skill=skill)
        found = difference(of, ours, theirs)
        old, new = (board([of], [cell("ok", own, of)]) for own in (theirs, ours))
        called = found.verdict == "worse" or (found.verdict == "better" and not drop)
        failed = not run_gate(old, new, margin=0.02).passed
        spread = old.cells[0].metrics["accuracy"].sd
        outcomes.append(
            (called, failed, found.low <= -drop <= found.high, spread, found.detectable)
        )
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize("trials", [200, pytest.param(2_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("seeds", "drop", "skill"),
    [(3, 0, 0.04), (5, 0, 0.04), (3, 0, 0.12), (5, 0, 0.12), (5, 0.1, 0.04)],
)
def test_false_alarms_are_rare_and_a_real_drop_is_caught(trials, seeds, drop, skill):
    called, failed, covered, spread, detectable = rates(trials, seeds, drop, skill)
    print(
        f"{seeds} seeds, drop {drop}, SD {spread:.3f}: verdicts {called:.1%}, gates {failed:.1%}, "
        f"coverage {covered:.1%}, detectable {detectable:.3f}"
    )
    # The nominal 95%, less three standard errors of a rate measured in this many trials.
    assert covered >= 0.95 - 3 * (0.95 * 0.05 / trials) ** 0.5
    assert min(called, failed) >= 0.9 if drop else max(called, failed) <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize("drop", [0, 0.1])
def test_a_gate_of_many_cells_keeps_its_false_alarms_rare(drop):
    random, failed = np.random.default_rng(28), []
    for _ in range(200):
        of, systems = simulate(random, [0.66 - drop, *[0.66] * 55], 5)
        new, old = (
            board([of], [cell(str(n), own, of) for n, own in enumerate(half)])
            for half in (systems[:28], systems[28:])
        )
        failed.append(not run_gate(old, new, margin=0.02).passed)
    print(f"28 cells, one with a drop of {drop}: gates {np.mean(failed):.1%}")
    assert np.mean(failed) > 0.5 if drop else np.mean(failed) <= 0.06
