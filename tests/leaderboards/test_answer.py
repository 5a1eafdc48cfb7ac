"""The answer in sentences, and the report that fits a screen."""

import re
from dataclasses import replace

import numpy as np
import pytest

from boards import board, cell, simulate

STAGE = {
    "fingerprint": "f",
    "seconds": 300,
    "seeds": 3,
    "general_loss": {"before": 3, "after": 3.2},
}
LONG = "continue:augment=rewrites+questions:learning_rate=0.0003"


def rows(random, none, retrieving, training, seeds=3, **noise):
    of, (alone, *others) = simulate(random, [none, *retrieving, *training], seeds, **noise)
    cost = {"train_seconds": [0] * seeds, "score_seconds": [27.7] * seeds}
    names = [f"concat{n or ''} + bm25" for n in range(len(retrieving))]
    first = [
        cell(n, own, of, retriever="bm25", cost=cost) for n, own in zip(names, others, strict=False)
    ]
    names = zip([LONG, "lora", "memit", "cartridge"], others[len(first) :], strict=False)
    second = [cell(name, own, of, stages=[STAGE], cost=cost) for name, own in names]
    return of, cell("none", alone, of, cost=cost), first, second


def screen(*scores, **more):
    of, alone, first, second = rows(np.random.default_rng(0), *scores, **more)
    return board([of], [alone, *first, *second]).merge().render()


@pytest.mark.parametrize(
    ("scores", "seeds", "verdict"),
    [
        ((0.3, [0.8], [0.5, 0.4]), 3, "Retrieve, with concat + bm25."),
        ((0.3, [0.5], [0.4, 0.9]), 3, "Train, with lora, if you can afford what it forgets."),
        (
            (0.3, [0.7], [0.7, 0.4]),
            3,
            "The scores do not decide between them, but training forgets",
        ),
        ((0.5, [0.5], [0.5, 0.5]), 3, "The evidence decides nothing: neither"),
        ((0.3, [0.8], [0.5]), 1, "The evidence decides nothing, since it takes two seeds"),
    ],
)
def test_the_answer_comes_first_with_its_costs(scores, seeds, verdict):
    text = " ".join(screen(*scores, seeds=seeds).split())
    assert text.startswith(f"Train or retrieve: {verdict}")
    assert "takes 5 min to prepare and 100 ms a question" in text
    assert "+0.20 nats per token" in text
    assert ("allows for having picked the best" in text) == (seeds > 1)


@pytest.mark.parametrize(("seeds", "skill"), [(2, 0.04), (3, 0.04), (3, 0.3)])
def test_the_best_of_equal_methods_is_seldom_called_better(seeds, skill):
    random, verdicts = np.random.default_rng(29), []
    for _ in range(200):
        of, _, first, second = rows(random, 0.6, [0.6], [0.6] * 4, seeds, examples=120, skill=skill)
        verdicts.append(board([of], first + second).best_against_best(first, second).verdict)
    false = 1 - verdicts.count("inconclusive") / len(verdicts)
    print(f"{seeds} seeds, seed noise {skill}: {false:.1%}")
    assert false <= 0.05


def test_one_pair_has_the_tables_own_interval_and_more_widen_it():
    of, _, first, second = rows(np.random.default_rng(1), 0.3, [0.7], [0.6, 0.2])
    table = board([of], first + second)
    [usual] = table.differences([(first[0], second[0])])
    one, two = (table.best_against_best(first, second[:count]) for count in (1, 2))
    assert (one.value, one.low, one.high) == pytest.approx((usual.value, usual.low, usual.high))
    assert two.low < one.low < one.value == two.value < one.high < two.high


