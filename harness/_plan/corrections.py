"""Tags that change the fingerprint of a run to which a since-fixed bug gave a wrong result.

They apply to those runs alone, so that every other stored run stays valid.
"""

import ast
from collections.abc import Iterator

from .._contracts.tasks import Example, Shape
from .data import RunData
from .inputs import Inputs
from .plan import PlannedCell

_LIST_CHANGES = ("append", "extend", "insert", "pop", "remove", "reverse")
_SPECIAL_TOKENS = 5
"""At most, in a row of two segments and the token that `ok` adds."""


def find_corrections(cell: PlannedCell, data: RunData, inputs: Inputs) -> Iterator[str]:
    if not data.model.info.packed:  # The first release refused such a model.
        return
    splits, syntax = data.splits, cell.method.injector.source.syntax
    examples = (example for split in splits for example in split.items)
    # The first release dropped a cloze example's second text.
    if cell.setup.shape is Shape.CLOZE and any(example.pair is not None for example in examples):
        yield "cloze reads the pair"
    # It ignored changes to `backbone.layers`.
    if any(map(_changes_layers, syntax)):
        yield "layers can be replaced"
    # It matched nothing across Unicode's normal forms.
    sources = list(filter(None, [data.knowledge, data.grouping[1] if data.grouping else None]))
    if sources and not (all(s.is_composed for s in splits) and all(s.is_composed for s in sources)):
        yield "retrieval in NFC"
    # It could cut a candidate while it kept the question.
    if cell.setup.shape is Shape.MULTIPLE_CHOICE and _crowds_candidates(cell, data, inputs):
        yield "candidates are cut last"


def _crowds_candidates(cell: PlannedCell, data: RunData, inputs: Inputs) -> bool:
    length = min(
        cell.setup.grid[0].max_length, data.model.config.get("max_position_embeddings", 512) - 2
    )
    syntax = cell.method.injector.source.syntax
    if any(isinstance(node, ast.FunctionDef) and node.name == "text_length" for node in syntax):
        length //= 2  # An outside encoder may keep a part of the row for its knowledge.
    # A token has a byte at least, so most tasks are cleared without loading the tokenizer.
    room = length - _SPECIAL_TOKENS
    suspects = [
        example
        for split in data.splits
        for example in split.items
        if not example.blank
        and len(example.query.encode()) > room
        and _longest_second_segment(example) > (room if example.pair else room // 2)
    ]
    if not suspects:
        return False
    from .._model.examples import crowds_candidates

    return crowds_candidates(suspects, inputs.tokenizer(data.model), length - 1)


def _longest_second_segment(example: Example) -> int:
    return max(len(f"{example.pair or ''} {choice}".encode()) for choice in example.choices)


def _changes_layers(node: ast.AST) -> bool:
    def is_layers(value: ast.AST) -> bool:
        return getattr(value, "attr", getattr(value, "id", None)) == "layers"

    match node:
        case ast.Subscript(value=value, ctx=ast.Store() | ast.Del()):
            return is_layers(value)
        case ast.Attribute(value=value, attr="layers", ctx=ast.Store()):
            return getattr(value, "id", None) != "self"
        case ast.Attribute(value=value, attr=name):
            return name in _LIST_CHANGES and is_layers(value)
    return False
