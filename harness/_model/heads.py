"""One head per task shape, the same for every injector."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._contracts.errors import HarnessError
from .._contracts.metrics import TIE
from .._contracts.nn.rows import indices
from .._contracts.tasks import Shape
from .casting import in_fp32
from .examples import Encoded
from .pretrained import Pretrained


class Head(nn.Module):
    """`forward` takes what the encoder gave and the examples, and gives `[examples, scores]`."""

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Summed over the examples."""
        return functional.cross_entropy(scores, labels.long(), reduction="sum")

    def predict(self, scores: Tensor, examples: Sequence[Encoded]) -> list[float]:
        return scores.argmax(-1).tolist()

    def outputs(self, scores: Tensor) -> Tensor:
        """What a person reads: probabilities, or the number regressed."""
        return scores.softmax(-1)


class Classification(Head):
    def __init__(self, pretrained: Pretrained, features: int | None, outputs: int) -> None:
        super().__init__()
        hidden = pretrained.backbone.hidden_size
        self.output = _fresh(features or hidden, outputs)
        self.pool: nn.Module = nn.Identity()
        if features is None and not pretrained.backbone.decoder:
            self.pool = nn.Sequential(pretrained.pooler or _fresh(hidden, hidden), nn.Tanh())
        self.dropout = nn.Dropout(pretrained.backbone.dropout.rate)

    def forward(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        # In fp32, since bf16 would round a regression's output to three digits.
        with torch.autocast(states.device.type, enabled=False):
            scores: Tensor = self.output(self.dropout(self.pool(states.float())))
        return scores


class Regression(Classification):
    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return functional.mse_loss(scores[:, 0], labels, reduction="sum")

    def predict(self, scores: Tensor, examples: Sequence[Encoded]) -> list[float]:
        return [round(value, 6) for value in scores[:, 0].tolist()]

    def outputs(self, scores: Tensor) -> Tensor:
        return scores


class Candidates(Head):
    """Scores each candidate's row. An example with fewer candidates has -inf for the rest."""

    def score_rows(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        raise NotImplementedError

    def forward(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        per_example = self.score_rows(states, examples).split([len(e.rows) for e in examples])
        return nn.utils.rnn.pad_sequence(list(per_example), True, padding_value=-torch.inf)

    def predict(self, scores: Tensor, examples: Sequence[Encoded]) -> list[float]:
        predictions: list[float] = []
        for candidates, example in zip(scores.tolist(), examples, strict=True):
            best = candidates.index(max(candidates))
            # Identical inputs tie, even where rounding gives them different last bits.
            inputs = list(zip_longest(example.rows, example.targets))
            tied = candidates.count(candidates[best]) > 1 or inputs.count(inputs[best]) > 1
            predictions.append(TIE if tied else best)
        return predictions


class MultipleChoice(Candidates):
    def __init__(self, pretrained: Pretrained, features: int | None) -> None:
        super().__init__()
        self.scorer = Classification(pretrained, features, 1)

    def score_rows(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        scores: Tensor = self.scorer(states, examples)
        return scores[:, 0]


class Likelihood(Candidates):
    """A decoder's candidate scores the summed log-probability of its continuation."""

    def __init__(self, pretrained: Pretrained, features: int | None) -> None:
        super().__init__()
        if features is not None or pretrained.vocabulary is None:
            raise HarnessError("This task needs token states, and the model's language-model head.")
        self.vocabulary = pretrained.vocabulary
        self.combine: Callable[[Tensor], Tensor]
        """The encoder's, for states that have several passes."""

    def score_rows(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        return torch.stack([part.sum() for part in self.log_probabilities(states, examples)])

    def log_probabilities(self, states: Tensor, examples: Sequence[Encoded]) -> Sequence[Tensor]:
        """Of each row's target tokens."""
        targets = [ids for example in examples for ids in example.targets]
        tokens = indices([token for ids in targets for token in ids], states.device)
        scores = -functional.cross_entropy(self.logits(states), tokens, reduction="none")
        return list(scores.split([len(ids) for ids in targets]))

    def logits(self, states: Tensor) -> Tensor:
        """`[reads, vocabulary]`, in fp32, since bf16 would round two of them into a tie."""
        with in_fp32(self.vocabulary):
            logits: Tensor = self.vocabulary(states.flatten(0, -2).float())
        return self.combine(logits.view(*states.shape[:2], -1)) if states.ndim == 3 else logits

    def predict_normalised(self, scores: Tensor, examples: Sequence[Encoded]) -> list[float]:
        """For `accuracy_norm`: the best candidate by its score per character."""
        lengths = [torch.tensor(example.characters) for example in examples]
        return self.predict(scores / nn.utils.rnn.pad_sequence(lengths, True, 1), examples)


class Cloze(Likelihood):
    """A candidate scores the mean log-probability of its masked tokens (Kocijan et al., 2019)."""

    ALPHA, BETA = 20.0, 0.2

    def score_rows(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        return torch.stack([part.mean() for part in self.log_probabilities(states, examples)])

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        right = scores.gather(1, labels.long()[:, None])
        wrong = scores.scatter(1, labels.long()[:, None], -torch.inf)
        return (self.ALPHA * (self.BETA + wrong - right).relu()).sum() - right.sum()


class RightAnswer(Likelihood):
    """For generation: an example's one score is the mean log-probability of its answer's tokens."""

    def score_rows(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        return torch.stack([part.mean() for part in self.log_probabilities(states, examples)])

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return -scores.sum()

    def outputs(self, scores: Tensor) -> Tensor:
        return scores.exp()


def head_for(shape: Shape, classes: int, pretrained: Pretrained, features: int | None) -> Head:
    match shape:
        case Shape.CLASSIFICATION:
            return Classification(pretrained, features, classes)
        case Shape.REGRESSION:
            return Regression(pretrained, features, 1)
        case Shape.GENERATION:
            return RightAnswer(pretrained, features)
        case _ if pretrained.backbone.decoder:
            return Likelihood(pretrained, features)
        case Shape.MULTIPLE_CHOICE:
            return MultipleChoice(pretrained, features)
        case Shape.CLOZE:
            return Cloze(pretrained, features)


def _fresh(inputs: int, outputs: int) -> nn.Linear:
    """Initialised as BERT's own layers are."""
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=0.02)
    nn.init.zeros_(linear.bias)
    return linear
