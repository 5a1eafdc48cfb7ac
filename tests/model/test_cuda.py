"""The CUDA path, held to the CPU's. These use random models, and download nothing."""

import copy

import numpy as np
import pytest
import torch

import tiny
from harness import Injector
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.memory import prepare_process
from harness._run.optimizer import Optimizer
from harness._run.trainer import Trainer
from launching import finish, launch, predictions, started
from tiny import task_model
from training import RETRIEVING, SCHEDULE, VARIANTS, encode

pytestmark = pytest.mark.cuda


def gradient(model):
    return torch.cat([parameter.grad.flatten().cpu() for parameter in model.parameters()])


@pytest.mark.parametrize("injector", [Injector(), *RETRIEVING, *VARIANTS], ids=repr)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("fp16", 0.02)]
)
def test_loss_and_gradient_equal_the_cpus(model, injector, precision, tolerance):
    on_cpu = task_model(model, injector)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    encoded = encode(on_cpu.backbone.tokenizer)
    device = Device("cuda", precision)
    prepare_process(device)
    expected = Trainer(Device("cpu", "fp32"), Progress()).backward(on_cpu, encoded)
    loss = Trainer(device, Progress()).backward(on_gpu, encoded)
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance)
    assert (gradient(on_gpu) - gradient(on_cpu)).norm() < tolerance * gradient(on_cpu).norm()


@pytest.mark.parametrize("injector", [Injector(), *RETRIEVING, *VARIANTS], ids=repr)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_step_never_waits_for_the_gpu(models, injector, precision):
    network = task_model(models["bert"], injector).cuda().train()
    encoded, device = encode(network.backbone.tokenizer), Device("cuda", precision)
    optimizer, trainer = Optimizer(network, SCHEDULE, 2, device), Trainer(device, Progress())
    trainer.backward(network, encoded, optimizer.scaler)
    optimizer.update(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.backward(network, encoded, optimizer.scaler)
        optimizer.update(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_a_comparison_defaults_to_the_gpu_and_the_standard_preset(harness, model):
    outcome = harness(
        "compare --injectors ok,ok:encoder=frozen,expbert,continue,stagewise:corpora=toy "
        "--seeds 1 --epochs 1 --workers 0 "
        "--task toy,toy-score,toy-choice,toy-cloze --model",
        model,
    )
    assert outcome.status == 0, outcome.err
    assert outcome.err.startswith("Preset   standard")
    assert "Device   cuda" in outcome.err
    assert tiny.cells()["expbert + window", "toy"]["options"]["max_knowledge"] == 48


def test_a_model_kept_on_the_gpu_predicts_the_same_there(harness, models):
    line = "compare --injectors ok --task toy-score --seeds 1 --workers 0 --keep-models --model"
    assert harness(line, models["bert"]).status == 0
    cell = tiny.cells()["ok + window"]
    again = harness(f"predict {cell['runs'][0]} --split dev --json").json
    assert [one["prediction"] for one in again] == cell["predictions"][0]
    assert harness(f"predict {cell['runs'][0]} --split dev --device cpu").status == 0


def test_runs_share_a_gpu_and_predict_as_they_do_alone(compare, models):
    line = f"--injectors ok --seeds {2 * torch.cuda.device_count()}"
    status, err = finish(launch(models, line, device="cuda"))
    assert status == 0, err
    assert len({process for _, _, process, _, _ in started()}) > torch.cuda.device_count()
    assert max(tiny.cells()["none"]["cost"]["runs_on_gpu"]) > 1
    assert compare(f"{line} --task toy-score --device cuda --workers 0 --out alone").status == 0
    for row, alone in predictions("alone").items():
        np.testing.assert_allclose(predictions()[row], alone, atol=1e-3)
