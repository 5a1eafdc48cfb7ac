"""The manual's code, run as a reader would."""

import re
from pathlib import Path

import tiny

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_example_plugins_train(compare, plugins, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for name, code in zip(("appending", "reviews"), blocks("plugins.md", "python"), strict=True):
        Path(f"{name}.py").write_text(code)
        plugins[name] = __import__(name)
    Path("data/reviews").mkdir(parents=True)
    for split in ("train", "dev"):
        Path(f"data/reviews/{split}.tsv").write_text("review\tmood\na cat\tgood\nthe fox\tbad\n")

    outcome = compare("--injectors append --task reviews,toy-score --knowledge toy --data-dir data")
    assert outcome.status == 0, outcome.err
    none, append = (tiny.cells()[row, "toy-score"] for row in ("none", "append + window"))
    assert none["predictions"] != append["predictions"]


def test_the_example_config_passes_a_dry_run(harness):
    [config] = blocks("comparing.md", "toml")
    Path("example.toml").write_text(config)
    outcome = harness("compare --config example.toml --dry-run")
    assert outcome.status == 0, outcome.err
    assert "rte dev (classification): 10 epochs" in outcome.out
    assert "trained on winogrande-l" in outcome.out
