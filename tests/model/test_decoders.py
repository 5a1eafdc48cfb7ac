"""Decoders through the whole harness: prompts, likelihoods, stages and kept models."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

import oracle
import tiny
from harness import Example, HarnessError, Injector, Leaderboard, Prompt, Shape, hookimpl
from harness._model.prompting import Prompting, encode_prompts, render
from harness._plugins.registry import Registry
from harness._run.language_model import CausalTexts, MaskedModel
from harness.nn import Batch, Description
from harness_injectors.baseline import Baseline
from harness_injectors.concat import Concat
from harness_injectors.ok import OKTransformer
from harness_injectors.ok.sites import find_sites


def likelihood(folder, context, continuation):
    """One candidate alone through the stock model."""
    stock = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    start, ids = len(tokenizer(context).input_ids), tokenizer(context + continuation).input_ids
    logs = stock(torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(logs[place - 1, ids[place]] for place in range(start, len(ids))).item()


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_zero_shot_answers_are_the_stock_models_likeliest(kind, compare, stock_models):
    folder, examples = stock_models(kind), tiny.questions(12, 1)
    assert compare("--injectors none --task toy-choice --epochs 0 --model", folder).status == 0
    sums = [
        [likelihood(folder, f"{e.text}\nQuestion: {e.pair}\nAnswer:", f" {c}") for c in e.choices]
        for e in examples
    ]
    per_character = [
        [total / len(choice) for total, choice in zip(totals, e.choices, strict=True)]
        for totals, e in zip(sums, examples, strict=True)
    ]
    [cell] = Leaderboard.read("results").cells
    assert cell.predictions == [[totals.index(max(totals)) for totals in sums]]
    assert cell.normalised_predictions == [[each.index(max(each)) for each in per_character]]
    assert cell.normalised_predictions != cell.predictions
    assert list(cell.metrics) == ["accuracy", "accuracy_norm"]
    assert cell.score == cell.metrics["accuracy"].mean
    assert cell.settings["prompt"] == [["{text}\nQuestion: {pair}\nAnswer:", " {choice}"]]


def test_fine_tuning_is_cross_entropy_over_the_same_likelihoods(stock_models):
    folder = stock_models("qwen2")
    model = tiny.task_model(folder, Baseline(), Shape.MULTIPLE_CHOICE)
    example = Example("the cat help", label=1, choices=("a dog", "the bad owl", "a fox"))
    encoded = encode_prompts([example], Prompting(Prompt("{text}")), model.backbone.tokenizer, 64)
    sums = torch.tensor([likelihood(folder, example.text, f" {c}") for c in example.choices])
    assert model.loss(encoded, encoded).item() == pytest.approx(
        -sums.log_softmax(0)[1].item(), abs=1e-3
    )


def test_concat_puts_a_line_for_each_fact_before_the_prompt(stock_models):
    folder = stock_models("llama")
    model = tiny.task_model(folder, Concat(), Shape.MULTIPLE_CHOICE)
    tokenizer, texts = model.backbone.tokenizer, ["a cat feels good", "the dog"]
    example = Example("the cat help", choices=("a dog", "the bad owl"))
    [encoded] = encode_prompts([example], Prompting(Prompt("{text}")), tokenizer, 64)
    facts = list(map(Description, texts, tokenizer.encode(texts)))
    context = "a cat feels good\nthe dog\nthe cat help"
    assert model([replace(encoded, knowledge=[facts])])[0].tolist() == pytest.approx(
        [likelihood(folder, context, f" {choice}") for choice in example.choices], abs=1e-3
    )


def test_facts_take_the_place_of_an_empty_context(stock_models):
    tokenizer = tiny.load(stock_models("gpt2")).backbone.tokenizer
    example = Example("_ help", choices=("owl", "cat"), blank=(0, 1))
    prompt = Prompt("{before}", "{choice}{after}")
    [row, _] = encode_prompts([example], Prompting(prompt), tokenizer, 64)[0].rows
    [fact, line, sentence] = tokenizer.encode([" a dog", " a dog\n", "owl help"])
    assert row.ids == (0, *sentence)
    longer = tokenizer.append(row, fact)
    assert (longer.ids, longer.reads[0]) == (line + sentence, len(line) - 1)


QUESTION = Example("Why?", "So.", choices=("yes", "no"))
SCHEMA = Example("Al took his hat.", choices=("Al", "Bo"), blank=(8, 11))


@pytest.mark.parametrize(
    ("task", "example", "first"),
    [
        (
            "piqa",
            replace(QUESTION, verbatim_choices=("yes ", "no")),
            ("Question: Why?\nAnswer:", " yes "),
        ),
        ("openbookqa", QUESTION, ("Why?", " yes")),
        ("socialiqa", QUESTION, ("Q: Why? So.\nA:", " yes")),
        ("commonsenseqa", QUESTION, ("Question: Why?\nA. yes\nB. no\nAnswer:", " A")),
        ("rte", Example("A.", "B."), ("A.\nQuestion: B. True or False?\nAnswer:", "")),
        ("winogrande", SCHEMA, ("Al took Al", " hat.")),
        ("wsc273", SCHEMA, ("Al took Al's", "  hat.")),
        ("wscr", SCHEMA, ("Al took Al", " hat.")),
        # With nothing after the blank, partial scoring would have nothing to score.
        ("wscr", replace(SCHEMA, text="Al took his."), ("Al took ", "Al.")),
        ("probe", Example("Braces {stay} text"), ("Braces {stay} text", "")),
    ],
)
def test_prompts(task, example, first):
    assert render(example, Registry.discover().tasks[task].prompt)[0] == first


def test_a_long_context_loses_its_start_and_a_long_candidate_is_refused(stock_models):
    tokenizer = tiny.load(stock_models("llama")).backbone.tokenizer
    example = Example(" dog" * 9 + " cat", choices=("owl", "the fox"))
    [encoded] = encode_prompts([example], Prompting(Prompt("{text}")), tokenizer, 6)
    assert encoded.rows[1].ids == (0, *tokenizer.encode([" dog dog cat the fox"])[0])
    assert (encoded.rows[1].reads, encoded.truncated) == ((3, 4), True)
    with pytest.raises(HarnessError, match="Raise --max-length"):
        encode_prompts([example], Prompting(Prompt("{text}")), tokenizer, 3)


def own_task(toml):
    Path("mine").mkdir(exist_ok=True)
    for split, seed in (("train", 0), ("dev", 1)):
        rows = [
            {"question": e.text, "choices": e.choices, "label": e.label}
            for e in tiny.questions(8, seed)
        ]
        Path(f"mine/{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("mine/task.toml").write_text(toml)


def test_a_users_prompt_is_used_recorded_and_kept(compare, harness, trained, stock_models):
    line = f"--injectors none --task ./mine --keep-models --model {stock_models('gpt2')}"
    own_task('prompt = "Q: {text}"\ncontinuation = " is {choice}."')
    assert "scores ' is {choice}.' after the prompt 'Q: {text}'" in " ".join(
        compare(line).out.split()
    )
    [cell] = tiny.cells().values()
    kept = harness("predict", cell["runs"][0], "mine/dev.jsonl", "--json").json
    assert [answer["prediction"] for answer in kept] == cell["predictions"][0]
    own_task('prompt = "R: {text}"')
    compare(line)
    assert len(trained) == 2


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('prompt = "{question}"', "field of the prompt"),
        ('prompt = "{text.__class__}"', "field of the prompt"),
        ('prompt = "{text} }"', "unmatched brace"),
        ('prompt = "Answer:"', "leaves the example out"),
        ('prompt = "{text}"\ncontinuation = " yes"', "same for every candidate"),
        ('continuation = " {choice}"', "needs a `prompt`"),
    ],
)
def test_a_faulty_prompt_is_refused(compare, trained, toml, message):
    own_task(toml)
    outcome = compare("--injectors none --task ./mine")
    assert (outcome.status, trained) == (2, [])
    assert message in outcome.err


def test_the_causal_stage_has_the_stock_models_loss(stock_models):
    folder, text = stock_models("llama"), "the cat help a dog and the fox"
    pretrained = tiny.load(folder)
    [whole] = CausalTexts([text], pretrained.backbone.tokenizer, 64)
    ids = torch.tensor([[*transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids, 2]])
    expected = transformers.AutoModelForCausalLM.from_pretrained(folder)(ids, labels=ids).loss
    model = MaskedModel(pretrained, next_sentence=False)
    torch.testing.assert_close(model.loss([whole], [whole]), expected)
    chunks = CausalTexts([text], pretrained.backbone.tokenizer, 4)
    assert [token for chunk in chunks for token in chunk.targets] == ids[0, 1:].tolist()


def test_oks_token_follows_the_whole_prompt_and_comes_before_every_read(stock_models):
    backbone = tiny.task_model(stock_models("gpt2"), OKTransformer()).backbone
    example = Example("the cat help", choices=("a dog", "owl"))
    [row, _] = encode_prompts([example], Prompting(), backbone.tokenizer, 64)[0].rows
    [longer], [site] = find_sites("token", Batch([row], [[]]), backbone)
    assert longer.ids[: site.position] == row.ids[: row.first_segment]
    assert min(longer.reads) > site.position
    assert [longer.ids[read] for read in longer.reads] == [row.ids[read] for read in row.reads]


class BetweenLayers(Injector):
    def wrap(self, backbone, context):
        backbone.layers[0].requires_grad_(False)
        return super().wrap(backbone, context)


@pytest.mark.parametrize("kind", ["modernbert", "llama"])
def test_every_injector_runs_or_has_its_reason(kind, compare, harness, stock_models):
    outcome = compare(
        "--injectors concat,concat:position=after,ok,ok:site=cls,ok:site=phrase,expbert,continue "
        "--task toy-score,toy-cloze --keep-models --limit 8 --set expbert.max_knowledge=2 --model",
        stock_models(kind),
    )
    assert outcome.status == 0, outcome.err
    cells = tiny.cells()
    dashes = {key for key, cell in cells.items() if cell["status"] != "complete"}
    expected = {("expbert:max_knowledge=2", "toy-cloze")}
    if kind == "llama":
        rows = ("concat:position=after + window", "ok:site=cls + window", "ok:site=phrase + window")
        expected |= {(row, task) for row in rows for task in ("toy-score", "toy-cloze")}
    assert {(row.removesuffix(" + window"), task) for row, task in dashes} == {
        (row.removesuffix(" + window"), task) for row, task in expected
    }
    assert outcome.err.count("Skipped") == len(dashes)
    objective = "causal" if kind == "llama" else "masked"
    assert f"held-out {objective}-LM loss" in " ".join(
        cells["continue", "toy-score"]["method_notes"]
    )
    scores = [str(cell["predictions"]) for key, cell in cells.items() if key[1] == "toy-score"]
    assert len(set(scores) - {"[]"}) == len(scores) - scores.count("[]")


@pytest.mark.parametrize("kind", ["bert", "electra"])
def test_an_injector_that_asks_for_layers_fails_on_every_model(
    kind, compare, plugins, models, stock_models
):
    plugins["old"] = type(
        "Old", (), {"harness_injectors": hookimpl(lambda _: {"old": BetweenLayers})}
    )()
    outcome = compare("--injectors old --model", models.get(kind) or stock_models(kind))
    assert outcome.status != 0
    assert "has no attribute 'layers'" in outcome.err


def test_a_table_holds_an_encoder_beside_a_decoder(compare, harness, models, stock_models):
    both = f"{models['bert']},{stock_models('gpt2')}"
    assert compare("--injectors none --task toy-choice --epochs 0 --model", both).status == 0
    board = Leaderboard.read("results")
    assert [r["metric"] for r in board.records()] == ["accuracy", "accuracy", "accuracy_norm"]
    assert [any("new head" in w for w in cell.warnings) for cell in board.cells] == [True, False]
    for name in ("markdown", "latex", "html"):
        assert "norm" in harness("report results --format", name).out
    stored = tiny.board()
    stored["cells"][1]["metrics"]["accuracy_norm"]["scores"] = [0.99]
    Path("results/leaderboard.json").write_text(json.dumps(stored))
    assert "its accuracy_norm does not follow" in harness("report results").err


def test_estimate_covers_a_decoder(compare, stock_models, monkeypatch):
    monkeypatch.setattr("harness._run.estimates._LEAST_SECONDS", 0)
    line = "--injectors ok,continue --task toy-choice --estimate --format json --model"
    assert json.dumps(compare(line, stock_models("gpt2")).json).count("peak_memory_bytes") == 4


@pytest.mark.slow
@pytest.mark.parametrize("task", ["openbookqa", "winogrande", "piqa"])
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_zero_shot_answers_equal_lm_evals(name, task, compare, real_data, request):
    pytest.importorskip("lm_eval")
    which = {"openbookqa": "openbookqa --score-on test", "winogrande": "winogrande-xs"}
    line = f"--injectors none --epochs 0 --limit 1 --task {which.get(task, task)} --model {name}"
    assert compare(line, "--data-dir", real_data).status == 0
    [cell] = tiny.cells().values()
    samples = oracle.evaluate(name, task, real_data, request.config.cache.mkdir("lm-eval"))

    figures = []
    for ours, normalised in ((cell["predictions"], False), (cell["normalised_predictions"], True)):
        ties = 0
        for answer, sample in zip(ours[0], samples, strict=True):
            scores = torch.tensor([total for total, _ in sample["filtered_resps"]])
            if normalised:
                scores /= torch.tensor([len(text) - 1 for _, text in sample["arguments"]])
            tied = (scores == scores.max()).sum() > 1
            assert tied or answer == scores.argmax(), (sample["doc_id"], scores)
            ties += bool(tied)
        key = "acc_norm" if normalised and task != "winogrande" else "acc"
        theirs = sum(sample[key] for sample in samples) / len(samples)
        mine = cell["metrics"]["accuracy_norm" if normalised else "accuracy"]["mean"]
        figures.append(f"{mine:.2%} against {theirs:.2%}, {ties} ties")
    print(f"\n{name} on {task}: {'; '.join(figures)}; {cell['cost']['score_seconds'][0]:.0f} s")
