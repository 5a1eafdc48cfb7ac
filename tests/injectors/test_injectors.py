import re
from dataclasses import replace

import pytest
import torch
import transformers

import plain
from harness import Example, HarnessError, Injector, Shape
from harness.nn import Batch
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer
from tiny import task_model
from training import KNOWLEDGE, PHRASES, RETRIEVING, TEXTS, VARIANTS, encode

# Shared between examples, absent, and more than ExpBERT's slots.


def batch_of(encoded):
    return Batch([item.rows[0] for item in encoded], [item.knowledge[0] for item in encoded])


def backbone_pairs(fast, stock):
    """Each of a backbone's parameters, with the stock model's that it stands for."""
    embeddings = stock.embeddings
    modules = [
        (fast.words, embeddings.word_embeddings),
        (fast.positions, embeddings.position_embeddings),
        (fast.types, embeddings.token_type_embeddings),
        (fast.embedding_norm, embeddings.LayerNorm),
        *zip(fast.layer_modules(), stock.encoder.layer, strict=False),
    ]
    return [
        pair
        for ours, theirs in modules
        for pair in zip(ours.parameters(), theirs.parameters(), strict=True)
    ]


def assert_same_gradients(pairs):
    for ours, expected in pairs:
        torch.testing.assert_close(ours, expected, atol=2e-4, rtol=1e-3)


def parameter_pairs(fast, slow):
    """Each of the plain model's parameters, with those of the fast one that it joins."""
    pairs = backbone_pairs(fast.backbone, slow.text)
    pairs += backbone_pairs(fast.reader.backbone, slow.reader)
    pairs += [(fast.knowledge_token, slow.k)] if slow.site == "token" else []
    joined = []
    for i, ours in enumerate(fast.integrations):
        attention, inputs = slow.attentions[i], (ours.query, ours.key, ours.value)
        joined.append(([part.weight for part in inputs], attention.in_proj_weight))
        joined.append(([part.bias for part in inputs], attention.in_proj_bias))
        modules = [(ours.output, attention.out_proj), (ours.norm, slow.norms[i])]
        if slow.wiring == "released":
            modules += [(ours.mlp, slow.mlps[i]), (ours.output_norm, slow.output_norms[i])]
        for a, b in modules:
            pairs += zip(a.parameters(), b.parameters(), strict=True)
    return [([ours], theirs) for ours, theirs in pairs] + joined


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("wiring", ["paper", "released"])
@pytest.mark.parametrize("site", ["token", "cls", "phrase"])
@pytest.mark.parametrize("shape", [Shape.CLASSIFICATION, Shape.CLOZE])
def test_ok_equals_the_equations_in_outputs_and_gradients(models, family, wiring, site, shape):
    fast = task_model(models[family], OKTransformer(wiring=wiring, site=site), shape).encoder
    slow = plain.PlainOK(models[family], site, wiring).eval()
    pairs = parameter_pairs(fast, slow)
    assert {part for ours, _ in pairs for part in ours} == set(fast.parameters())
    with torch.no_grad():
        # Moved apart, so that using one encoder or one norm for another would show.
        for ours, theirs in pairs:
            theirs.copy_(torch.cat([part.add_(0.05 * torch.randn_like(part)) for part in ours]))

    batch = batch_of(encode(fast.backbone.tokenizer))
    places = [
        [phrase_positions(slow.tokenizer, texts, phrase) for phrase in own]
        for texts, own in zip(TEXTS, PHRASES, strict=True)
    ]
    if shape is Shape.CLOZE:
        # Like masks, these are past [k] and in no phrase, and must come back aligned.
        rows = [replace(row, reads=(1, len(row) - 1)) for row in batch.rows]
        batch = replace(batch, rows=rows)
    states = slow(TEXTS, KNOWLEDGE, places)
    expected = torch.cat([states[i, list(row.reads)] for i, row in enumerate(batch.rows)])
    outputs = fast(batch)
    torch.testing.assert_close(outputs, expected, atol=3e-5, rtol=0)

    weights = torch.randn_like(outputs)
    (outputs * weights).sum().backward()
    (expected * weights).sum().backward()
    assert_same_gradients(
        (torch.cat([p.grad for p in ours]), theirs.grad) for ours, theirs in pairs
    )
    # What the fast code leaves out has no bearing on the result.
    skipped = set(slow.parameters()) - {theirs for _, theirs in pairs}
    assert not any(parameter.grad is not None and parameter.grad.any() for parameter in skipped)


def phrase_positions(tokenizer, texts, phrase):
    encoded = tokenizer(*texts)
    return sorted(
        {
            encoded.char_to_token(character, sequence_index=segment)
            for segment, text in enumerate(texts)
            for match in re.finditer(rf"\b{phrase}\b", text)
            for character in range(*match.span())
            if text[character] != " "
        }
    )


