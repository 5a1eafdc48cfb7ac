"""Adds written texts and questions to a stage, or for its control repeats the stage's own texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._contracts.errors import HarnessError
from .._contracts.nn.encoder import Encoder
from .._contracts.stages import Augmentation, Question, Write
from .._contracts.tasks import Example
from .._model.prompting import Prompting
from .._plan.leaks import unscored
from .._plan.run import Run
from .language_model import CausalTexts, Masked, MaskedModel, MaskedTexts
from .stage_training import PreparedStage, as_text, encode_stage_examples
from .trainer import Items


def write_examples(
    augmentation: Augmentation, write: Write, run: Run
) -> tuple[list[Example], dict[str, int]]:
    """Each text, and each question with its passage as its fact. Then how many there are."""
    made = list(dict.fromkeys(augmentation.make(augmentation.passages, write)))
    if wrong := [item for item in made if not isinstance(item, str | Question)]:
        raise HarnessError(f"An Augmentation gave {wrong[0]!r}. Give texts and harness.Question.")
    kept = unscored(made, run.unseen, passages=not run.context.reads_generated)
    if not kept:
        raise HarnessError(
            f"Nothing came of {augmentation.title}. Use a larger chat model as the writer."
        )
    _, paired = run.asking

    def example(item: str | Question) -> Example:
        if isinstance(item, str):
            return Example(item)
        topic = paired and item.passage.key
        texts = (f"Topic: {topic}", item.text) if topic else (item.text,)
        return Example(*texts, answers=(item.answer,), facts=(item.passage.text,))

    counts = {
        "written_texts": sum(isinstance(item, str) for item in kept),
        "written_questions": sum(isinstance(item, Question) for item in kept),
        "written_scored": len({*made} - {*kept}),
    }
    return list(map(example, kept)), counts


@dataclass(frozen=True)
class _Joined:
    """Several sets of items, one after another. It goes round again to reach `count`."""

    parts: Sequence[Items[Masked]]
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Masked:
        index %= sum(map(len, self.parts))
        for part in self.parts:
            if index < len(part):
                return part[index]
            index -= len(part)
        raise IndexError(index)


def with_written(
    stage: PreparedStage[Masked], written: Sequence[Example], prompting: Prompting, *, repeat: bool
) -> PreparedStage[Masked]:
    """With `repeat`, the stage's own texts stand in for the written ones, token for token."""
    model, length = stage.model, stage.schedule.max_length
    assert isinstance(model, MaskedModel)
    backbone, encoder = model.backbone, model.encoder
    room = encoder.text_length(length) if encoder else length
    parts: list[Items[Masked]]
    if backbone.decoder:
        # The model sees no passage beside a question, whatever its encoder could read.
        asked = [replace(example, facts=()) for example in written if example.answers]
        encoded = encode_stage_examples(asked, encoder or Encoder(backbone), length, prompting)
        parts = [
            CausalTexts([e.text for e in written if not e.answers], backbone.tokenizer, room),
            [Masked(item.rows[0], item.targets[0], unrelated=False) for item in encoded],
        ]
    else:
        texts, pairs = list(map(as_text, written)), bool(model.next_sentence)
        parts = [MaskedTexts(texts, backbone.tokenizer, room, pairs=pairs, seed=stage.seed)]
    own, more = (
        sum(len(part[index].row) for part in side for index in range(len(part)))
        for side in ([stage.training], parts)
    )
    count = len(stage.training) + sum(map(len, parts))
    if repeat:
        parts, count = [], round(len(stage.training) * (own + more) / own)
    report = {**stage.report, "tokens": own + more}
    return replace(stage, training=_Joined([stage.training, *parts], count), report=report)
