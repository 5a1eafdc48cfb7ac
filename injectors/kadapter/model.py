"""The adapter reads some of the model's layers and never feeds it: `z_i = A_i(h_i + z_{i-1})`."""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm

from harness import MaskedLM, Pretraining
from harness.nn import Backbone, Batch, Encoder, Packed, Steps


class KAdapterEncoder(Encoder):
    shares_prefixes = False

    def __init__(self, backbone: Backbone, relations: int) -> None:
        super().__init__(backbone)
        hidden = backbone.hidden_size
        self.taps = sorted({0, backbone.depth // 2, backbone.depth - 1})
        self.units = nn.ModuleList(Unit(hidden, causal=backbone.decoder) for _ in self.taps)
        self.stage_join, self.task_join = _join(hidden), _join(hidden)
        self.relation = nn.Linear(hidden, relations) if relations else nn.Identity()
        self.pretraining = False

    def enter_stage(self, stage: MaskedLM | Pretraining | None) -> None:
        """The stage trains the adapter beside a frozen model, and the task does the reverse."""
        self.pretraining = stage is not None
        for module in (self.units, self.stage_join, self.relation):
            module.requires_grad_(self.pretraining)
        self.backbone.requires_grad_(not self.pretraining)
        self.task_join.requires_grad_(not self.pretraining)
        self.trains_pretrained_heads = not self.pretraining

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        (self.backbone if self.pretraining else self.units).eval()  # What is frozen has no dropout.
        return self

    def forward(self, batch: Batch) -> Tensor:
        packed = self.backbone.pack(batch.rows)
        last = self.backbone.run(packed, adapter := Beside(self, packed))
        join = self.stage_join if self.pretraining else self.task_join
        features = torch.cat([last, adapter.z.index_select(0, packed.reads)], dim=-1)
        # In fp32, since it gives the states that the head reads.
        with torch.autocast(features.device.type, enabled=False):
            joined: Tensor = join(features.float())
        return joined

    def stage_loss(self, stage: Pretraining, batch: Batch, labels: Tensor) -> Tensor:
        return cross_entropy(self.relation(self(batch)), labels)


class Beside(Steps):
    """Runs each unit when its layer's input is there. `h_0` is the embeddings' output."""

    def __init__(self, encoder: KAdapterEncoder, packed: Packed) -> None:
        self.encoder, self.packed, self.z = encoder, packed, torch.zeros(())

    def before(self, layer: int, states: Tensor) -> Tensor:
        encoder = self.encoder
        if layer in encoder.taps:
            h = layer_norm(states, states.shape[-1:]) if encoder.backbone.pre_norm else states
            self.z = encoder.units[encoder.taps.index(layer)](h + self.z, self.packed)
        return states


class Unit(nn.Module):
    """`A(x) = x + Up(T(Down(x)))`, where T is two of BERT's layers."""

    def __init__(self, hidden: int, *, causal: bool) -> None:
        super().__init__()
        width, self.causal = min(hidden, 768), causal
        heads = math.gcd(width, max(1, width // 64))
        self.down, self.up = nn.Linear(hidden, width), nn.Linear(width, hidden)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, 0.1, "gelu", 1e-12, batch_first=True
            )
            for _ in range(2)
        )
        for name, weight in self.named_parameters():
            if "norm" not in name:
                std = 0.0002 if name.startswith(("down", "up")) else 0.02
                nn.init.normal_(weight, std=std if weight.ndim > 1 else 0)

    def forward(self, x: Tensor, packed: Packed) -> Tensor:
        states, future = packed.pad(self.down(x)), None
        if self.causal:
            future = packed.real.new_ones(states.shape[1], states.shape[1]).triu(1)
        # The authors' units attend to padding, which lets a batch's other rows change the result.
        for layer in self.layers:
            states = layer(states, src_mask=future, src_key_padding_mask=~packed.real)
        output: Tensor = x + self.up(packed.unpad(states))
        return output


def _join(hidden: int) -> nn.Linear:
    """`Linear([h_L; z])`. It starts as `h_L`, so that a pretrained head can still read it."""
    join = nn.Linear(2 * hidden, hidden)
    nn.init.eye_(join.weight)
    nn.init.zeros_(join.bias)
    return join
