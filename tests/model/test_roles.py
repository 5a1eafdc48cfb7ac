"""Projections by role, what they are given, and their drift, on every architecture."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

import tiny
from harness import HarnessError, Injector
from harness._model.drift import WeightDrift
from harness._model.files import ModelFiles
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness.nn import Row, weight_matrix
from harness_injectors.lora import LoRA
from training import encode

ROLES = ("query", "key", "value", "attention_output", "mlp_input", "mlp_output")
_OWN = "query key value attention_output mlp.0 mlp.2"
_BERT = "self.query self.key self.value attention.output.dense intermediate.dense 1.output.dense"
_LLAMA = "q_proj k_proj v_proj o_proj gate_proj+up_proj down_proj"
_NEOX = "query_key_value " * 3 + "attention.dense dense_h_to_4h dense_4h_to_h"
# For each role, how the names of the second layer's projections end.
NAMES = {
    **dict.fromkeys((*tiny.FAMILIES, "xlm-roberta"), _OWN),
    **dict.fromkeys(("convbert", "electra"), _BERT),
    **dict.fromkeys(("gemma2", "gemma3_text", "llama", "mistral", "qwen2", "qwen3"), _LLAMA),
    **dict.fromkeys(("bloom", "gpt_neox"), _NEOX),
    "albert": "query key value attention.dense ffn ffn_output",
    "deberta-v2": "query_proj key_proj value_proj " + _BERT.split(maxsplit=3)[3],
    "modernbert": "Wqkv Wqkv Wqkv attn.Wo mlp.Wi mlp.Wo",
    "mpnet": "attn.q attn.k attn.v attn.o intermediate.dense 1.output.dense",
    "gpt2": "c_attn c_attn c_attn attn.c_proj c_fc mlp.c_proj",
    "gpt_oss": "q_proj k_proj v_proj o_proj - -",
    "mamba": "- - - - - -",
    **dict.fromkeys(("opt", "xglm"), "q_proj k_proj v_proj out_proj fc1 fc2"),
    "phi3": "qkv_proj qkv_proj qkv_proj o_proj gate_up_proj down_proj",
    "qwen2_moe": _LLAMA.replace("down", "shared_expert.down"),
}
KINDS = [*tiny.FAMILIES, *tiny.ENCODERS, *tiny.DECODERS]
ROWS = [Row(tuple(range(9, end)), end - 9, (3, 1)) for end in (22, 14, 19)]


@pytest.fixture
def folders(models, stock_models):
    return lambda kind: models.get(kind) or stock_models(kind)


@pytest.mark.parametrize("kind", KINDS)
def test_each_role_has_its_projections(kind, folders):
    backbone = tiny.load(folders(kind)).backbone
    for role, names in zip(ROLES, NAMES[kind].split(), strict=True):
        found, endings = backbone.projections(role, 1), names.strip("-").replace("+", " ").split()
        assert len(found) == len(endings), (role, found)
        assert all(map(str.endswith, found, endings)), (role, found)
        assert all(backbone.get_submodule(name) is module for name, module in found.items())
        by_layer = {name: None for n in range(3) for name in backbone.projections(role, n)}
        assert list(backbone.projections(role)) == list(by_layer)
        assert backbone.projections(role, -1) == backbone.projections(role, 2)
    assert ModelFiles(folders(kind)).info.mlp == (kind not in ("gpt_oss", "mamba"))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("albert", "mamba")])
def test_a_projection_multiplies_its_inputs_by_its_matrix(kind, folders):
    backbone = tiny.load(folders(kind)).backbone
    for role in ROLES:
        for module in backbone.projections(role, -1).values():
            seen = []
            with module.register_forward_hook(lambda _, __, y, s=seen: s.append(y.flatten(0, -2))):
                for row in ROWS:  # Alone, a row's tokens are in order in any model.
                    backbone.run(backbone.pack([row]))
            assert list(map(len, seen)) == list(map(len, ROWS))
            expected = torch.cat([y[list(row.reads)] for y, row in zip(seen, ROWS, strict=True)])
            outputs = backbone.inputs(module, ROWS) @ weight_matrix(module).T
            outputs = outputs if module.bias is None else outputs + module.bias
            torch.testing.assert_close(outputs, expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_hooks_fire_in_training_in_half_precision(kind, role, folders):
    model, fired = tiny.task_model(folders(kind), Injector()).train(), []
    for name, module in model.backbone.projections(role).items():
        module.register_forward_hook(lambda *_, name=name: fired.append(name))
    Trainer(Device("cpu", "bf16"), Progress()).backward(model, encode(model.backbone.tokenizer))
    assert fired == list(model.backbone.projections(role))


def test_mistakes_are_named(folders):
    backbone = tiny.load(folders("albert")).backbone
    with pytest.raises(HarnessError, match="Did you mean 'mlp_output'"):
        backbone.projections("mlp_out")
    with pytest.raises(HarnessError, match="no layer 3: it has 3"):
        backbone.projections("query", 3)
    with pytest.raises(HarnessError, match="calls this module 3 times"):
        backbone.inputs(*backbone.projections("query").values(), ROWS)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", [k for k in KINDS if k not in ("albert", "gpt_oss", "mamba")])
def test_drift_is_measured_against_the_models_files(kind, dtype, folders):
    backbone = tiny.load(folders(kind), dtype).backbone
    drift, changed = WeightDrift(backbone), backbone.projections("mlp_input", 1).values()
    distance = sum(module.weight.float().abs().sum().item() for module in changed)
    for module in changed:
        weight_matrix(module).detach().zero_()
    still = dict.fromkeys((*ROLES[:4], "intermediate", "output"), 0)
    moved = still | {"intermediate": pytest.approx(distance, rel=1e-5)}
    assert drift.measure(backbone) == [still, moved, still]


def test_drift_reads_pickled_weights_and_leaves_out_what_is_adapted(folders, tmp_path):
    folder = shutil.copytree(folders("llama"), tmp_path / "old")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    backbone = tiny.load(folder).backbone
    drift = WeightDrift(backbone)
    measured = drift.measure(LoRA().wrap(backbone, None))
    assert measured == [dict.fromkeys(("key", "attention_output", "intermediate", "output"), 0)] * 3
