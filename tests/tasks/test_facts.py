"""The `facts` task: its design, a user's own facts, the stages that learn them, and the report."""

import json
import random
import re
import shlex
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers

import tiny
from harness import Entry, HarnessError, Leaderboard, MaskedLM, Triple
from harness._plan.device import Device
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run import forgetting
from harness._run.corpus import as_control
from harness._run.language_model import prepare_masked_lm
from harness._run.trainer import Trainer
from harness_injectors.corpus import corpus
from harness_tasks.facts import withholding
from harness_tasks.facts.sources import Fact
from manual import blocks

OWN = "facts:triples=triples.csv:wordings=wordings.csv"


def generate(spec, data=None):
    inputs = Inputs(Registry.discover(), data, Progress(), download=False)
    train, dev = (inputs.split(spec, split).items for split in ("train", "dev"))
    warnings = [caveat.text for caveat in inputs.split(spec, "dev").caveats]
    groups = {
        name: [e for e in dev if e.group == name] for name in ("same", "reworded", "untouched")
    }
    knowledge = inputs.triples(inputs.task(spec).knowledge).items
    return SimpleNamespace(train=train, knowledge=knowledge, warnings=warnings, **groups)


@pytest.fixture
def synthetic():
    """Files laid out as T-REx's and ParaRel's are. Two relations share a wording."""
    towns = [f"Town{letter}" for letter in "ABCDEFGH"]
    wordings = {
        "P1": ["[X] was born in [Y] .", "[X] is from [Y].", "[Y] is the birthplace of [X]."],
        "P2": ["[X] lives in [Y].", "[X] is from [Y] .", "[X] has a home in [Y]."],
        "P3": ["[X] died in [Y]."],
    }
    for folder in ("trex", "pararel"):
        Path("data", folder).mkdir(parents=True)
    for number, (relation, patterns) in enumerate(wordings.items()):
        subjects = [f"Name{n}x" for n in range(100 * number, 100 * number + 130)]
        rows = [
            {"sub_label": s, "obj_label": towns[(n + number) % 8]} for n, s in enumerate(subjects)
        ]
        rows += [{"sub_label": "TownA Club", "obj_label": "TownA"}]
        rows += [{"sub_label": "Twice", "obj_label": town} for town in towns[:2]]
        Path(f"data/trex/{relation}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        lines = (json.dumps({"pattern": p, "lemma": p[4:9]}) for p in patterns)
        Path(f"data/pararel/{relation}.jsonl").write_text("\n".join(lines))
    return Path("data")


@pytest.fixture(params=["synthetic", "real_data"])
def source(request):
    """A task's name, and its data folder."""
    spec = "facts" if request.param == "real_data" else "facts:count=40"
    return spec, request.getfixturevalue(request.param)


def answered(example):
    return (
        example.text[: example.blank[0]]
        + example.choices[example.label]
        + example.text[example.blank[1] :]
    )


def wording(text, subject):
    return "".join(
        filter(str.isalnum, text.casefold().replace(subject.casefold(), "S", 1).replace("_", "O"))
    )


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_no_scored_wording_and_no_untouched_subject_is_in_the_knowledge_or_in_training(
    source, seed
):
    made = generate(f"{source[0]}:seed={seed}", source[1])
    stated = {wording("_".join(t.text.rsplit(t.tail, 1)), t.key) for t in made.knowledge}
    trained = {wording(example.text, example.cluster) for example in made.train}
    reworded = {wording(example.text, example.cluster) for example in made.reworded}
    assert reworded
    assert not reworded & (stated | trained)
    assert {answered(example) for example in made.same} <= {t.text for t in made.knowledge}

    seen = "\n".join([*(t.text for t in made.knowledge), *(e.query for e in made.train)]).casefold()
    assert not [
        e.cluster for e in made.untouched if re.search(rf"\b{re.escape(e.cluster)}\b", seen)
    ]
    assert not {e.cluster for e in made.train} & {e.cluster for e in made.same}
    assert len(made.same) == len(made.reworded) == len(made.untouched) == len(made.train) / 2


def test_changed_facts_are_false_and_have_the_old_object_among_four_candidates(synthetic):
    made = generate("facts:count=40", synthetic)
    true = {
        (relation, row["sub_label"].casefold()): row["obj_label"]
        for relation in ("P1", "P2")
        for row in map(json.loads, Path(f"data/trex/{relation}.jsonl").read_text().splitlines())
    }
    facts = {triple.text: triple for triple in made.knowledge}
    rivals = 0
    for example in made.same:
        fact = facts[answered(example)]
        old = true[fact.relation, example.cluster]
        assert (len(set(example.choices)), old in example.choices, old != fact.tail) == (
            4,
            True,
            True,
        )
        others = {t.tail for t in made.knowledge if t.key == fact.key} - {fact.tail}
        assert others <= set(example.choices)
        rivals += bool(others)
    assert rivals
    for example in made.untouched:
        assert example.choices[example.label] in (
            true.get((r, example.cluster)) for r in ("P1", "P2")
        )
    assert not {t.key for t in made.knowledge} & {"Twice", "TownA Club"}
    assert {t.relation for t in made.knowledge} == {"P1", "P2"}
    assert len(Counter(example.label for example in made.same)) == 4


def assert_only_the_subject_tells(made):
    """Among questions that differ in the subject alone, every candidate is right equally often."""
    for group in (made.same, made.reworded, made.untouched):
        labels = defaultdict(Counter)
        for e in group:
            labels[e.text.casefold().replace(e.cluster, "[X]", 1), e.choices][e.label] += 1
        assert labels
        for (_, choices), counts in labels.items():
            assert [counts[place] for place in range(len(choices))] == [counts[0]] * len(choices)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_no_rule_that_ignores_the_subject_beats_chance(source, seed):
    made = generate(f"{source[0]}:seed={seed}", source[1])
    assert_only_the_subject_tells(made)
    assert {len(set(e.choices)) for e in (*made.same, *made.untouched, *made.train)} == {4}
    assert made.warnings == []


def test_the_draw_follows_its_seed_and_its_count(synthetic):
    first = generate("facts:count=40", synthetic)
    assert (
        generate("facts:count=40", synthetic)
        == first
        != generate("facts:count=40:seed=1", synthetic)
    )
    with pytest.raises(HarnessError, match="too few subjects"):
        generate("facts:count=400", synthetic)


def write_own(triples=None, wordings=None):
    usual_triples, usual_wordings = blocks("facts.md", "csv")
    Path("triples.csv").write_text(triples or usual_triples)
    Path("wordings.csv").write_text(wordings or usual_wordings)


def test_the_manual_leads_from_a_csv_to_the_scorecard(harness, models, general_text):
    write_own()
    small = f"--model {models['bert']} --seeds 2 --precision fp32 --device cpu"
    for line in blocks("facts.md", "sh")[1].splitlines():
        _, *words = shlex.split(line)
        outcome = harness(" ".join(words), *(small.split() if words[0] == "compare" else ()))
        assert outcome.status == 0, outcome.err
    page, board = Path("scorecard.html").read_text(), Leaderboard.read("results")
    assert "What was learnt against what was lost" in page
    assert "when they are reworded" in page
    assert [cell.forgetting is not None for cell in board.cells] == [False, False, True, True]
    assert list(board.cells[1].group_differences) == ["reworded", "same", "untouched"]
    # The baseline cannot know new facts, so its being at chance is nothing to warn of.
    assert "chance" in [caveat.kind for caveat in board.cells[0].caveats]
    assert "WARNING: none" not in board.render()
    assert board.cells[2].options["loss_on"] == "object"
    assert board.cells[2].method == "continue"
    [stage] = board.cells[2].stages
    assert stage["texts"] == stage["texts_available"]
    assert not [w for cell in board.cells for w in cell.caveats if w.kind in ("leak", "open-book")]
    assert board.records()[1]["group_same_mean"] == board.cells[1].groups["same"]["accuracy"].mean


def write_rows(rows):
    wordings = [
        f"{relation},{pattern}"
        for relation in dict.fromkeys(row[1] for row in rows)
        for pattern in (f"[X] has {relation} [Y].", f"The {relation} of [X] is [Y].")
    ]
    write_own(
        "\n".join(["subject,relation,object", *map(",".join, rows)]),
        "\n".join(["relation,wording", *wordings]),
    )


def test_a_frequent_object_is_no_cue_and_its_surplus_is_counted():
    towns = ["Leeds"] * 170 + ["Lima", "Oslo", "Porto", "Quito", "Osaka"] * 18
    write_rows([(f"Item{n}x", "site", town) for n, town in enumerate(towns)])
    made = generate(OWN)
    assert_only_the_subject_tells(made)
    assert {len(example.choices) for example in made.same} == {4}
    asked = len(made.same) + len(made.train) + len(made.untouched)
    assert 112 <= asked <= 120  # Each Leeds needs three of the other 90.
    [warning] = made.warnings
    assert f"Left out {260 - asked} of the facts of triples.csv" in warning
    assert f"{170 - asked // 4} with site 'Leeds'" in warning
    assert len(generate(f"{OWN}:count=10").same) == 8


@pytest.mark.parametrize("size", [5, 6, 7, 9, 12, 20, 45])
def test_a_small_file_is_asked_fairly_and_every_fact_accounted_for(size):
    write_rows([(f"Item{n}x", "site", f"Town{n % 4}") for n in range(size)])
    made = generate(OWN)
    assert_only_the_subject_tells(made)
    left_out = sum(int(text.split()[2]) for text in made.warnings)
    assert len(made.same) + len(made.train) + len(made.untouched) + left_out == size
    assert size < 20 or {len(e.choices) for e in (*made.same, *made.untouched)} == {4}


GRAPHS = {
    "tree": [(n, (n - 1) // 3) for n in range(1, 70)],
    "chain": [(n, n + 1) for n in range(70)],
    "tangle": [(n, m) for n in range(1, 40) for m in random.Random(n).choices(range(n), k=3)],
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("graph", GRAPHS)
def test_inverses_that_tie_all_subjects_together_give_nothing_away(graph, seed):
    rows = {(f"N{a}x", "whole", f"N{b}x") for a, b in GRAPHS[graph]}
    rows |= {(whole.upper(), "part", part) for part, _, whole in rows}
    write_rows(sorted(rows))
    made = generate(f"{OWN}:seed={seed}")
    assert_only_the_subject_tells(made)

    def inverses(examples):
        return {(e.choices[e.label].casefold(), e.cluster) for e in examples}

    trained = {(e.cluster, e.choices[e.label].casefold()) for e in made.train}
    assert not inverses([*made.same, *made.untouched]) & trained
    assert not inverses(made.untouched) & {
        (t.key.casefold(), t.tail.casefold()) for t in made.knowledge
    }
    asked = len(made.same) + len(made.train) + len(made.untouched)
    assert asked + sum(int(text.split()[2]) for text in made.warnings) == len(rows) < 2 * asked
    assert "whose inverse is scored or withheld" in made.warnings[-1]


@pytest.mark.parametrize(
    "fact",
    [
        lambda n: Fact(f"s{n}", "site", f"o{n % 50 if n % 3 == 0 else 0}"),
        lambda n: Fact(f"s{n % 20}", "part", f"o{n}"),
        lambda n: Fact(f"s{(n + 1) // 2}", "next", f"s{(n + 1) // 2 + (-1) ** n}"),
    ],
    ids=["skewed", "hubs", "chain"],
)
def test_the_draw_takes_a_few_steps_for_each_fact(fact, monkeypatch):
    steps, is_wrong = Counter(), withholding._Graph.is_wrong
    for size in (2100, 8400):
        monkeypatch.setattr(
            withholding._Graph, "is_wrong", lambda *a, n=size: steps.update([n]) or is_wrong(*a)
        )
        withholding.withhold_facts(list(map(fact, range(size))), 400, 0)
    assert 0 < steps[8400] < 5 * steps[2100]


def test_a_model_kept_with_the_unbalanced_draw_still_has_its_facts(compare, harness):
    write_own()
    outcome = compare(f"--injectors concat --task {OWN}:balanced=false --keep-models")
    assert "guessing the most frequent object beats chance" in " ".join(outcome.out.split())
    [kept] = Path("results/models").glob("*concat*")
    answers = harness("predict --split dev --json", kept).json
    manifest = (kept / "run.json").read_text().replace(":balanced=false", "")
    (kept / "run.json").write_text(json.dumps(json.loads(manifest) | {"format": 2}))
    assert "balanced" not in manifest
    assert harness("predict --split dev --json", kept).json == answers
    made = generate(f"{OWN}:balanced=false")
    assert [(e.text, *e.choices) for e in made.same] == [
        ("Project Cedar is based in _.", "Quito", "Leeds", "Osaka", "Porto"),
        ("Project Birch is based in _.", "Osaka", "Leeds", "Porto", "Quito"),
    ]


def test_a_withheld_fact_is_not_given_away_by_its_inverse():
    rows = [f"P{n}{a},site,P{n}{b}" for n in range(40) for a, b in ("ab", "ba")]
    write_own("\n".join(["subject,relation,object", *rows]))
    made = generate(OWN)
    stated = {name.casefold() for triple in made.knowledge for name in (triple.key, triple.tail)}
    assert len(made.untouched) == 16
    assert not {example.cluster for example in made.untouched} & stated
    assert not {e.cluster for e in made.same} & {e.choices[e.label].casefold() for e in made.train}


def test_own_facts_read_the_same_with_other_spaces_and_accents():
    triples, wordings = blocks("facts.md", "csv")
    write_own(triples.replace("Porto", "Bogot\u00e1"))
    clean = generate(OWN)
    write_own(
        triples.replace("Porto", "Bogota\u0301").replace(" ", "\xa0"), wordings.replace(" ", "  ")
    )
    assert generate(OWN) == clean


def test_own_facts_are_kept_true_and_no_right_object_is_offered_as_wrong():
    rows = [f"Item{n},site,Town{(n + more) % 7}" for n in range(30) for more in (0, 1)]
    write_own("\n".join(["head,relation,tail", *rows]))
    made = generate(OWN)
    for example in (*made.train, *made.same, *made.reworded, *made.untouched):
        right = [c for c in example.choices if f"{example.cluster.title()},site,{c}" in rows]
        assert right == [example.choices[example.label]]
    assert not {e.cluster for e in made.untouched} & {t.key.casefold() for t in made.knowledge}
    asked = len(made.train) + len(made.same) + len(made.untouched)
    assert asked >= 40
    assert made.warnings[0].startswith(f"Left out {60 - asked} of")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"wordings": "relation,wording\nsite,[X] is in [Y].\nsite,[X] is in [Y] ."},
            "'site' .* 1 of the 2 wordings",
        ),
        (
            {"wordings": "relation,wording\nplace,[X] is in [Y].\nplace,[Y] has [X]."},
            "'site' .* 0 of the 2 wordings",
        ),
        ({"wordings": "relation,wording\nsite,[X] is here."}, r"line 2.* needs \[X\]"),
        (
            {"triples": "subject,relation,object\na,site,x\nb,site,y\nc,site,Y"},
            "2 different objects",
        ),
        ({"wordings": "relation,wording\na,[X] is [Y].\nb,[X] is [Y]."}, "to several relations"),
        ({"triples": "subject,relation,object\na,site,"}, "line 2.* object is empty"),
        (
            {"triples": "subject,relation,object\n" + "\n".join(f"a,site,{o}" for o in "wxyz")},
            "Too few",
        ),
    ],
)
def test_faulty_own_facts_get_a_clear_message(files, message):
    write_own(**files)
    with pytest.raises(HarnessError, match=message):
        generate(OWN)


