"""The manual's code, run as a reader would."""

import re
from pathlib import Path

import tiny
from manual import DOCS, blocks


def test_the_example_task_trains(compare):
    code = blocks("plugins.md", "python")[-1]
    Path("reviews.py").write_text(code)
    Path("data/reviews").mkdir(parents=True)
    for split, a in (("train", "a"), ("dev", "the")):
        Path(f"data/reviews/{split}.tsv").write_text(f"review\tmood\n{a} cat\tgood\n{a} fox\tbad\n")
    outcome = compare("--injectors none --task reviews --data-dir data --plugin reviews.py")
    assert (outcome.status, tiny.cells()["none"]["examples"]) == (0, 2), outcome.err


def test_the_tutorial_is_the_example_package():
    """`tox -e example` installs that package, checks it and compares it."""
    example = DOCS.parent / "examples/maxpool"
    shown = re.findall(
        r"`(\S+)`:\n\n```\w+\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL
    )
    files = [example / "pyproject.toml", *example.glob("*/*.py")]
    assert dict(shown) == {file.relative_to(example).as_posix(): file.read_text() for file in files}


def test_the_tutorials_auxiliary_loss_is_the_example_file():
    """test_extension_points.py checks and trains that file."""
    shown = blocks("tutorial.md", "python")[-1]
    assert shown == (DOCS.parent / "examples/distill/distill.py").read_text()


def test_the_python_example_runs(plugins, models):
    [code] = blocks("comparing.md", "python")
    names = {}
    exec(code.replace('task="probe"', f'task="toy", model="{models["bert"]}"'), names)
    assert set(names["frame"]["injector"]) == {"none", "ok", "expbert"}


def test_every_link_leads_to_a_file_and_a_heading():
    published = (DOCS.parent / "leaderboards/published").glob("*.md")
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md"), *published):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall("(?m)^#+ (.*)", target.read_text().lower())
                anchors = {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}
                assert anchor in anchors, (page.name, file, anchor)


def test_the_example_config_passes_a_dry_run(harness):
    [config] = blocks("comparing.md", "toml")
    Path("example.toml").write_text(config)
    outcome = harness("compare --config example.toml --dry-run")
    assert outcome.status == 0, outcome.err
    assert "rte dev (classification): 10 epochs" in outcome.out
    assert "trained on winogrande-l" in outcome.out


def test_the_example_task_file_is_read_as_the_page_says(harness):
    Path("reviews").mkdir()
    Path("reviews/train.csv").write_text("id,review,mood\n1,a,good\n2,b,bad\n3,c,bad\n")
    Path("reviews/task.toml").write_text(*blocks("own-data.md", "toml"))
    reading, _ = blocks("own-data.md", "text")
    assert reading.strip().removeprefix("reviews") in harness("data show ./reviews").out
