"""Shows what OK-Transformer does with QASC's gold facts, by its attention and its gradients.

    python benchmarks/inspect_ok.py ok --epochs 5

It trains one seed, and looks at 256 dev questions before and after.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate
from torch import Tensor

from harness._run.fine_tuning import FineTuning
from harness._run.trainer import Trainer

from decoders import last_row

_QUESTIONS, _CANDIDATES, _BATCH = 256, 8, 16


def attention(module: Any, k: Tensor, emb: Tensor, candidates: Any) -> Tensor:
    """`[questions, candidates, heads, descriptions]`. The null description comes first."""
    q, keys = (x.unflatten(-1, (module.heads, -1)) for x in (module.query(k), module.key(emb)))
    logits = torch.einsum("qhs,dhs->qhd", q, keys).float() / q.shape[-1] ** 0.5
    return (logits + candidates.bias[:, None]).softmax(-1).unflatten(0, (-1, _CANDIDATES))


def inspect(tuned: FineTuning, trainer: Trainer) -> dict[str, float]:
    """Of the last layer in which knowledge enters, with dropout off."""
    model, examples = tuned.model.eval(), tuned.run.scored.items[:_QUESTIONS]
    given = tuned.lookup.knowledge(examples, "")
    own, swapped = (tuned.preprocessor.encode(examples, g) for g in (given, given[1:] + given[:1]))
    found: dict[str, list[Tensor]] = {}

    def note(name: str, value: Tensor) -> None:
        found.setdefault(name, []).append(100 * value.detach().float().mean())

    def gradient(of_cs: Tensor) -> None:
        each = of_cs.unflatten(0, (-1, _CANDIDATES)).float()
        left = each.sum(1).norm(dim=-1).sum() / each.norm(dim=-1).sum()
        note("Gradient left when the candidates' are summed, %", left)

    def watch(module: Any, inputs: tuple[Any, ...], cs: Tensor) -> None:
        weights, each = attention(module, *inputs), cs.unflatten(0, (-1, _CANDIDATES))
        note("Attention on the null description, %", weights[..., 0])
        moved = (weights - weights.mean(1, keepdim=True)).abs().sum(-1) / 2
        note("Attention that differs between candidates, %", moved)
        spread = (each - each.mean((0, 1))).norm(dim=-1) / each.norm(dim=-1)
        note("Knowledge vector that differs between inputs, %", spread)
        cs.register_hook(gradient)

    with model.encoder.integrations[-1].register_forward_hook(watch):
        for first in range(0, len(own), _BATCH):
            trainer.backward(model, own[first : first + _BATCH])
            reader, text = (
                torch.nn.utils.get_total_norm(
                    [p.grad for p in m.parameters() if p.grad is not None]
                )
                for m in (model.encoder.reader, model.encoder.backbone)
            )
            note("Gradient of the facts' encoder, % of the text's", reader / text)
            model.zero_grad()
    gold = torch.tensor([example.label for example in examples])
    for name, encoded in (("its own", own), ("another question's", swapped)):
        note(f"Accuracy with {name} facts", torch.tensor(model.predict(encoded, trainer)) == gold)
    return {name: torch.stack(values).mean().item() for name, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("injectors", help="ok, with any options")
    for flag in ("--epochs", "--lr", "--model", "--limit", "--batch-size"):
        parser.add_argument(flag)
    flags = vars(parser.parse_args()) | {"task": "qasc", "retrievers": "gold"}
    with tempfile.TemporaryDirectory() as out:
        runner, run = last_row(flags, Path(out))
        before = inspect(runner.prepare(run, runner.load(run)), runner.trainer())
        after = inspect(runner.train(run, "", lambda *_: None), runner.trainer())
    rows = [(name, before[name], after[name]) for name in before]
    print(tabulate(rows, ["", "Before", "After"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
