"""Retrieval, and the commands that need no model."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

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


@pytest.mark.parametrize(
    "line", ["--help", "plugins list", "report leaderboards/published/probe-gate.json"]
)
def bench_command(benchmark, show, line):
    benchmark.group = "start-up"
    command = [sys.executable, "-m", "harness", *line.split()]
    options = {"check": True, "capture_output": True, "cwd": Path(__file__).parent.parent}
    benchmark.pedantic(subprocess.run, (command,), options, warmup_rounds=1, rounds=10)
    show(TITLE, {"Work": f"harness {line}", "Result": f"{benchmark.stats.stats.median:.2f} s"})
