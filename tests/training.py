"""Small models and encoded examples, for tests that call the trainer or a model directly."""

from dataclasses import replace

import tiny
from harness import Example, Injector, Shape
from harness._model.examples import encode_examples
from harness._plan.device import Device
from harness._plan.presets import Schedule
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness.nn import Description
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer

TEXTS = [
    ("the cat help a dog and the fox", "good"),
    ("a frog", "the owl push the goat"),
    ("the owl call a bird",),
    ("horse", "bad"),
]


KNOWLEDGE = [
    ["cat feels good", "the dog feels bad and good"],
    [],
    ["owl", "cat feels good", "bird feels bad", "a fox", "goat"],
    ["the dog feels bad and good"],
]


PHRASES = [["cat help", "help"], [], ["owl", "call a", "bird", "absent", "owl"], ["bad"]]


RETRIEVING = [OKTransformer(), ExpBERT(max_knowledge=4)]


VARIANTS = [OKTransformer(site="cls"), OKTransformer(site="phrase", wiring="released")]


def encode(tokenizer, knowledge=KNOWLEDGE, length=32):
    encoded = encode_examples(
        [Example(*texts, label=0) for texts in TEXTS], Shape.CLASSIFICATION, tokenizer, length
    )
    return [
        replace(item, knowledge=[list(map(Description, own, tokenizer.encode(own), phrases))])
        for item, own, phrases in zip(encoded, knowledge, PHRASES, strict=True)
    ]


TRAINER = Trainer(Device("cpu", "fp32"), Progress())


SCHEDULE = Schedule(epochs=3, learning_rate=3e-3, batch_size=8, max_length=32)


def prepare(folder, task="toy"):
    examples = tiny.examples(30, 0, int if task == "toy" else float)
    shape = tiny.harness_tasks()[task].shape
    model = tiny.task_model(folder, Injector(), shape)
    return model, examples, encode_examples(examples, shape, model.backbone.tokenizer, 32)