def test_options_can_be_set_and_name_no_path(compare, synthetic, tmp_path):
    write_own()
    line = f"--injectors none --epochs 0 --task facts --set facts.triples={tmp_path}/triples.csv"
    assert "need both files" in compare(line).err
    assert (
        compare(f"{line} --set facts.wordings={tmp_path}/wordings.csv --injectors concat").status
        == 0
    )
    assert list(tiny.board()["tasks"]) == [OWN]
    assert str(tmp_path) not in Path("results/leaderboard.json").read_text()


def test_a_kept_model_finds_its_facts_from_any_folder(compare, harness, tmp_path, monkeypatch):
    write_own()
    compare(f"--injectors concat --task {OWN} --set facts.seed=1 --keep-models")
    run = tiny.cells()["concat + bm25"]["runs"][0]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("new.jsonl").write_text('{"text": "Project Elm is in _.", "choices": ["Quito", "Leeds"]}')
    [answer] = harness("predict", run, "new.jsonl", "--json", "--out", tmp_path / "results").json
    assert answer["knowledge"]


def test_the_corpus_takes_wordings_and_finds_objects():
    sentences = [
        ("Al", "York", "York is where Al of New Yorkshire lives."),
        ("Al", "York", "Al is in York."),
    ]
    triples = [Triple.of(Entry(text, head), "in", tail) for head, tail, text in sentences]
    triples.append(Triple.of(Entry("Rome is home to Rome FC.", "Rome FC"), "in", "Rome"))
    context = SimpleNamespace(knowledge=lambda: triples, triples=lambda: triples)
    assert corpus(context, "object", None)[1] == [(0, 4), (9, 13), (0, 4)]
    assert corpus(context, "text", 1) == ([triples[0].text, triples[2].text], [])
    context.triples = list
    with pytest.raises(HarnessError, match="need a knowledge source of triples"):
        corpus(context, "object", None)


