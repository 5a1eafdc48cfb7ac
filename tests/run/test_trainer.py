from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
import torch
import transformers

import plain
import tiny
from harness import HarnessError
from harness._plan.device import Device, choose_device
from harness._progress import Progress
from harness._run.optimizer import Optimizer
from harness._run.trainer import Trainer
from training import SCHEDULE, TRAINER, prepare


@pytest.fixture(scope="module")
def without_dropout(tmp_path_factory):
    rates = {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0}
    return tiny.save_model("bert", tmp_path_factory.mktemp("model"), **rates)


@pytest.mark.parametrize(("task", "outputs"), [("toy", 2), ("toy-score", 1)])
def test_the_baseline_follows_a_plain_transformers_loop_step_by_step(
    without_dropout, task, outputs
):
    model, examples, encoded = prepare(without_dropout, task)
    tokenizer = transformers.AutoTokenizer.from_pretrained(without_dropout)
    stock = transformers.BertForSequenceClassification.from_pretrained(
        without_dropout, num_labels=outputs
    )
    stock.classifier.load_state_dict(model.head.output.state_dict())

    batches = tiny.batches(examples, SCHEDULE, seed=0)
    expected = plain.fine_tune(stock, tokenizer, batches, learning_rate=SCHEDULE.learning_rate)
    losses = TRAINER.train(model, encoded, SCHEDULE, 0, "")

    assert losses == pytest.approx(expected, abs=1e-4)
    assert losses[-1] < 0.8 * losses[0]
    logits = stock.eval()(**plain.collate(tokenizer, examples)).logits
    torch.testing.assert_close(model.eval()(encoded), logits, atol=1e-3, rtol=0)
    # No token uses this position, so only weight decay has moved it.
    unused = stock.bert.embeddings.position_embeddings.weight[-1]
    torch.testing.assert_close(model.backbone.positions.weight[-1], unused, atol=0, rtol=2e-6)


def test_a_batch_in_pieces_has_the_same_gradient(without_dropout):
    whole, _, encoded = prepare(without_dropout)
    split, _, _ = prepare(without_dropout)
    small = replace(TRAINER, token_budget=40)
    assert len(list(small.micro_batches(split, encoded))) > 5
    assert all(
        sum(map(split.tokens, micro_batch)) <= 40
        for micro_batch in small.micro_batches(split, encoded)
    )
    torch.testing.assert_close(small.backward(split, encoded), TRAINER.backward(whole, encoded))
    for ours, expected in zip(split.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad, atol=1e-5, rtol=1e-4)


def test_every_epoch_has_every_example_once_in_a_new_order():
    batches = tiny.batches(range(20), replace(SCHEDULE, epochs=2), seed=0)
    assert [len(batch) for batch in batches] == [8, 8, 4] * 2
    first, second = (
        [item for batch in half for item in batch] for half in (batches[:3], batches[3:])
    )
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second


@pytest.mark.parametrize(("epochs", "moves"), [(0, False), (1, True)])
def test_a_single_step_trains_and_no_step_does_not(models, epochs, moves):
    model, _, encoded = prepare(models["bert"])
    before = model.head.output.weight.clone()
    TRAINER.train(model, encoded, replace(SCHEDULE, epochs=epochs, batch_size=100), 0, "")
    assert (not torch.equal(before, model.head.output.weight)) == moves


def test_a_loss_or_score_that_is_not_a_number_fails_the_run(models):
    model, _, encoded = prepare(models["bert"])
    model.head.output.bias.data[0] = torch.nan
    with pytest.raises(HarnessError, match="not finite"):
        model.predict(encoded, TRAINER)
    with pytest.raises(HarnessError, match="loss became nan at step 1"):
        TRAINER.train(model, encoded, SCHEDULE, 0, "")


