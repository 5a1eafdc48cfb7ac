from pathlib import Path

import pytest

import tiny
from harness._plan.request import make_request

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))


def test_a_flag_wins_over_the_file_and_a_tasks_settings_over_the_rest_of_it(compare):
    Path("c.toml").write_text(
        'injectors = "ok"\nepochs = 2\nbatch-size = 4\nlr = 0.5\nout = "mine"\n'
        '[set]\nok.site = "cls"\n"ok.max_knowledge" = 3\n'
        "[settings]\ntoy-score = { epochs = 0, lr = 0.25 }\n"
    )
    assert (
        compare("--config c.toml --task toy,toy-score --lr 0.001 --set ok.max_knowledge=2").status
        == 0
    )
    cells = tiny.cells("mine")
    for task, epochs in (("toy", 2), ("toy-score", 0)):
        settings = cells["ok:max_knowledge=2:site=cls + window", task]["settings"]
        assert (settings["epochs"], settings["batch_size"], settings["learning_rate"]) == (
            epochs,
            4,
            0.001,
        )


def test_a_flag_of_zero_counts_as_given():
    Path("c.toml").write_text('injectors = ["ok"]\nepochs = 2\nkeep_models = true')
    request = make_request({"epochs": 0, "keep_models": None}, Path("c.toml"))
    assert (request.epochs, request.keep_models) == (0, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "Did you mean 'epochs'?"),
        ("epochs = ", "as TOML"),
        ("seeds = true", "seeds = True is not valid"),
        ("lr = [1e-5, true]", "is not valid"),
        ("lr = []", "needs one value or more"),
        ("settings.toy.epochs = [1, 2]", "whole number"),
        ("seeds = 0", "must be 1 or more"),
        ("settings.toy.epocs = 1", "Did you mean 'epochs'?"),
        ("settings.toy.epochs = 1.5", "whole number"),
        ("settings.toy.batch_size = 0", "must be 1 or more"),
        ("settings.rtee.epochs = 1", "Did you mean 'rte'?"),
        ('train_on = { close = "wscr" }', "is not valid"),
    ],
)
def test_a_mistake_in_the_file_is_named(harness, content, message):
    Path("c.toml").write_text(content)
    outcome = harness("compare --injectors ok --config c.toml")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_epochs_follow_the_task_that_is_trained_on(harness):
    plan = harness("compare --dry-run --config", CONFIGS[1]).out
    assert "winogrande dev (cloze, trained on wscr): 30 epochs, learning rate 5e-06" in plan
    assert "winogrande dev (multiple-choice): 3 epochs, learning rate 5e-06" in plan


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("ok-table1", 40),
        ("ok-table2", 40),
        ("ok-table3", 40),
        ("ok-table4", 1440),
        ("ok-table5", 2915),
        ("stagewise-table2", 75),
    ],
)
def test_each_shipped_config_passes_a_dry_run(harness, name, runs):
    [config] = (path for path in CONFIGS if path.stem == name)
    outcome = harness("compare --dry-run --config", config)
    assert outcome.status == 0, outcome.err
    assert f"Runs     {runs} " in outcome.out
    assert len(CONFIGS) == 6
