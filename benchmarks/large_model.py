"""Trains a LoRA on a random model that is built on the device, since saving it would take long."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import tiny
from harness._model.files import ModelFiles
from harness._model.pretrained import Pretrained, load_tokenizer
from harness._plan.device import LEAST_BUDGET, Device
from harness._plan.presets import Schedule
from harness._progress import Progress
from harness._run.language_model import CausalTexts, MaskedModel
from harness._run.memory import peak_memory, release_gpu_memory
from harness._run.trainer import Trainer
from harness_injectors.lora import LoRA

_TEXTS, _TOKENS, _EPOCHS = 4, 200, 5


def try_lora(sizes: dict[str, Any], device: Device, folder: Path) -> tuple[dict[str, object], bool]:
    """A row of figures, and whether the loss fell. Micro-batches are as small as they get."""
    files = ModelFiles(tiny.save_stock("llama", folder))
    config = transformers.AutoConfig.from_pretrained(folder, initializer_range=0.02, **sizes)
    dtype = torch.float32 if device.precision == "fp32" else torch.bfloat16
    with peak_memory(device.kind) as peak:
        with torch.device(device.kind):
            stock = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
        pretrained = Pretrained(stock, files, ["vocabulary"], load_tokenizer(files))
        pretrained.backbone.dtype, count = dtype, stock.num_parameters()
        encoder = LoRA(rank=32, alpha=64, targets="all").wrap(pretrained.backbone, None)
        pretrained.enter_stage(encoder, None)
        words = np.random.default_rng(0).choice(tiny.WORDS, (_TEXTS, _TOKENS))
        texts = CausalTexts(list(map(" ".join, words)), pretrained.backbone.tokenizer, 256)
        model = MaskedModel(pretrained, next_sentence=False, encoder=encoder)
        schedule = Schedule(epochs=_EPOCHS, learning_rate=1e-4, batch_size=_TEXTS, max_length=256)
        started = time.perf_counter()
        losses = Trainer(device, Progress(), LEAST_BUDGET).train(model, texts, schedule, 0, "")
        seconds, memory = time.perf_counter() - started, peak()
    del stock, pretrained, encoder, model
    release_gpu_memory()
    row = {
        "LoRA of rank 32, parameters": f"{count:,}",
        "Tokens per second": f"{_TEXTS * _TOKENS * _EPOCHS / seconds:,.0f}",
        "Peak, GB": f"{memory / 1e9:.1f}",
        "Loss": f"{losses[0]:.2f} to {losses[-1]:.2f}",
    }
    return row, losses[-1] < losses[0]
