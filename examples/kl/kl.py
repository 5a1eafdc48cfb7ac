from dataclasses import dataclass

import torch

import harness
from harness.nn import Encoder


class Student(Encoder):
    uses_logits = True
    inlines_descriptions = True  # The teacher's rows then fit the model.
    scores_with_knowledge = False

    def __init__(self, backbone, weight):
        super().__init__(backbone)
        self.weight = weight

    def text_length(self, max_length):
        return max_length - 2  # An encoder's descriptions come with separators.

    def loss_term(self, batch, states, labels):
        backbone, rows = self.backbone, []
        for row, facts in zip(batch.rows, batch.knowledge, strict=True):
            [ids] = backbone.tokenizer.encode(["\n".join(f.text[: f.characters] for f in facts)])
            rows.append(backbone.tokenizer.append(row, ids) if facts else row)
        student = backbone.logits(states).log_softmax(-1)
        with torch.no_grad():  # The teacher has the descriptions, and no dropout.
            teacher = backbone.logits(backbone.eval()(rows)).log_softmax(-1)
        backbone.train(self.training)
        return self.weight * (teacher.exp() * (teacher - student)).sum(-1).mean()


@dataclass(frozen=True)
class KL(harness.RetrievingInjector):
    """Learns to predict without its descriptions what it predicts with them."""

    weight: float = 1.0

    def why_unsupported(self, model, shape):
        return None if model.logits else "The model was saved without its language-model head."

    def wrap(self, backbone, context):
        return Student(backbone, self.weight)


@harness.hookimpl
def harness_injectors():
    return {"kl": KL}
