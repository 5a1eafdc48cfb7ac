from dataclasses import dataclass, replace

import torch

import harness
from harness.nn import weight_matrix


@dataclass(frozen=True)
class Ridge(harness.Injector):
    """Solves for a change to the last MLP by which each fact's prompt predicts its object."""

    fine_tunes = False
    strength: float = 0.5
    ridge: float = 0.1

    def why_unsupported(self, model, shape):
        fits = model.decoder and model.mlp and model.logits
        return None if fits else "It needs a decoder with an MLP and a language-model head."

    def stages(self, context):
        return [harness.Edit(title="a ridge edit", knowledge=context.triples(), apply=self.edit)]

    @torch.no_grad()
    def edit(self, backbone, triples, seed):
        tokenizer, rows = backbone.tokenizer, []
        for fact in triples:
            if (start := fact.text.rfind(fact.tail)) > 0:
                ids, places = tokenizer.encode_span(fact.text, start, start + len(fact.tail))
                reads = tuple(tokenizer.start + place - 1 for place in places)
                rows.append(replace(tokenizer.row(ids), reads=reads))
        objects = [row.ids[read + 1] for row in rows for read in row.reads]
        [mlp] = backbone.projections("mlp_output", -1).values()
        keys, states = backbone.inputs(mlp, rows), backbone(rows).requires_grad_()
        with torch.enable_grad():  # Each output should move where its object becomes likelier.
            logs = backbone.logits(states).log_softmax(-1)[range(len(objects)), objects]
            [directions] = torch.autograd.grad(logs.sum(), states)
        weight, gram = weight_matrix(mlp), keys.T @ keys
        size = self.strength * (keys @ weight.float().T).norm(dim=1).mean()
        shifts = size * torch.nn.functional.normalize(directions)
        gram.diagonal().add_(self.ridge * gram.diagonal().mean())
        weight += torch.linalg.solve(gram, keys.T @ shifts).T


@harness.hookimpl
def harness_injectors():
    return {"ridge": Ridge}
