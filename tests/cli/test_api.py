from pathlib import Path
from types import SimpleNamespace

import pytest

import harness as api
import tiny


@pytest.fixture
def run(plugins, models):
    def compare(injectors="ok", **options):
        usual = {"task": "toy", "model": models["bert"], "seeds": 2, "device": "cpu"}
        return api.compare(injectors, **usual | options)

    return compare


def test_compare_returns_the_leaderboard_that_it_stores(run, trained):
    board = run(["ok"], lr=[1e-3, 2e-3], set={"ok.site": "cls"}, out=Path("mine"))
    assert board.to_json() == Path("mine/leaderboard.json").read_text()
    assert len(trained) == 8
    frame = board.to_frame().set_index(["method", "metric"])
    ok = board.cells[1]
    assert frame.loc["ok:site=cls + window", "f1"]["mean"] == ok.metrics["f1"].mean
    assert (
        frame.loc["ok:site=cls + window", "mean"]["vs_baseline_p"] == ok.differences["baseline"].p
    )
    assert f">{ok.metrics['accuracy']} / " in api.Leaderboard.read("mine")._repr_html_()
    assert str(board).startswith("What helped")
    assert r"\toprule" in board.render("latex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 3}, "Did you mean 'seeds'"),
        ({"lr": "fast"}, "not valid"),
        ({"task": "tyo"}, "'toy'"),
    ],
)
def test_a_mistake_raises(run, options, message):
    with pytest.raises(api.HarnessError, match=message):
        run(**options)


def test_a_tracker_hears_each_run_and_a_broken_one_costs_nothing(compare, plugins):
    events = []
    plugins["tracker"] = SimpleNamespace(
        harness_run_event=api.hookimpl(lambda event: events.append(event))
    )
    plugins["broken"] = SimpleNamespace(harness_run_event=api.hookimpl(lambda event: 1 / 0))
    outcome = compare("--injectors none")
    assert (outcome.status, outcome.err.count("the tracker broken failed")) == (0, 1)
    steps = [("started", 0), ("step", 1), ("step", 2), ("step", 3), ("finished", 3)]
    assert [(event.kind, event.step) for event in events] == steps
    cell = tiny.cells()["none"]
    assert {event.run for event in events} == set(cell["runs"])
    assert events[-1].values["accuracy"] == cell["metrics"]["accuracy"]["mean"]

    compare("--injectors none --lr 1e30 --epochs 3")
    assert (events[-1].kind, "Try a lower --lr" in events[-1].reason) == ("failed", True)


def test_tensorboard_gets_the_losses_and_the_scores(compare):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    assert compare("--injectors none --plugin harness_leaderboards.tensorboard").status == 0
    [folder] = Path("results/tensorboard/toy").glob("none*/seed0-*")
    log, cell = reader.EventAccumulator(str(folder)).Reload(), tiny.cells()["none"]
    assert [one.step for one in log.Scalars("loss")] == [1, 2, 3]
    assert log.Scalars("accuracy")[0].value == pytest.approx(cell["metrics"]["accuracy"]["mean"])
