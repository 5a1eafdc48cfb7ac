"""Fetching, against a server on loopback and a Hub data set in a local folder."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness_knowledge
from harness import Download
from harness._data.locate import fetch_file, fetch_hub
from harness._storage import cache_dir
from harness_tasks import glue

ROW = "PersonX naps\txWant\tto rest {}\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves an archive shaped like ATOMIC2020's, and `point` sends the source to it."""
    monkeypatch.setattr("harness._data.locate.fetch_file", fetch_file)
    archive, requests = tmp_path / "served" / "atomic.zip", []
    archive.parent.mkdir()
    with zipfile.ZipFile(archive, "w") as file:
        for split in ("train", "dev", "test"):
            file.writestr(f"atomic2020_data-feb2021/{split}.tsv", ROW.format(split))
            file.writestr(f"__MACOSX/atomic2020_data-feb2021/._{split}.tsv", "junk")
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    def point(*names):
        source = harness_knowledge.ATOMIC2020
        urls = tuple(f"http://127.0.0.1:{http.server_port}/{name}" for name in names)
        files = replace(source.data.origins[0], download=Download("atomic.zip", urls, checksum))
        data = replace(source.data, origins=(files,))
        monkeypatch.setattr(harness_knowledge, "ATOMIC2020", replace(source, data=data))

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=archive.parent)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(point=point, archive=archive, requests=requests)
        http.shutdown()


def test_an_archive_is_fetched_once_from_the_first_address_that_has_it(harness, server):
    server.point("gone.zip", "atomic.zip")
    assert harness("data show atomic2020").status == 2
    assert server.requests == []
    assert harness("data fetch atomic2020 --json").json["entries"] == 3
    assert harness("data fetch atomic2020 --json").json["entries"] == 3
    assert server.requests == ["/gone.zip", "/atomic.zip"]


def test_a_download_that_fails_its_checksum_leaves_nothing(harness, server):
    server.point("atomic.zip")
    server.archive.write_bytes(server.archive.read_bytes()[:-20])
    outcome = harness("data fetch atomic2020")
    assert outcome.status == 2
    for expected in ("SHA256", "127.0.0.1", str(cache_dir()), "github.com/allenai"):
        assert expected in outcome.err
    assert list((cache_dir() / "data/atomic2020").iterdir()) == []


def test_the_data_directory_comes_before_the_cache(harness, server, monkeypatch):
    server.point("atomic.zip")
    harness("data fetch atomic2020")
    Path("mine/atomic2020").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        Path(f"mine/atomic2020/{split}.tsv").write_text(ROW.format("always"))
    monkeypatch.setenv("HARNESS_DATA", "mine")
    assert harness("data show atomic2020 --json").json["entries"] == 1


def test_a_hub_data_set_comes_through_datasets_and_then_from_the_cache(
    harness, monkeypatch, tmp_path
):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr("harness._data.locate.fetch_hub", fetch_hub)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    # `datasets` takes a folder of that name for the Hub's repository.
    repository = Path("nyu-mll/glue")
    (repository / "wnli").mkdir(parents=True)
    card = "---\nconfigs:\n- config_name: wnli\n  data_files:\n"
    for split, labels in (("train", [1, 1, 0]), ("validation", [0])):
        card += f"  - split: {split}\n    path: wnli/{split}-*\n"
        rows = [{"sentence1": "a", "sentence2": "b", "label": n, "idx": 0} for n in labels]
        names = datasets.ClassLabel(names=["not_entailment", "entailment"])
        data = datasets.Dataset.from_list(rows).cast_column("label", names)
        data.to_parquet(repository / "wnli" / f"{split}-00000-of-00001.parquet")
    (repository / "README.md").write_text(card + "---\n")

    fetched = harness("data fetch wnli --json").json
    assert fetched["splits"]["train"]["labels"] == {"not_entailment": 1, "entailment": 2}
    assert fetched["splits"]["dev"]["examples"] == 1

    outcome = harness("data fetch rte")
    assert outcome.status == 2
    assert "the Hub data set nyu-mll/glue" in outcome.err
    assert glue.TASKS["rte"].splits["train"].homepage in outcome.err

    repository.rename("gone")
    assert harness("data show wnli --json").json == fetched


def test_a_download_that_was_cut_short_in_the_cache_is_fetched_again(harness, server):
    server.point("atomic.zip")
    harness("data fetch atomic2020")
    next(cache_dir().glob("data/atomic2020/*/atomic*/dev.tsv")).write_text("")
    outcome = harness("data fetch atomic2020 --json")
    assert (outcome.json["entries"], "is damaged" in outcome.err) == (3, True)
    assert server.requests == ["/atomic.zip"] * 2
