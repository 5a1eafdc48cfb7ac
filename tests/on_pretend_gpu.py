"""Runs every injector on the pretend GPU, and prints what happened as JSON.

Its arguments are a precision and a folder. test_pretend_gpu.py starts it.
"""

import gc
import json
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import torch
import transformers

import harness
import pretend_gpu
import tiny
from harness._model.caching import Reader
from harness._plugins.registry import Registry
from harness._run.trainer import Trainer


def counting(owner, name, found):
    """Notes the waits of each call, without those of the trial passes that a model has once."""
    original = getattr(owner, name)

    def counted(*arguments):
        for module in arguments[1].modules() if owner is Trainer else ():
            getattr(module, "_pads", None)
        before = Counter(pretend_gpu.waits)
        result = original(*arguments)
        found.append(dict(pretend_gpu.waits - before))
        return result

    return mock.patch.object(owner, name, counted)


def main(precision, folder):
    encoder = tiny.save_model("bert", folder / "encoder", layers=2)
    decoder = tiny.save_stock("llama", folder / "decoder", num_hidden_layers=2)
    half = transformers.AutoModelForCausalLM.from_pretrained(decoder, dtype=torch.bfloat16)
    half.save_pretrained(decoder)
    options = tiny.small_options(folder, encoder)
    injectors = [*Registry.discover().injectors, "lora:stage_epochs=1:kl=1", "lora+concat"]
    pretend_gpu.install()
    gc.freeze()  # As in conftest.py.
    steps, tokens, cells = [], [], []
    common = {"plugin": tiny.__file__, "preset": "quick", "seeds": 1, "workers": 0, "limit": 8}
    common |= {"precision": precision, "out": folder / "results", "forgetting": "none"}
    with counting(Trainer, "step", steps), counting(Reader, "_step", tokens):
        for model, task in ((encoder, "toy-choice"), (decoder, "toy-answers")):
            knowledge = folder / "facts.csv"
            board = harness.compare(
                injectors,
                task,
                model=model,
                set=options,
                knowledge=knowledge,
                keep_models=True,
                **common,
            )
            cells += [[c.model, c.injector, c.status, c.reason] for c in board.cells]
    print(json.dumps({"device": board.device, "cells": cells, "steps": steps, "tokens": tokens}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
