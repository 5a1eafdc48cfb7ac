"""Models as people have them: at a revision, in pytorch_model.bin, or beside an adapter."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import tiny
from harness import Model

COMMITS = {"main": "a" * 40, "v1": "b" * 40}


def as_pickle(folder, **options):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin", **options)
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_weights_give_what_safetensors_do(compare, model, zipped):
    line = "--injectors continue --task toy-score --model"
    compare(line, model, "--out", "safe")
    as_pickle(shutil.copytree(model, Path("old")), _use_new_zipfile_serialization=zipped)
    assert compare(line, "old").status == 0
    for row, cell in tiny.cells().items():
        assert cell["predictions"] == tiny.cells("safe")[row]["predictions"]


def test_pickled_weights_are_part_of_the_fingerprint(models):
    as_pickle(folder := shutil.copytree(models["bert"], Path("old")))
    before, weights = Model("old").digest, torch.load(folder / "pytorch_model.bin")
    torch.save({name: -weight for name, weight in weights.items()}, folder / "pytorch_model.bin")
    assert Model("old").digest != before


def test_a_pickle_with_more_than_weights_is_refused(compare, models):
    as_pickle(folder := shutil.copytree(models["bert"], Path("old")))
    torch.save({"where": Path("a")}, folder / "pytorch_model.bin")
    outcome = compare("--injectors none --model old")
    assert (outcome.status, "holds more than weights" in outcome.err) == (2, True)


@pytest.mark.parametrize("beside_weights", [True, False])
def test_an_incomplete_peft_adapter_is_refused_by_name(compare, models, trained, beside_weights):
    shutil.copytree(models["bert"], "tuned") if beside_weights else Path("tuned").mkdir()
    Path("tuned/adapter_config.json").write_text('{"peft_type": "LORA"}')
    outcome = compare("--injectors none --model tuned")
    assert (outcome.status, trained, "Cannot use the adapter" in outcome.err) == (2, [], True)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Stands for the Hub's client. It returns each revision's folder, and a list of downloads."""
    folders = {name: tmp_path / "remote" / commit for name, commit in COMMITS.items()}
    fetched = []

    def snapshot(*, repo_id, revision, allow_patterns, local_files_only=False):
        commit = COMMITS.get(revision or "main", revision)
        local = tmp_path / "hub" / commit
        local.mkdir(parents=True, exist_ok=True)
        for pattern in () if local_files_only else allow_patterns:
            for file in (tmp_path / "remote" / commit).glob(pattern):
                if not (local / file.name).exists():
                    fetched.append(Path(shutil.copy(file, local)).name)
        return str(local)

    def download(*, filename, **where):
        return f"{snapshot(allow_patterns=[filename], **where)}/{filename}"

    def by_commit(*, revision, local_files_only=False, **others):
        # As on a mirror whose listing of a branch is out of step with its files.
        assert local_files_only or revision in COMMITS.values()
        return snapshot(revision=revision, local_files_only=local_files_only, **others)

    monkeypatch.setattr("huggingface_hub.snapshot_download", by_commit)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.file_exists", lambda **where: True)
    return folders, fetched


def test_a_revision_is_fetched_and_its_commit_recorded(compare, harness, models, hub):
    folders, fetched = hub
    shutil.copytree(models["bert"], folders["main"])
    (folders["main"] / "pytorch_model.bin").touch()
    as_pickle(shutil.copytree(models["distilbert"], folders["v1"]))
    assert compare("--injectors none --model some/model,some/model@v1").status == 0
    recorded = {cell["model"]: cell["model_commit"] for cell in tiny.board()["cells"]}
    assert recorded == {"some/model": COMMITS["main"], "some/model@v1": COMMITS["v1"]}
    assert (fetched.count("model.safetensors"), fetched.count("pytorch_model.bin")) == (1, 1)
    assert COMMITS["v1"] in harness("report results --appendix").out


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(
    compare, models, hub, flags
):
    folders, fetched = hub
    shutil.copytree(models["bert"], folders["main"])
    (folders["main"] / "config.json").write_text(json.dumps({"model_type": "t5"}))
    outcome = compare(f"--injectors none --model some/model {flags}")
    assert (outcome.status, "it is a t5" in outcome.err, fetched) == (2, True, ["config.json"])


@pytest.mark.parametrize(
    ("kind", "head", "embeddings"),
    [
        ("llama", "lm_head.weight", "model.embed_tokens.weight"),
        ("bert", "cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"),
    ],
)
def test_a_kept_model_has_its_own_head_though_its_config_says_tied(
    kind, head, embeddings, compare, harness, models
):
    folder = Path("untied")
    if kind == "bert":
        shutil.copytree(models["bert"], folder)
    else:
        tiny.save_stock(kind, folder, tie_word_embeddings=True)
    weights = load_file(folder / "model.safetensors")
    line = "--injectors none --task toy-cloze --formulation cloze --epochs 0 --keep-models --model"

    def kept_answers(out):
        assert compare(line, folder, "--out", out).status == 0
        answers = harness("predict --split dev --json", *Path(out, "models").iterdir()).json
        assert [[a["prediction"] for a in answers]] == tiny.cells(out)["none"]["predictions"]
        return [a["prediction"] for a in answers]

    tied = kept_answers("first")
    weights[head] = -weights[embeddings]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert kept_answers("second") != tied


@pytest.mark.parametrize(
    ("file", "edit", "cause"),
    [
        ("config.json", {"intermediate_size": 8}, "size mismatch"),
        ("run.json", {"seed": "none"}, "run.json is damaged"),
    ],
)
def test_sound_weights_are_never_to_be_deleted(file, edit, cause, compare, harness):
    compare("--injectors none --keep-models")
    [kept] = Path("results/models").iterdir()
    (kept / file).write_text(json.dumps(json.loads((kept / file).read_text()) | edit))
    outcome = harness("predict --split dev", kept)
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert "delete" not in outcome.err.lower().replace(str(Path.cwd()).lower(), "")
