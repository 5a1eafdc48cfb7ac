"""Teacher and student read the same question and answer, and only the teacher has the passage.

    loss = KL(softmax(teacher / T) ‖ softmax(student / T))

It is averaged over each answer's tokens, and then over the batch. The teacher is the model before
it trains, so its final states are computed once, and the frozen head turns them into logits.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from harness import HarnessError, MaskedLM, Pretraining
from harness.nn import Backbone, Batch, Description, Encoder, Prefix, Row


class Student(Encoder):
    uses_logits = True
    inlines_descriptions = True  # The teacher's rows then fit the model.
    scores_with_knowledge = False
    trains_pretrained_heads = False

    def __init__(self, backbone: Backbone, temperature: float) -> None:
        super().__init__(backbone)
        self.temperature, self._taught = temperature, dict[object, Tensor]()

    def prepare_stage(self, stage: Pretraining, batch: Batch) -> None:
        if not all(any(passage.ids for passage in own) for own in batch.knowledge):
            raise HarnessError(
                "The teacher has no passage for some of what it should teach. A file for "
                "distillation needs the columns `passage`, `question` and `answer` in every row, "
                "and max_length must leave room for all three."
            )
        append, pairs = self.backbone.tokenizer.append, list(map(_key, batch.rows, batch.knowledge))
        states = self.backbone([append(row, (), *passages) for row, passages in pairs])
        each = states.cpu().split([len(row.reads) for row in batch.rows])
        self._taught.update(zip(pairs, each, strict=True))

    def stage_loss(self, stage: Pretraining, batch: Batch, labels: Tensor) -> Tensor:
        taught = torch.cat([self._taught[key] for key in map(_key, batch.rows, batch.knowledge)])
        student, teacher = (
            (self.backbone.logits(states) / self.temperature).log_softmax(-1)
            for states in (self(batch), taught.to(self.backbone.device, non_blocking=True))
        )
        each_token = kl_div(student, teacher, reduction="none", log_target=True).sum(-1)
        answers = each_token.split([len(row.reads) for row in batch.rows])
        return torch.stack([answer.mean() for answer in answers])

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return len(row) if _key(row, knowledge) in self._taught else super().tokens(row, knowledge)


def _key(row: Row, knowledge: Sequence[Description]) -> tuple[Row, tuple[tuple[int, ...], ...]]:
    return row, tuple(passage.ids for passage in knowledge)


class Cartridge(Student):
    """Only keys and values for p tokens train, and they start as those of the corpus's first p.

    The first token's stay frozen, since every head rests its attention there.
    """

    shares_prefixes = False

    def __init__(self, backbone: Backbone, temperature: float, length: int) -> None:
        super().__init__(backbone.requires_grad_(False), temperature)
        self.length, self._has_started = length, False
        parts = self._read("a")
        self.first = nn.ParameterList(nn.Parameter(p[:, :, :1].clone(), False) for p in parts)
        self.trained = nn.ParameterList(part[:, :, 1:].clone() for part in parts)

    def _read(self, text: str) -> list[Tensor]:
        """Each layer's keys, and then each layer's values. A short text is repeated."""
        tokenizer, was_training = self.backbone.tokenizer, self.backbone.training
        ids = tokenizer.row(tokenizer.encode([text])[0] * self.length).ids[: self.length]
        keys, values, _ = self.backbone.eval().prefix([Row(ids, len(ids))])
        self.backbone.train(was_training)
        return [part.float() for part in (*keys, *values)]

    @torch.no_grad()
    def enter_stage(self, stage: MaskedLM | Pretraining | None) -> None:
        if stage and stage.augmentation and not self._has_started:
            corpus = "\n".join(p.text for p in stage.augmentation.passages[: self.length])
            parts, self._has_started = self._read(f"{corpus}\n"), True
            for first, trained, part in zip(self.first, self.trained, parts, strict=True):
                first.copy_(part[:, :, :1])
                trained.copy_(part[:, :, 1:])

    def text_length(self, max_length: int) -> int:
        return min(max_length, self.backbone.max_length - self.length)

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        # Every row has a copy of the prefix, but keys and values are far less than activations.
        return super().tokens(row, knowledge) + self.length // 4

    def forward(self, batch: Batch) -> Tensor:
        parts = [torch.cat(pair, dim=2) for pair in zip(self.first, self.trained, strict=True)]
        prefix = Prefix(parts[: len(parts) // 2], parts[len(parts) // 2 :], [self.length])
        return self.backbone.run_after(prefix, self.backbone.pack(batch.rows))
