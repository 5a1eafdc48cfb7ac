"""No fault may lose a finished run, or pass off a wrong result."""

import errno
import os
import signal
from pathlib import Path

import pytest

import tiny
from harness._results.store import ResultStore
from launching import finish, launch, predictions, started, wait_until

LINE = "--injectors ok,continue --task toy-score"


@pytest.mark.parametrize("writes", [2, 4, 7, 9, 11])
def test_a_disk_that_fills_loses_nothing_and_the_command_then_completes(
    compare, monkeypatch, writes
):
    fsync, left = os.fsync, iter(range(writes))

    def filling(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        outcome = compare(LINE)
    assert (outcome.status, "No space left on device" in outcome.err) == (2, True)
    assert {path.name for path in Path().rglob(".*.*")} <= {".checksums.json"}
    kept = {path: path.read_bytes() for path in Path("results/runs").glob("*.json")}

    assert compare(LINE).status == 0
    assert {path: path.read_bytes() for path in kept} == kept
    monkeypatch.setenv("HARNESS_CACHE", "other")
    compare(f"{LINE} --out whole")
    assert predictions() == predictions("whole")


def test_a_result_that_cannot_be_written_keeps_its_checkpoint(compare, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(ResultStore, "save", full)
        assert compare("--injectors none --checkpoint-seconds 0").status == 1
    assert "Resuming after step 3" in compare("--injectors none").err
    assert not list(Path().rglob("*.checkpoint"))


@pytest.mark.parametrize("file", ["*.checkpoint", "stages/*.safetensors"])
def test_a_kill_in_the_middle_of_a_write_leaves_nothing_behind_in_the_end(
    compare, models, monkeypatch, file
):
    line = "--injectors continue --seeds 1 --checkpoint-seconds 0"
    Path("torn").write_text(file)
    assert finish(launch(models, line))[0] == -signal.SIGKILL
    assert list(Path().rglob(".half"))

    monkeypatch.setenv("HARNESS_CACHE", "cache-results")
    assert compare(f"{line} --task toy-score").status == 0
    assert not list(Path().rglob(".half"))
    monkeypatch.setenv("HARNESS_CACHE", "other")
    compare(f"{line} --task toy-score --out whole")
    assert predictions() == predictions("whole")


def test_two_commands_share_a_folder_and_a_cache_and_train_each_run_once(models):
    commands = [launch(models, "--injectors ok,continue --seeds 2") for _ in range(2)]
    outcomes = [finish(command) for command in commands]
    assert [status for status, _ in outcomes] == [0, 0]
    assert len(started()) == len({run for run, *_ in started()}) == 6
    assert sum(err.count(f"pretraining, seed {n}: done") for _, err in outcomes for n in "01") == 2
    assert {cell["status"] for cell in tiny.cells().values()} == {"complete"}


def test_ctrl_c_stops_the_workers_and_keeps_what_is_done(models):
    Path("hold").touch()
    command = launch(models, "--injectors none --seeds 2 --workers 1")
    wait_until(lambda: len(started()) == 2)
    for process in (int(started()[1][2]), command.pid):  # A terminal signals them all.
        os.kill(process, signal.SIGINT)
    status, err = finish(command)
    assert (status, "Traceback" in err) == (130, False)
    assert (tiny.cells()["none"]["status"], tiny.cells()["none"]["seeds"]) == ("incomplete", [0])


def test_an_empty_knowledge_base_is_refused_before_training(compare, trained):
    Path("facts.csv").write_text("head,relation,tail\nPersonX naps,xWant,none\n")
    outcome = compare("--injectors ok --knowledge facts.csv")
    assert (outcome.status, trained, "facts.csv is empty" in outcome.err) == (2, [], True)


def test_a_run_from_a_newer_release_is_refused_and_left_as_it_is(compare):
    compare("--injectors none")
    [file] = Path("results/runs").glob("*.json")
    file.write_text(newer := file.read_text().replace('"format": 3', '"format": 4'))
    outcome = compare("--injectors none")
    assert (outcome.status, "from a newer" in outcome.err, file.read_text()) == (2, True, newer)


def test_the_cache_is_shown_and_cleared_and_results_stay(compare, harness, trained):
    compare(LINE)
    Path("cache/mine.txt").touch()
    sizes = harness("cache --json").json["bytes"]
    assert [kind for kind, size in sizes.items() if size] == ["retrieval", "stages"]
    assert harness("cache clear stages").status == 0
    assert harness("cache show --json").json["bytes"] == sizes | {"stages": 0}
    assert "Did you mean 'stages'?" in harness("cache clear stage").err
    assert harness("cache clear").status == 0
    assert list(Path("cache").iterdir()) == [Path("cache/mine.txt")]
    trained.clear()
    assert (compare(LINE).status, trained) == (0, [])

    Path("cache/data/rte").mkdir(parents=True)
    Path("cache/data/rte/train.tsv").write_text("The user's own copy.")
    assert "was not made by the harness" in harness("cache clear").err
    assert Path("cache/data/rte/train.tsv").is_file()
