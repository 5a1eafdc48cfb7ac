"""The adapter, memory and recurrent injectors, each held to its equations written out plainly."""

import math
from dataclasses import replace

import peft
import pytest
import torch
import transformers
from torch.nn import functional as f

import plain
import tiny
from harness import Entry, Example, Model, Shape, Triple
from harness._model.batching import budgeted
from harness._model.examples import encode_examples
from harness.nn import Batch, Description, Row, SentenceVectors
from harness_injectors.attentive_reader import AttentiveReader
from harness_injectors.kadapter import KAdapter
from harness_injectors.kblam import KBLaM
from harness_injectors.knowbert import KnowBERT
from harness_injectors.lora import LoRA
from harness_injectors.ok import OKTransformer

TEXTS = [" the cat help a dog and the cat", " a frog", " the owl push the goat"]
KNOWLEDGE = [
    [
        Description("cat feels good", (), "the cat", key="cat"),
        Description("a bad cat", (), "the cat", key="cat"),
        Description("dog feels bad", (), "dog"),
    ],
    [],
    [Description("person feels bad", (), "push", key="push")],
]


def batch_of(backbone):
    """Every token is read."""
    rows = [backbone.tokenizer.row(ids) for ids in backbone.tokenizer.encode(TEXTS)]
    return Batch([replace(row, reads=tuple(range(len(row)))) for row in rows], KNOWLEDGE)


def stock_and_layers(folder):
    stock = plain.stock_model(folder)
    return stock, next(m for m in stock.modules() if isinstance(m, torch.nn.ModuleList))


def randomised(module):
    """Weights that start at zero would hide a mistake."""
    torch.manual_seed(1)
    for weight in module.parameters():
        weight.data.normal_(std=0.2)
    return module


def close(ours, expected):
    torch.testing.assert_close(ours, torch.cat(expected), atol=2e-4, rtol=1e-4)


@pytest.fixture
def folders(models, stock_models):
    return lambda kind: models.get(kind) or stock_models(kind)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("kind", "targets"),
    [("bert", None), ("llama", None), ("gpt2", None), ("modernbert", ["Wqkv"])],
)
def test_lora_is_peft_on_the_stock_model(kind, targets, folders):
    model = tiny.task_model(folders(kind), LoRA(rank=4, alpha=12))
    config = peft.LoraConfig(r=4, lora_alpha=12, target_modules=targets)
    stock = peft.get_peft_model(plain.stock_model(folders(kind)), config).eval()
    ours, theirs = ([p for p in m.parameters() if p.requires_grad] for m in (model.encoder, stock))
    for mine, other in zip(ours, theirs, strict=True):
        other.data.copy_(mine.data.normal_(std=0.2))
    batch = batch_of(model.backbone)
    states = model.encoder(batch)
    expected = [stock(input_ids=torch.tensor([row.ids]))[0][0] for row in batch.rows]
    close(states, expected)
    gradients = (
        torch.autograd.grad(output[:, 0].sum(), weights)
        for output, weights in ((states, ours), (torch.cat(expected), theirs))
    )
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_lora_leaves_the_pretrained_heads_frozen(models):
    def trained(shape):
        model = tiny.task_model(models["bert"], LoRA(), shape)
        return {name for name, weight in model.head.named_parameters() if weight.requires_grad}

    assert trained(Shape.CLOZE) == set()
    assert trained(Shape.CLASSIFICATION) == {"output.weight", "output.bias"}


def heads(x, count):
    return x.unflatten(-1, (count, -1)).transpose(0, 1)


