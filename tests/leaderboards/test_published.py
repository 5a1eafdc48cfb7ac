"""The leaderboards in leaderboards/published."""

from pathlib import Path

import pytest

from datafiles import inputs
from harness import Leaderboard
from harness._plan.inputs import Inputs
from harness._plan.loading import load_runs
from harness._plan.plan import make_plan
from harness._plan.request import make_request
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness_leaderboards.names import with_short_names

PUBLISHED = Path(__file__).parents[2] / "leaderboards/published"
NAMES = sorted(path.stem for path in PUBLISHED.glob("*.json"))


@pytest.mark.parametrize("name", NAMES)
def test_it_is_whole_and_its_config_asks_for_it(name, request):
    if "data/" in (PUBLISHED / f"{name}.toml").read_text():
        Path("data").symlink_to(request.getfixturevalue("real_data"))
    board = Leaderboard.read(PUBLISHED / f"{name}.json")
    assert {cell.status for cell in board.cells} <= {"complete", "unsupported"}
    assert [board.fault(cell) for cell in board.cells] == [None] * len(board.cells)

    plan = make_plan(make_request({}, PUBLISHED / f"{name}.toml"), inputs())
    assert (plan.preset, list(plan.seeds)) == (board.preset, list(board.seeds))
    for planned, cell in zip(plan.cells, board.cells, strict=True):
        assert (planned.row, planned.task_key) == (cell.row, cell.task)
        asked = dict(vars(planned.grid[0]))
        if plan.request.tune:
            assert cell.settings["tuning"]["budget"] == plan.request.tune
            [chosen] = cell.settings["tuning"]["rows"]
            asked["learning_rate"] = chosen["options"].get("lr", asked["learning_rate"])
        assert asked.items() <= cell.settings.items()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_todays_code_would_redo_none_of_its_runs(name, real_data):
    Path("data").symlink_to(real_data)
    board = Leaderboard.read(PUBLISHED / f"{name}.json")
    flags = {"device": board.device, "precision": board.precision}
    request = make_request(flags, PUBLISHED / f"{name}.toml")
    if request.tune:
        pytest.skip("its runs follow from trials, which are not published")
    plan = make_plan(request, Inputs(Registry.discover(), real_data, Progress(), download=True))
    for planned, cell in zip(plan.cells, board.cells, strict=True):
        assert set(cell.runs) <= {run.fingerprint for run in load_runs(plan, planned)}, cell.row
        assert cell.runs


@pytest.mark.parametrize("name", [name for name in NAMES if name != "probe-gate"])
def test_its_page_has_its_scores_its_warnings_and_its_hardware(name):
    board, _ = with_short_names(Leaderboard.read(PUBLISHED / f"{name}.json"))
    page = (PUBLISHED / f"{name}.md").read_text("utf-8")
    assert f"{name}.md" in (PUBLISHED / "README.md").read_text("utf-8")
    assert all(one["device"] in page for one in board.environments)
    for cell in (cell for cell in board.cells if cell.status == "complete"):
        assert " / ".join(str(cell.metrics[m]) for m in board.tasks[cell.task].metrics) in page
        # Beside candidates, the page has `match` alone of the metrics of generated answers.
        omitted = () if cell.shape == "generation" else ("exact_match", "token_f1")
        assert all(str(score) in page for m, score in cell.metrics.items() if m not in omitted)
        assert all(warning.removeprefix("WARNING: ") in page for warning in cell.warnings)
        if cell.knowledge == "atomic2020":
            assert any("ATOMIC2020 is a partial copy" in warning for warning in cell.warnings)
