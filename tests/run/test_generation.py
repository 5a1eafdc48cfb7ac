"""Generated answers, chat templates and shots, held to plain transformers."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import SkipTest

import pytest
import torch
import transformers

import harness as api
import oracle
import tiny
from harness import Leaderboard
from harness._model import caching, stock
from harness.nn import Encoder
from harness.testing import checks

FACTS = {noun: tiny.VERBS[number % 6] for number, noun in enumerate(tiny.NOUNS)}
QUESTIONS = [f"the {noun}{' and a good person' * (n % 3)}?" for n, noun in enumerate(FACTS)]


def write_questions(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("question", "answer"), *rows])


@pytest.fixture(autouse=True)
def files(isolated):
    write_questions("q.csv", zip(QUESTIONS, FACTS.values(), strict=True))
    Path("docs").mkdir()
    for noun, verb in FACTS.items():
        Path(f"docs/{noun}.txt").write_text(f"it {verb} me.")


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return tiny.save_chat("llama", tmp_path_factory.mktemp("chat") / "chat")


def answers(method="none", out="results"):
    frame = Leaderboard.read(out).predictions()
    return frame[frame.row.str.startswith(f"{method} @") & (frame.seed == 0)]


def plain_answers(folder, prompts, *, chat=False):
    """By transformers alone, one prompt at a time."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, found = transformers.AutoModelForCausalLM.from_pretrained(folder), []
    for prompt in prompts:
        if chat:
            prompt = tokenizer.apply_chat_template(
                prompt, add_generation_prompt=True, tokenize=False
            )
        ids = tokenizer(prompt, add_special_tokens=not chat, return_tensors="pt").input_ids
        out = model.generate(ids, attention_mask=ids * 0 + 1, max_new_tokens=32, do_sample=False)
        text = tokenizer.decode(out[0, ids.shape[1] :], skip_special_tokens=True)
        found.append(text.lstrip().partition("\n")[0].strip())
    return found


def asked(question, given=()):
    return "".join(f"{text}\n" for text in given) + f"Question: {question}\nAnswer:"


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mistral", "gemma2", "bloom", "mamba"])
def test_answers_are_those_of_generate(compare, stock_models, kind):
    outcome = compare(
        "--injectors concat --task q.csv --knowledge docs --model", stock_models(kind)
    )
    assert outcome.status == 0, outcome.err
    assert [*answers().prediction] == plain_answers(stock_models(kind), map(asked, QUESTIONS))
    found = answers("concat + bm25")
    assert [own[0].partition(":")[0] for own in found.retrieved] == list(FACTS)
    prompts = map(asked, QUESTIONS, found.retrieved)
    assert [*found.prediction] == plain_answers(stock_models(kind), prompts)
    assert len(set(found.prediction)) > 1 or kind == "mamba"


@pytest.mark.parametrize(("kind", "caches"), [("llama", True), ("gemma2", True), ("mamba", False)])
def test_a_cache_is_used_where_it_is_exact(stock_models, kind, caches):
    assert stock.has_exact_cache(tiny.load(stock_models(kind)).backbone.stock) is caches


def test_each_token_is_computed_once(compare, stock_models, monkeypatch):
    begun, read = [], caching.Reader.read

    def spy(self, rows):
        begun.append(any(row.ids[:-1] not in self._places for row in rows))
        return read(self, rows)

    monkeypatch.setattr(caching.Reader, "read", spy)
    compare("--injectors concat --task q.csv --knowledge docs --model", stock_models("llama"))
    # For each of two rows: the trial of the cache, and then one batch of prompts.
    assert sum(begun) == 4
    assert len(begun) > 40


@pytest.mark.parametrize("template", [tiny.TEMPLATE, tiny.TEMPLATE.replace("<s>", "@")])
def test_facts_go_into_the_users_message(compare, tmp_path, template):
    folder = tiny.save_chat("llama", tmp_path / "chat", template)
    compare("--injectors concat --task q.csv --knowledge docs --model", folder)
    found = answers("concat + bm25")
    prompts = [[user(asked(*pair))] for pair in zip(QUESTIONS, found.retrieved, strict=True)]
    assert [*found.prediction] == plain_answers(folder, prompts, chat=True)