def test_a_phrase_is_found_only_as_whole_words(model):
    tokenizer = task_model(model, Injector()).backbone.tokenizer
    stock, texts = (
        transformers.AutoTokenizer.from_pretrained(model),
        ("cats and a cat, bobcat", "cat"),
    )
    row = tokenizer.row(*tokenizer.encode(texts))
    assert tokenizer.find(row, "cat") == phrase_positions(stock, texts, "cat")


def test_a_batch_without_a_matched_phrase_is_the_plain_model(models):
    network = task_model(models["bert"], OKTransformer(site="phrase"))
    batch = batch_of(encode(network.backbone.tokenizer, [[]] * 4))
    assert torch.equal(network.encoder(batch), network.backbone(batch.rows))


@pytest.mark.parametrize(
    ("trained", "frozen", "part"),
    [
        (OKTransformer(), OKTransformer(encoder="frozen"), "reader"),
        (ExpBERT(mlp=8), ExpBERT(mlp=8, interpreter="frozen"), "interpreter"),
    ],
)
def test_a_frozen_encoder_reads_once_without_dropout_and_never_learns(
    models, trained, frozen, part
):
    reference, network = (task_model(models["bert"], injector) for injector in (trained, frozen))
    encoded, module = encode(network.backbone.tokenizer), getattr(network.encoder, part).module
    calls = []
    module.register_forward_hook(lambda _, inputs, __: calls.append(len(inputs[0])))
    network.train().loss(encoded, encoded).backward()
    torch.testing.assert_close(network.eval()(encoded[::-1]), reference(encoded[::-1]))
    assert len(calls) == 1
    learning = {parameter for parameter in network.parameters() if parameter.grad is not None}
    assert learning == set(network.parameters()) - set(module.parameters())


def test_fixed_explanations_are_filled_from_the_example(tmp_path):
    (tmp_path / "list.txt").write_text("{e1} causes {e2}\n\n{e2} is {not} a field\n")
    injector = ExpBERT(explanations=tmp_path / "list.txt")
    assert not injector.retrieves
    example = Example("text", entities=("{e2}", "b"))
    assert injector.describe(example) == ["{e2} causes b", "b is {not} a field"]
    with pytest.raises(HarnessError, match="has 0 entities"):
        injector.describe(Example("text"))


def test_gradients_reach_all_of_oks_parameters(model):
    network = task_model(model, OKTransformer())
    encoded = encode(network.backbone.tokenizer)
    network.loss(encoded, encoded).backward()
    # Softmax ignores a shift of all keys, so their bias alone has no gradient.
    idle = [
        name
        for name, parameter in network.named_parameters()
        if not name.endswith("key.bias") and not parameter.grad.abs().max() > 1e-7
    ]
    assert idle == []
    reader, backbone = network.encoder.reader, network.encoder.backbone
    assert not set(reader.parameters()) & set(backbone.parameters())


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_expbert_equals_encoding_every_slot(models, family):
    fast = task_model(models[family], ExpBERT(max_knowledge=4)).encoder
    slow = plain.PlainExpBERT(models[family], slots=4)
    ours, expected = fast(batch_of(encode(fast.backbone.tokenizer))), slow(TEXTS, KNOWLEDGE)
    torch.testing.assert_close(ours, expected, atol=3e-5, rtol=0)

    weights = torch.randn_like(ours)
    (ours * weights).sum().backward()
    (expected * weights).sum().backward()
    assert_same_gradients((a.grad, b.grad) for a, b in backbone_pairs(fast.backbone, slow.model))


@pytest.mark.parametrize("injector", RETRIEVING + VARIANTS, ids=repr)
def test_an_example_sees_its_own_descriptions_and_no_neighbours(model, injector):
    network = task_model(model, injector)
    for parameter in network.head.parameters():
        torch.nn.init.normal_(parameter, std=0.2)  # A fresh head would shrink every difference.
    if getattr(injector, "wiring", None) == "released":  # So would its block's small weights.
        for module in network.encoder.integrations.modules():
            if isinstance(module, torch.nn.Linear):
                module.reset_parameters()
    tokenizer = network.backbone.tokenizer
    before = network(encode(tokenizer))
    after = network(encode(tokenizer, [["frog feels bad"] * 2, *KNOWLEDGE[1:]]))
    assert (before[0] - after[0]).abs().max() > 1e-3
    torch.testing.assert_close(before[1:], after[1:], atol=1e-5, rtol=0)
    alone = torch.cat([network([item]) for item in encode(tokenizer)])
    torch.testing.assert_close(before, alone, atol=1e-5, rtol=0)


def test_the_knowledge_token_counts_against_the_length_and_a_description_does_not(models):
    ok, expbert = (task_model(models["bert"], injector).encoder for injector in RETRIEVING)
    assert ok.text_length(32) == 31
    assert expbert.text_length(32) == 32
    assert expbert.text_length(64) == 64 - 64 // 8 - 1


def test_ok_starts_from_the_baselines_head(models):
    ok, none = (task_model(models["roberta"], i).head for i in (OKTransformer(), Injector()))
    torch.testing.assert_close(ok.state_dict(), none.state_dict(), atol=0, rtol=0)
