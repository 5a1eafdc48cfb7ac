"""Why a method cannot run with a model on a task. Its cell is then a dash with that reason."""

import ast
from collections.abc import Sequence

from .._contracts.injectors import Injector
from .._contracts.models import ModelInfo
from .._contracts.stages import Auxiliary, MaskedLM, Stage
from .._contracts.tasks import WITH_CANDIDATES, Example, Shape
from .._data.load import Loaded
from .._model.files import ModelFiles
from .plan import PlannedCell

_PACKED_ONLY = ("embed", "layers", "positions", "types", "embedding_norm")


def why_not_this_model(cell: PlannedCell, model: ModelInfo) -> str | None:
    injector, shape = cell.method.injector, cell.setup.shape
    if reason := injector.plugin.why_unsupported(model, shape):
        return reason
    if model.decoder and shape in WITH_CANDIDATES and Shape.CLOZE not in injector.plugin.shapes:
        return (
            f"A decoder scores a candidate token by token, as cloze does, and {injector.name} "
            "does not support that."
        )
    # An injector that has its own `why_unsupported` answers for itself.
    answers = type(injector.plugin).why_unsupported is not Injector.why_unsupported
    if not (model.packed or answers):
        for member in filter(None, map(_packed_member, injector.source.syntax)):
            return f"It uses backbone.{member}, which only models of BERT's family have."
    return None


def _packed_member(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(ast.Name("backbone") | ast.Attribute(attr="backbone"), member):
            return member if member in _PACKED_ONLY else None
    return None


def why_no_gold_control(*splits: Loaded[Example]) -> str | None:
    bare = (split for split in splits if not any(example.facts for example in split.items))
    return next((f"{split.title} has no gold facts." for split in bare), None)


def why_stages_fall_short(
    cell: PlannedCell, model: ModelFiles, stages: Sequence[Stage]
) -> str | None:
    method, setup = cell.method, cell.setup
    pretrains = any(isinstance(stage, MaskedLM) for stage in stages)
    if (pretrains or setup.predicts_words) and "vocabulary" not in model.heads:
        head = "language-model" if setup.decoder else "masked-LM"
        return f"The model was saved without its {head} head, which this needs."
    has_corpus = not all(isinstance(stage, Auxiliary) for stage in stages)
    if method.control == "random" and not (method.retriever or has_corpus):
        return "It has no corpus to shuffle for this task."
    if method.has_stages and not (method.wraps or stages):
        return "It has no stage for this task, so it would only repeat the baseline."
    return None
