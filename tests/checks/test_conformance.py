"""Each check passes the built-ins, and fails a plugin that is faulty in its way."""

import random
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import SkipTest

import pytest
import torch

import tiny
from harness import Hit, Injector, MaskedLM, RetrievingInjector, Shape, hookimpl
from harness._plugins.registry import Registry
from harness.nn import Encoder
from harness.testing import checks
from harness_retrievers.window import Window


class FaultyEncoder(Encoder):
    """Sound, unless it is given a fault."""

    def __init__(self, backbone, fault):
        super().__init__(backbone)
        self.fault, self.steps = fault, 0
        self.register_buffer("seen", torch.zeros(()))
        # Two parameters in one storage, which a checkpoint must survive.
        self.alias = torch.nn.Embedding.from_pretrained(backbone.words.weight)
        layer = torch.nn.Linear(backbone.hidden_size, backbone.hidden_size)
        self.layers = [layer] if fault == "unregistered" else torch.nn.ModuleList([layer])

    def forward(self, batch):
        words = [own[0].ids if own and self.fault != "deaf" else () for own in batch.knowledge]
        rows = [self.backbone.tokenizer.row(ids) for ids in words]
        if self.fault == "last":  # The words follow the token that is read.
            empty = self.backbone.tokenizer.row(())
            rows = [replace(empty, ids=empty.ids + ids) for ids in words]
        added = self.layers[0](self.backbone(rows))
        self.steps += self.training
        self.seen += self.training
        added = added * (1 + self.seen / 10)
        match self.fault:
            case "detached":
                added = added.detach()
            case "nosy":
                added = added + added.mean(0)
            case "unseeded" if self.training:
                added = added * random.random()
            case "annealed" if self.training:
                added = added * self.steps
            case "forgetful":
                added = added * (1 + self.steps)
        return self.backbone(batch.rows) + added


@dataclass(frozen=True)
class Faulty(RetrievingInjector):
    shapes = frozenset({Shape.CLASSIFICATION})
    fault: str = ""

    def wrap(self, backbone, context):
        return FaultyEncoder(backbone, self.fault)


class Overclaiming(Faulty):
    shapes = frozenset({Shape.CLOZE})


class Decorative(Injector):
    shapes = Faulty.shapes

    def stages(self, context):
        context.knowledge()
        return [
            MaskedLM(texts=["a b", "c d"], epochs=1, learning_rate=1e-3, batch_size=2, max_length=8)
        ]


@dataclass(frozen=True)
class Sloppy(Window):
    fault: str = ""

    def index(self, entries, cache):
        warm = any(cache.iterdir())
        search = super().index(entries, cache)

        def spoil(hits, queries):
            match self.fault:
                case "padded":
                    return [*hits, Hit(-1, 0.0, (0, 1))] if hits else []
                case "shifted":
                    return [hit._replace(entry=(hit.entry + 5) % len(entries)) for hit in hits]
                case "spanless":
                    return [hit._replace(span=None) for hit in hits]
                case "nosy":
                    return [hit._replace(score=hit.score / len(queries)) for hit in hits]
            return hits[:1] if warm and self.fault == "stale" else hits

        return lambda queries: [spoil(hits, queries) for hits in search(queries)]


def task(dev=None, train=lambda: tiny.examples(24, 0, int), name="dev", **changes):
    dev = dev or (lambda: tiny.examples(12, 1, int))
    splits = {"train": tiny.generated(train), name: tiny.generated(dev)}
    return replace(tiny.harness_tasks()["toy"], splits=splits, **changes)


def changed(**changes):
    return lambda: [replace(example, **changes) for example in tiny.examples(12, 1, int)]


TASKS = {
    "misnamed": task(name="validation"),
    "mislabelled": task(changed(label=2)),
    "textless": task(changed(text="", pair=None)),
    "shuffled": task(train=lambda: random.sample(tiny.examples(24, 0, int), 24)),
    "one-label": task(changed(label=1)),
    "unseen-label": task(train=lambda: tiny.examples(24, 0, int)[::2]),
    "leaky": task(lambda: tiny.examples(12, 0, int)),
    "wordless": replace(
        tiny.harness_tasks()["toy-cloze"],
        splits=dict.fromkeys(
            ["dev"],
            tiny.generated(
                lambda: [replace(e, choices=("cat", "\x00", "a")) for e in tiny.schemas(6, 0)]
            ),
        ),
        train_on={Shape.CLOZE: "toy-cloze"},
    ),
}


