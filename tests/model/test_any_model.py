"""Every architecture's backbone, held to the stock model on one padded batch."""

import random
from dataclasses import replace

import pytest
import torch
import transformers

import tiny
from harness import HarnessError
from harness._contracts.nn import rows as packing
from harness._model import batching as padding
from harness._model.batching import budgeted, merge_prefixes
from harness.nn import Added, Row, Steps

KINDS = [*tiny.ENCODERS, *tiny.DECODERS]
PADDED = {"convbert", "deberta-v2", "mpnet", "bloom", "xglm", "mamba"}


def some_rows():
    """Of many lengths, some with a common prefix, and each read at several tokens."""
    draw = random.Random(0).choices
    stems = [tuple(draw(range(6, 90), k=length)) for length in (6, 17, 2, 40)]
    ids = [stem + tuple(draw(range(6, 90), k=length)) for stem in stems for length in (1, 3, 2)]
    return [Row(row, len(row) - 1, (1, len(row) - 2, len(row) - 1)) for row in ids]


def stock_model(kind, folder):
    masked = kind in tiny.ENCODERS
    auto = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    return auto.from_pretrained(folder).eval()


def stock_logits(stock, rows):
    """At the rows' reads."""
    if stock.config.model_type == "convbert" and len(rows) > 1:  # Its convolution reads padding.
        return torch.cat([stock_logits(stock, [row]) for row in rows])
    width = max(map(len, rows))
    inputs = {
        "input_ids": torch.tensor([row.ids + (1,) * (width - len(row)) for row in rows]),
        "attention_mask": torch.tensor([[int(i < len(row)) for i in range(width)] for row in rows]),
    }
    if getattr(stock.config, "type_vocab_size", 0) > 1:
        types = [[int(i >= row.first_segment) for i in range(width)] for row in rows]
        inputs["token_type_ids"] = torch.tensor(types)
    logits = stock(**inputs).logits
    return torch.cat([logits[line, list(row.reads)] for line, row in enumerate(rows)])


def gradients(model, logits):
    """The non-zero ones, by the values of their weights, since the two models' names differ."""
    torch.manual_seed(0)
    (logits * torch.randn_like(logits)).sum().backward()
    found = {}
    for weight in model.parameters():
        if weight.grad is not None:
            found.setdefault(weight.detach().numpy().tobytes(), []).append(weight.grad)
    return {key: sum(grads) for key, grads in found.items()}


@pytest.mark.parametrize("budget", [10_000, 30], ids=["whole", "checkpointed"])
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_and_gradients_equal_the_stock_padded_models(kind, budget, stock_models):
    rows, stock = some_rows(), stock_model(kind, stock_models(kind))
    ours = tiny.load(stock_models(kind))
    with budgeted(budget):
        logits = ours.vocabulary(ours.backbone(rows))
    expected = stock_logits(stock, rows)
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=1e-4)
    found, wanted = gradients(ours, logits), gradients(stock, expected)
    assert found.keys() == wanted.keys()
    for key, gradient in wanted.items():
        assert (found[key] - gradient).norm() <= 1e-3 * gradient.norm() + 1e-3


def tokens_through(backbone, rows):
    seen = []
    with backbone.words.register_forward_hook(lambda _, ids, __: seen.append(ids[0].numel())):
        backbone(rows)
    return sum(seen)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_are_padded_only_where_they_must_be(kind, stock_models):
    rows = [Row((7 + length,) * length, length, (length - 1,)) for length in (20, 21, 23)]
    # ConvBERT's rows share a pass only if they have one length.
    expected = 3 * 23 if kind in PADDED - {"convbert"} else 20 + 21 + 23
    backbone = tiny.load(stock_models(kind)).backbone
    assert (tokens_through(backbone, rows), backbone._pads) == (expected, kind in PADDED)