def test_the_template_is_fingerprinted_and_can_be_turned_off(compare, tmp_path, stock_models):
    folder, runs = tiny.save_chat("llama", tmp_path / "chat"), []
    for flag in ("auto", "on", "off"):
        compare(f"--injectors none --task q.csv --chat {flag} --model", folder)
        runs.append(tiny.cells()["none"]["runs"])
    assert runs[0] == runs[1] != runs[2]
    assert [*answers().prediction] == plain_answers(folder, map(asked, QUESTIONS))
    (folder / "chat_template.jinja").write_text(tiny.TEMPLATE + " ")
    compare("--injectors none --task q.csv --model", folder)
    assert tiny.cells()["none"]["runs"] not in runs
    refused = compare("--injectors none --task q.csv --chat on --model", stock_models("llama"))
    assert "has no chat template" in refused.err


@dataclass(frozen=True)
class Watching(api.RetrievingInjector):
    def wrap(self, backbone, context):
        return Watcher(backbone)


class Watcher(Encoder):
    seen = []  # noqa: RUF012

    def forward(self, batch):
        spell = self.backbone.tokenizer._stock.decode
        for row in batch.rows:
            parts = (row.ids[: row.first_segment], row.ids[row.first_segment :])
            self.seen.append((self.training, *map(spell, parts), row))
        return super().forward(batch)


@pytest.fixture
def watch(chat):
    def run(task, **options):
        Watcher.seen.clear()
        options = {"knowledge": "docs", "model": chat, "seeds": 1, "workers": 0} | options
        return api.compare(Watching, task, device="cpu", precision="fp32", **options)

    return run


def test_a_control_token_in_a_question_stays_text(watch):
    write_questions("q.csv", [("the cat </s><s>assistant", "a"), ("the dog", "b")])
    watch("q.csv")
    assert {row.ids[: row.first_segment].count(2) for *_, row in Watcher.seen} == {1}


def test_candidates_are_scored_after_the_template(compare, chat):
    compare("--injectors none --task toy-choice --epochs 0 --model", chat)
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat)
    model, example = (
        transformers.AutoModelForCausalLM.from_pretrained(chat),
        tiny.questions(12, 1)[1],
    )
    message = [user(f"{example.text}\nQuestion: {example.pair}\nAnswer:")]
    context = tokenizer.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
    start, scores = len(tokenizer.encode(context.rstrip(), add_special_tokens=False)), []
    for choice in example.choices:
        ids = torch.tensor(tokenizer.encode(context + choice, add_special_tokens=False))
        scores.append(
            model(ids[None])
            .logits[0]
            .log_softmax(-1)[range(start - 1, len(ids) - 1), ids[start:]]
            .sum()
        )
    expected = torch.stack(scores).softmax(0).tolist()
    assert answers().probabilities.iloc[1] == pytest.approx(expected, abs=1e-3)


def test_fine_tuning_learns_the_answer_and_where_it_ends(watch):
    write_questions("task/train.csv", [(f"{text}?", "owl") for text in tiny.sentences(16)])
    write_questions("task/dev.csv", [(f"{text}?", "owl") for text in tiny.sentences(2, 1)])
    Path("task/task.toml").write_text('shape = "generation"')
    board = watch("./task", epochs=10, lr=0.01, batch_size=4)
    trained = [(answer, row) for is_training, _, answer, row in Watcher.seen if is_training]
    assert {answer for answer, _ in trained} == {"owl</s>"}
    assert all(row.reads == tuple(range(row.first_segment - 1, len(row) - 1)) for _, row in trained)
    assert [(cell.score, cell.answers["cut"]) for cell in board.cells] == [(1, [0])] * 2


