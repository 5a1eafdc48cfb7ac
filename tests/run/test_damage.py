"""A stored file that is not what was written is made again, or is called damaged."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

import tiny
from harness import HarnessError, Leaderboard
from harness._run.trainer import Trainer
from launching import predictions

LINE = "--injectors ok,continue --task toy-score"


def zero_a_block(path):
    content = path.read_bytes()
    start = len(content) * 3 // 4
    path.write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    assert path.read_bytes() != content
    assert path.stat().st_size == len(content)


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def run_file(row):
    return Path("results/runs", f"{tiny.cells()[row]['runs'][0]}.json")


def as_format_1(run):
    run["format"] = 1
    del run["checksum"], run["caveats"]


RUN_EDITS = {
    "a missing prediction": lambda run: run["predictions"].pop(),
    "a prediction that is text": lambda run: run["predictions"].__setitem__(0, "x"),
    "no cost": lambda run: run["cost"].clear(),
    "no counts": lambda run: run["matched"].clear(),
    "another seed": lambda run: run.update(seed=5),
}


@pytest.mark.parametrize("version", [1, 2])
def test_an_edited_or_misplaced_run_is_trained_again(compare, trained, version):
    compare("--injectors ok --task toy-score")
    before, file, other = predictions(), run_file("ok + window"), run_file("none")

    def is_redone():
        trained.clear()
        outcome = compare("--injectors ok --task toy-score")
        assert (outcome.status, predictions()) == (0, before)
        return "is damaged" in outcome.err and trained == ["ok + window, Toy, seed 0"]

    edit(other, as_format_1 if version == 1 else dict)
    shutil.copyfile(other, file)
    assert is_redone()
    for name, change in RUN_EDITS.items():
        edit(file, as_format_1 if version == 1 else dict)
        edit(file, change)
        assert is_redone(), name
    if version == 2:
        edit(file, lambda run: run["predictions"].reverse())
        assert is_redone()


@pytest.mark.parametrize("pattern", ["stages/*.safetensors", "retrieval/*/*.safetensors"])
def test_a_block_of_zeros_in_the_cache_changes_no_score(compare, pattern):
    compare(f"{LINE} --out whole")
    for path in Path("cache").glob(pattern):
        zero_a_block(path)
    outcome = compare(LINE)
    assert (outcome.status, "is damaged" in outcome.err) == (0, True)
    assert predictions() == predictions("whole")


def test_cached_files_under_each_others_names_change_no_score(compare):
    line = "--injectors ok,continue,continue:learning_rate=0.01 --task toy-score"
    compare(f"{line} --out whole")
    for pattern in ("stages/*.safetensors", "retrieval/*/*.safetensors"):
        shutil.copyfile(*Path("cache").glob(pattern))
    assert compare(line).err.count("is damaged") == 2
    assert predictions() == predictions("whole")


def test_an_edited_index_is_built_again(compare):
    compare(f"{LINE} --out whole")
    [index] = Path("cache").glob("retrieval/*/index/lemmas.json")
    index.write_text(index.read_text().replace("help", "hemp"))
    for hits in Path("cache").glob("retrieval/*/*.safetensors"):
        hits.unlink()
    assert "is damaged" in compare(LINE).err
    assert predictions() == predictions("whole")


def test_a_checkpoint_with_a_block_of_zeros_is_not_resumed(compare, monkeypatch):
    line, backward, steps = "--injectors none --task toy-score", Trainer.backward, iter(range(2))

    def interrupting(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return backward(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "backward", interrupting)
        compare(f"{line} --checkpoint-seconds 0")
    zero_a_block(*Path("results/runs").glob("*.checkpoint"))
    assert "is damaged, so its training starts again" in compare(line).err


def test_kept_weights_follow_the_umask_and_are_checked(compare, harness):
    earlier = os.umask(0o027)
    try:
        compare("--injectors continue --keep-models")
    finally:
        os.umask(earlier)
    weights = [*Path().glob("**/*.safetensors")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in weights} == {0o640}
    [kept] = Path("results/models").glob("toy-none*")
    zero_a_block(kept / "trained.safetensors")
    outcome = harness("predict --split dev", kept)
    assert (outcome.status, "are damaged" in outcome.err) == (2, True)


def test_damaged_texts_are_never_shown_and_are_written_again(compare, harness, trained):
    line, report = "--injectors concat", "report results --format predictions"
    compare(line)
    whole, files = harness(report).out, [*Path("results/texts").iterdir()]
    examples = next(file for file in files if '"texts"' in file.read_text())
    with_facts = next(file for file in files if json.loads(file.read_text()).get("descriptions"))
    [baseline] = set(files) - {examples, with_facts}
    trained.clear()

    def as_format_1(stored):
        stored["format"] = 1
        del stored["checksum"]

    for damage in (
        lambda: edit(examples, lambda stored: stored["texts"].reverse()),
        lambda: edit(with_facts, lambda stored: stored["descriptions"].reverse()),
        lambda: edit(with_facts, lambda stored: stored.pop("checksum")),
        lambda: shutil.copyfile(with_facts, baseline),
        lambda: zero_a_block(examples),
        lambda: edit(examples, lambda stored: (as_format_1(stored), stored["texts"].pop())),
        lambda: edit(with_facts, lambda s: (as_format_1(s), s["descriptions"].pop())),
        lambda: edit(Path("results/examples.json"), lambda stored: stored["changes"].clear()),
    ):
        damage()
        outcome = harness(report)
        assert (outcome.status, outcome.out, "is damaged (" in outcome.err) == (2, "", True)
        assert (compare(line).status, harness(report).out, trained) == (0, whole, [])

    for file in (*files, Path("results/examples.json")):
        edit(file, as_format_1)
    assert harness(report).out == whole
    edit(examples, lambda stored: stored["texts"].reverse())
    assert (compare(line).status, harness(report).out) == (0, whole)


BOARD_EDITS = {
    "lacks predictions": lambda cell: cell["predictions"][0].pop(),
    "lacks its training time": lambda cell: cell["cost"].clear(),
    "accuracy does not follow": lambda cell: cell["metrics"]["accuracy"].update(sd=0.001),
    "on hard does not follow": lambda cell: cell["groups"]["hard"]["accuracy"].update(mean=0.987),
    "scores of a group": lambda cell: cell["groups"].clear(),
    "stage lacks": lambda cell: cell["stages"].append({}),
    "its grid lacks": lambda cell: cell["selection"].update(grid=[{}]),
    "loss curve": lambda cell: cell["losses"].pop("loss"),
}


def test_an_edited_leaderboard_is_refused_by_report_gate_and_python(compare, harness):
    compare("--injectors ok --task toy-choice --seeds 2")
    for message, change in BOARD_EDITS.items():
        file = Path(shutil.copyfile("results/leaderboard.json", "edited.json"))
        edit(file, lambda board, change=change: change(board["cells"][1]))
        report = harness("report edited.json --appendix")
        assert (report.status, message in report.err) == (2, True), report.err
        for pair in ("results edited.json", "edited.json results"):
            gate = harness(f"gate {pair} --max-time-growth 1")
            assert (gate.status, message in " ".join(gate.out.split())) == (1, True)
        for use in (Leaderboard.render, Leaderboard.merge, Leaderboard.records):
            with pytest.raises(HarnessError, match=message):
                use(Leaderboard.read(file))
