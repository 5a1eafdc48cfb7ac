"""One run on two processes of the CPU, which meet on the loopback interface."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import tiny
from harness import Injector
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.checkpoint import Checkpoint, State
from harness._run.trainer import Trainer
from harness_injectors.ok import OKTransformer
from launching import finish, launch, predictions
from training import SCHEDULE, encode


@pytest.mark.parametrize(
    ("kind", "injector", "is_sharded"),
    [("llama", Injector(), True), ("llama", OKTransformer(), True), ("bert", Injector(), False)],
)
def test_the_gradient_equals_that_of_one_process(
    stock_models, tmp_path, monkeypatch, kind, injector, is_sharded
):
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    folder = stock_models(kind) if is_sharded else tiny.save_model(kind, tmp_path, **no_dropout)
    moments, shares, export = {1: [], 2: []}, {}, State.export

    def first_moments(file):
        """AdamW's are a sum of the clipped gradients so far."""
        saved = [t.flatten() for name, t in load_file(file).items() if name.endswith("exp_avg")]
        return torch.cat(saved).sort().values if saved else torch.zeros(1)

    def watching(state, *, finished):
        own = (getattr(p, "_local_tensor", p) for p in state.model.parameters())
        shares[count] = sum(part.numel() for part in own)
        moments[count] += [first_moments(file)] if file.is_file() else []
        return export(state, finished=finished)

    monkeypatch.setattr(State, "export", watching)
    # The last batch of an epoch has one example, so one process has no share of it.
    schedule, models = replace(SCHEDULE, epochs=2, batch_size=3, learning_rate=1e-5), {}
    for count in moments:
        model = models[count] = tiny.task_model(folder, injector)
        checkpoint = Checkpoint(file := tmp_path / f"{count}.checkpoint", 0, Progress())
        trainer = Trainer(Device("cpu", "fp32", count), Progress())
        trainer.train(
            model, encode(model.backbone.tokenizer), schedule, 0, "", checkpoint=checkpoint
        )
    assert len(moments[2]) == 3
    torch.testing.assert_close(moments[2], moments[1], atol=1e-6, rtol=1e-3)
    torch.testing.assert_close(models[2].state_dict(), models[1].state_dict(), atol=1e-4, rtol=0)
    assert (shares[2] < shares[1]) == is_sharded


def test_a_killed_run_resumes(compare, stock_models):
    line = "--injectors none --seeds 1 --epochs 2"
    line += " --devices 2 --workers 0 --checkpoint-seconds 0"
    model = stock_models("gpt2")  # It has dropout.
    Path("signal").write_text("SIGKILL 4")
    status, err = finish(launch({"bert": model}, line))
    assert status == -9, err
    outcome = compare(f"{line} --task toy-score --model", model)
    assert (outcome.status, "Resuming after step 4," in outcome.err) == (0, True), outcome.err
    compare(f"{line} --task toy-score --out whole --model", model)
    assert predictions() == predictions("whole")


def test_the_best_epoch_is_chosen_as_one_process_chooses_it(compare, stock_models):
    line = "--injectors none --task toy-score --epochs 2 --select holdout --workers 0 --model"
    for count in (1, 2):
        outcome = compare(line, stock_models("llama"), "--devices", count, "--out", count)
        assert outcome.status == 0, outcome.err
    assert predictions("2")["none"][0] == pytest.approx(predictions("1")["none"][0], abs=1e-3)
