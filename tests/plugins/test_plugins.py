import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiny
from harness import HarnessError, Injector, Shape, Task, hookimpl
from harness._plugins.options import configure
from harness._plugins.registry import Registry
from harness._plugins.source import Source, _collect


def offering(**injectors):
    return SimpleNamespace(harness_injectors=hookimpl(lambda: injectors))


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A stranger's distribution, installed by putting it on the path."""
    files = {
        "stranger-1.dist-info/METADATA": "Name: stranger\nVersion: 1\n",
        "stranger-1.dist-info/entry_points.txt": "[harness]\na = stranger\nb = no_such_module\n",
        "stranger/__init__.py": (
            "import harness\n"
            "@harness.hookimpl\n"
            "def harness_injectors():\n"
            "    return {'mine': 'stranger.mine:Mine', 'absent': 'stranger.absent:Absent'}\n"
        ),
        "stranger/mine.py": (
            "import harness\n"
            "class Mine(harness.Injector):\n"
            "    def wrap(self, backbone, context):\n"
            "        from .parts.helper import Encoder\n"
            "        return Encoder(backbone)\n"
        ),
        "stranger/parts/helper.py": "from harness.nn import Encoder\n",
        "stranger/unrelated.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "stranger"
    for name in [name for name in sys.modules if name.startswith("stranger")]:
        del sys.modules[name]


def test_a_strangers_injector_is_found_and_a_broken_neighbour_stops_nothing(package, compare):
    outcome = compare("--injectors mine --task toy-score")
    assert outcome.status == 0
    assert "the plugin no_such_module failed to import" in outcome.err
    cells = tiny.cells()
    assert cells["mine"]["predictions"] == cells["none"]["predictions"]
    assert "failed to import" in compare("--injectors absent").err


def test_the_source_digest_covers_helpers_and_nothing_else(package):
    mine = importlib.import_module("stranger.mine").Mine
    original = Source(mine).digest
    (package / "unrelated.py").write_text("x = 1")
    assert Source(mine).digest == original
    (package / "parts/helper.py").write_text("x = 1")
    assert Source(mine).digest != original


def test_a_built_in_injectors_source_is_its_own():
    from harness_injectors import ok

    files = {}
    _collect(ok.__name__, Path(ok.__file__), files)
    assert {"harness_injectors.ok.model", "harness_injectors.ok.integration"} <= set(files)
    assert all(name.startswith("harness_injectors.ok") for name in files)


def test_two_plugins_with_one_name_are_both_named():
    with pytest.raises(HarnessError, match="Both first and second offer the injector 'x'"):
        Registry({"first": offering(x=Injector), "second": offering(x=Injector)})


def test_a_misspelt_hook_is_an_error():
    with pytest.raises(HarnessError, match=r"typo.*harness_injector'.*harness_injectors"):
        Registry({"typo": SimpleNamespace(harness_injector=hookimpl(lambda: {}))})


@pytest.mark.parametrize("offer", [Injector(), dict])
def test_an_offer_of_the_wrong_kind_is_an_error(offer):
    with pytest.raises(HarnessError, match=r"must be a subclass of harness\.Injector"):
        Registry({"wrong": offering(x=offer)}).injectors["x"]


def test_options_without_the_decorator_are_an_error():
    class Undecorated(Injector):
        width: int = 3

    with pytest.raises(HarnessError, match="needs @dataclass"):
        configure(Registry({"mine": offering(x=Undecorated)}).injectors, "x", {})


def test_inline_options_win_over_set_and_set_over_the_preset():
    injectors, caps = Registry.discover().injectors, {"max_texts": 1, "max_knowledge": 8}
    assignments = {"continue": {"max_texts": "2"}}
    assert configure(injectors, "continue", {}, caps).plugin.max_texts == 1
    assert configure(injectors, "continue", assignments, caps).plugin.max_texts == 2
    assert (
        configure(injectors, "continue:max_texts=none", assignments, caps).plugin.max_texts is None
    )


@pytest.mark.parametrize(
    ("metrics", "labels", "message"),
    [
        (("pearson",), ("a", "b"), "Unknown classification metric 'pearson'"),
        (("accuracy",), (), "needs two labels or more"),
        (("f1",), ("a", "b", "c"), "needs two labels"),
    ],
)
def test_a_task_that_cannot_be_scored_is_refused(metrics, labels, message):
    with pytest.raises(HarnessError, match=message):
        Task(title="T", shape=Shape.CLASSIFICATION, metrics=metrics, labels=labels, splits={})


def test_the_listing_gives_origin_options_and_shapes(harness):
    listing = harness("plugins list --json").json
    [expbert] = (plugin for plugin in listing["injectors"] if plugin["name"] == "expbert")
    assert expbert["origin"] == "harness_injectors"
    assert expbert["options"]["max_knowledge"] == 48
    assert expbert["shapes"] == ["classification", "regression", "multiple-choice"]
    assert "max_knowledge=48" in harness("plugins list").out
