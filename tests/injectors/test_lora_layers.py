"""LoRA on mixtures of experts, and on models whose layers are not all attention."""

import copy
import json
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import save_model

import tiny
from harness import HarnessError
from harness._model.batching import budgeted
from harness._run.kept_weights import load_kept_weights
from harness._storage import save_tensors
from harness.nn import Row
from harness_injectors.lora import LoRA

_HEADS = {"num_key_value_heads": 2, "head_dim": 8}
_EXPERTS = _HEADS | {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LINEAR = {
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 2},
}
_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 8}
MIXTURES = {
    "mixtral": _EXPERTS,
    "gpt_oss": _EXPERTS,
    "llama4_text": _EXPERTS | {"intermediate_size_mlp": 32},
    "qwen3_moe": _EXPERTS,
    "qwen3_next": _HEADS
    | _LINEAR
    | {"num_experts": 4, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 16},
    "deepseek_v3": {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    | {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, "num_key_value_heads": 4}
    | {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8},
    "jamba": {"num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1}
    | {"num_key_value_heads": 2, "mamba_d_state": 4, "use_mamba_kernels": False},
    "granitemoehybrid": _MAMBA
    | {"num_key_value_heads": 2, "num_local_experts": 4, "shared_intermediate_size": 16}
    | {"layer_types": ["mamba", "attention", "mamba"]},
    "nemotron_h": _HEADS
    | {"layers_block_type": ["mamba", "moe", "attention"], "n_routed_experts": 4}
    | {"moe_intermediate_size": 16, "moe_shared_expert_intermediate_size": 16, "chunk_size": 8}
    | {"mamba_num_heads": 4, "mamba_head_dim": 16, "n_groups": 1, "ssm_state_size": 4},
}
OTHERS = {
    "qwen3_5_text": _HEADS | _LINEAR,
    "lfm2": {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention", "conv"]},
    "mamba": {"state_size": 4},
}
DBRX = {
    "d_model": 32,
    "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
    "ffn_config": {"ffn_hidden_size": 32, "moe_num_experts": 4, "moe_top_k": 2},
}
KINDS = MIXTURES | OTHERS
ROWS = [Row(tuple(range(start, 40)), 40 - start, tuple(range(40 - start))) for start in (6, 20)]


@pytest.fixture
def folders(stock_models, monkeypatch):
    monkeypatch.setattr(tiny, "DECODERS", tiny.DECODERS | KINDS | {"dbrx": DBRX, "rwkv": {}})
    return stock_models


def adapted(folder, **options):
    backbone = tiny.load(folder).backbone
    return LoRA(**options).wrap(backbone, None).backbone.eval()


def trainable(module):
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def randomise(module):
    torch.manual_seed(1)
    for weight in trainable(module).values():
        weight.data.normal_(std=0.1)


@pytest.mark.parametrize("targets", ["query-value", "all"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_layer_has_adapters_and_every_adapter_a_gradient(kind, targets, folders):
    backbone = adapted(folders(kind), targets=targets)
    assert [bool(trainable(layer)) for layer in backbone.layer_modules()] == [True] * 3
    torch.testing.assert_close(backbone(ROWS), tiny.load(folders(kind)).backbone(ROWS))
    randomise(backbone)
    with budgeted(10):  # So the layers are computed again in the backward pass.
        states = backbone.train()(ROWS)
    (states * torch.randn_like(states)).sum().backward()
    idle = [name for name, w in trainable(backbone).items() if w.grad is None or not w.grad.any()]
    assert idle == []


@pytest.mark.parametrize("kind", KINDS)
def test_all_changes_every_matrix_as_merging_the_adapters_does(kind, folders):
    plain, backbone = tiny.load(folders(kind)).backbone, adapted(folders(kind), targets="all")
    randomise(backbone)
    states, merged = backbone(ROWS), copy.deepcopy(backbone)
    for module in merged.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.merge()
    weights = {n.replace(".base_layer", ""): w for n, w in merged.named_parameters()}
    unchanged = [
        name
        for name, weight in plain.named_parameters()
        if weight.ndim > 1 and torch.equal(weight, weights[name])
    ]
    assert [
        n for n in unchanged if not any(p in n for p in ("embed", "conv", "A_log", "bias"))
    ] == []
    plain.load_state_dict(weights, strict=False)
    torch.testing.assert_close(states, plain(ROWS), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("qwen3_5_text", ["in_proj_qkv", "in_proj_qkv", "q_proj", "v_proj"]),
        ("deepseek_v3", ["q_b_proj", "kv_b_proj"] * 3),
        ("nemotron_h", ["in_proj", "up_proj", "down_proj", "q_proj", "v_proj"]),
    ],
)
def test_the_default_adapts_what_stands_for_queries_and_values(kind, expected, folders):
    names = trainable(adapted(folders(kind)))
    assert [name.split(".")[-4] for name in names if "lora_B" in name] == expected


def test_what_cannot_be_adapted_is_refused_with_its_cause(folders, compare):
    with pytest.raises(HarnessError, match=r"no dropout for .*Use lora:dropout=0"):
        adapted(folders("mixtral"), targets="all", dropout=0.1)
    with pytest.raises(HarnessError, match=r"cannot adapt the experts in .*ffn\.experts"):
        adapted(folders("dbrx"), targets="all")
    outcome = compare("--injectors lora --model", folders("rwkv"))
    assert "rescales its weights" in outcome.out + outcome.err


@pytest.mark.parametrize("kind", ["qwen3_moe", "jamba"])
def test_a_kept_model_predicts_as_its_run_did(kind, folders, compare, harness):
    line = "--injectors lora:targets=all:lr=0.01 --task toy-score --keep-models --model"
    assert compare(line, folders(kind)).status == 0
    [kept] = Path("results/models").glob("*lora*")
    *_, cell = json.loads(Path("results/leaderboard.json").read_text())["cells"]
    answers = harness("predict --split dev --json", kept).json
    assert [a["prediction"] for a in answers] == pytest.approx(cell["predictions"][0], abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "targets", "earlier"),
    [
        ("qwen3_moe", "all", ["q_proj", "k_proj", "v_proj", "o_proj"]),
        ("qwen3_5_text", "query-value", ["q_proj", "v_proj"]),
    ],
)
def test_weights_that_were_kept_with_fewer_adapters_predict_the_same(
    kind, targets, earlier, folders, tmp_path
):
    kept = tiny.load(folders(kind)).backbone
    peft.inject_adapter_in_model(peft.LoraConfig(target_modules=earlier), kept)
    randomise(kept)
    save_tensors(tmp_path / "trained.safetensors", lambda f, m: save_model(kept, str(f), m))
    rebuilt = adapted(folders(kind), targets=targets)
    for weight in rebuilt.parameters():
        weight.data.normal_()
    load_kept_weights(tmp_path, rebuilt)
    torch.testing.assert_close(rebuilt(ROWS), kept.eval()(ROWS))


def test_a_trained_adapter_is_never_dropped_from_kept_weights(folders, tmp_path):
    kept, rebuilt = adapted(folders("lfm2"), targets="all"), adapted(folders("lfm2"))
    path = tmp_path / "trained.safetensors"
    save_tensors(path, lambda file, metadata: save_model(kept, str(file), metadata))
    load_kept_weights(tmp_path, rebuilt)
    randomise(kept)
    save_tensors(path, lambda file, metadata: save_model(kept, str(file), metadata))
    with pytest.raises(HarnessError, match="do not fit"):
        load_kept_weights(tmp_path, rebuilt)