STAGE = MaskedLM(
    texts=[f"the {noun} help a bad {noun} and owl" for noun in tiny.NOUNS],
    spans=[(12 + len(noun), 16 + 2 * len(noun)) for noun in tiny.NOUNS],
    epochs=1,
    learning_rate=1e-3,
    batch_size=4,
    max_length=32,
)


@pytest.mark.parametrize("kind", ["modernbert", "llama"])
def test_the_loss_is_on_the_object(kind, stock_models):
    pretrained = tiny.load(stock_models(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(stock_models(kind))
    for item in prepare_masked_lm(pretrained, STAGE, 0).training:
        rest = " and owl" if kind == "llama" else ""
        assert re.fullmatch(rf" bad \w+{rest}", tokenizer.decode(item.targets))
        assert item.row.ids.count(tokenizer.mask_token_id) == (0 if rest else 2)


def test_a_long_fact_keeps_its_subject(models):
    pretrained, texts = tiny.load(models["bert"]), [f"{n} {'and ' * 40}owl" for n in ("cat", "dog")]
    stage = replace(STAGE, texts=texts, spans=[(164, 167)] * 2, max_length=16, hold_out=False)
    assert {len(item.row) for item in prepare_masked_lm(pretrained, stage, 0).training} == {44}


def test_the_control_deals_out_the_objects():
    control = as_control(STAGE, 0)
    ours, dealt = (
        [t[slice(*s)] for t, s in zip(x.texts, x.spans, strict=True)] for x in (STAGE, control)
    )
    assert sorted(ours) == sorted(dealt) != dealt != ours
    assert [text.split()[1] for text in control.texts] == list(tiny.NOUNS)


def test_general_loss_is_the_stock_models(stock_models):
    text = "the cat help a dog and the bad fox"
    folder, trainer = stock_models("modernbert"), Trainer(Device("cpu", "fp32"), Progress())
    stock = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    losses = []
    for place in range(1, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, 1 + (place - 1) % 7 : -1 : 7] = 3
        losses.append(-stock(masked).logits[0, place].log_softmax(-1)[ids[0, place]])
    [ours] = forgetting.general_losses(tiny.load(folder), None, [text], trainer)
    assert ours == pytest.approx(torch.stack(losses).mean().item(), abs=1e-4)


def test_forgetting_is_shown_for_any_row_with_a_stage(compare, general_text):
    rows = "continue:learning_rate=0.03:epochs=5,continue:learning_rate=1e-9,kadapter:epochs=1,lora"
    assert "Forgetting" in compare(f"--injectors {rows}").out
    _, strong, weak, beside, stageless = (c.forgetting for c in Leaderboard.read("results").cells)
    assert strong > 0.1
    assert weak == pytest.approx(0, abs=1e-4)
    assert (beside, stageless) == (0, None)


def test_a_gain_in_one_group_and_a_loss_in_another_each_get_their_verdict(compare):
    compare("--injectors concat --task toy-choice --seeds 2 --epochs 0")
    board = Leaderboard.read("results")
    gold, groups = [0, 1] * 100, ["easy"] * 100 + ["hard"] * 100
    column = replace(board.tasks["toy-choice"], gold=gold, groups=groups, clusters=None)

    def right_on(cell, group):
        from harness._results.scores import with_scores

        seeds = [
            [
                y if g == group or n % 3 == 0 else 1 - y
                for n, (y, g) in enumerate(zip(gold, groups, strict=True))
            ]
        ] * 2
        return with_scores(replace(cell, predictions=seeds), column)

    cells = [right_on(*pair) for pair in zip(board.cells, ("easy", "hard"), strict=True)]
    merged = replace(board, tasks={"toy-choice": column}, cells=cells).merge()
    cell = merged.cells[1]
    assert cell.differences["baseline"].verdict == "inconclusive"
    found = {name: each["baseline"] for name, each in cell.group_differences.items()}
    assert [(d.value, d.verdict) for d in found.values()] == [(-0.66, "worse"), (0.67, "better")]
    assert re.search(r"34\.00 ± 0\.00 ↓ +100\.00 ± 0\.00 ↑", merged.render("full"))
    assert re.search(r"Toy: hard +concat \+ window +baseline +\+67\.00", merged.render("full"))


@pytest.mark.parametrize(("until", "epochs", "capped"), [(0.68, 6, False), (0.001, 14, True)])
def test_a_stage_trains_until_its_texts_are_learnt_or_says_that_it_stopped(
    compare, until, epochs, capped
):
    compare(f"--injectors continue:epochs=2:learning_rate=0.003:batch_size=12:until={until}")
    cell = list(tiny.cells().values())[1]
    assert (cell["stages"][0]["epochs"], cell["stages"][0]["capped"]) == (epochs, capped)
    assert ("stage-cap" in [caveat["kind"] for caveat in cell["caveats"]]) == capped
