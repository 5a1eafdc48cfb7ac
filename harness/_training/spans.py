"""Rows whose loss is on one span of each text, such as a fact's object."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._contracts.nn.backbone import Backbone
from .._contracts.prompts import Prompt
from .._contracts.tasks import Example, Shape
from .._model.examples import encode_examples
from .._model.prompting import encode_prompts
from .masking import Masked

_FROM_THE_SPAN_ON = Prompt("{before}", "{choice}{after}")


class SpanTexts(list[Masked]):
    """Each text is laid out as a cloze question is, with its span as the only candidate."""

    def __init__(
        self,
        texts: Sequence[str],
        spans: Mapping[str, tuple[int, int]],
        backbone: Backbone,
        max_length: int,
    ) -> None:
        self.texts, tokenizer = len(texts), backbone.tokenizer
        examples = [Example(t, choices=(t[slice(*spans[t])],), blank=spans[t]) for t in texts]
        if backbone.decoder:
            encoded = encode_prompts(examples, _FROM_THE_SPAN_ON, tokenizer, max_length)
        else:
            encoded = encode_examples(examples, Shape.CLOZE, tokenizer, max_length)
        for example in encoded:
            [row], [targets] = example.rows, example.targets
            row = row if backbone.decoder else replace(row, reads=(0, *row.reads))
            self.append(Masked(row, targets, unrelated=False))
