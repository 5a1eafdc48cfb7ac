"""The public API for an injector's model. Importing it imports torch."""

from ._model.backbone import Backbone, Layer
from ._model.encoder import Batch, Description, Encoder
from ._model.frozen import Frozen
from ._model.packing import Packed, indices
from ._model.pieces import in_pieces
from ._model.rows import Row, distinct
from ._model.tokenizer import Tokenizer

__all__ = [
    "Backbone",
    "Batch",
    "Description",
    "Encoder",
    "Frozen",
    "Layer",
    "Packed",
    "Row",
    "Tokenizer",
    "distinct",
    "in_pieces",
    "indices",
]
