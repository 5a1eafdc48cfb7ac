"""Retrieval, and the commands that need no model."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import Entry
from harness._data.load import Loaded
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.retrieval import Retrieval
from harness_retrievers.bm25 import BM25

from isolation import Stepped

TITLE = "Retrieval and start-up"


def search_sst2(tick, window):
    """In a new process, so that no word's lemma is known beforehand."""
    inputs = Inputs(Registry.discover(), None, Progress(), download=False)
    retrieval = Retrieval(window, inputs.knowledge("atomic2020"), Progress())
    queries = [example.query for example in inputs.split("sst2", "train").items]
    tick()
    retrieval.search(["It loads the index and the lemmatiser."], "")
    tick()
    retrieval.search(queries, "")
    tick()


def bench_window(benchmark, show, inputs, window, retrieval):
    benchmark.group = "window"
    retrieval.search(["This puts the index in the cache."], "")
    with Stepped(search_sst2, window) as searching:
        started = time.perf_counter()
        searching.step()
        loading = time.perf_counter() - started
        benchmark.pedantic(searching.step)
    rate = len(inputs.split("sst2", "train").items) / benchmark.stats.stats.mean
    show(TITLE, {"Work": "window: loading its index", "Result": f"{loading:.2f} s"})
    show(TITLE, {"Work": "window: SST-2", "Result": f"{rate:,.0f} rows/s"})


def bench_bm25(benchmark, show, inputs, tmp_path):
    benchmark.group = "bm25"
    search = BM25().index(inputs.knowledge("atomic2020").items[:500_000], tmp_path)
    queries = [example.query for example in inputs.split("socialiqa", "train").items[:20_000]]
    benchmark.pedantic(lambda: list(search(queries)))
    work = "bm25: 20,000 SocialIQa queries on 500,000 facts of ATOMIC2020"
    show(TITLE, {"Work": work, "Result": f"{benchmark.stats.stats.mean:.0f} s"})


def bench_window_on_bare_sentences(benchmark, show, inputs, window):
    """Sentences have no keys, so a row matches every one with which it shares a word."""
    benchmark.group = "window"
    facts = inputs.knowledge("atomic2020")
    entries = [Entry(entry.text) for entry in facts.items[::10][:50_000]]
    retrieval = Retrieval(window, Loaded("sentences", entries, {}, len(entries), None), Progress())
    queries = [example.query for example in inputs.split("socialiqa", "train").items[:20_000]]

    def best():
        hits = retrieval.hits(queries, "SocialIQa", 32)
        return [hits.best(index, query, 0, 32) for index, query in enumerate(queries)]

    benchmark.pedantic(best)
    work = f"window: the best 32 of {len(entries):,} bare sentences for {len(queries):,} rows"
    show(TITLE, {"Work": work, "Result": f"{benchmark.stats.stats.mean:.1f} s"})


def bench_a_comparison_twice(benchmark, show, tmp_path, monkeypatch):
    benchmark.group = "start-up"
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    line = "compare --injectors ok,expbert,continue --task rte"
    command = [sys.executable, "-m", "harness", *line.split()]
    options = {"check": True, "capture_output": True, "cwd": tmp_path}
    started = time.perf_counter()
    subprocess.run(command, **options)
    show(TITLE, {"Work": f"harness {line}", "Result": f"{time.perf_counter() - started:.0f} s"})
    benchmark.pedantic(subprocess.run, (command,), options, rounds=5)
    show(TITLE, {"Work": "The same again", "Result": f"{benchmark.stats.stats.median:.2f} s"})


@pytest.mark.parametrize(
    "line", ["--help", "plugins list", "report leaderboards/published/probe-gate.json"]
)
def bench_command(benchmark, show, line):
    benchmark.group = "start-up"
    command = [sys.executable, "-m", "harness", *line.split()]
    options = {"check": True, "capture_output": True, "cwd": Path(__file__).parent.parent}
    benchmark.pedantic(subprocess.run, (command,), options, warmup_rounds=1, rounds=10)
    show(TITLE, {"Work": f"harness {line}", "Result": f"{benchmark.stats.stats.median:.2f} s"})
