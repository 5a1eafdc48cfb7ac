"""Stages that edit or read descriptions, and rows and tasks with no fine-tuning."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors import safe_open

import tiny
from harness import Edit, Entry, Example, Injector, Pretraining, Triple, hookimpl
from harness._run.checkpoint import WeightChanges
from harness._run.corpus import as_control
from harness.nn import Encoder


def offer(plugins, **injectors):
    plugins["mine"] = SimpleNamespace(harness_injectors=hookimpl(lambda: injectors))


def editor(change, calls=None, **members):
    """An injector whose one stage calls `change(backbone)`."""

    def apply(backbone, knowledge, seed):
        if calls is not None:
            calls.append((list(knowledge), seed))
        change(backbone)

    def stages(self, context):
        return [Edit(title="an edit", knowledge=context.knowledge(), apply=apply)]

    return type("Editor", (Injector,), {"stages": stages, "fine_tunes": False, **members})


def scramble(backbone):
    for query in list(backbone.projections("query").values())[:1]:
        query.weight.data = 5 * torch.randn_like(query.weight)


def notes(cell):
    return " ".join([*cell["notes"], *cell["method_notes"]])


def test_an_edit_is_seeded_cached_timed_and_measured_for_forgetting(compare, plugins, general_text):
    offer(plugins, edit=editor(scramble, calls := []))
    assert compare("--injectors edit --task toy-cloze --seeds 2 --keep-models").status == 0
    assert calls == [(tiny.entries(), 0), (tiny.entries(), 1)]
    cell = tiny.cells()["edit"]
    [stage] = cell["stages"]
    assert stage["seconds"] > 0
    assert stage["general_loss"]["before"] != stage["general_loss"]["after"]
    assert cell["settings"]["epochs"] == 0
    assert "it is not fine-tuned on Toy, whereas the baseline is" in notes(cell)
    stored = []
    for file in Path("cache/stages").glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            [name] = tensors.keys()
            stored.append(tensors.get_tensor(name))
    assert not torch.equal(*stored)
    for kept in Path("results/models").glob("*edit*/trained.safetensors"):
        with safe_open(kept, "pt") as tensors:
            [name] = (key for key in tensors.keys() if key.endswith(name))  # noqa: SIM118
            assert any(torch.equal(tensors.get_tensor(name), weight) for weight in stored)
    assert compare("--injectors edit --task toy-cloze --seeds 2 --out again").status == 0
    assert len(calls) == 2
    assert tiny.cells("again")["edit"]["predictions"] == cell["predictions"]


def test_an_edit_can_be_followed_by_fine_tuning(compare, plugins):
    offer(plugins, edit=editor(scramble, fine_tunes=True))
    assert compare("--injectors edit --task toy-score").status == 0
    cells = tiny.cells()
    assert cells["edit"]["losses"]["loss"]
    assert cells["edit"]["predictions"] != cells["none"]["predictions"]


def test_an_edit_gets_no_scored_passage_and_its_control_gets_other_knowledge(compare, plugins):
    scored = "The first sentence of this passage is long enough to be known anywhere."
    lines = [scored, "the cat feels good and the owl feels bad", "a dog feels bad now and then"]
    Path("facts.txt").write_text("\n".join(lines))
    task = tiny.harness_tasks()["toy"]
    dev = [Example(scored, label=1), *tiny.examples(4, 1, int)]
    leaky = replace(task, splits={**task.splits, "dev": tiny.generated(lambda: dev)})
    plugins["task"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"leaky": leaky}))
    offer(plugins, edit=editor(scramble, calls := [], fine_tunes=True))
    compare("--injectors edit --task leaky --knowledge facts.txt --controls random")
    real, control = ([entry.text for entry in knowledge] for knowledge, _ in calls)
    assert real == lines[1:]
    assert control != real
    assert [sorted(text.split()) for text in control] == [sorted(text.split()) for text in real]


def test_the_control_of_an_edit_gives_triples_other_tails():
    triples = [Triple.of(Entry(f"s{n} likes o{n}.", f"s{n}"), "likes", f"o{n}") for n in range(9)]
    control = as_control(Edit(title="", knowledge=triples, apply=print), 0).knowledge
    tails = [triple.tail for triple in control]
    assert sorted(tails) == [triple.tail for triple in triples] != tails
    assert [t.text for t in control] == [f"s{n} likes {tail}." for n, tail in enumerate(tails)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda b: b.register_parameter("more", torch.nn.Parameter(torch.ones(1))), "only their"),
        (lambda b: b.words.weight.data.fill_(torch.nan), "not finite"),
    ],
)
def test_an_edit_that_cannot_be_stored_fails_with_its_cause(compare, plugins, change, reason):
    offer(plugins, edit=editor(change))
    assert compare("--injectors edit --task toy-cloze").status == 1
    assert reason in tiny.cells()["edit"]["reason"]
    assert not list(Path("cache/stages").glob("*.safetensors"))


def test_an_edit_that_changes_nothing_is_marked(compare, plugins):
    offer(plugins, edit=editor(lambda backbone: None))
    compare("--injectors edit --task toy-cloze")
    assert "changed 0 tensors" in str(tiny.cells()["edit"]["caveats"])


@pytest.mark.parametrize("change", [torch.Tensor.neg_, lambda w: w.copy_(w.flip(0))])
def test_a_change_that_keeps_a_matrixs_sum_is_noticed(change):
    changes = WeightChanges(linear := torch.nn.Linear(4, 4))
    change(linear.weight.data)
    assert list(changes.weights()) == ["weight"]


def test_a_stages_batches_carry_its_examples_facts(compare, plugins):
    seen = {}

    class Teacher(Encoder):
        def stage_loss(self, stage, batch, labels):
            for label, facts in zip(labels.tolist(), batch.knowledge, strict=True):
                seen[label] = [(fact.text, fact.ids) for fact in facts]
            seen["tokenizer"] = self.backbone.tokenizer
            return self(batch).square().mean()

    @dataclass(frozen=True)
    class Distilled(Injector):
        last: str = "owl"

        def stages(self, context):
            facts = [("the cat", "a dog"), (), (self.last,)]
            examples = [Example(f"who {n}", label=n, facts=own) for n, own in enumerate(facts)]
            settings = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 2, "max_length": 32}
            return [Pretraining(title="teaching", examples=examples, **settings)]

        def wrap(self, backbone, context):
            return Teacher(backbone)

    offer(plugins, distilled=Distilled)
    assert compare("--injectors distilled").status == 0
    cat, dog, owl = seen.pop("tokenizer").encode(["the cat", "a dog", "owl"])
    assert seen == {0: [("the cat", cat), ("a dog", dog)], 1: [], 2: [("owl", owl)]}


class Still(Encoder):
    trains_pretrained_heads = False


class Frozen(Injector):
    def wrap(self, backbone, context):
        return Still(backbone.requires_grad_(False))


@pytest.mark.parametrize("options", ["", "--select holdout"])
def test_an_injector_that_freezes_everything_scores_as_the_untrained_model(
    compare, plugins, options
):
    offer(plugins, frozen=Frozen)
    assert compare(f"--injectors frozen --task toy-cloze {options}").status == 0
    compare("--injectors none --task toy-cloze --epochs 0 --out untrained")
    cell = tiny.cells()["frozen"]
    assert cell["predictions"] == tiny.cells("untrained")["none"]["predictions"]
    assert "not fine-tuned" in notes(cell)
    assert compare("--injectors frozen --task toy-cloze --out other --estimate").status == 0


def test_a_row_without_fine_tuning_is_not_scored_by_a_random_head(compare, plugins):
    offer(plugins, edit=editor(scramble))
    assert compare("--injectors edit").status == 0
    cell = tiny.cells()["edit"]
    assert (cell["status"], "new head" in cell["reason"]) == ("unsupported", True)


def questions(folder, *names):
    rows = [{"question": e.text, "choices": e.choices, "answer": "AB"[e.label]} for e in QUESTIONS]
    Path(folder).mkdir()
    for name in names:
        Path(folder, name).write_text("\n".join(map(json.dumps, rows)))


QUESTIONS = tiny.questions(12, 1)


def test_a_task_without_a_training_split_is_scored_whole(compare, stock_models):
    questions("quiz", "dev.jsonl")
    line = "--injectors concat,continue --knowledge toy --task quiz --model"
    outcome = compare(line, stock_models("llama"))
    assert outcome.status == 0, outcome.err
    assert "no fine-tuning" in outcome.err
    assert {(c["status"], c["examples"]) for c in tiny.cells().values()} == {("complete", 12)}
    for more in (["--epochs", 1, "--model", stock_models("llama")], []):
        refused = compare("--injectors none --task quiz", *more)
        assert (refused.status, "has no training split" in refused.err) == (2, True)


def test_a_training_file_of_another_name_is_not_passed_over(compare, stock_models):
    questions("quiz", "dev.jsonl", "data.jsonl")
    outcome = compare("--injectors none --task quiz --model", stock_models("llama"))
    assert (outcome.status, '# files.train = "data.jsonl"' in outcome.err) == (2, True)


def test_no_training_split_is_read_when_nothing_trains(compare, plugins):
    task = tiny.harness_tasks()["toy-cloze"]
    broken = replace(task, splits={**task.splits, "train": tiny.generated(lambda: 1 / 0)})
    plugins["task"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"broken": broken}))
    assert compare("--injectors concat --task broken --epochs 0").status == 0
