from dataclasses import replace

import pytest
import torch

import plain
import tiny
from harness import Example
from harness._model.examples import encode_examples
from harness._training.task_model import TaskModel
from harness.nn import Batch, Description
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer

TEXTS = [
    ("the cat help a dog and the fox", "good"),
    ("a frog", "the owl push the goat"),
    ("the owl call a bird",),
    ("horse", "bad"),
]
# Shared between examples, absent, and more than ExpBERT's slots.
KNOWLEDGE = [
    ["cat feels good", "the dog feels bad and good"],
    [],
    ["owl", "cat feels good", "bird feels bad", "a fox", "goat"],
    ["the dog feels bad and good"],
]
RETRIEVING = [OKTransformer(), ExpBERT(max_knowledge=4)]


def encode(tokenizer, knowledge=KNOWLEDGE, length=32):
    encoded = encode_examples([Example(*texts, label=0) for texts in TEXTS], tokenizer, length)
    return [
        replace(item, knowledge=list(map(Description, own, tokenizer.encode(own))))
        for item, own in zip(encoded, knowledge, strict=True)
    ]


def batch_of(encoded):
    return Batch([item.rows[0] for item in encoded], [item.knowledge for item in encoded])


def task_model(folder, injector):
    return TaskModel(tiny.load(folder), injector, tiny.harness_tasks()["toy"], None, 0).eval()


def backbone_pairs(fast, stock):
    """Each of a backbone's parameters, with the stock model's that it stands for."""
    embeddings = stock.embeddings
    modules = [
        (fast.words, embeddings.word_embeddings),
        (fast.positions, embeddings.position_embeddings),
        (fast.types, embeddings.token_type_embeddings),
        (fast.embedding_norm, embeddings.LayerNorm),
        *zip(fast.layers, stock.encoder.layer, strict=False),
    ]
    return [
        pair
        for ours, theirs in modules
        for pair in zip(ours.parameters(), theirs.parameters(), strict=True)
    ]


def assert_same_gradients(pairs):
    for ours, expected in pairs:
        torch.testing.assert_close(ours, expected, atol=2e-4, rtol=1e-3)


def plain_twin(fast, folder):
    """The plain OK-Transformer, with the fast one's fresh weights."""
    slow = plain.PlainOK(folder).eval()
    with torch.no_grad():
        # Moved apart, so that using one encoder for the other would show.
        for ours, theirs in backbone_pairs(fast.reader, slow.reader):
            theirs.copy_(ours.add_(0.05 * torch.randn_like(ours)))
        slow.k.copy_(fast.knowledge_token)
        for ours, attention, norm in zip(
            fast.integrations, slow.attentions, slow.norms, strict=False
        ):
            for parameter in ours.parameters():
                parameter.add_(0.05 * torch.randn_like(parameter))
            inputs = (ours.query, ours.key, ours.value)
            attention.in_proj_weight.copy_(torch.cat([part.weight for part in inputs]))
            attention.in_proj_bias.copy_(torch.cat([part.bias for part in inputs]))
            attention.out_proj.load_state_dict(ours.output.state_dict())
            norm.load_state_dict(ours.norm.state_dict())
    return slow


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_ok_equals_the_equations_in_outputs_and_gradients(models, family):
    fast = task_model(models[family], OKTransformer()).encoder
    slow = plain_twin(fast, models[family])
    batch = batch_of(encode(fast.backbone.tokenizer))
    # Positions past [k] too, which must come back aligned with the input.
    batch = replace(batch, rows=[replace(row, reads=(0, 1, 3)) for row in batch.rows])

    ours, expected = fast(batch), slow(TEXTS, KNOWLEDGE)[:, [0, 1, 3]].flatten(0, 1)
    torch.testing.assert_close(ours, expected, atol=3e-5, rtol=0)

    weights = torch.randn_like(ours)
    (ours * weights).sum().backward()
    (expected * weights).sum().backward()
    pairs = backbone_pairs(fast.backbone, slow.text) + backbone_pairs(fast.reader, slow.reader)
    pairs.append((fast.knowledge_token, slow.k))
    gradients = [(ours.grad, theirs.grad) for ours, theirs in pairs]
    for ours, attention, norm in zip(fast.integrations, slow.attentions, slow.norms, strict=False):
        inputs = (ours.query, ours.key, ours.value)
        gradients += [
            (torch.cat([part.weight.grad for part in inputs]), attention.in_proj_weight.grad),
            (ours.output.weight.grad, attention.out_proj.weight.grad),
            (ours.norm.weight.grad, norm.weight.grad),
        ]
    assert_same_gradients(gradients)
    # What the fast code leaves out has no bearing on the result.
    skipped = [*slow.attentions[-1].parameters(), *slow.reader.encoder.layer[-1].parameters()]
    assert not any(parameter.grad.any() for parameter in skipped)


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


@pytest.mark.parametrize("injector", RETRIEVING, ids=repr)
def test_an_example_sees_its_own_descriptions_and_no_neighbours(model, injector):
    network = task_model(model, injector)
    for parameter in network.head.parameters():
        torch.nn.init.normal_(parameter, std=0.2)  # A fresh head would shrink every difference.
    tokenizer = network.backbone.tokenizer
    before = network(encode(tokenizer))
    after = network(encode(tokenizer, [["frog feels bad"] * 7, *KNOWLEDGE[1:]]))
    assert (before[0] - after[0]).abs().max() > 1e-3
    torch.testing.assert_close(before[1:], after[1:], atol=1e-5, rtol=0)
    alone = torch.cat([network([item]) for item in encode(tokenizer)])
    torch.testing.assert_close(before, alone, atol=1e-5, rtol=0)


def test_the_knowledge_token_counts_against_the_length_and_a_description_does_not(models):
    ok, expbert = (task_model(models["bert"], injector).encoder for injector in RETRIEVING)
    assert ok.text_length(32) == 31
    assert expbert.text_length(32) == 32
    assert expbert.text_length(64) == 64 - 24 - 1


def test_ok_starts_from_the_baselines_head(models):
    from harness import Injector

    ok, none = (task_model(models["roberta"], i).head for i in (OKTransformer(), Injector()))
    torch.testing.assert_close(ok.state_dict(), none.state_dict(), atol=0, rtol=0)
