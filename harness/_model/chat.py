"""Puts a prompt into a model's chat template."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

from .._contracts.errors import HarnessError, summarise
from .._contracts.nn.tokenizer import MARK, DecoderTokenizer, Tokens

_GUARD = "\ud802"
"""Breaks up a control token in the data while the template's own are marked."""
_DAY = date(2025, 1, 1)
"""For templates that state the date, since a score must not depend on the day of its run."""


class Chat:
    """Its texts have their control tokens marked, as `DecoderTokenizer.encode` takes them."""

    def __init__(self, template: str, tokenizer: DecoderTokenizer) -> None:
        self._template, self._tokenizer = template, tokenizer

    def prompt(self, instruction: str, turns: Sequence[str]) -> str:
        """`turns` are the user's and the assistant's in turn. It ends where an answer begins."""
        if instruction and not self._takes_system_message:
            instruction, turns = "", [instruction + turns[0], *turns[1:]]
        return self._render(instruction, turns)

    @cached_property
    def end_of_turn(self) -> Tokens:
        """The control token with which the template ends an answer, if it has one."""
        _, _, after = self._render("", ["Question", "@answer@"]).rpartition("@answer@")
        return self._tokenizer.encode([after[after.index(MARK) :]])[0][:1] if MARK in after else ()

    @cached_property
    def _takes_system_message(self) -> bool:
        try:
            return "@instruction@" in self._render("@instruction@", ["Question"])
        except HarnessError:
            return False

    def _render(self, instruction: str, turns: Sequence[str]) -> str:
        tokenizer = self._tokenizer
        messages = [("system", instruction)] if instruction else []
        messages += [(("user", "assistant")[n % 2], text) for n, text in enumerate(turns)]
        try:
            text = tokenizer._stock.apply_chat_template(
                [{"role": role, "content": self._guarded(text)} for role, text in messages],
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=len(turns) % 2 == 1,
                # A few dozen tokens leave no room for reasoning before the answer.
                enable_thinking=False,
                strftime_now=_DAY.strftime,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise HarnessError(
                f"The model's chat template failed ({summarise(error)}). Correct it, or give "
                "--chat off."
            ) from error
        return tokenizer.mark_controls(str(text)).replace(_GUARD, "")

    def _guarded(self, text: str) -> str:
        return self._tokenizer._control.sub(lambda found: _GUARD.join(found[0]), text)
