"""The state z that would make the model give an edit's object.

Let h be the output of the last edited layer at the subject's last token. Adam finds the δ that,
added there in each of six contexts, minimises

    NLL of the object + 0.0625 · KL(edited ‖ original) after "{subject} is a" + 0.5 · ‖δ‖ / ‖h‖²

with ‖δ‖ clipped to a share of ‖h‖. Then z = h + δ.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from harness import HarnessError
from harness.nn import Backbone, Packed, Row, Steps, indices, run_precision

from . import Editor, Request

KL_WEIGHT, DECAY, GOOD_ENOUGH = 0.0625, 0.5, 0.05
_PREFIXES, _PREFIX_TOKENS = 5, 10
_EDITS_AT_ONCE = 12


class Prompt(NamedTuple):
    row: Row
    """It is read at each token that predicts one of the object's."""
    subject: int
    """The place of the subject's last token."""

    @property
    def at_subject(self) -> Row:
        return Row(self.row.ids[: self.subject + 1], self.subject + 1, (self.subject,))

    @property
    def object(self) -> list[int]:
        return [self.row.ids[read + 1] for read in self.row.reads]


def contexts(backbone: Backbone, general: Sequence[Row], seed: int) -> list[str]:
    """Nothing, and then five short starts of general text."""
    tokenizer = backbone.tokenizer
    rows = Random(seed).choices(general, k=_PREFIXES)
    return ["", *(f"{tokenizer.decode(row.ids[:_PREFIX_TOKENS])}. " for row in rows)]


def lay_out(backbone: Backbone, request: Request, context: str = "") -> Prompt:
    tokenizer, start = backbone.tokenizer, context + request.before
    prompt = start + request.subject + request.after
    text = prompt + request.object
    ids, subject = tokenizer.encode_span(text, len(start), len(start + request.subject))
    _, new = tokenizer.encode_span(text, len(prompt), len(text))
    if not subject:
        raise HarnessError(f"The subject {request.subject!r} has no token. Take its fact out.")
    place = tokenizer.start + subject[-1]
    reads = [max(place, tokenizer.start + token - 1) for token in new]
    return Prompt(replace(tokenizer.row(ids), reads=tuple(dict.fromkeys(reads))), place)


class AtSubject(Steps):
    """Reads a layer's output at one token of each row, and adds any δ to it."""

    def __init__(self, packed: Packed, places: Sequence[int], layer: int) -> None:
        self._tokens, self._layer = indices(packed.starts + places, packed.ids.device), layer
        self.delta: Tensor | None = None

    def before(self, layer: int, states: Tensor) -> Tensor:
        if layer != self._layer + 1:
            return states
        self.states = states[self._tokens].detach()
        return states if self.delta is None else states.index_add(0, self._tokens, self.delta)


@torch.no_grad()
def outputs(backbone: Backbone, prompts: Sequence[Prompt], layer: int) -> Tensor:
    """h for each prompt."""

    def read(rows: Sequence[Row]) -> Tensor:
        packed = backbone.pack(rows)
        backbone.run(packed, steps := AtSubject(packed, [len(row) - 1 for row in rows], layer))
        return steps.states

    return backbone.in_groups(read, [prompt.at_subject for prompt in prompts])


def find_targets(
    backbone: Backbone, edits: Sequence[Request], starts: Sequence[str], layer: int, editor: Editor
) -> Tensor:
    """z for each edit. Those that are found together have no effect on each other."""

    def tail(number: int) -> int:
        prompt = lay_out(backbone, edits[number])
        return len(prompt.row) - prompt.subject

    order = sorted(range(len(edits)), key=tail)
    groups = (order[at : at + _EDITS_AT_ONCE] for at in range(0, len(order), _EDITS_AT_ONCE))
    deltas = [_optimise(backbone, [edits[n] for n in own], starts, layer, editor) for own in groups]
    h = outputs(backbone, [lay_out(backbone, edit) for edit in edits], layer)
    return h + torch.cat(deltas)[indices(order, backbone.device).argsort()]


