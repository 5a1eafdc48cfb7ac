"""Changes the MLPs' output projections W so that each subject's state becomes its target z.

For each edited layer, lowest first, and on the model as it has been edited so far:

    K = W's input at each subject: half the bare prompt's, and half the mean of the other contexts'
    R = (z - the last edited layer's output now) / the number of layers that are left
    C = the mean of k kᵀ over general text

    MEMIT      Δ = R Kᵀ (λ C + K Kᵀ)⁻¹
    AlphaEdit  (P (K Kᵀ + S) + β I) Δᵀ = P K Rᵀ

P projects on C's eigenvectors with small eigenvalues, and S sums K Kᵀ over the earlier batches.
Here keys and residuals are rows, and not columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from harness.nn import Backbone, Row, cached, general_rows, run_precision, weight_matrix

from . import MOST_EDITS, Editor, Request
from .targets import contexts, find_targets, lay_out, outputs

_ROWS_AT_ONCE = 32


class Solver:
    batch_size = MOST_EDITS

    def update(self, layer: int, covariance: Tensor, keys: Tensor, residuals: Tensor) -> Tensor:
        """Δ as `[outputs, inputs]`. All are in float64."""
        raise NotImplementedError

    def remember(self, layer: int, keys: Tensor) -> None:
        """Takes a batch's keys, if another batch follows."""

    def note(self) -> str:
        return ""


@dataclass
class LeastSquares(Solver):
    preservation: float

    def update(self, layer: int, covariance: Tensor, keys: Tensor, residuals: Tensor) -> Tensor:
        system = self.preservation * covariance + keys.T @ keys
        return residuals.T @ torch.linalg.solve(system, keys.T).T  # type: ignore[no-any-return]


@dataclass
class NullSpace(Solver):
    threshold: float
    ridge: float
    batch_size: int
    _spaces: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """By layer: U, where P = U Uᵀ, and β."""
    _earlier: dict[int, Tensor] = field(default_factory=dict)
    """By layer: Uᵀ S U."""

    def update(self, layer: int, covariance: Tensor, keys: Tensor, residuals: Tensor) -> Tensor:
        if layer not in self._spaces:
            values, vectors = torch.linalg.eigh(covariance)
            unit = values.median()
            self._spaces[layer] = vectors[:, values < self.threshold * unit], self.ridge * unit
        # Δᵀ lies in P's range, so the equation is solved in U's coordinates.
        basis, beta = self._spaces[layer]
        within = keys @ basis
        system = within.T @ within + self._earlier.get(layer, 0)
        system.diagonal().add_(beta)
        solved: Tensor = torch.linalg.solve(system, within.T)
        return residuals.T @ (basis @ solved).T

    def remember(self, layer: int, keys: Tensor) -> None:
        within = keys @ self._spaces[layer][0]
        self._earlier[layer] = within.T @ within + self._earlier.get(layer, 0)

    def note(self) -> str:
        bases = [basis for basis, _ in self._spaces.values()]
        ranks = ", ".join(f"{basis.shape[1]:,}" for basis in bases)
        return f" The null spaces have {ranks} of the keys' {len(bases[0]):,} dimensions."


def edit_model(
    backbone: Backbone, edits: Sequence[Request], layers: Sequence[int], editor: Editor, seed: int
) -> str:
    solver, last = editor.solver(), layers[-1]
    # A mixture may have several shared experts, and one is enough.
    mlps = {n: next(iter(backbone.projections("mlp_output", n).values())) for n in layers}
    tokens = editor.general_tokens * weight_matrix(mlps[last]).shape[1]
    general = general_rows(tokens)
    starts = contexts(backbone, general, seed)
    estimate = partial(_covariances, backbone, list(mlps.values()), general)
    covariances = cached(["covariance/2", layers, tokens], estimate)
    trainable = [weight for weight in backbone.parameters() if weight.requires_grad]
    backbone.requires_grad_(False)  # Or every pass would keep what their gradients need.

    for first in range(0, len(edits), solver.batch_size):
        batch = edits[first : first + solver.batch_size]
        find = partial(find_targets, backbone, batch, starts, last, editor)
        key = ["targets/2", batch, starts, last, editor.steps, editor.rate, editor.clip]
        targets = (find() if first else cached(key, find)).to(backbone.device)
        bare = [lay_out(backbone, edit) for edit in batch]
        for done, (layer, mlp) in enumerate(mlps.items()):
            keys = _keys(backbone, mlp, batch, starts)
            residuals = (targets - outputs(backbone, bare, last)).double() / (len(layers) - done)
            change = solver.update(layer, covariances[done].to(keys), keys, residuals)
            weight_matrix(mlp).add_(change.float())
        for layer, mlp in mlps.items() if first + len(batch) < len(edits) else ():
            solver.remember(layer, _keys(backbone, mlp, batch, starts))

    for weight in trainable:
        weight.requires_grad_()
    return (
        f"it made {len(edits):,} edits in layers {', '.join(map(str, layers))}, with a covariance "
        f"from {tokens:,} tokens.{solver.note()}"
    )


@torch.no_grad()
def _keys(
    backbone: Backbone, mlp: nn.Module, edits: Sequence[Request], starts: Sequence[str]
) -> Tensor:
    rows = [lay_out(backbone, edit, start).at_subject for edit in edits for start in starts]
    keys = backbone.inputs(mlp, rows).view(len(edits), len(starts), -1).double()
    return (keys[:, 0] + keys[:, 1:].mean(1)) / 2


@torch.no_grad()
def _covariances(backbone: Backbone, mlps: Sequence[nn.Module], rows: Sequence[Row]) -> Tensor:
    width = weight_matrix(mlps[0]).shape[1]
    sums = torch.zeros(len(mlps), width, width, device=backbone.device)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        with run_precision():
            inputs = backbone.inputs(mlps, rows[first : first + _ROWS_AT_ONCE])
        for total, keys in zip(sums, inputs.split(width, dim=1), strict=True):
            total.addmm_(keys.T, keys)
    return sums / sum(map(len, rows))
