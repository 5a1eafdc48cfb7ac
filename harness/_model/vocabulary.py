"""Any stock model's language-model head, applied to chosen tokens alone."""

import copy
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .stock import replacing_forward, trying


class Vocabulary(nn.Module):
    """Maps `[tokens, hidden]` to logits, with whatever scaling or capping the model has.

    It runs the stock model's own forward pass, with the body's output given in advance.
    """

    def __init__(self, stock: Any) -> None:
        super().__init__()
        body, self._output_class = _find_body(stock)
        self._body = [body]  # In a list, since its parameters belong to the backbone.
        self.head = copy.copy(stock)
        self.head._modules = dict(stock._modules)
        prefix = stock.base_model_prefix
        vars(self.head)[prefix] = self.head._modules.pop(prefix)

    @property
    def body(self) -> Any:
        """The part of the stock model that turns token ids into hidden states."""
        return self._body[0]

    def forward(self, states: Tensor) -> Tensor:
        given = self._output_class(last_hidden_state=states[None])
        ids = states.new_zeros(1, len(states), dtype=torch.long)
        with replacing_forward(self.body, lambda *_, **__: given):
            logits: Tensor = self.head(input_ids=ids).logits[0]
        return logits


def _find_body(stock: Any) -> tuple[Any, Any]:
    """The model that the head calls, and the class of its output. OPT's is not `base_model`."""
    returned: list[tuple[Any, Any]] = []
    with trying(stock), ExitStack() as hooks:
        for module in stock.base_model.modules():
            if isinstance(module, PreTrainedModel):
                hooks.enter_context(
                    module.register_forward_hook(lambda m, _, out: returned.append((m, type(out))))
                )
        stock(input_ids=torch.tensor([[5, 6, 7, 8]]))
    return returned[-1]
