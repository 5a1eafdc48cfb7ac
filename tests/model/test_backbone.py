from dataclasses import replace

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import plain
import tiny
from harness import Example, HarnessError, Model, Shape
from harness._contracts.nn import rows as packing
from harness._model.bert import _WithDropout, dropout
from harness._model.examples import encode_examples
from harness.nn import Row

EXAMPLES = [
    Example("the cat help a dog and the fox", "good"),
    Example("a frog", "the owl push the goat"),
    Example("the owl call a bird and the dog", "bad"),
    Example("horse"),
    Example("Unknown words, in Pieces?", "a cat"),
]


def rows_of(backbone, examples=EXAMPLES, max_length=64):
    return [
        item.rows[0]
        for item in encode_examples(examples, Shape.CLASSIFICATION, backbone.tokenizer, max_length)
    ]


def stock_states(folder, examples=EXAMPLES):
    stock, tokenizer = plain.stock_model(folder), transformers.AutoTokenizer.from_pretrained(folder)
    texts = [filter(None, (example.text, example.pair)) for example in examples]
    inputs = plain.pad(stock, [plain.tokenise(tokenizer, *some) for some in texts])
    return stock(**inputs).last_hidden_state, inputs["attention_mask"].bool()


def assert_equals_stock(folder):
    backbone = tiny.load(folder).backbone
    rows = rows_of(backbone)
    expected, real = stock_states(folder)
    everything = [replace(row, reads=tuple(range(len(row)))) for row in rows]
    torch.testing.assert_close(backbone(everything), expected[real], atol=3e-5, rtol=0)
    torch.testing.assert_close(backbone(rows), expected[:, 0], atol=3e-5, rtol=0)


@pytest.mark.parametrize("step", [1, 4, 128], ids=["exact lengths", "buckets", "one bucket"])
def test_equals_the_stock_padded_model(model, step, monkeypatch):
    monkeypatch.setitem(packing._LENGTH_STEP, "cpu", step)
    assert_equals_stock(model)


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "distilbert/distilroberta-base",
        "distilbert/distilbert-base-uncased",
    ],
)
def test_equals_the_stock_model_with_pretrained_weights(name):
    assert_equals_stock(Model(name).folder)


def test_reads_come_back_in_the_order_asked(models):
    backbone = tiny.load(models["bert"]).backbone
    reads = [(3, 1), (2,), (5, 0, 4), (1,), (0, 2)]
    rows = [replace(row, reads=own) for row, own in zip(rows_of(backbone), reads, strict=True)]
    states, _ = stock_states(models["bert"])
    expected = torch.cat([states[row, list(own)] for row, own in enumerate(reads)])
    torch.testing.assert_close(backbone(rows), expected, atol=3e-5, rtol=0)


def test_attention_with_dropout_is_the_same_attention(tmp_path):
    # A rate that rounds to dropping nothing, yet takes the training path.
    rates = {"attention_probs_dropout_prob": 1e-9, "hidden_dropout_prob": 0.0}
    folder = tiny.save_model("bert", tmp_path / "model", **rates)
    backbone = tiny.load(folder).backbone.train()
    expected, _ = stock_states(folder)
    torch.testing.assert_close(backbone(rows_of(backbone)), expected[:, 0], atol=3e-5, rtol=0)


@pytest.mark.parametrize("reads_only", [False, True])
def test_attention_with_dropout_has_the_gradient_of_its_output(reads_only):
    # Rows of one length with different numbers of reads, so that the queries are padded.
    rows = [Row((1,) * 3, 3, (0, 2)), Row((1,) * 5, 5), Row((1,) * 3, 3)]
    layout = packing.Packed(rows, torch.device("cpu"))._layout(reads_only=reads_only)

    def attend(q, k, v):
        torch.manual_seed(0)
        mixed = _WithDropout.apply(layout.queries.pad(q), k, v, layout, 0.4)
        return layout.queries.unpad(mixed)

    sizes = (4 if reads_only else 11, 11, 11)
    inputs = [torch.randn(size, 2, 3, dtype=torch.float64, requires_grad=True) for size in sizes]
    assert torch.autograd.gradcheck(attend, inputs)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_rows_are_cut_as_transformers_cuts_them(models, family):
    tokenizer = tiny.load(models[family]).backbone.tokenizer
    stock = transformers.AutoTokenizer.from_pretrained(models[family])

    @given(st.integers(1, 20), st.integers(0, 20), st.integers(6, 30))
    def check(first, second, length):
        texts = [" cat" * first, *([" dog" * second] if second else [])]
        [encoded] = encode_examples([Example(*texts)], Shape.CLASSIFICATION, tokenizer, length)
        expected = stock(*texts, truncation=True, max_length=length)["input_ids"]
        assert list(encoded.rows[0].ids) == expected
        assert encoded.truncated == (len(stock(*texts)["input_ids"]) > length)

    check()


def test_a_row_longer_than_the_model_is_refused(model):
    backbone = tiny.load(model).backbone
    backbone([backbone.tokenizer.row((7,) * 62)])
    with pytest.raises(HarnessError, match="65 tokens, and the model takes 64"):
        backbone([backbone.tokenizer.row((7,) * 63)])


def test_dropout_keeps_its_rate_and_the_mean_at_every_offset():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(250_001, 4), 0.1)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.003)
    assert dropped.mean().item() == pytest.approx(1, abs=0.002)
    assert dropout(torch.ones(3, 5), 0.1).shape == (3, 5)


def test_a_checkpoint_saved_in_half_precision_trains_in_full(models, tmp_path):
    transformers.BertModel.from_pretrained(models["bert"]).half().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(models["bert"]).save_pretrained(tmp_path)
    pretrained = tiny.load(tmp_path)
    assert {parameter.dtype for parameter in pretrained.parameters()} == {torch.float32}
    assert pretrained.vocabulary is None
    assert pretrained.pooler is not None
