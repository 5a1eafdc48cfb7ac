"""One pass through a stock model, padded or end to end, with an injector's steps as hooks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Added, Memory, Prefix, Steps
from .._contracts.nn.roles import find_projections
from .architecture import first_position
from .attention import Sequences, attending, remembering
from .batching import over_budget, recomputed, visible_in
from .prefixes import arguments_of, as_cache, cache_keyword, prefix_mask

Layers = Sequence[tuple[nn.Module, str | None]]
"""Each layer, with the name of the norm that gives its output. A pre-norm layer has none."""


@dataclass
class Pass:
    """The model's states are `[tokens, 1, hidden]` end to end, or else `[rows, longest, hidden]`.

    Steps see either as `[tokens, hidden]`. Layers are checkpointed if it is over the token budget.
    """

    stock: Any
    sequences: Sequences
    end_to_end: bool
    layers: Layers = ()
    steps: Steps | None = None
    words: Tensor | None = None
    prefix: Prefix | None = None
    _layers_done = 0
    _in_steps = False
    """Steps may run the model themselves, and this pass's hooks must then do nothing."""

    def read(self) -> Tensor:
        """The final states, `[reads, hidden]`."""
        packed, embeddings = self.sequences.packed, self.stock.get_input_embeddings()
        caches = "use_cache" in arguments_of(type(self.stock).forward)
        with self._attending(), ExitStack() as hooks:
            hooks.enter_context(embeddings.register_forward_hook(self._embedded))
            for layer, norm in self.layers if self.steps or over_budget(len(packed.ids)) else ():
                forward = partial(self._layer, layer, layer.forward, norm)
                hooks.enter_context(replacing_forward(layer, forward))
            caching = {"use_cache": bool(self.prefix)} if caches else {}
            states = self.stock(**self._inputs(), **caching)[0]
        if self.steps and not self._layers_done:
            raise HarnessError(
                f"A {self.stock.config.model_type} model has no layers that an injector can step "
                "between. Use another model."
            )
        return self._packed(states).index_select(0, packed.reads).float()

    def _attending(self) -> AbstractContextManager[None]:
        config = self.stock.config.get_text_config()
        return attending(config, self.sequences if self.end_to_end else None)

    def _packed(self, states: Tensor) -> Tensor:
        return states.squeeze(1) if self.end_to_end else self.sequences.packed.unpad(states)

    def _laid_out(self, tokens: Tensor) -> Tensor:
        return tokens[:, None] if self.end_to_end else self.sequences.packed.pad(tokens)

    def _inputs(self) -> dict[str, Tensor]:
        packed, trees = self.sequences.packed, self.sequences.trees
        config, words = self.stock.config.get_text_config(), self.stock.get_input_embeddings()
        fill = getattr(config, "pad_token_id", None) or 0
        fill = fill if 0 <= fill < words.num_embeddings else 0
        real = self._laid_out(torch.ones_like(packed.ids))
        inputs = {"input_ids": self._laid_out(packed.ids - fill) + fill, "attention_mask": real}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = self._laid_out(packed.types)
        if self.end_to_end or trees:
            positions = self._laid_out(self.sequences.positions)
            inputs["position_ids"] = positions + first_position(self.stock)
        if trees and not self.end_to_end:
            # Additive, which every attention implementation reads alike.
            inputs["attention_mask"] = visible_in(trees, real.device).float().log()
        if self.prefix:
            before = prefix_mask(self.prefix, len(real))
            inputs["attention_mask"] = torch.cat([before, real], dim=1)
            inputs["position_ids"] = inputs["attention_mask"].cumsum(1)[:, before.shape[1] :] - 1
            inputs[cache_keyword(self.stock)] = as_cache(self.prefix, len(real))
        return inputs

    def _embedded(self, _: nn.Module, __: object, embedded: Tensor) -> Tensor:
        """In fp32, so that the residual stream is, whatever the weights are."""
        if self.words is not None and not self._in_steps:
            embedded = self._laid_out(self.words)
        return embedded.float()

    def _ask_steps(self, states: Tensor) -> tuple[Tensor, Added | None, Memory | None]:
        index, self._layers_done = self._layers_done, self._layers_done + 1
        if not self.steps:
            return states, None, None
        self._in_steps, given = True, self._packed(states).float()
        if (changed := self.steps.before(index, given)) is not given:
            states = self._laid_out(changed.to(states.dtype))
        added, memory = self.steps.added(index, changed), self.steps.memory(index)
        self._in_steps = False
        return states, added, memory

    def _layer(
        self,
        layer: nn.Module,
        forward: Callable[..., Any],
        norm: str | None,
        hidden_states: Tensor,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        if self._in_steps:
            return forward(hidden_states, *arguments, **options)
        (states, added, memory), term = self._ask_steps(hidden_states), None
        tokens = len(self.sequences.packed.ids)
        if added:
            zeros, values = states.new_zeros(tokens, states.shape[-1]), added.values
            term = self._laid_out(zeros.index_add(0, added.tokens, values.to(states.dtype)))

        # All that changes the layer is set up in here, since the backward pass may call it again.
        def compute(states: Tensor) -> Any:
            with self._attending(), ExitStack() as hooks:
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

        # A second call would add its keys and values to the prefix again.
        is_large = over_budget(tokens) and not self.prefix
        return recomputed(compute, states) if is_large else compute(states)


def first_output(output: Any) -> Any:
    """Some modules return their hidden states alone, and some in a tuple."""
    return output[0] if isinstance(output, tuple | list) else output


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Calls of this one module go to `forward` for a while."""
    earlier = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": earlier} if earlier else {})