def _optimise(
    backbone: Backbone, edits: Sequence[Request], starts: Sequence[str], layer: int, editor: Editor
) -> Tensor:
    count, device = len(edits), backbone.device
    prompts = [lay_out(backbone, edit, start) for edit in edits for start in starts]
    # The paper's prompt goes on with "is a", which a token before it cannot see.
    alone = [lay_out(backbone, Request("", edit.subject, "", " is")) for edit in edits]
    run = _runner(backbone, [*prompts, *(p._replace(row=p.at_subject) for p in alone)], layer)
    objects = indices([token for prompt in prompts for token in prompt.object], device)
    sizes = [len(prompt.object) for prompt in prompts]
    owners = indices(
        [n // len(starts) for n, size in enumerate(sizes) for _ in range(size)], device
    )
    shares = torch.tensor([1 / (size * len(starts)) for size in sizes for _ in range(size)])

    with torch.no_grad():
        original, states = run(torch.zeros(len(prompts) + count, backbone.hidden_size).to(device))
    in_contexts = states[: len(prompts)].view(count, len(starts), -1)
    h = in_contexts[:, 0]
    # The median, since a text's first token has a state many times as large as any other.
    scale = in_contexts.square().mean(-1).sqrt().median(1, keepdim=True).values
    unit = torch.zeros_like(h, requires_grad=True)
    adam, going = torch.optim.Adam([unit], lr=editor.rate), torch.ones_like(scale, dtype=torch.bool)
    for _ in range(editor.steps - 1):
        delta = scale * unit
        logs, _ = run(torch.cat([delta.repeat_interleave(len(starts), 0), delta]))
        likelihoods = logs[:-count].gather(1, objects[:, None])[:, 0] * shares.to(device)
        nll = -h.new_zeros(count).index_add(0, owners, likelihoods)
        drift = kl_div(original[-count:], logs[-count:], reduction="none", log_target=True).sum(-1)
        loss = nll + KL_WEIGHT * drift + DECAY * delta.norm(dim=1) / h.norm(dim=1) ** 2
        if not (going := going & (loss[:, None] >= GOOD_ENOUGH)).any():
            break
        [unit.grad], earlier = torch.autograd.grad(loss.sum(), unit), unit.detach().clone()
        adam.step()
        with torch.no_grad():
            room = editor.clip * h.norm(dim=1) / (scale * unit).norm(dim=1)
            unit.copy_(torch.where(going, unit * room.clamp(max=1)[:, None], earlier))
    return scale * unit.detach()


def _runner(
    backbone: Backbone, prompts: Sequence[Prompt], layer: int
) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """A function from each prompt's δ to the log-probabilities at its reads, and to its h.

    δ changes nothing before the subject's last token, so those tokens are read only once.
    """
    has_start = [prompt.subject > 0 and backbone.takes_prefix for prompt in prompts]
    cuts = [prompt.subject * cut for prompt, cut in zip(prompts, has_start, strict=True)]
    rows = [
        Row(p.row.ids[cut : p.row.reads[-1] + 1], 0, tuple(read - cut for read in p.row.reads))
        for p, cut in zip(prompts, cuts, strict=True)
    ]
    packed, prefix = backbone.pack(rows), None
    if any(cuts):
        heads = [Row(p.row.ids[: max(1, cut)], 0) for p, cut in zip(prompts, cuts, strict=True)]
        with run_precision():
            prefix = backbone.prefix(heads)._replace(lengths=cuts)
    steps = AtSubject(
        packed, [p.subject - cut for p, cut in zip(prompts, cuts, strict=True)], layer
    )

    def run(delta: Tensor) -> tuple[Tensor, Tensor]:
        steps.delta = delta
        with run_precision():
            final = (
                backbone.run_after(prefix, packed, steps) if prefix else backbone.run(packed, steps)
            )
            logits = backbone.logits(final)
        return logits.log_softmax(-1), steps.states

    return run
