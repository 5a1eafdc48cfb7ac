"""The example plugins that edit a model and that put a loss on its logits."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from torch.nn.functional import kl_div

import tiny
from harness import Entry, Example, Prompt, Shape, Triple
from harness._model.prompting import Prompting, encode_prompts
from harness.nn import Description

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = {"ridge": EXAMPLES / "edit/edit.py", "kl": EXAMPLES / "kl/kl.py"}


def injector(name):
    return runpy.run_path(str(FILES[name]))["harness_injectors"]()[name]()


@pytest.mark.parametrize("name", FILES)
def test_it_passes_the_checks_with_no_private_import(name, harness):
    outcome = harness(f"plugins check {name} --plugin", FILES[name])
    assert outcome.status == 0, outcome.out
    lines = [line for line in outcome.out.splitlines() if "choice on a decoder: knowledge" in line]
    assert lines
    assert all(line.startswith("pass") for line in lines), lines
    assert "harness._" not in FILES[name].read_text()


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bloom"])
def test_the_edit_raises_each_facts_likelihood_by_changing_one_matrix(kind, stock_models):
    pretrained = tiny.load(stock_models(kind))
    backbone, facts = (
        pretrained.backbone,
        zip(tiny.NOUNS, tiny.VERBS, tiny.NOUNS[::-1], strict=False),
    )
    triples = [Triple.of(Entry(f"the {a} {verb} {b}", a), verb, b) for a, verb, b in facts]

    def likelihoods():
        """Of each text's last token, which is its object."""
        rows = map(backbone.tokenizer.row, backbone.tokenizer.encode([t.text for t in triples]))
        rows = [replace(row, reads=(len(row) - 2,)) for row in rows]
        logs = backbone.logits(backbone(rows)).log_softmax(-1)
        return logs[range(len(rows)), [row.ids[-1] for row in rows]]

    before, weights = likelihoods(), {n: w.clone() for n, w in backbone.named_parameters()}
    injector("ridge").edit(backbone, triples, 0)
    assert (likelihoods() > before + 0.5).all()
    changed = [n for n, w in backbone.named_parameters() if not torch.equal(w, weights[n])]
    assert changed == [f"{name}.weight" for name in backbone.projections("mlp_output", -1)]


def test_the_kl_term_is_the_stock_models_divergence_from_itself_with_the_facts(stock_models):
    folder, texts = stock_models("llama"), ["a cat feels good", "the dog"]
    model = tiny.task_model(folder, injector("kl"), Shape.MULTIPLE_CHOICE)
    tokenizer, example = model.backbone.tokenizer, Example("the cat", label=0, choices=("owl", "a"))
    [encoded] = encode_prompts([example], Prompting(Prompt("{text}")), tokenizer, 64)
    batch = [replace(encoded, knowledge=[list(map(Description, texts, tokenizer.encode(texts)))])]

    stock = transformers.AutoModelForCausalLM.from_pretrained(folder)
    encode = transformers.AutoTokenizer.from_pretrained(folder).encode
    student, teacher = (
        stock(torch.tensor([encode(text)])).logits[0, -1].log_softmax(-1)
        for text in ("the cat", "a cat feels good\nthe dog\nthe cat")
    )
    expected = kl_div(student, teacher.detach(), reduction="sum", log_target=True)
    _, term = model.loss(batch, batch)
    torch.testing.assert_close(term, expected, atol=1e-4, rtol=1e-4)
    ours = torch.autograd.grad(term, model.backbone.words.weight)
    theirs = torch.autograd.grad(expected, stock.get_input_embeddings().weight)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