@pytest.mark.parametrize("kind", ["modernbert", "electra", "llama", "gemma2", "mistral"])
def test_a_gpus_blocks_of_unequal_rows_give_the_same(kind, stock_models, monkeypatch):
    backbone, rows = tiny.load(stock_models(kind)).backbone, some_rows()
    expected = backbone(rows)
    monkeypatch.setitem(packing._LENGTH_STEP, "cpu", 32)
    for states in (backbone(rows), backbone.run(backbone.pack(rows))):
        torch.testing.assert_close(states, expected, atol=2e-4, rtol=1e-4)


LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 16}
LONG_ROPE |= {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
LATE_CHANGES = {
    "phi3": {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16},
    "llama4_text": {"floor_scale": 16, "attn_scale": 1.0, "attention_chunk_size": 10}
    | {"no_rope_layer_interval": 2, "intermediate_size_mlp": 32, "num_local_experts": 2}
    | {"num_key_value_heads": 2, "head_dim": 8},
}


@pytest.mark.parametrize("kind", LATE_CHANGES)
def test_what_changes_only_beyond_the_trial_rows_is_exact_too(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(tiny.DECODERS, kind, LATE_CHANGES[kind])
    folder = tiny.save_stock(kind, tmp_path)
    rows = [*some_rows(), Row(tuple(range(20, 34)), 14, (13,))]
    ours, stock = tiny.load(folder), stock_model(kind, folder)
    expected = torch.cat([stock_logits(stock, [row]) for row in rows])
    logits = ours.backbone.logits(ours.backbone(rows))
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=1e-4)
    assert not ours.backbone._pads


def test_a_decoders_candidates_share_their_prefix(stock_models):
    prompt = tuple(range(10, 90))
    rows = [Row((*prompt, token, 7), 80, (79, 80)) for token in range(10, 18)]
    for kind in ("llama", "mistral", "xglm"):  # The second has a window, and the third is padded.
        assert tokens_through(tiny.load(stock_models(kind)).backbone, rows) == 80 + 8
    # A recurrent model cannot keep two continuations apart.
    assert tokens_through(tiny.load(stock_models("mamba")).backbone, rows) == 8 * 81


def test_unrelated_rows_are_not_merged_and_a_tree_keeps_to_its_limit():
    rows = [Row((5, *[token] * 9), 10, (9,)) for token in (6, 7)]
    assert len(merge_prefixes(rows, 100)) == 2
    rows = [Row((5, 5, 5, token), 4, (3,)) for token in range(6, 12)]
    assert [len(tree) for tree in merge_prefixes(rows, 6)] == [6, 6]


def test_little_is_spent_on_padding(stock_models):
    lengths = random.Random(0).choices(range(8, 128), k=64)
    rows = [Row((7,) * length, length) for length in lengths]
    assert tokens_through(tiny.load(stock_models("mpnet")).backbone, rows) < 1.12 * sum(lengths)


def test_a_gpu_takes_more_padding_for_fewer_passes():
    lengths = [10, 12, 100, 11, 98]
    assert padding.group_by_length(lengths, padding.PASS_COST["cpu"]) == [[0, 3, 1], [4, 2]]
    assert len(padding.group_by_length(lengths, padding.PASS_COST["cuda"])) == 1


class Meddle(Steps):
    """Doubles the second layer's input, and adds a vector at one token in the first."""

    def __init__(self, token, vector):
        self.added_term, self.layers = Added(torch.tensor([token]), vector[None]), []

    def before(self, layer, states):
        self.layers.append(layer)
        return 2 * states if layer == 1 else states

    def added(self, layer, states):
        return self.added_term if layer == 0 else None


@pytest.mark.parametrize("budget", [10_000, 4], ids=["whole", "checkpointed"])
@pytest.mark.parametrize(
    ("kind", "layers", "norm"),
    [
        ("xlm-roberta", "roberta.encoder.layer", "output.LayerNorm"),
        ("electra", "electra.encoder.layer", "output.LayerNorm"),
        ("deberta-v2", "deberta.encoder.layer", "output.LayerNorm"),
        ("modernbert", "model.layers", None),
        ("gpt2", "transformer.h", None),
        ("gemma2", "model.layers", None),
    ],
)
def test_steps_act_where_they_say(kind, layers, norm, budget, stock_models):
    rows, stock = some_rows()[2:5], stock_model(kind, stock_models(kind))
    ours, vector = tiny.load(stock_models(kind)), torch.linspace(-1, 1, 32).requires_grad_()
    packed = ours.backbone.pack(rows)
    steps = Meddle(packed.starts[1] + 3, vector)
    with budgeted(budget):
        logits = ours.vocabulary(ours.backbone.run(packed, steps))

    where = torch.zeros(len(rows), max(map(len, rows)), 1)
    where[1, 3] = 1
    first, second, _ = stock.get_submodule(layers)
    if norm:
        first.get_submodule(norm).register_forward_pre_hook(lambda _, x: x[0] + where * vector)
    else:
        first.register_forward_hook(lambda _, __, output: output + where * vector)
    second.register_forward_pre_hook(lambda _, inputs: (2 * inputs[0], *inputs[1:]))
    expected = stock_logits(stock, rows)
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=1e-4)
    found, wanted = (torch.autograd.grad(x.square().sum(), vector) for x in (logits, expected))
    torch.testing.assert_close(found, wanted, atol=1e-2, rtol=1e-3)
    assert steps.layers == [0, 1, 2]
    assert ours.backbone.pre_norm == (norm is None)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "convbert"])
