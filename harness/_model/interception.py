"""Steps in at each layer of a stock model, for the length of one forward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Steps
from .architecture import find_layers, find_projections
from .batching import over_budget, recomputed
from .memory import remembering
from .stock import first_output, replacing_forward


@dataclass
class Interception:
    """Shows an injector's steps the padded states as packed ones, and applies what they change.

    It also checkpoints each layer's activations, if the pass is over the token budget.
    """

    stock: Any
    output_norms: Sequence[str | None]
    tokens: int
    steps: Steps | None = None
    places: tuple[Tensor, ...] = ()
    """Each packed token's row and position."""
    words: Tensor | None = None
    _calls: Iterator[int] = field(default_factory=count)

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as hooks:
            if self.words is not None:
                embeddings = self.stock.get_input_embeddings()
                hooks.enter_context(embeddings.register_forward_hook(self._replace_words))
            if self.steps or over_budget(self.tokens):
                layers = zip(find_layers(self.stock), self.output_norms, strict=True)
                for layer, norm in layers:
                    forward = partial(self._layer, layer, layer.forward, norm)
                    hooks.enter_context(replacing_forward(layer, forward))
            yield
        if self.steps and not next(self._calls):
            raise HarnessError(
                f"A {self.stock.config.model_type} model has no layers that an injector can step "
                "between. Use another model."
            )

    def _replace_words(self, _: nn.Module, __: object, embedded: Tensor) -> Tensor:
        assert self.words is not None
        return embedded.index_put(self.places, self.words.to(embedded.dtype))

    def _layer(
        self,
        layer: nn.Module,
        forward: Callable[..., Any],
        norm: str | None,
        hidden_states: Tensor,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        index, states, term, memory = next(self._calls), hidden_states, None, None
        if self.steps:
            packed = states[self.places]
            if (changed := self.steps.before(index, packed)) is not packed:
                states = states.index_put(self.places, changed.to(states.dtype))
            if added := self.steps.added(index, changed):
                where = tuple(place.index_select(0, added.tokens) for place in self.places)
                values = added.values.to(states.dtype)
                term = torch.zeros_like(states).index_put(where, values, accumulate=True)
            memory = self.steps.memory(index)

        # All that changes the layer is set up in here, since the backward pass may call it again.
        def compute(states: Tensor) -> Any:
            with ExitStack() as hooks:
                if term is not None and norm:
                    hook = layer.get_submodule(norm).register_forward_pre_hook
                    hooks.enter_context(hook(lambda _, inputs: inputs[0] + term))
                if memory is not None:
                    name, query = next(iter(find_projections(layer, "query").items()))
                    attention = layer.get_submodule(name.rpartition(".")[0])
                    hooks.enter_context(remembering(attention, query, memory))
                output = forward(states, *arguments, **options)
            if term is None or norm:
                return output
            total = first_output(output) + term
            return total if isinstance(output, Tensor) else (total, *output[1:])

        return recomputed(compute, states) if over_budget(self.tokens) else compute(states)
