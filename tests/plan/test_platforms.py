"""Hardware and systems that are not here, with their answers mocked."""

import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from harness import Entry, HarnessError, Retriever, hookimpl
from harness._contracts.knowledge import RETRIEVAL_DEVICE
from harness._plan.device import choose_device
from harness_knowledge.atomic import ATOMIC2020
from harness_retrievers import dense
from harness_tasks.reading import TASKS
from launching import finish, launch

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "built_for", "runs"),
    [
        ((7, 0), CUDA_13, False),
        ((8, 9), CUDA_13, True),
        ((13, 0), CUDA_13, True),
        ((12, 0), ["sm_70", "sm_90a"], False),
        ((9, 0), ["sm_70", "sm_90a"], True),
        ((9, 4), ["gfx942"], True),
    ],
)
def test_a_gpu_that_torch_has_no_code_for_is_refused(monkeypatch, capability, built_for, runs):
    answers = {"is_available": True, "get_arch_list": built_for, "get_device_name": "Card"}
    for name, answer in (answers | {"get_device_capability": capability}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    if runs:
        assert choose_device("auto", "fp32").kind == "cuda"
    else:
        with pytest.raises(HarnessError, match=r"no code for the Card .* or use --device cpu"):
            choose_device("auto", "fp32")


def test_a_slurm_job_on_cpus_does_not_take_the_login_nodes_precision(compare, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    line = "--injectors none --dry-run --precision"
    assert "), bf16" in compare(f"{line} auto").out
    assert "cpu (on Slurm), fp32" in compare(f"{line} auto --executor slurm").out
    assert "cpu (on Slurm), bf16" in compare(f"{line} bf16 --executor slurm").out


def test_srun_is_given_the_cores_of_its_job(compare, monkeypatch):
    pytest.importorskip("submitit", reason="install the slurm extra")
    Path("bin").mkdir()
    programs = {"squeue": "", "srun": "", "sbatch": 'cp "$1" script.sh; exit 1'}
    for name, body in programs.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    assert "Slurm refused" in compare("--injectors none --executor slurm --cpus 3").err
    [srun] = (line for line in Path("script.sh").read_text().splitlines() if line[:5] == "srun ")
    assert "--cpus-per-task=3" in srun


def test_no_text_is_read_or_written_in_the_locales_encoding(models, monkeypatch):
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    status, err = finish(launch(models, "--injectors ok --seeds 1 --workers 1 --keep-models"))
    files = [Path(line.split(":")[0]) for line in err.splitlines() if "EncodingWarning" in line]
    ours = {"harness", "harness_retrievers", "retrievers"}
    assert (status, [file for file in files if ours & set(file.parts[-3:-1])]) == (0, [])


def test_the_device_reaches_a_retriever(compare, harness, plugins):
    devices = []

    class Placed(Retriever):
        uses_device = True

        def index(self, entries, cache):
            devices.append(self.device)
            return lambda queries: [[] for _ in queries]

    plugins["placed"] = SimpleNamespace(harness_retrievers=hookimpl(lambda: {"placed": Placed}))
    compare("--injectors ok --retrievers placed --device cpu")
    for flags in ("", "--device cpu"):
        harness(f"retrieve --retriever placed --knowledge toy --text cat {flags}")
    assert devices == ["cpu", None, "cpu"]


@pytest.fixture
def embeddings(monkeypatch):
    """Replaces the sentence encoder with random vectors, and lists the devices it was asked for."""
    pytest.importorskip("faiss", reason="install the faiss-cpu or the faiss-gpu extra")
    devices = []

    def embed(texts, prompt):
        return np.float32([np.random.default_rng(int(t)).random(8) for t in texts])

    def embedder(folder, device):
        devices.append(device)
        return SimpleNamespace(
            prompts=None, check_prompt=lambda *_: None, queries=embed, documents=embed
        )

    monkeypatch.setattr("harness_retrievers.embedding.Embedder", embedder)
    monkeypatch.setattr(dense.Model, "folder", Path())
    return devices


def search(device=None, **options):
    entries = [Entry(str(number)) for number in range(50)]
    earlier = RETRIEVAL_DEVICE.set(device)
    found = dense.Dense(k=5, **options).index(entries, Path())(["100", "101"])
    RETRIEVAL_DEVICE.reset(earlier)
    return [[hit.entry for hit in hits] for hits in found]


def test_dense_stays_off_the_gpu_when_told_to(embeddings, monkeypatch):
    moved = []
    monkeypatch.setattr("faiss.get_num_gpus", lambda: 1)
    monkeypatch.setattr(
        "faiss.index_cpu_to_all_gpus", lambda i, ngpu: moved.append(i) or i, raising=False
    )
    search("cpu")
    assert (embeddings, moved) == (["cpu"], [])
    search("cuda")
    assert (embeddings, len(moved)) == (["cpu", "cuda"], 1)


def test_nprobe_stays_within_what_faiss_allows_on_a_gpu(embeddings, monkeypatch):
    from harness_retrievers.vectors import VectorIndex

    monkeypatch.setattr("faiss.get_num_gpus", lambda: 1)
    monkeypatch.setattr("faiss.index_cpu_to_all_gpus", lambda index, ngpu: index, raising=False)
    VectorIndex(index := SimpleNamespace(nprobe=3_000)).use_gpu_if_any()
    assert 2_000 < index.nprobe < 2_048


def test_dense_depends_on_its_libraries(embeddings, monkeypatch):
    from harness._plugins.options import Configured

    monkeypatch.setattr(dense.Model, "digest", "")
    plugin = dense.Dense()
    today = Configured("dense", plugin, {}).identity
    assert plugin.depends_on()["faiss"].isdigit()
    monkeypatch.setattr(dense, "version", lambda _: "99.0.1")
    assert Configured("dense", plugin, {}).identity != today


def test_on_macos_dense_finds_the_same_without_faiss(embeddings, monkeypatch):
    with_faiss = search()
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    for module in ("faiss", "harness_retrievers.vectors"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(dense, "find_spec", lambda name: True)
    assert search() == search() == with_faiss


def test_sentence_transformers_does_not_load_faiss_behind_our_back(embeddings):
    code = "import sys, sentence_transformers; sys.exit('faiss' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_download_addresses_follow_their_repositories_layouts():
    for split, data in TASKS["mcscript"].splits.items():
        [url] = data.origins[0].download.urls
        assert url.endswith(f"/data/mcscript/datasets/{split}/{split}-data.xml")
    assert not any("s3-us-west" in url for url in ATOMIC2020.data.origins[0].download.urls)