def attention(module, queries, keys, *, causal=False):
    """torch's MultiheadAttention, for one row."""
    parts = zip(
        (queries, keys, keys),
        module.in_proj_weight.chunk(3),
        module.in_proj_bias.chunk(3),
        strict=True,
    )
    q, k, v = (heads(f.linear(*part), module.num_heads) for part in parts)
    logits = q @ k.mT / math.sqrt(q.shape[-1])
    logits = logits + torch.ones_like(logits).tril().log() if causal else logits
    return module.out_proj((logits.softmax(-1) @ v).transpose(0, 1).flatten(1))


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_kadapter_follows_its_equations(kind, folders):
    encoder = tiny.task_model(folders(kind), KAdapter()).encoder
    randomised(torch.nn.ModuleList([encoder.units, encoder.task_join]))
    stock, batch, expected = plain.stock_model(folders(kind)), batch_of(encoder.backbone), []
    for row in batch.rows:
        h = [x[0] for x in stock(torch.tensor([row.ids]), output_hidden_states=True).hidden_states]
        z = 0
        for tap, unit in zip((0, 1, 2), encoder.units, strict=True):
            x = (f.layer_norm(h[tap], [32]) if kind == "llama" else h[tap]) + z
            t = unit.down(x)
            for layer in unit.layers:
                t = layer.norm1(t + attention(layer.self_attn, t, t, causal=kind == "llama"))
                t = layer.norm2(t + layer.linear2(f.gelu(layer.linear1(t))))
            z = x + unit.up(t)
        expected.append(encoder.task_join(torch.cat([h[-1], z], dim=-1)))
    close(encoder(batch), expected)


def test_kadapter_trains_the_adapter_on_relations_and_then_freezes_it(models):
    triples = [Triple.of(Entry(f"cat {verb} dog", "cat"), verb, "dog") for verb in ("push", "help")]
    context = type("Context", (), {"triples": lambda: triples, "knowledge": lambda: triples})
    [stage] = KAdapter().stages(context)
    assert stage.examples == [Example("cat", "dog", label=1), Example("cat", "dog", label=0)]
    encoder = tiny.task_model(models["bert"], KAdapter(), triples=triples).encoder

    def trained():
        return {name.partition(".")[0] for name, p in encoder.named_parameters() if p.requires_grad}

    assert trained() == {"backbone", "task_join"}
    encoder.enter_stage(stage)
    assert trained() == {"units", "stage_join", "relation"}


def sentence_vector(folder, text):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    return f.normalize(plain.stock_model(folder)(ids)[0].mean(1))[0].detach()


def test_sentence_vectors_are_computed_once_and_do_not_depend_on_other_texts(models, monkeypatch):
    model, texts, cpu = Model(str(models["bert"])), tiny.sentences(40), torch.device("cpu")
    state = torch.get_rng_state()
    together = SentenceVectors(model)(texts, cpu)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(together[7], sentence_vector(models["bert"], texts[7]))
    with monkeypatch.context() as patch:
        patch.setattr(SentenceVectors, "_embed", None)
        assert torch.equal(SentenceVectors(model)(texts[::-1], cpu), together.flip(0))
    monkeypatch.setenv("HARNESS_CACHE", "another")
    assert torch.equal(SentenceVectors(model)(texts[7:8], cpu)[0], together[7])


def rectangular(encoder, slot, facts, folder, q, k, v, given, causal):
    """One row's attention. `q`, `k` and `v` are `[heads, tokens, size]`."""
    logits = q @ k.mT / math.sqrt(8)
    logits = logits + torch.ones_like(logits).tril().log() if causal else logits
    if facts:
        keys, values = (
            adapter(torch.stack([sentence_vector(folder, text) for text in texts]))
            for adapter, texts in (
                (encoder.key_adapter, [fact.key or fact.text for fact in facts]),
                (encoder.value_adapter, [fact.text for fact in facts]),
            )
        )
        keys, values = (heads(x.chunk(2, -1)[slot], 4) for x in (f.layer_norm(keys, [64]), values))
        more = heads(encoder.queries[slot](given), 4) @ keys.mT / math.sqrt(8)
        logits = torch.cat([logits, more + math.log(100) - math.log(len(facts))], dim=-1)
        v = torch.cat([v, values], dim=1)
    return (logits.softmax(-1) @ v).transpose(0, 1).flatten(1)[None]


