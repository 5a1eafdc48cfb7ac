"""Gathers what a stage works on: its own data, what is written for it, and general text."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from .._contracts.errors import HarnessError
from .._contracts.models import Model
from .._contracts.nn.encoder import Encoder
from .._contracts.nn.rows import Row
from .._contracts.stages import Edit, MaskedLM, ModelStage
from .._contracts.tasks import Example, Shape
from .._model.pretrained import Pretrained
from .._model.prompting import Prompting
from .._model.reuse import Editing, Ledger
from .._plan.run import Run
from .._plugins.source import is_ours
from .anchoring import with_general_text
from .augmenting import with_written, write_examples
from .corpus import as_control, written_as_control
from .language_model import prepare_masked_lm
from .stage_training import OwnObjective, PreparedStage, prepare_own_objective
from .trainer import Trainer
from .writing import Writer

_GENERAL_ROW = 128


@dataclass(frozen=True)
class StageData:
    """One of a run's stages, by its place among them."""

    run: Run
    place: int
    trainer: Trainer
    ledger: Ledger

    @property
    def stage(self) -> ModelStage:
        """As this row has it, which for the random control is shuffled."""
        run, asked = self.run, self.run.stages[self.place]
        return as_control(asked, run.repeat) if run.cell.method.control == "random" else asked

    def prepare(self, pretrained: Pretrained, encoder: Encoder | None) -> PreparedStage[Any]:
        """For a stage that trains."""
        run, stage, tokenizer = self.run, self.stage, pretrained.backbone.tokenizer
        assert not isinstance(stage, Edit)
        prompting = Prompting.of(tokenizer, Shape.GENERATION, run.chat, prompt=run.asking[0])
        started = self.ledger.clock()
        written, report = self._written()
        writing, is_repeat = self.ledger.clock() - started, run.cell.method.control == "repeat"
        prepared: PreparedStage[Any]
        if isinstance(stage, MaskedLM):
            prepared = prepare_masked_lm(pretrained, stage, run.repeat, encoder)
            if written:
                prepared = with_written(prepared, written, prompting, repeat=is_repeat)
        else:
            assert encoder is not None
            whole = replace(stage, examples=[*stage.examples, *written])
            prepared = prepare_own_objective(encoder, whole, run.repeat, prompting)
            assert isinstance(prepared.model, OwnObjective)
            sets = (prepared.training, prepared.held_out)
            prepared.model.show([own[n] for own in sets for n in range(len(own))], self.trainer)
        if stage.replay or stage.kl:
            general = self._general_texts()
            prepared = with_general_text(
                prepared, stage, pretrained, encoder, general, self.trainer
            )
        # The repeat control needs the written texts only to count their tokens.
        report |= {"writing_seconds": writing} if written and not is_repeat else {}
        report["preparing_seconds"] = self.ledger.clock() - started - writing
        return replace(prepared, report={**prepared.report, **report})

    def editing(self, pretrained: Pretrained) -> Editing:
        run, injector, backbone = self.run, self.run.stage_owners[self.place], pretrained.backbone
        # The built-in editors share what they have in common, and say in their keys what differs.
        code = [p.source.digest for p in injector.family if not is_ours(type(p.plugin).__module__)]
        weights = [run.weight_fingerprints[0], *run.stage_fingerprints][self.place]
        scope = [weights, run.stage_general[self.place].digest, run.identity["device"], code]

        def general_rows(tokens: int) -> list[Row]:
            rows, tokenizer = list[Row](), backbone.tokenizer
            room = min(_GENERAL_ROW, backbone.max_length - tokenizer.overhead(1))
            missing = tokens
            for text in self._general_texts():
                [ids] = tokenizer.encode([text])
                for start in range(0, len(ids), room):
                    rows.append(tokenizer.row(ids[start : start + room]).reading_all())
                    if (missing := missing - len(rows[-1])) <= 0:
                        return rows
            raise HarnessError(
                f"The stage needs {tokens:,} tokens of general text, and "
                f"{run.stage_general[self.place].title} gives {tokens - missing:,}. Give "
                "general_text more."
            )

        # An edit's gradients have no loss scale, which fp16 would need.
        device = self.trainer.device
        autocast = device.autocast if device.precision == "bf16" else nullcontext
        return Editing(self.ledger, scope, general_rows, autocast)

    def _written(self) -> tuple[list[Example], dict[str, Any]]:
        run, asked = self.run, self.run.stages[self.place]
        if isinstance(asked, Edit) or not asked.augmentation:
            return [], {}
        writer = self._writer(asked.augmentation.writer or run.cell.model)
        written, counts = write_examples(asked.augmentation, writer, run)
        is_control = run.cell.method.control == "random"
        return written_as_control(written, run.repeat) if is_control else written, counts

    def _general_texts(self) -> Iterator[str]:
        run = self.run
        if texts := run.stage_general[self.place].texts:
            return iter(texts)
        return self._writer(run.cell.model).general_texts()

    def _writer(self, model: Model) -> Writer:
        files, weights = self.run.plan.inputs.model_files(model), self.run.plan.request.weights
        return Writer(model, files, self.trainer, self.ledger, weights)
