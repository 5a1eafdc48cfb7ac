"""A plugin that wraps another, which it gets by name."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness as api
import tiny
from harness._plugins.options import configure, parse_assignments
from harness._plugins.registry import Registry


@dataclass(frozen=True)
class Reversed(api.Retriever):
    first: api.Retriever = api.by_name("bm25:k=3")
    sign: int = -1

    def index(self, entries, cache):
        search = self.first.index(entries, cache)
        return lambda queries: (
            [hit._replace(score=self.sign * hit.score) for hit in hits] for hits in search(queries)
        )


@dataclass(frozen=True)
class Same(api.RetrievingInjector):
    inner: api.Injector = api.by_name("ok")

    def wrap(self, backbone, context):
        return self.inner.wrap(backbone, context)


@pytest.fixture
def registry(plugins):
    plugins["mine"] = SimpleNamespace(
        harness_retrievers=api.hookimpl(lambda: {"reversed": Reversed}),
        harness_injectors=api.hookimpl(lambda: {"same": Same}),
    )
    return Registry.discover()


@pytest.mark.parametrize(
    ("spec", "assignments", "label", "inner"),
    [
        ("reversed", [], "reversed", "bm25:k=3"),
        ("reversed:first=bm25:first.k=3", [], "reversed", "bm25:k=3"),
        ("reversed:first.k=7", [], "reversed:first.k=7", "bm25:k=7"),
        ("reversed", ["reversed.first.b=0.5"], "reversed:first.b=0.5", "bm25:k=3:b=0.5"),
        ("reversed:first=window", [], "reversed:first=window", "window"),
        ("reversed:first=window:first.size=2", [], None, "window:size=2"),
    ],
)
def test_the_user_chooses_the_wrapped_plugin_and_its_options(
    registry, spec, assignments, label, inner
):
    configured = configure(registry.retrievers, spec, parse_assignments(assignments))
    alone = configure(registry.retrievers, inner, {})
    assert (configured.label, configured.plugin.first) == (label or spec, alone.plugin)
    assert configured.identity["options"]["first"] == alone.identity


def test_a_wrapper_that_changes_nothing_gives_the_same_predictions(registry, compare):
    rows = "--injectors ok,same --retrievers bm25:k=3,reversed:sign=1,reversed --task toy-score"
    outcome = compare(rows, "--set", "ok.max_knowledge=2", "--set", "same.max_knowledge=2")
    assert outcome.status == 0, outcome.err
    found = {(c["injector"], c["method"].split(" + ")[-1]): c for c in tiny.cells().values()}
    plain = found["ok", "bm25:k=3"]["predictions"]
    assert found["same", "reversed:sign=1"]["predictions"] == plain
    assert found["ok", "reversed"]["predictions"] != plain


def test_a_kept_model_holds_what_it_wraps(registry, compare, harness):
    Path("lines.txt").write_text("the cat feels good\nthe owl feels bad")
    same = "same:inner=expbert:inner.explanations=lines.txt"
    compare(f"--injectors {same} --retrievers reversed:first.k=5 --task toy-score --keep-models")
    Path("lines.txt").unlink()
    [cell] = (cell for cell in tiny.cells().values() if cell["injector"] == "same")
    outcome = harness("predict --split dev --json --device cpu", cell["runs"][0])
    assert [item["prediction"] for item in outcome.json] == cell["predictions"][0]
    assert "has changed" not in outcome.err
    [manifest] = Path("results/models").glob("*same*/run.json")
    assert json.loads(manifest.read_bytes())["retriever"]["options"]["first.k"] == "5"


def test_a_wrapper_passes_the_checks(registry, harness):
    assert harness("plugins check reversed:sign=1").status == 0


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("reversed:first=bm52", "Did you mean 'bm25'"),
        ("reversed:first.kk=1", "Unknown option of bm25 'kk'"),
        ("reversed:first.k=-1", "bm25.k=-1 is not valid"),
    ],
)
def test_a_mistake_in_the_wrapped_plugin_is_named(registry, compare, spec, message):
    outcome = compare("--injectors ok --retrievers", spec)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_a_plugin_that_wraps_itself_is_refused(plugins, compare):
    plugins["mine"] = SimpleNamespace(harness_retrievers=api.hookimpl(lambda: {"bm25": Circle}))
    outcome = compare("--injectors ok --retrievers bm25")
    assert (outcome.status, "wraps itself" in outcome.err) == (2, True)


@dataclass(frozen=True)
class Circle(api.Retriever):
    first: api.Retriever = api.by_name("bm25")