@pytest.mark.parametrize("budget", [10_000, 4], ids=["whole", "checkpointed"])
@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_kblam_follows_its_equations(kind, budget, folders):
    from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

    injector = KBLaM(sentence_encoder=Model(str(folders("bert"))), every=2)
    encoder = tiny.task_model(folders(kind), injector).encoder
    randomised(encoder.queries)
    (stock, layers), batch, expected = (
        stock_and_layers(folders(kind)),
        batch_of(encoder.backbone),
        [],
    )

    def bert(module, slot, facts):
        def forward(x, *_, **__):
            text = (heads(part(x[0]), 4) for part in (module.query, module.key, module.value))
            return rectangular(encoder, slot, facts, folders("bert"), *text, x[0], False), None

        return forward

    def llama(module, slot, facts):
        def forward(hidden_states, position_embeddings, **_):
            x = hidden_states[0]
            q, k, v = heads(module.q_proj(x), 4), heads(module.k_proj(x), 2), module.v_proj(x)
            [q], [k] = apply_rotary_pos_emb(q[None], k[None], *position_embeddings)
            k, v = (part.repeat_interleave(2, dim=0) for part in (k, heads(v, 2)))
            mixed = rectangular(encoder, slot, facts, folders("bert"), q, k, v, x, True)
            return module.o_proj(mixed), None

        return forward

    for row, facts in zip(batch.rows, KNOWLEDGE, strict=True):
        for slot, layer in enumerate(layers[::2]):
            module = layer.attention.self if kind == "bert" else layer.self_attn
            module.forward = (bert if kind == "bert" else llama)(module, slot, facts)
        expected.append(stock(torch.tensor([row.ids]))[0][0])
    with budgeted(budget):
        states = encoder(batch)
    close(states, expected)
    trained = [weight for weight in encoder.parameters() if weight.requires_grad]
    assert set(trained) == set(encoder.parameters()) - set(encoder.backbone.parameters())
    gradients = (torch.autograd.grad(x[:, 0].sum(), trained) for x in (states, torch.cat(expected)))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "kind", ["modernbert", "electra", "gpt2", "gpt_neox", "gemma3_text", "qwen3"]
)
def test_kblam_without_descriptions_is_the_plain_model(kind, folders):
    encoder = tiny.task_model(
        folders(kind), KBLaM(sentence_encoder=Model(str(folders("bert"))))
    ).encoder
    long = Row(tuple(range(10, 30)), 20, tuple(range(20)))  # Longer than any window.
    rows = [long, Row((7, 8, 9), 3, (2,))]
    for length in (20, 3):  # With padding, and without.
        rows[1] = Row(tuple(range(40, 40 + length)), length, (2,))
        ours, unchanged = encoder(Batch(rows, [[], KNOWLEDGE[0]])), encoder.backbone(rows)
        close(ours[:20], [unchanged[:20]])
        assert not torch.allclose(ours[20], unchanged[20], atol=1e-2)


@pytest.mark.parametrize("kind", ["modernbert", "gpt2", "gpt_neox", "llama"])
def test_a_copied_query_is_the_layers_own(kind, folders):
    backbone, seen = tiny.load(folders(kind)).backbone, []
    source = list(backbone.projections("query").values())[1]

    def watch(module, query, *rest, **options):
        seen.append(query[0, :, 0].flatten())  # No position is applied to the first token.
        return transformers.AttentionInterface()["sdpa"](module, query, *rest, **options)

    transformers.AttentionInterface.register("watching", watch)
    backbone.stock.config._attn_implementation = "watching"
    source.register_forward_pre_hook(lambda _, given: seen.append(given[0][0, 0]))
    backbone.stock(torch.tensor([[7]]))
    _, given, query, _ = seen
    torch.testing.assert_close(backbone.copy_query(1)(given), query)


