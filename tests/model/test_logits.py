"""The pretrained language-model head, as a plugin gets it."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers

import tiny
from harness import Example, HarnessError, Injector, Pretraining, hookimpl
from harness._model.files import ModelFiles
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness.nn import Encoder, Row
from training import SCHEDULE, TRAINER, encode

ROW = Row((6, 9, 12, 7), 4).reading_all()


class Guessing(Encoder):
    """Its features are some of the logits."""

    uses_logits, features = True, 8

    def forward(self, batch):
        return self.backbone.logits(self.backbone(batch.rows))[:, 5:13]

    def stage_loss(self, stage, batch, labels):
        return self(batch).square()


class Guess(Injector):
    def wrap(self, backbone, context):
        return Guessing(backbone)


class StagedGuess(Guess):
    def stages(self, context):
        examples = list(map(Example, tiny.sentences(8)))
        sizes = {"epochs": 1, "batch_size": 4, "max_length": 32}
        return [Pretraining(title="guessing", examples=examples, learning_rate=1e-2, **sizes)]


@pytest.fixture
def folders(models, stock_models):
    return lambda kind: models.get(kind) or stock_models(kind)


@pytest.mark.parametrize("kind", [*tiny.FAMILIES, "modernbert", "gpt2", "gemma2", "opt", "mamba"])
def test_logits_are_the_stock_models_and_a_copy_has_a_head_of_its_own(kind, folders):
    backbone = tiny.load(folders(kind)).backbone
    auto = "AutoModelForCausalLM" if backbone.decoder else "AutoModelForMaskedLM"
    stock = getattr(transformers, auto).from_pretrained(folders(kind))
    expected = stock(torch.tensor([ROW.ids])).logits[0]
    torch.testing.assert_close(backbone.logits(backbone([ROW])), expected, atol=2e-4, rtol=1e-4)
    copies = [backbone.copy(), Guessing(backbone).backbone.copy()]
    for weight in backbone.parameters():
        weight.data.zero_()
    for copy in copies:
        torch.testing.assert_close(copy.logits(copy([ROW])), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("trains", [True, False])
@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_the_head_trains_with_an_encoder_that_uses_it_unless_it_says(
    kind, trains, folders, monkeypatch
):
    monkeypatch.setattr(Guessing, "trains_pretrained_heads", trains)
    model = tiny.task_model(folders(kind), Guess())
    states = torch.ones(1, 32)
    model.backbone.words.requires_grad_(False)  # BERT's head is tied to it.
    before = model.backbone.logits(states)
    TRAINER.train(model, encode(model.backbone.tokenizer), replace(SCHEDULE, epochs=1), 0, "")
    assert torch.equal(before, model.backbone.logits(states)) != trains


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_a_teachers_pass_takes_no_gradient_from_the_students(kind, folders):
    """Autocast keeps its half copy of a weight, also one that it made without a gradient."""

    class Taught(Guessing):
        def forward(self, batch):
            with torch.no_grad():
                super().forward(batch)
            return super().forward(batch)

    model = tiny.task_model(folders(kind), Guess())
    model.encoder = Taught(model.backbone)
    Trainer(Device("cpu", "bf16"), Progress()).backward(model, encode(model.backbone.tokenizer))
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_an_encoder_that_does_not_ask_neither_stores_nor_copies_the_head(kind, folders):
    pretrained = tiny.load(folders(kind))
    names = list(pretrained.backbone.state_dict())
    backbone = Encoder(pretrained.backbone).backbone
    assert list(backbone.state_dict()) == names
    assert not backbone.copy()._head
    for model in (backbone, backbone.copy()):
        with pytest.raises(HarnessError, match="must set `uses_logits = True`"):
            model.logits(model([ROW]))


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_a_staged_and_kept_model_predicts_as_its_run_did(kind, folders, compare, harness, plugins):
    plugins["mine"] = SimpleNamespace(harness_injectors=hookimpl(lambda: {"guess": StagedGuess}))
    outcome = compare("--injectors guess --task toy-score --keep-models --model", folders(kind))
    assert outcome.status == 0, outcome.err
    cell = tiny.cells()["guess"]
    answers = harness("predict --split dev --json", cell["runs"][0]).json
    assert [answer["prediction"] for answer in answers] == cell["predictions"][0]


def test_a_model_without_the_head_says_so(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "bare")
    transformers.BertModel.from_pretrained(folder).save_pretrained(folder)
    assert [ModelFiles(each).info.logits for each in (models["bert"], folder)] == [True, False]
    backbone = tiny.load(folder).backbone
    for use in (Guessing, lambda model: model.logits(model([ROW]))):
        with pytest.raises(HarnessError, match="saved without its language-model head"):
            use(backbone)


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_a_teacher_reads_the_rows_own_tokens_beside_a_description(kind, folders):
    tokenizer = tiny.load(folders(kind)).backbone.tokenizer
    text, fact = tokenizer.encode([" the cat help", " a dog"])
    row = tokenizer.row(text).reading_all()
    longer = tokenizer.append(row, fact)
    assert len(longer) > len(row)
    assert tuple(longer.ids[read] for read in longer.reads) == row.ids
