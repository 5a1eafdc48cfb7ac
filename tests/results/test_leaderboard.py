import json
from dataclasses import replace

import pytest

from harness import Cell, Leaderboard, Score, TaskColumn
from harness._contracts.metrics import METRICS
from harness_leaderboards.text import full, markdown

CELL = Cell(
    row="none @ m",
    method="none",
    model="m",
    injector="none",
    options={},
    retriever=None,
    retriever_options={},
    knowledge=None,
    control=None,
    task="t",
    shape="regression",
    trained_on="t",
    training="g",
    groups={},
    method_notes=[],
    settings={},
    status="complete",
    reason=None,
    examples=2,
    seeds=[0],
    metrics={"matthews": Score.over([0.595])},
    cost={"train_seconds": [3.0]},
    stages=[],
    runs=["f"],
    predictions=[[1e-07, -2.5]],
    notes=["[\n1, 2]"],
)


def board_of(*cells):
    column = TaskColumn(
        title="T",
        shape="regression",
        metrics=["matthews"],
        labels=[],
        split="dev",
        digest="",
        gold=[0, 1],
        groups=None,
        clusters=None,
    )
    return Leaderboard(
        preset="quick",
        device="cpu",
        precision="fp32",
        seeds=[0],
        environments=[],
        tasks={"t": column},
        cells=cells,
    )


@pytest.mark.parametrize(
    ("metric", "gold", "predicted", "expected"),
    [
        ("accuracy", [0, 1, 1, 2], [0, 1, 0, -1], 0.5),
        ("f1", [1, 1, 1, 0, 0], [1, 0, 0, 1, 0], 2 / 5),
        ("f1", [1, 0], [0, 0], 0),
        ("matthews", [1, 1, 1, 0, 0], [1, 1, 0, 1, 0], 1 / 6),
        ("matthews", [1, 0], [1, 1], 0),
        ("pearson", [0, 1, 2], [0, 0, 3], 3**0.5 / 2),
        ("spearman", [0, 1, 2], [0, 1, 100], 1),
        ("pearson", [0, 1, 2], [1, 1, 1], None),
        ("spearman", [0, 1, 2], [1, 1, 1], None),
    ],
)
def test_metrics(metric, gold, predicted, expected):
    assert METRICS[metric].score(gold, predicted) == pytest.approx(expected)


def test_the_spread_is_the_sample_sd_and_an_undefined_seed_leaves_no_mean():
    assert Score.over([0.60, 0.61, 0.62]).sd == pytest.approx(0.01)
    assert Score.over([0.6]).sd is None
    assert Score.over([0.6, None]).mean is None


@pytest.mark.parametrize("render", [full, markdown])
def test_tables_keep_trailing_zeros_and_show_no_score_for_an_unfinished_cell(render):
    assert "59.50" in render(board_of(CELL))
    failed = render(board_of(replace(CELL, status="failed", reason="Out of memory.")))
    assert "59.5" not in failed
    assert "Out of memory." in failed
    assert "undefined" in render(board_of(replace(CELL, metrics={"pearson": Score.over([None])})))


def test_a_users_text_stays_text_in_markdown():
    table = markdown(board_of(replace(CELL, method="a|b <i> *c* _d_ max_e")))
    assert r"a\|b \<i\> \*c\* \_d\_ max_e" in table


def test_json_puts_numbers_on_one_line_and_changes_nothing():
    text = board_of(CELL).to_json()
    assert "[1e-07,-2.5]" in text
    [cell] = json.loads(text)["cells"]
    assert (cell["predictions"], cell["notes"]) == (CELL.predictions, CELL.notes)
