"""What the core owes an injector, and what it refuses."""

import inspect
from dataclasses import dataclass, make_dataclass, replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import harness as api
import tiny
from harness import Auxiliary, Caveat, Example, Injector, Leaderboard, Shape, hookimpl
from harness._model.drift import WeightDrift
from harness._model.examples import encode_examples
from harness._plugins.hooks import Hooks
from harness._plugins.registry import Registry
from harness.nn import Encoder, Frozen, Row


def offer(plugins, **injectors):
    plugins["mine"] = SimpleNamespace(harness_injectors=hookimpl(lambda: injectors))


def plugin_file(name, body):
    """An injector in a file of its own, since its fingerprint depends on all of that file."""
    Path(f"{name}.py").write_text(
        "import harness, torch\nfrom harness.nn import Encoder\n"
        f"class Mine(harness.Injector):\n    def wrap(self, backbone, context):\n        {body}\n"
        "        return Encoder(backbone)\n"
        "@harness.hookimpl\ndef harness_injectors():\n    return {'mine': Mine}\n"
    )
    return f"--injectors mine --plugin {name}.py"


def test_a_stage_of_an_unknown_type_is_refused(compare, plugins, trained):
    class Odd(Injector):
        def stages(self, context):
            return [{"texts": ["a"]}]

    offer(plugins, odd=Odd)
    outcome = compare("--injectors odd")
    assert (outcome.status, trained) == (2, [])
    assert "gave a stage of the type dict" in outcome.err


def test_stages_may_be_a_generator(compare, plugins):
    class Lazy(Injector):
        def stages(self, context):
            yield Auxiliary(title="more", examples=context.examples("toy")[:5])

    offer(plugins, lazy=Lazy)
    compare("--injectors lazy")
    assert tiny.cells()["lazy"]["settings"]["auxiliary_examples"] == 5


class Doubling(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *arguments, **keywords):
        return 2 * self.inner(*arguments, **keywords)


def test_cloze_reads_the_pair_and_truncates_it_alike_for_every_candidate(model):
    tokenizer = tiny.load(model).backbone.tokenizer
    example = Example("the _ feels good", "a bad dog", choices=("cat", "a bad owl"), blank=(4, 5))
    [alone], [paired] = (
        encode_examples([case], Shape.CLOZE, tokenizer, 64)
        for case in (replace(example, pair=None), example)
    )
    [pair] = tokenizer.encode([example.pair])
    assert paired.rows == tuple(tokenizer.append(row, pair) for row in alone.rows)
    assert (paired.targets, paired.truncated) == (alone.targets, False)

    [short] = encode_examples([replace(example, pair="a dog " * 30)], Shape.CLOZE, tokenizer, 20)
    assert (short.truncated, max(map(len, short.rows))) == (True, 20)
    assert len({row.ids[row.first_segment :] for row in short.rows}) == 1


def test_a_plugin_that_wraps_or_replaces_linear_layers_keeps_its_run(compare, harness, plugins):
    class Wrapping(Injector):
        def wrap(self, backbone, context):
            for name, query in backbone.projections("query").items():
                backbone.set_submodule(name, Doubling(query))
            backbone.set_submodule(
                next(iter(backbone.projections("mlp_input"))), nn.Linear(32, 128)
            )
            return Encoder(backbone)

    offer(plugins, wrapping=Wrapping)
    assert compare("--injectors wrapping").status == 0
    [wrapped] = harness("analyze drift --matrix query --json").json
    assert min(wrapped["distances"]["lines"]["wrapping"]["y"]) > 0
    [replaced] = harness("analyze drift --json").json
    assert replaced["distances"]["lines"]["wrapping"]["x"] == [2, 3]
    [line] = (line for line in harness("analyze drift").out.splitlines() if "wrapping" in line)
    assert line.split()[1] == "–"


def test_a_failed_diagnostic_costs_no_result(compare, harness, monkeypatch):
    monkeypatch.setattr(WeightDrift, "measure", lambda *_: 1 / 0)
    outcome = compare("--injectors none")
    assert (outcome.status, "drift is not recorded" in outcome.err) == (0, True)
    assert harness("analyze drift").status == 0


@pytest.mark.parametrize("flags", ["--limit 10", "--select holdout", "--select holdout --limit 20"])
def test_the_context_gives_the_runs_own_training_examples(compare, plugins, flags):
    seen = {}

    class Peeking(Injector):
        def stages(self, context):
            seen.update({name: context.examples(name) for name in ("toy", "alias", "superset")})
            return [Auxiliary(title="again", examples=seen["toy"])]

    toy = tiny.harness_tasks()["toy"]
    more = tiny.generated(lambda: [*tiny.examples(24, 0, int), Example("owl", label=0)])
    tasks = {"alias": toy, "superset": replace(toy, splits={"train": more})}
    plugins["tasks"] = SimpleNamespace(harness_tasks=hookimpl(lambda: tasks))
    offer(plugins, peeking=Peeking)
    assert compare(f"--injectors peeking {flags}").status == 0
    cell = tiny.cells()["peeking"]
    assert len(seen["toy"]) == cell["settings"]["train_examples"] < 24
    assert seen["alias"] == seen["toy"]
    assert len(seen["superset"]) == 25 - cell["selection"].get("examples", 0)


def test_an_encoder_that_depends_on_the_tasks_name_is_trained_for_each_name(compare, plugins):
    twin = tiny.harness_tasks()["toy-score"]
    plugins["tasks"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"twin": twin}))
    line = plugin_file("naming", "backbone.words.weight.data *= len(context.task)")
    assert compare(f"{line} --task toy-score,twin").status == 0
    cells = tiny.cells()
    assert cells["none", "toy-score"]["runs"] == cells["none", "twin"]["runs"]
    assert cells["mine", "toy-score"]["predictions"] != cells["mine", "twin"]["predictions"]