def test_a_copy_has_the_first_layers_and_weights_of_its_own(kind, stock_models):
    backbone, rows = tiny.load(stock_models(kind)).backbone, some_rows()[:4]
    shorter, seen = backbone.copy(layers=2), []

    class Watch(Steps):
        def before(self, layer, states):
            seen.append(states)
            return states

    for model in (backbone, shorter):
        model.run(model.pack(rows), Watch())
    assert len(seen) == 3 + 2
    torch.testing.assert_close(seen[:2], seen[3:])
    assert not set(shorter.parameters()) & set(backbone.parameters())
    assert (backbone.depth, shorter.depth) == (3, 2)


@pytest.mark.parametrize("kind", ["xlm-roberta", "llama", "bloom"])
def test_one_row_over_the_budget_keeps_few_activations(kind, stock_models):
    backbone = tiny.load(stock_models(kind)).backbone.train()
    backbone([Row((7, 8), 2)])

    def kept(budget):
        sizes = []
        saving = torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id)
        with budgeted(budget), saving:
            backbone([Row((7,) * 200, 200, (199,))])
        return sum(sizes)

    assert kept(100) < kept(200) / 5


def test_steps_are_refused_where_padding_would_change_the_result(stock_models):
    backbone = tiny.load(stock_models("convbert")).backbone
    with pytest.raises(HarnessError, match="Padding changes what a convbert model computes"):
        backbone.run(backbone.pack(some_rows()), Steps())


def test_a_decoder_that_sees_ahead_is_refused(tmp_path):
    folder = tiny.save_stock("gemma3_text", tmp_path, use_bidirectional_attention=True)
    with pytest.raises(HarnessError, match="sees the tokens that it should predict"):
        tiny.load(folder).backbone(some_rows())


@pytest.mark.parametrize("kind", ["xlm-roberta", "modernbert", "gpt2", "gemma2", "bloom"])
def test_other_words_take_the_place_of_the_rows_own(kind, stock_models):
    backbone, rows = tiny.load(stock_models(kind)).backbone, some_rows()
    blank = backbone.pack([replace(row, ids=(7,) * len(row)) for row in rows])
    states = backbone.run(blank, words=backbone.words(backbone.pack(rows).ids))
    torch.testing.assert_close(states, backbone(rows), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["xlm-roberta", "llama", "bloom"])
def test_steps_may_run_the_model_themselves(kind, stock_models):
    backbone, rows, inner = tiny.load(stock_models(kind)).backbone, some_rows(), []

    class Nested(Steps):
        def before(self, layer, states):
            inner.append(backbone(rows[:2]))
            return states

    packed = backbone.pack(rows)
    states = backbone.run(packed, Nested(), backbone.words(packed.ids))
    expected = [backbone(rows), *[backbone(rows[:2])] * 3]
    torch.testing.assert_close([states, *inner], expected, atol=2e-4, rtol=1e-4)
