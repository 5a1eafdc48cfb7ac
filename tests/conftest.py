import gc
import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import tiny
from harness._cli.app import main
from harness._plugins.registry import Registry

# The models are small, and two threads that share a busy core are many times slower than one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# For the processes that tests start, which `isolated` cannot patch.
os.environ["HF_DATASETS_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("HARNESS_DATA") and Path(os.environ["HARNESS_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own cache and working folder, and downloads no data set."""
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("HARNESS_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    for name in ("fetch_hub", "fetch_file"):
        monkeypatch.setattr(f"harness._data.locate.{name}", _offline)


@pytest.fixture(autouse=True)
def quick_collections():
    """Every training collects garbage, and would spend half its time on the libraries' objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def general_text(isolated, tmp_path):
    """Two synthetic articles in place of WikiText-2, in the cache so that workers find them too."""
    folder = tmp_path / "cache" / "data" / "wikitext-2"
    folder.mkdir(parents=True)
    lines = [
        "= A =",
        "the good bird is a frog . " * 20,
        "= B =",
        "a calm goat is the horse , " * 20,
    ]
    (folder / "wiki.test.raw").write_text("\n".join(lines))
    return folder


@pytest.fixture(autouse=True)
def tiny_validation(monkeypatch):
    """Lets a toy task's few examples choose an epoch or settings. test_leaks.py turns this off."""
    monkeypatch.setattr("harness._data.splits._LEAST", 1)
    monkeypatch.setattr("harness._data.splits._WANTED", 1)


def _offline(*_):
    from harness import HarnessError

    raise HarnessError("the network: tests stay off it")


@pytest.fixture
def real_data():
    if not (REAL_DATA and REAL_DATA.is_dir()):
        pytest.skip("set HARNESS_DATA to a folder of the real data sets")
    return REAL_DATA


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with a small random model, for each family."""
    root = tmp_path_factory.mktemp("models")
    return {family: tiny.save_model(family, root / f"tiny-{family}") for family in tiny.FAMILIES}


@pytest.fixture(scope="session")
def stock_models(tmp_path_factory):
    """Gives the folder of a small random model of any architecture that tiny.py lists."""
    root = tmp_path_factory.mktemp("stock")
    return cache(lambda kind: tiny.save_stock(kind, root / f"tiny-{kind}"))


@pytest.fixture(params=tiny.FAMILIES)
def model(request, models):
    return models[request.param]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def plugins(monkeypatch):
    """Plugins to register beside the installed ones. A test may add to them."""
    extra = {"tiny": tiny}
    discover = Registry.discover
    monkeypatch.setattr(Registry, "discover", lambda files=(): discover(extra, files))
    return extra


@pytest.fixture
def harness(capsys, plugins):
    """Runs a command line in this process."""

    def run(line, *more):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def compare(harness, models):
    """`harness compare` on a small random BERT, with whichever defaults the line leaves out."""

    def run(line, *more):
        defaults = {
            "--model": models["bert"],
            "--task": "toy",
            "--seeds": 1,
            "--device": "cpu",
            "--precision": "fp32",
            "--format": "full",
        }
        given = [*line.split(), *more]
        rest = [part for pair in defaults.items() if pair[0] not in given for part in pair]
        return harness("compare", *given, *rest)

    return run


@pytest.fixture
def trained(monkeypatch):
    """The title of each training that has started."""
    from harness._run.trainer import Trainer

    titles, train = [], Trainer.train

    def spy(self, model, items, schedule, seed, title, **more):
        titles.append(title.split("] ")[-1])
        return train(self, model, items, schedule, seed, title, **more)

    monkeypatch.setattr(Trainer, "train", spy)
    return titles
