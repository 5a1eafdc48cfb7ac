"""The public API for an injector's model. Importing it imports torch."""

from ._contracts.nn.backbone import Added, Backbone, Memory, Prefix, Steps
from ._contracts.nn.encoder import Batch, Description, Encoder
from ._contracts.nn.roles import Role, weight_matrix
from ._contracts.nn.rows import Packed, Row, distinct, indices
from ._contracts.nn.tokenizer import Tokenizer
from ._model.batching import in_pieces
from ._model.frozen import Frozen, SentenceVectors
from ._model.reuse import cached, general_rows, run_precision

__all__ = [
    "Added",
    "Backbone",
    "Batch",
    "Description",
    "Encoder",
    "Frozen",
    "Memory",
    "Packed",
    "Prefix",
    "Role",
    "Row",
    "SentenceVectors",
    "Steps",
    "Tokenizer",
    "cached",
    "distinct",
    "general_rows",
    "in_pieces",
    "indices",
    "run_precision",
    "weight_matrix",
]