@pytest.fixture(autouse=True)
def faulty_plugins(plugins):
    injectors = {"faulty": Faulty, "overclaiming": Overclaiming, "decorative": Decorative}
    plugins["faulty"] = SimpleNamespace(
        harness_injectors=hookimpl(lambda: injectors),
        harness_retrievers=hookimpl(lambda: {"sloppy": Sloppy}),
        harness_tasks=hookimpl(lambda: TASKS),
    )


def failures(name, *, decoder=False):
    found = {}
    for check in (check for check in checks(name) if ("on a decoder" in str(check)) == decoder):
        try:
            check()
        except AssertionError as error:
            found[str(check)] = str(error)
        except SkipTest:
            continue
    return found


@pytest.mark.parametrize(
    "name",
    [
        "none",
        "ok",
        "expbert",
        "continue",
        "stagewise",
        "concat",
        "lora:stage_epochs=1",
        "kadapter",
        "kblam",
        "knowbert",
        "attentive-reader:hidden_size=8",
        "cad",
        "memit:steps=2",
        "alphaedit:steps=2",
        "context-distill:questions=2:kl=0",
        "cartridge:questions=2:tokens=8:kl=0",
        "window",
        "bm25",
        "dense",
        "hybrid",
        "two-step",
        pytest.param("rerank", marks=pytest.mark.hub),
        "probe",
        "faulty",
        "sloppy",
    ],
)
def test_a_sound_plugin_passes(harness, name):
    if name in ("dense", "hybrid"):
        pytest.importorskip("faiss")
    outcome = harness(f"plugins check {name}")
    assert (outcome.status, "FAIL" in outcome.out, "pass " in outcome.out) == (0, False, True), (
        outcome.out
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", list(Registry.discover().tasks))
def test_a_built_in_task_passes_on_its_real_data(real_data, monkeypatch, name):
    monkeypatch.setenv("HARNESS_DATA", str(real_data))
    assert failures(name) == {}


@pytest.mark.parametrize(
    ("name", "check", "advice"),
    [
        ("faulty:fault=detached", "gradients reach", "No gradient reaches layers.0.weight"),
        ("faulty:fault=deaf", "knowledge changes", "batch.knowledge"),
        ("decorative", "knowledge changes", "into the stages"),
        ("faulty:fault=nosy", "other examples in the batch", "rest of its batch"),
        ("faulty:fault=annealed", "saving and loading", "counters too"),
        ("faulty:fault=forgetful", "saving and loading", "register_buffer"),
        ("sloppy:fault=padded", "valid hits", "not one of the entries"),
        ("sloppy:fault=shifted", "its own entry", "an index into"),
        ("sloppy:fault=spanless", "spans lie", "gives_spans"),
        ("sloppy:fault=nosy", "other queries", "Score each by itself"),
        ("sloppy:fault=stale", "a second index", "same cache folder"),
        ("textless", "can be read", "has no text"),
        ("shuffled", "the same every time", "Seed any shuffle"),
        ("one-label", "labels vary", "one label"),
        ("unseen-label", "labels vary", "train has no yes"),
        ("leaky", "dev is not in train", "12 of dev's 12"),
        ("wordless", "baseline trains", "has 0 tokens"),
    ],
)
def test_a_fault_fails_its_own_check_and_no_other(name, check, advice):
    [(title, message)] = failures(name).items()
    assert (check in title, advice in message) == (True, True), (title, message)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("overclaiming", "take cloze out of the injector's `shapes`"),
        ("faulty:fault=unregistered", "keep lists of them in nn.ModuleList"),
        ("faulty:fault=unseeded", "One seed gives two results"),
        ("misnamed", "Call the split that is scored `dev`"),
        ("mislabelled", "from 0 to 1, not 2"),
    ],
)
def test_a_fault_that_fails_several_checks_says_what_to_fix(harness, name, advice):
    outcome = harness(f"plugins check {name}")
    assert (outcome.status, advice in " ".join(outcome.out.split())) == (1, True), outcome.out


def test_a_fault_that_only_a_decoder_shows_is_found():
    assert failures("faulty:fault=last") == {}
    [title] = failures("faulty:fault=last", decoder=True)
    assert title == "classification on a decoder: knowledge changes the output"


def test_absent_data_is_skipped_aloud_and_an_unknown_name_refused(harness):
    outcome = harness("plugins check rte")
    assert (outcome.status, "Nothing was checked" in outcome.out) == (0, True)
    assert "Did you mean 'expbert'?" in harness("plugins check expbrt").err
