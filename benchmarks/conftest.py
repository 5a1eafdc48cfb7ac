import os
from pathlib import Path
from unittest import mock

import pytest
from tabulate import tabulate

from harness import Model
from harness._plan.device import choose_device
from harness._plan.inputs import Inputs
from harness._plugins.options import configure
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.retrieval import Retrieval

FIGURES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--model", default="google-bert/bert-base-uncased", help="A Hub id or folder.")
    parser.addoption("--device", default="auto", help="auto, cpu or cuda.")
    parser.addoption(
        "--steps",
        type=int,
        help="Timed steps, tripled beside Trainer. By default 4, or 30 on a GPU.",
    )


def pytest_terminal_summary(terminalreporter, config):
    for title, rows in config.stash.get(FIGURES, {}).items():
        terminalreporter.section(title)
        terminalreporter.line(tabulate(rows, "keys", "github", disable_numparse=True))


@pytest.fixture
def show(request, benchmark):
    """Adds a row to a table of the summary, and to `--benchmark-json`."""

    def add(title, row):
        request.config.stash.setdefault(FIGURES, {}).setdefault(title, []).append(row)
        benchmark.extra_info.update(row)

    return add


@pytest.fixture(scope="session", autouse=True)
def data(tmp_path_factory):
    if not os.environ.get("HARNESS_DATA"):
        pytest.skip("set HARNESS_DATA to a folder with RTE, SST-2 and ATOMIC2020")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield Path(os.environ["HARNESS_DATA"]).resolve()


@pytest.fixture(autouse=True)
def environment():
    """`prepare_process` sets variables, which a later benchmark's peer would inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def inputs(data):
    return Inputs(Registry.discover(), data, Progress(), download=False)


@pytest.fixture(scope="session")
def window(inputs):
    return configure(inputs.registry.retrievers, "window", {})


@pytest.fixture(scope="session")
def retrieval(inputs, window):
    return Retrieval(window, inputs.knowledge("atomic2020"), Progress())


@pytest.fixture(scope="session")
def model(request):
    return Model(request.config.getoption("model")).folder


@pytest.fixture(scope="session")
def device(request):
    return choose_device(request.config.getoption("device"), "auto")


@pytest.fixture(scope="session")
def steps(request, device):
    return request.config.getoption("steps") or (30 if device.kind == "cuda" else 4)