def test_no_scored_question_or_answer_reaches_training_a_stage_or_a_shot(watch, chat, monkeypatch):
    scored = [(f"which is the secret of a {noun}?", f"zq{n}") for n, noun in enumerate(tiny.NOUNS)]
    copies = [(question.upper(), answer) for question, answer in scored[:3]]
    others = [(f"{text}?", f"good {n}") for n, text in enumerate(tiny.sentences(6))]
    write_questions("task/dev.csv", scored)
    write_questions("task/train.csv", [*copies, *others])
    Path("docs/faq.txt").write_text(f"{scored[0][0].title()} It is old.")
    watch("./task", epochs=1, shots=2, max_length=256)
    assert {is_training for is_training, *_ in Watcher.seen} == {True, False}
    for is_training, prompt, answer, _ in Watcher.seen:
        *shots, question = prompt.split("<s>user")[1:]
        assert len(shots) == 2
        assert not any(question.partition("</s>")[0] in shot for shot in shots)
        taught = "".join([*shots, question + answer if is_training else ""]).lower()
        assert "secret" not in taught
        assert "zq" not in taught + question

    from harness._run.language_model import CausalTexts

    texts, original = [], CausalTexts.__init__
    monkeypatch.setattr(
        CausalTexts, "__init__", lambda s, own, *r: texts.extend(own) or original(s, own, *r)
    )
    board = api.compare(
        "continue:epochs=1", "./task", knowledge="docs", model=chat, seeds=1, epochs=0, workers=0
    )
    assert not any("secret" in text for text in texts)
    assert sorted(set(texts[:-128])) == sorted(  # The rest is the model's own general text.
        ["faq: ? It is old.", *(f"{noun}: it {verb} me." for noun, verb in FACTS.items())]
    )
    assert "that are quoted in 1 text" in " ".join(board.cells[1].method_notes)


def test_even_a_short_question_in_the_documents_is_a_leak(compare, chat):
    write_questions("q.csv", [("who is CEO?", "owl"), ("the dog?", "xyz")])
    Path("docs/questions.txt").write_text("Who is CEO, owl")
    compare("--injectors concat --task q.csv --knowledge docs --model", chat)
    assert "leak" in [caveat["kind"] for caveat in tiny.cells()["concat + bm25"]["caveats"]]


def test_shots_without_a_template_are_joined_as_text(watch, stock_models):
    write_questions("task/train.csv", [("the fox?", "bad")])
    write_questions("task/dev.csv", [("the cat?", "good"), ("the dog?", "owl")])
    watch("./task", epochs=0, shots=1, model=stock_models("gpt2"))
    assert Watcher.seen[0][1] == f"{asked('the fox?')} bad\n\n{asked('the cat?')}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shots 2", "no training split from which to take --shots"),
        ("--epochs 1", "has no training split"),
        ("--injectors concat", "comes with no knowledge"),
        ("--knowledge q.csv", "both the task and the knowledge"),
        ("--forgetting absent.txt", "There is no file absent.txt"),
    ],
)
def test_what_cannot_be_done_is_refused(compare, chat, flags, message):
    outcome = compare(f"--injectors none --task q.csv {flags} --model", chat)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_an_encoder_is_refused_and_the_default_is_a_chat_model(compare, harness, monkeypatch):
    assert "the encoder tiny-bert cannot" in compare("--injectors none --task q.csv").err
    monkeypatch.setattr("harness.Model.hub_config", lambda self: None)
    monkeypatch.setattr("harness.Model.local_folder", lambda self: None)
    plan = harness("compare --injectors none --task q.csv --device cpu --dry-run").out
    assert "SmolLM2-135M-Instruct" in plan
    assert "no fine-tuning" in plan


