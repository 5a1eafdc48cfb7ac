"""Plugins as people first have them: in a notebook, in a new package, and with a folder."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pytest

import harness as api
import tiny

CELL = """
from dataclasses import dataclass
import harness

EPOCHS = 1

@dataclass(frozen=True)
class Mine(harness.Injector):
    shapes = frozenset(harness.Shape)
    word: str = "cat"

    def stages(self, context):
        texts = [f"the {self.word} {n}" for n in range(9)]
        settings = {"epochs": EPOCHS, "learning_rate": 1e-3, "batch_size": 8, "max_length": 32}
        return [harness.MaskedLM(texts=texts, **settings)]
"""


@pytest.fixture
def run(models, plugins):
    def compare(injectors, **more):
        options = {"model": models["bert"], "seeds": 1, "device": "cpu", "precision": "fp32"}
        return api.compare(injectors, "toy", **options | more)

    return compare


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell in a `__main__` that has no file."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))

    def execute(text):
        exec(compile(text, "<cell>", "exec"), vars(main))
        return main.Mine

    return execute


def test_a_class_and_an_instance_are_rows_and_an_edit_redoes_only_theirs(run, notebook, trained):
    mine = notebook(CELL)
    board = run([mine, mine(word="dog")])
    assert [(cell.method, cell.status) for cell in board.cells] == [
        *(("none", "complete"), ("Mine", "complete"), ("Mine:word=dog", "complete"))
    ]
    trained.clear()
    run(notebook(CELL))
    assert trained == []
    run(notebook(CELL + "\n    def unused(self): return 1"))
    assert [title.partition(",")[0] for title in trained] == ["Mine"]


def test_values_and_local_modules_that_it_uses_are_in_its_fingerprint(notebook):
    from harness._plugins.source import Source

    uses = CELL + "\n    def size(self):\n        import sizes\n        return sizes.SIZE"
    digests = []
    for text, size in ((uses, 1), (uses, 1), (uses, 2), (uses.replace("= 1", "= 2"), 2)):
        Path("sizes.py").write_text(f"SIZE = {size}")
        digests.append(Source(notebook(text)).digest)
    assert (digests[0] == digests[1], len(set(digests))) == (True, 3)


def test_a_module_of_layers_in_the_notebook_is_in_its_fingerprint(notebook):
    from harness._plugins.source import Source

    layers = """
    def wrap(self, backbone, context):
        return Scaled(backbone)

import torch
from harness.nn import Encoder
SCALE = torch.tensor([2.0])

class Scaled(Encoder):
    def __init__(self, backbone):
        super().__init__(backbone)

    def forward(self, batch):
        return SCALE * self.backbone(batch.rows)
"""
    texts = (layers, f"\n\n{layers}", layers.replace("2.0", "3.0"), layers.replace("* s", "+ s"))
    digests = [Source(notebook(CELL + text)).digest for text in texts]
    assert (digests[0] == digests[1], len(set(digests))) == (True, 3)


def test_an_instance_keeps_its_own_value_where_the_preset_has_another(run, notebook):
    mine = notebook(CELL.replace('word: str = "cat"', 'word: str = "cat"\n    max_texts: int = 7'))
    assert run(mine()).cells[1].options == {"word": "cat", "max_texts": 7}


def test_what_cannot_be_passed_is_refused(run, notebook):
    mine = notebook(CELL)
    with pytest.raises(api.HarnessError, match="runs in this process alone"):
        run(mine, workers=2)
    with pytest.raises(api.HarnessError, match="cannot be written as a row's name"):
        run(mine(word="a, b"))


@pytest.mark.parametrize("given", ["fresh/fresh_injector/__init__.py", "fresh/fresh_injector"])
def test_a_new_package_works_before_it_is_installed(harness, compare, monkeypatch, given):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert harness("plugins new injector fresh").status == 0
    try:
        outcome = compare(f"--injectors fresh --plugin {given} --workers 0")
    finally:
        for name in ("fresh_injector", "fresh_injector.model"):
            sys.modules.pop(name, None)
    assert outcome.status == 0, outcome.err


@dataclass(frozen=True)
class Corpus(api.Injector):
    shapes = frozenset(api.Shape)
    folder: Path = Path("absent")


def test_a_folder_as_an_option_counts_by_its_content_and_is_kept(compare, harness, plugins):
    offer = api.hookimpl(lambda: {"corpus": Corpus})
    plugins["corpus"] = type("Plugin", (), {"harness_injectors": staticmethod(offer)})
    assert "absent cannot be read" in compare("--injectors corpus").err
    Path("texts/more").mkdir(parents=True)
    runs = []
    for name, text in (("more/a.txt", "one"), (".hidden", "two"), ("more/a.txt", "three")):
        Path("texts", name).write_text(text)
        assert compare("--injectors corpus:folder=texts --keep-models").status == 0
        runs += tiny.cells()["corpus:folder=texts"]["runs"]
    assert runs[0] == runs[1] != runs[2]
    shutil.rmtree("texts")
    outcome = harness(f"predict {runs[2]} --split dev --device cpu")
    assert (outcome.status, outcome.err) == (0, "")