def test_an_injector_that_declares_it_reads_no_task_name_shares_its_training(
    compare, plugins, trained
):
    class Nameless(Injector):
        reads_task_name = False

    class Mistaken(Nameless):
        def wrap(self, backbone, context):
            return context.task

    twin = tiny.harness_tasks()["toy-score"]
    plugins["tasks"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"twin": twin}))
    offer(plugins, nameless=Nameless, mistaken=Mistaken)
    assert compare("--injectors nameless,mistaken --task toy-score,twin").status == 1
    assert len(trained) == 2
    assert "although it sets reads_task_name = False" in tiny.cells()["mistaken", "twin"]["reason"]


def test_what_else_a_plugins_file_says_does_not_decide_what_it_supports(compare, stock_models):
    line = plugin_file("mentioning", "lambda: backbone.layers")
    assert compare(line, "--model", stock_models("llama")).status == 0
    assert tiny.cells()["mine"]["status"] == "complete"


@pytest.mark.parametrize("name", ["lr", "retriever", "adaptation"])
def test_an_option_may_not_take_a_reserved_name(compare, plugins, name):
    offer(plugins, mine=make_dataclass("Mine", [(name, str, "")], bases=(Injector,), frozen=True))
    outcome = compare("--injectors mine")
    assert (outcome.status, f"an option called {name}" in outcome.err) == (2, True)


def test_plugins_give_typed_warnings_which_outlive_the_command(compare, plugins, trained):
    @dataclass(frozen=True)
    class Wary(Injector):
        def stages(self, context):
            context.warn("it was tuned on dev.", kind="selection")
            return ()

        def wrap(self, backbone, context):
            context.warn("it is an approximation.")
            return Encoder(backbone)

    toy = tiny.harness_tasks()["toy-score"]
    dev = tiny.generated(lambda: [Caveat("Dev is noisy."), *tiny.examples(12, 1, float)])
    task = replace(toy, splits={**toy.splits, "dev": dev}, caveats=(Caveat("It is a toy.", "toy"),))
    plugins["tasks"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"wary": task}))
    offer(plugins, wary=Wary)
    compare("--injectors wary --task wary --limit 20")
    outcome = compare("--injectors wary --task wary --limit 20")
    assert len(trained) == 2
    assert "WARNING: wary: it is an approximation." in outcome.out
    cell = Leaderboard.read("results").merge().cells[1]
    assert {caveat.text: caveat.kind for caveat in cell.caveats}.items() >= {
        "Toy train: --limit kept 20 of 24 training examples.": "data",
        "It is a toy.": "toy",
        "Dev is noisy.": "other",
        "it was tuned on dev.": "selection",
        "it is an approximation.": "plugin",
    }.items()
    assert cell.warnings == list(map(str, cell.caveats))


def test_ok_on_one_layer_is_unsupported_in_the_plan(compare, trained):
    shallow = tiny.save_model("bert", Path("shallow").resolve(), layers=1)
    outcome = compare("--injectors ok,ok:site=cls --model", shallow)
    assert outcome.status == 0
    assert "Skipped  ok + window @ shallow on toy: With one layer" in outcome.err
    statuses = [cell["status"] for cell in tiny.cells().values()]
    assert (statuses, len(trained)) == (["complete", "unsupported", "complete"], 2)


class OnAccelerator(torch.Tensor):
    """Stands for a tensor on a GPU: `cpu()` makes an ordinary one."""

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def test_frozen_outputs_wait_in_host_memory():
    class Lengths(nn.Module):
        def forward(self, rows):
            return torch.tensor([[len(row)] for row in rows]).as_subclass(OnAccelerator)

    frozen = Frozen(Lengths())
    assert frozen([Row((1, 2), 2), Row((1,), 1), Row((1, 2), 2)]).tolist() == [[2], [1], [2]]
    assert {type(output) for output in frozen._outputs.values()} == {torch.Tensor}


def test_an_outside_plugin_may_take_a_built_ins_name_and_the_table_says_so(compare, plugins):
    class Theirs(Injector):
        pass

    def offering(**injectors):
        return SimpleNamespace(harness_injectors=hookimpl(lambda: injectors))

    both = {"harness_injectors.later": offering(new=Injector), "theirs": offering(new=Theirs)}
    for order in (both, dict(reversed(both.items()))):
        assert Registry(order).injectors["new"] is Theirs
    plugins["theirs"] = offering(ok=Theirs)
    outcome = compare("--injectors ok")
    said = "the injector ok is from theirs, and is not the built-in one."
    assert (said in outcome.err, f"WARNING: ok: {said}" in outcome.out) == (True, True)
    plugins["others"] = offering(ok=Theirs)
    assert "theirs and others offer the injector 'ok'" in compare("--injectors ok").err


def test_every_public_class_and_hook_has_a_docstring_of_its_own():
    modules = (api, import_module("harness.nn"), import_module("harness.testing"))
    public = [getattr(module, name) for module in modules for name in module.__all__]
    public += [hook for name, hook in vars(Hooks).items() if name.startswith("harness_")]
    for value in public:
        if inspect.isclass(value) or inspect.isfunction(value):
            # Dataclasses and named tuples make up one from their signature.
            assert value.__doc__, value
            assert not value.__doc__.startswith(f"{value.__name__}("), value