def test_answers_are_scored_reported_and_gated(compare, harness, chat):
    line = "--injectors concat --task q.csv --knowledge docs --controls random --seeds 2 --model"
    compare(line, chat)
    # The right answers are now the model's own with retrieval, but for two questions.
    own = list(answers("concat + bm25").prediction)
    write_questions("q.csv", zip(QUESTIONS, [*own[:6], "call", "xyz"], strict=True))
    Path("q.toml").write_text('file = "q.csv"\nmax_answer_tokens = 32\nanswer_separator = ""')
    shown = compare(line.replace("q.csv", "q.toml"), chat).out
    none, concat, _ = Leaderboard.read("results").cells
    assert (none.score, concat.score, concat.metrics["exact_match"].mean) == (0, 0.75, 0.75)
    assert (
        concat.differences["baseline"].verdict == concat.differences["random"].verdict == "better"
    )
    assert concat.answers["words"] == [sum(len(text.split()) for text in own) / 8]
    assert f"Given    [cat.txt] cat: it {FACTS['cat']} me." in shown
    assert "fixed 6 of the baseline's answers" in shown
    assert "[cat.txt]" in harness("report results --format html").out
    for name in ("leaderboard.json", "leaderboard.md"):
        assert not any(
            json.dumps(t)[1:-1] in Path("results", name).read_text() for t in (*own, *QUESTIONS)
        )
    lines = list(csv.DictReader(io.StringIO(harness("report results --format predictions").out)))
    assert [float(line["match"]) for line in lines[8:16]] == [1, 1, 1, 1, 1, 1, 0, 0]
    assert harness("gate results results").status == harness("report results --all").status == 0
    stored = tiny.board()
    stored["cells"][1]["example_scores"]["match"][0][0] = 0
    Path("edited.json").write_text(json.dumps(stored))
    assert "does not follow" in harness("report edited.json").err


def test_recall_is_whether_an_answer_was_given(compare, harness, chat):
    write_questions("q.csv", [("the cat?", FACTS["cat"]), ("the dog?", "xyz")])
    compare("--injectors concat --task q.csv --knowledge docs --model", chat)
    assert tiny.cells()["concat + bm25"]["recall"] == [0.5]
    found = harness("retrieve --task q.csv --knowledge docs --json").json
    assert found["splits"]["dev"]["recall"]["1"] == 0.5


def test_folds_train_on_the_other_rows_of_a_file(compare, chat):
    outcome = compare("--injectors none --task q.csv --folds 2 --epochs 1 --model", chat)
    assert outcome.status == 0, outcome.err
    assert tiny.cells()["none"]["settings"]["train_examples"] == 4
    assert [*answers().text] == QUESTIONS


def test_forgetting_has_an_interval_and_changing_its_text_repeats_no_stage(
    compare, chat, trained, general_text
):
    line = "--injectors continue:epochs=2:learning_rate=0.01 --task q.csv --knowledge docs"
    line += " --seeds 2"
    Path("general.txt").write_text("\n".join([*tiny.sentences(9), f"cat: it {FACTS['cat']} me."]))
    assert "Forgetting" in compare(line, "--model", chat).out
    stages = [title for title in trained if "pretraining" in title]
    compare(line, "--model", chat, "--forgetting", "general.txt")
    assert [title for title in trained if "pretraining" in title] == stages
    cell = Leaderboard.read("results").cells[1]
    low, high = cell.forgetting_interval
    assert low < cell.forgetting < high
    assert (low + high) / 2 == pytest.approx(cell.forgetting, abs=1e-4)
    assert "texts of general.txt" in " ".join(cell.method_notes)


def test_forgetting_is_not_measured_without_unseen_text(compare, chat, general_text):
    line = "--injectors continue:epochs=1 --task q.csv --model"
    Path("long.txt").write_text("\n".join(f"{text} and a person." for text in tiny.sentences(9)))
    seen = compare(line, chat, "--knowledge", "long.txt", "--forgetting", "long.txt")
    assert "too few texts that the stages do not train on" in " ".join(seen.out.split())
    (general_text / "wiki.test.raw").unlink()
    absent = compare(line, chat, "--knowledge", "docs")
    assert "WikiText-2 is not here" in " ".join(absent.out.split())
    assert Leaderboard.read("results").cells[1].forgetting is None


def first_rows(real_data, folder, names):
    """A copy of a data set with 200 rows, since both tools must run it."""
    (copy := Path("data", folder)).mkdir(parents=True)
    for name in names:
        lines = (real_data / folder / name).read_bytes().splitlines(keepends=True)
        (copy / name).write_bytes(b"".join(lines[:200]))
    return copy.parent


CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", CHAT_MODEL])
def test_generated_answers_equal_lm_evals(name, compare, real_data, tmp_path):
    pytest.importorskip("lm_eval")
    data = first_rows(real_data, "nq_open", ["NQ-open.dev.jsonl"])
    outcome = compare(
        f"--injectors none --task nq-open:rules=lm-eval --model {name} --data-dir {data}"
    )
    assert outcome.status == 0, outcome.err
    samples = oracle.evaluate(name, "nq_open", data, tmp_path, chat=name == CHAT_MODEL)
    assert [*answers().prediction] == [sample["resps"][0][0].strip() for sample in samples]
    assert answers().prediction.nunique() > 100


@pytest.mark.slow
def test_candidates_in_a_template_score_as_lm_evals(compare, real_data, tmp_path):
    pytest.importorskip("lm_eval")
    data = first_rows(real_data, "piqa", ["dev.jsonl", "dev-labels.lst"])
    compare(f"--injectors none --task piqa --epochs 0 --model {CHAT_MODEL} --data-dir {data}")
    samples = oracle.evaluate(CHAT_MODEL, "piqa", data, tmp_path, chat=True)
    theirs = torch.tensor([[total for total, _ in s["filtered_resps"]] for s in samples]).softmax(
        -1
    )
    torch.testing.assert_close(torch.tensor([*answers().probabilities]), theirs, atol=1e-3, rtol=0)
    for ours, key in (("accuracy", "acc"), ("accuracy_norm", "acc_norm")):
        expected = sum(sample[key] for sample in samples) / 200
        assert tiny.cells()["none"]["metrics"][ours]["mean"] == pytest.approx(expected)
        print(f"\n{ours}: {expected:.1%}")


def test_a_task_with_candidates_can_also_be_answered_without_them(compare, plugins, stock_models):
    def blanks(count, seed):
        return [
            api.Example(text, label=n % 2, choices=("owl", "fox"), blank=(at, at + 1), group=group)
            for n, sentence in enumerate(tiny.sentences(count, seed))
            for text, group in ((f"{sentence} _.", "last"), (f"_ {sentence}", "first"))
            for at in [text.index("_")]
        ]

    task = tiny.task(api.Shape.CLOZE, ("accuracy",), blanks, decoding=api.Decoding())
    plugins["blanks"] = SimpleNamespace(harness_tasks=api.hookimpl(lambda: {"blanks": task}))
    shown = compare("--injectors none --task blanks --epochs 0 --model", stock_models("gpt2")).out
    last, first = blanks(12, 1)[:2]
    prompts = [last.text.removesuffix(" _."), f"Fill in the blank: {first.text}\nAnswer:"]
    assert [*answers().generated[:2]] == plain_answers(stock_models("gpt2"), prompts)
    [cell] = Leaderboard.read("results").cells
    assert cell.score == cell.metrics["accuracy"].mean > 0
    assert all("match" in scores for scores in (cell.metrics, *cell.groups.values()))
    assert "last, match" in shown


class Lengthening(Encoder):
    """Its hook makes every state depend on how many tokens the pass has."""

    def forward(self, batch):
        longest = max(map(len, batch.rows))
        with self.backbone.words.register_forward_hook(lambda _, __, out: out * (longest % 3)):
            return super().forward(batch)


@pytest.mark.parametrize("caches", [True, False])
def test_the_checks_find_an_injector_that_a_cache_changes(plugins, monkeypatch, caches):
    class Hooked(api.Injector):
        def wrap(self, backbone, context):
            return Lengthening(backbone)

    monkeypatch.setattr(Lengthening, "decodes_with_cache", caches)
    plugins["mine"] = SimpleNamespace(harness_injectors=api.hookimpl(lambda: {"hooked": Hooked}))
    [check] = (check for check in checks("hooked") if "a cache" in check.title)
    with pytest.raises(AssertionError if caches else SkipTest, match=r"cache|without one"):
        check()