def test_knowbert_follows_its_equations(models):
    folder = models["bert"]
    encoder = tiny.task_model(folder, KnowBERT(sentence_encoder=Model(str(folder)))).encoder
    kar, (stock, layers), batch = encoder.kar, stock_and_layers(folder), batch_of(encoder.backbone)
    torch.testing.assert_close(kar.up(kar.down(torch.eye(32))), torch.eye(32), atol=1e-4, rtol=0)

    def block(module, x, keys):
        x = module.attention_norm(x + attention(module.attention, x, keys))
        return module.output_norm(x + module.mlp(x))

    def insert(h, mentions):
        p = kar.down(h)
        pooled = [kar.pooling(p[tokens])[:, 0].softmax(0) @ p[tokens] for tokens, _ in mentions]
        s = kar.span_norm(torch.stack([torch.zeros(200), *pooled]))
        s, mixed = block(kar.across_spans, s, s), []
        for span, (_, facts) in zip(s, [((), ()), *mentions], strict=True):
            vectors = [kar.entity(sentence_vector(folder, fact.text)) for fact in facts]
            e = kar.entity_norm(torch.stack([kar.null[0], *vectors]))
            features = torch.stack([e @ span / math.sqrt(200), torch.ones(len(e)) / len(e)], dim=1)
            mixed.append(kar.linker(features)[:, 0].softmax(0) @ e)
        p = block(kar.recontextualise, p, kar.enhanced_norm(s + torch.stack(mixed)))
        return kar.output_norm(h + kar.up(p))

    cat, dog, push = KNOWLEDGE[0][:2], KNOWLEDGE[0][2:], KNOWLEDGE[2]
    found, expected = [[([1, 2], cat), ([7, 8], cat), ([5], dog)], [], [([3], push)]], []
    for row, mentions in zip(batch.rows, found, strict=True):
        # Of three layers, it follows the second.
        with layers[1].register_forward_hook(lambda _, __, h, m=mentions: insert(h[0], m)[None]):
            expected.append(stock(torch.tensor([row.ids]))[0][0])
    close(encoder(batch), expected)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_attentive_reader_follows_its_equations(kind, models):
    model = tiny.task_model(models[kind], AttentiveReader(hidden_size=5), Shape.MULTIPLE_CHOICE)
    reader, tokenizer, examples = model.encoder, model.backbone.tokenizer, tiny.questions(3, 0)
    output = randomised(model.head).scorer.output

    def read(ours, text):
        both = torch.nn.GRU(32, 5, bidirectional=True)
        reverse = {f"{name}_reverse": w for name, w in ours.leftward.state_dict().items()}
        both.load_state_dict(ours.rightward.state_dict() | reverse)
        states, final = both(model.backbone.words(torch.tensor(tokenizer.encode([text])[0])))
        return states, final.flatten()

    scores = model(encode_examples(examples, Shape.MULTIPLE_CHOICE, tokenizer, 64))
    for example, ours in zip(examples, scores, strict=True):
        (p, _), (_, q) = read(reader.passage, example.text), read(reader.question, example.pair)
        o = (p @ reader.w.weight @ q).softmax(0) @ p
        u = output.weight.T * reader.u.weight
        expected = [o @ u @ read(reader.candidate, f" {choice}")[1] for choice in example.choices]
        torch.testing.assert_close(ours[: len(expected)], torch.stack(expected) + output.bias)
    assert list(model.backbone.parameters()) == [model.backbone.words.weight]


def test_oks_released_wiring_starts_and_drops_out_as_the_authors_block_does(tmp_path):
    rates = {"hidden_dropout_prob": 0.3, "attention_probs_dropout_prob": 0.2}
    folder = tiny.save_stock("electra", tmp_path, hidden_act="relu", **rates)
    block = tiny.task_model(folder, OKTransformer(wiring="released")).encoder.integrations[0]
    linears = [module for module in block.modules() if isinstance(module, torch.nn.Linear)]
    assert [linear.weight.std().item() for linear in linears] == pytest.approx([0.02] * 6, rel=0.1)
    assert not any(linear.bias.any() for linear in linears)
    assert (block.mlp[0].out_features, type(block.mlp[1])) == (64, torch.nn.ReLU)
    assert (block.attention_dropout, block.dropout.p) == (0.2, 0.3)

    calls, candidates = [], type("Candidates", (), {"bias": torch.zeros(1, 50)})
    block.dropout.register_forward_hook(lambda *_: calls.append(1))
    block.train().dropout.p, inputs = 0, (torch.randn(1, 32), torch.randn(50, 32), candidates)
    assert not torch.equal(block(*inputs), block(*inputs))  # Only the attention's is left.
    assert len(calls) == 2 * 2

    # A model that the first release kept has another feed-forward sublayer, and no marker.
    old = {name: weight for name, weight in block.state_dict().items() if "like" not in name}
    old |= {"mlp.0.weight": torch.ones(128, 32), "mlp.0.bias": torch.ones(128)}
    block.load_state_dict(old | {"mlp.2.weight": torch.ones(32, 128)})
    assert block.mlp[1](torch.tensor(-1.0)) == f.gelu(torch.tensor(-1.0))