def test_running_out_of_memory_names_the_fix(models, monkeypatch):
    model, _, encoded = prepare(models["bert"])
    monkeypatch.setattr(model, "loss", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(HarnessError, match="Use a smaller model"):
        replace(TRAINER).backward(model, encoded)


def test_a_batch_that_does_not_fit_is_done_again_in_smaller_pieces(without_dropout, monkeypatch):
    (whole, _, encoded), (tight, _, _) = prepare(without_dropout), prepare(without_dropout)
    encoded, loss, calls = encoded * 3, tight.loss, []

    def fail_once(micro_batch, batch):
        calls.append(len(micro_batch))
        if len(calls) == 2:  # The first micro_batch's gradient is in by now.
            raise torch.OutOfMemoryError
        return loss(micro_batch, batch)

    monkeypatch.setattr(tight, "loss", fail_once)
    trainer = Trainer(TRAINER.device, Mock(), token_budget=600)
    torch.testing.assert_close(trainer.backward(tight, encoded), TRAINER.backward(whole, encoded))
    assert calls[2] < calls[0]
    assert "--token-budget 300" in trainer.progress.say.call_args.args[0]
    for ours, expected in zip(tight.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad, atol=1e-5, rtol=1e-4)


def test_fp16_scales_the_loss_so_that_small_gradients_survive(without_dropout):
    def gradient(precision, *, scaled):
        model, _, encoded = prepare(without_dropout)
        model.head.output.weight.data *= 1e-6
        device = Device("cpu", precision)
        optimizer = Optimizer(model, SCHEDULE, 10, device)
        Trainer(device, Progress()).backward(model, encoded, optimizer.scaler if scaled else None)
        if scaled:
            optimizer.scaler.unscale_(optimizer.adamw)
        return next(iter(model.backbone.projections("query").values())).weight.grad

    exact = gradient("fp32", scaled=False)
    assert (gradient("fp16", scaled=True) - exact).norm() < 0.05 * exact.norm()
    assert (gradient("fp16", scaled=False) - exact).norm() > 0.5 * exact.norm()


def test_fp16_trains_as_fp32_does(without_dropout):
    losses = {}
    for precision in ("fp32", "fp16"):
        model, _, encoded = prepare(without_dropout)
        trainer = Trainer(Device("cpu", precision), Progress())
        losses[precision] = trainer.train(model, encoded, SCHEDULE, 0, "")
    assert losses["fp16"] == pytest.approx(losses["fp32"], abs=0.02)


def test_in_fp16_a_batch_that_overflows_is_repeated_with_the_same_dropout(models, monkeypatch):
    def losses(scale):
        monkeypatch.setattr(torch.amp, "GradScaler", partial(scaler, init_scale=scale))
        model, _, encoded = prepare(models["bert"])
        return Trainer(Device("cpu", "fp16"), Progress()).train(model, encoded, SCHEDULE, 0, "")

    scaler = torch.amp.GradScaler
    assert losses(2.0**30) == pytest.approx(losses(2.0**10), abs=0.01)


def test_in_fp16_a_loss_that_no_scale_cures_names_the_precision(models):
    model, _, encoded = prepare(models["bert"])
    next(iter(model.backbone.projections("mlp_input").values())).weight.data *= 1e6
    with pytest.raises(HarnessError, match="overflows in fp16 at step 1"):
        Trainer(Device("cpu", "fp16"), Progress()).train(model, encoded, SCHEDULE, 0, "")


@pytest.mark.parametrize(
    ("card", "precision"), [((8, 0), "bf16"), ((7, 5), "fp16"), ((7, 0), "fp16"), ((6, 1), "fp32")]
)
def test_a_gpu_gets_the_half_precision_that_it_has(monkeypatch, card, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: card >= (8, 0))
    assert choose_device("auto", "auto") == Device("cuda", precision)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, "fp32"), ({"avx512_bf16": True}, "bf16"), ({"amx_bf16": True}, "bf16")],
)
def test_bf16_is_chosen_only_where_the_processor_has_it(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_device("cpu", "auto").precision == precision
