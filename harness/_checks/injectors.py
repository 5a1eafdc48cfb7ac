"""What every injector must do, for each shape that it declares."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import SkipTest
from unittest.mock import patch

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor

from .._contracts.errors import summarise
from .._contracts.tasks import Shape
from .._run.generation import generate
from .sandbox import Sandbox, require


def trains(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    try:
        sandbox.trained(spec, shape).scores()
    except SkipTest:
        raise
    except Exception as error:
        way_out = f"take {shape} out of the injector's `shapes`"
        if sandbox.decoder:
            way_out = "give a reason in why_unsupported() when `model.decoder` is true"
        raise AssertionError(f"{summarise(error)} Fix that, or {way_out}.") from error


def gradients(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    # After training, since a gate that starts at zero passes no gradient at first.
    trial, _ = sandbox.trained_again(spec, shape)
    model = trial.tuned.model.train()
    if not trial.tuned.losses:
        raise SkipTest("It trains nothing on the task.")
    loss = model.loss(trial.examples, trial.examples).sum()
    require(
        set(_leaves(loss)) <= set(model.parameters()),
        "The loss depends on parameters that the optimiser never sees. Make every layer in "
        "__init__, and keep lists of them in nn.ModuleList.",
    )
    loss.backward()
    backbone = set(model.backbone.parameters())
    # A softmax leaves some biases with a gradient of exactly zero.
    idle = {
        parameter: name
        for name, parameter in model.encoder.named_parameters()
        if parameter.requires_grad
        and (parameter.grad is None or not (parameter.grad.any() or name.endswith("bias")))
    }
    added = [name for parameter, name in idle.items() if parameter not in backbone]
    require(
        not added and not backbone <= idle.keys(),
        f"No gradient reaches {', '.join(added[:3]) or 'the backbone'}. Look for detach(), "
        "no_grad() or a layer that is never called; or freeze it with requires_grad_(False).",
    )


def knowledge(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    trial = sandbox.trained(spec, shape)
    encoder = trial.tuned.model.encoder
    if any(example.descriptions for example in trial.examples):
        mask = encoder.backbone.tokenizer.mask_id
        other = [
            replace(
                example,
                knowledge=[
                    [replace(d, text="", key="", ids=(mask,) * len(d.ids)) for d in facts]
                    for facts in example.knowledge
                ],
            )
            for example in trial.examples
        ]
        changed, advice = trial.scores(other), "Use the words of batch.knowledge in forward()."
        if _alike(trial.scores(), changed, 1e-7):  # It may use them only in training.
            changed = sandbox.train(spec, shape, variant=1).scores(trial.examples)
            advice = "Use the words of batch.knowledge in forward() or in loss_term()."
    elif trial.run.context.sources or trial.run.context.splits:
        changed = sandbox.train(spec, shape, variant=1).scores()
        advice = "Put what the context gives into the stages, or into the encoder."
    else:
        raise SkipTest("It asks for no knowledge.")
    require(
        not _alike(trial.scores(), changed, 1e-7),
        f"Other knowledge gives the same output. {advice}",
    )


def neighbours(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    trial = sandbox.trained(spec, shape)
    for example, together in zip(trial.examples, trial.scores(), strict=True):
        [alone] = trial.scores([example])
        require(
            _alike(alone, together[: len(alone)], 1e-4),
            "An example's output depends on the rest of its batch. Mask padding and others' "
            "descriptions, average within each example, and keep dropout off when scoring.",
        )


def determinism(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    _, is_the_same = sandbox.trained_again(spec, shape)
    require(
        is_the_same,
        "One seed gives two results. Draw random numbers from torch alone, which the harness "
        "seeds, and keep no state between runs.",
    )


def reloading(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    trial, file = sandbox.trained(spec, shape), sandbox.folder / "kept.safetensors"
    fresh = trial.runner.prepare(trial.run, trial.runner.load(trial.run)).model
    save_model(trial.tuned.model, str(file))
    missing, unexpected = load_model(fresh, file, strict=False)
    scores = fresh.scores(trial.examples, trial.runner.trainer())
    require(
        not (missing or unexpected) and _alike(trial.scores(), scores, 1e-5),
        "Saved and loaded again, it gives other outputs. Keep all that training changes in "
        "parameters or in register_buffer(), made in __init__.",
    )
    require(
        torch.equal(trial.scores(), sandbox.train(spec, shape, interrupted=True).scores()),
        "Stopped and resumed from a checkpoint, it trains to other outputs. Keep all that training "
        "changes, counters too, in register_buffer(), and draw random numbers from torch alone.",
    )


def caching(sandbox: Sandbox, spec: str, shape: Shape) -> None:
    trial = sandbox.trained(spec, shape)
    tuned, examples = trial.tuned, trial.run.scored.items
    if not tuned.model.encoder.decodes_with_cache:
        raise SkipTest("It decodes without one.")
    encoded = tuned.preprocessor.encode(examples, tuned.lookup.knowledge(examples, ""))
    answer = partial(generate, tuned.model, encoded, tuned.preprocessor, trial.runner.trainer())
    with patch.object(tuned.model.encoder, "decodes_with_cache", new=False):
        plain = answer()
    advice = "Set `decodes_with_cache = False` in its encoder."
    try:
        require(
            answer() == plain, f"With a cache of keys and values, it gives other answers. {advice}"
        )
    except (RuntimeError, IndexError) as error:
        raise AssertionError(
            f"With a cache of keys and values, it fails ({summarise(error)}). {advice}"
        ) from error


def _alike(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return torch.allclose(first, second, atol=tolerance, rtol=tolerance)


def _leaves(loss: Tensor) -> Iterator[Tensor]:
    """The parameters in the loss's graph."""
    waiting: list[Any] = [loss.grad_fn]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if isinstance(leaf := getattr(node, "variable", None), torch.nn.Parameter):
                yield leaf


CHECKS = {
    "it trains and predicts": trains,
    "gradients reach its parameters": gradients,
    "knowledge changes the output": knowledge,
    "the output does not depend on other examples in the batch": neighbours,
    "the same seed gives the same result": determinism,
    "it survives saving and loading": reloading,
}
GENERATION_CHECKS = CHECKS | {"a cache does not change its answers": caching}
