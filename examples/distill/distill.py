from dataclasses import dataclass

import torch

import harness
from harness.nn import Encoder


class Student(Encoder):
    scores_with_knowledge = False

    def __init__(self, backbone, weight):
        super().__init__(backbone)
        self.weight = weight
        self.guess = torch.nn.Linear(backbone.hidden_size, backbone.tokenizer.size)

    def loss_term(self, batch, states, labels):
        firsts = torch.stack([part[0] for part in states.split([len(r.reads) for r in batch.rows])])
        logs = self.guess(firsts).log_softmax(-1)
        words = [[token for fact in facts for token in fact.ids] for facts in batch.knowledge]
        losses = [
            -line[ids].sum() / max(1, len(ids)) for line, ids in zip(logs, words, strict=True)
        ]
        return self.weight * torch.stack(losses)

    def rate_factors(self):
        return {self.guess: 10}


@dataclass(frozen=True)
class Distill(harness.RetrievingInjector):
    """Learns to guess its descriptions' words from the text, and is scored without them."""

    weight: float = 0.1

    def own_rate(self, usual):
        return 2 * usual

    def wrap(self, backbone, context):
        return Student(backbone, self.weight)


@harness.hookimpl
def harness_injectors():
    return {"distill": Distill}
