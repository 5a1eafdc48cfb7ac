"""Replay and the KL term: their equations, their general text, and their effect."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from harness import Example, Leaderboard, MaskedLM
from harness._plan.device import Device
from harness._plan.general_text import for_stage
from harness._plan.general_text import general_text as measured_text
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.anchoring import with_general_text
from harness._run.language_model import prepare_masked_lm
from harness._run.trainer import Trainer

SETTINGS = {"epochs": 1, "learning_rate": 1, "batch_size": 1, "max_length": 64, "hold_out": False}
STAGE = MaskedLM(texts=tiny.sentences(6), replay=0.3, kl=2, **SETTINGS)


def anchored(folder):
    pretrained, trainer = tiny.load(folder), Trainer(Device("cpu", "fp32"), Progress(), 60)
    prepared, general = prepare_masked_lm(pretrained, STAGE, 0), iter(tiny.sentences(5, 1))
    return (
        pretrained,
        trainer,
        with_general_text(prepared, STAGE, pretrained, None, general, trainer),
    )


@pytest.mark.parametrize(
    "kind", ["gpt2", "gemma2"]
)  # One has a tied head, and one caps its logits.
def test_the_loss_is_its_equation_whatever_the_micro_batches(stock_models, kind):
    pretrained, trainer, prepared = anchored(stock_models(kind))
    model, items = prepared.trained
    for weight in pretrained.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    batch = [items[index % 6] for index in range(12)]
    loss, term = trainer.backward(model.eval(), batch).tolist()

    original, [now] = (
        transformers.AutoModelForCausalLM.from_pretrained(stock_models(kind)),
        pretrained.stock,
    )

    def logs(of, item):
        return of(torch.tensor([item.row.ids])).logits[0].log_softmax(-1)

    expected = 0
    for is_replayed in (False, True):
        own = [drawn.item for drawn in batch if drawn.is_replayed == is_replayed]
        nll = torch.cat([-logs(now, i)[range(len(i.row)), i.targets] for i in own])
        expected += nll.mean().item() * len(own) / 12
    anchors = [model._general[drawn.anchor] for drawn in batch if drawn.anchor is not None]
    p, q = (torch.cat([logs(of, item) for item in anchors]) for of in (original, now))
    assert len(anchors) == 6
    assert loss == pytest.approx(expected, rel=1e-4)
    assert term == pytest.approx(2 * (p.exp() * (p - q)).sum(-1).mean().item(), rel=1e-3)


def test_replay_replaces_that_share_and_adds_no_step(stock_models):
    _, items = anchored(stock_models("gpt2"))[2].trained
    assert len(items) == 6
    assert sum(items[0].is_replayed for _ in range(2000)) == pytest.approx(600, abs=60)


def test_no_document_on_which_forgetting_is_measured_is_replayed(general_text_of_many):
    stage, known = (
        replace(STAGE, general_text="wikitext-2"),
        Inputs(Registry.discover(), None, Progress(), download=False),
    )
    articles = {entry.text: entry.key for entry in known.knowledge("wikitext-2").items}
    measured = {articles[text] for text in measured_text(known, None, [stage]).texts}
    scored = Example(next(text for text, key in articles.items() if key not in measured))
    replayed = for_stage(known, stage, None, [scored], decoder=True).texts
    assert {articles[text] for text in replayed} == set(articles.values()) - measured
    assert scored.text not in replayed
    assert len(replayed) == 2 * (50 - 40) - 1


@pytest.fixture
def general_text_of_many(general_text):
    def paragraph(article, part):
        return " ".join(f"word{article}x{part}x{number}" for number in range(100)) + " ."

    lines = [f"= A{n} =\n{paragraph(n, 0)}\n{paragraph(n, 1)}" for n in range(50)]
    (general_text / "wiki.test.raw").write_text("\n".join(lines))


def test_text_that_is_all_measured_is_refused(compare):
    Path("general.txt").write_text("\n".join(f"{text}." for text in tiny.sentences(9)))
    outcome = compare("--injectors continue:kl=1:general_text=general.txt --forgetting general.txt")
    assert "Give general_text other text than --forgetting" in outcome.err


@pytest.mark.parametrize(
    "row", ["lora:stage_epochs=1", "kadapter:epochs=1", "stagewise:corpora=toy"]
)
def test_any_stage_takes_both(compare, row):
    Path("general.txt").write_text("\n".join(f"{text}." for text in tiny.sentences(9, 5)))
    outcome = compare(f"--injectors {row}:kl=1:replay=0.5:general_text=general.txt")
    assert outcome.status == 0, outcome.err
    notes = " ".join(Leaderboard.read("results").cells[1].method_notes)
    assert "replay in 50% of its draws and a KL term of weight 1, on general.txt" in notes


def test_on_documents_a_decoder_is_held_by_its_own_text(compare, stock_models):
    Path("q.csv").write_text("question,answer\nwho?,owl\n")
    Path("docs").mkdir()
    for number, text in enumerate(tiny.sentences(8)):
        Path(f"docs/{number}.txt").write_text(text)
    rows = "continue:learning_rate=0.003,continue:learning_rate=0.003:kl=0"
    line = f"--injectors {rows} --task q.csv --knowledge docs --model"
    assert compare(line, stock_models("llama")).status == 0
    held, free = Leaderboard.read("results").cells[1:]
    assert "on the model's own samples" in " ".join(held.method_notes)
    assert held.stages[0]["held_out_loss"]["after"] > free.stages[0]["held_out_loss"]["after"]