def test_a_large_comparison_fits_a_screen_with_controls_beside_their_method():
    of, alone, first, second = rows(np.random.default_rng(0), 0.3, [0.8, 0.7], [0.5, 0.4, 0.3, 0.3])
    controls = [
        cell(f"{own.method} ({kind})", alone.predictions, of, control=kind, injector=own.injector)
        for own, kind in ((first[0], "gold"), (first[0], "empty"), (second[0], "repeat"))
    ]
    note = "WARNING: the data is a partial copy."
    cells = [replace(each, notes=[note]) for each in (alone, *first, *second, *controls)]
    table = board([of], cells).merge()
    lines = table.render().splitlines()
    assert max(map(len, lines)) <= 100
    assert len(lines) <= 40
    header = next(line for line in lines if line.startswith("Method")).split()
    assert header[:6] == ["Method", "T", "[1]", "empty", "repeat", "gold"]
    row = next(line for line in lines if line.startswith("continue  "))
    assert f"{100 * alone.score:.1f}*" in row
    assert f"continue is {LONG}." in lines
    assert sum("partial copy" in line for line in lines) == 1
    # With the right facts, a score at chance is a fault. Without any, it is expected.
    [named] = [line for line in lines if re.search(r"\((gold|empty|repeat)\)", line)]
    assert re.match(r"\[\d\] WARNING: .*bm25 \(gold\): does not clear chance", named)
    assert "(empty)" not in named
    assert "concat + bm25 (gold)" in table.render("full")


def test_report_has_the_rest_under_full(compare, harness):
    short = compare("--injectors ok --seeds 2 --format terminal").out
    assert short == harness("report results").out
    assert "Detectable" not in short
    assert "Detectable" in harness("report results --full").out


def test_costs_that_do_not_fit_beside_the_scores_stay_together():
    of, alone, first, second = rows(np.random.default_rng(0), 0.3, [0.8], [0.5])
    for title, tables in (("T", 1), ("T" * 70, 2)):
        table = board([of], [alone, *first, *second]).merge()
        text = replace(table, tasks={"t": replace(table.tasks["t"], title=title)}).render()
        headers = [line for line in text.splitlines() if line.startswith("Method")]
        assert len(headers) == tables
        assert headers[-1].split()[-4:] == ["Forgetting", "Prepare", "Per", "question"]


@pytest.mark.parametrize("form", ["terminal", "markdown", "latex", "html"])
def test_a_long_name_stands_once_where_it_is_spelt_out(form):
    of, *cells = rows(np.random.default_rng(0), 0.3, [0.8], [0.5])
    title, note = "T (passages=20)", "WARNING: T (passages=20) is a partial copy."
    cells = [replace(each, notes=[note]) for each in (cells[0], *cells[1], *cells[2])]
    table = board([of], cells).merge()
    text = replace(table, tasks={"t": replace(table.tasks["t"], title=title)}).render(form)
    assert (text.count("passages=20"), text.count("rewrites+questions")) == (1, 1)


def test_memory_is_that_of_a_stage_that_took_more_than_the_run():
    of, alone, first, [trained] = rows(np.random.default_rng(0), 0.3, [0.8], [0.5])
    cost = trained.cost | {"peak_memory_bytes": [1e9] * 3, "trainable_parameters": [7e6] * 3}
    zero_shot = {"cost": cost, "settings": trained.settings | {"epochs": 0}}
    trained = replace(trained, stages=[STAGE | {"peak_memory_bytes": 5.4e9}], **zero_shot)
    cells = [*(replace(each, **zero_shot) for each in (alone, *first)), trained]
    text = board([of], cells).merge().render("markdown")
    assert re.search(r"\| continue .* 5\.4 GB .* 7\.0 M \|", text)
    assert re.search(r"\| concat .* 1\.0 GB .* 0 M \|", text)


@pytest.mark.parametrize(("concat", "lora", "stronger"), [(0.8, 0.6, "concat"), (0.6, 0.8, "lora")])
def test_a_combination_is_measured_against_its_stronger_part(concat, lora, stronger):
    of, alone, [reads], [other, trains] = rows(np.random.default_rng(0), 0.3, [concat], [0.5, lora])
    both = cell("lora+concat + bm25", other.predictions, of, retriever="bm25", stages=[STAGE])
    text = " ".join(board([of], [alone, reads, trains, both]).merge().render().split())
    assert f"not shown to beat {stronger} alone." in text
