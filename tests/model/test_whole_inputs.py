"""The model gets what the user gave: whole facts and texts, tokenised as the text that they are."""

import json
import string
from dataclasses import replace
from pathlib import Path

import pytest
import tokenizers
import transformers

import tiny
from harness import Example, Leaderboard, Prompt, Shape
from harness._contracts.nn.tokenizer import DecoderTokenizer, Tokenizer
from harness._data.load import Loaded
from harness._model.prompting import Prompting, encode_prompts, render
from harness._plan.letters import must_shuffle
from harness._run.description import make_column
from harness._run.encoding import Fact, Preprocessor
from harness_injectors.concat import Concat
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer


def write_task(rows, toml="", train=None):
    Path("own").mkdir()
    for split, lines in (("train", train or rows[::2]), ("dev", rows if train else rows[1::2])):
        Path(f"own/{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in lines))
    Path("own/task.toml").write_text(toml)


def preprocessor(folder, injector, length=None, prompt=None, shape=Shape.MULTIPLE_CHOICE):
    encoder = tiny.task_model(folder, injector, shape).encoder
    return Preprocessor(
        encoder=encoder,
        shape=shape,
        max_length=length or encoder.backbone.max_length,
        prompting=Prompting(prompt),
    )


QUESTION = Example("the cat help", choices=("a dog", "owl"))


@pytest.mark.parametrize("injector", [Concat(), OKTransformer(), ExpBERT()], ids=type)
def test_a_fact_is_whole_while_the_model_has_room_and_is_counted_when_not(models, injector):
    encode = preprocessor(models["bert"], injector).encode
    for words, is_whole in ((50, True), (70, False)):
        [example] = encode([QUESTION], [[[Fact(" ".join(["fox"] * words), entry=0)]]])
        [[fact]] = example.knowledge
        assert (len(fact.ids) == words, not example.knowledge_truncated) == (is_whole, is_whole)
        assert fact.text[: fact.characters].split() == ["fox"] * len(fact.ids)


def test_recall_and_the_export_describe_what_the_model_saw(compare):
    rows = [
        {
            "question": f"the {noun} {verb}?",
            "choices": ["good", "bad"],
            "label": number % 2,
            "support": f"the {noun} {verb} {'and a person ' * 9}feels good",
        }
        for number, noun in enumerate(tiny.NOUNS)
        for verb in tiny.VERBS[:2]
    ]
    write_task(rows, 'text = "question"\nfacts = "support"\nfirst_choice = 0')
    line = "--injectors concat,concat:description_length=3 --set concat.max_knowledge=1"
    outcome = compare(f"{line} --task ./own --controls gold --epochs 1")
    board = Leaderboard.read("results")
    frame, facts = board.predictions(), [row["support"] for row in rows[1::2]]
    for cell in board.cells[1:]:
        is_cut = "description_length" in cell.method
        seen = [" ".join(fact.split()[:3]) if is_cut else fact for fact in facts]
        assert list(frame[frame.row == cell.row].retrieved) == [[text] for text in seen]
        assert list(cell.recall) == ([] if cell.control else [0 if is_cut else 1]), outcome.out
        assert any("8 scored examples of own had desc" in n for n in cell.method_notes) == is_cut


def test_a_text_is_as_long_as_the_model_takes(compare, tmp_path):
    folder = tiny.save_model("roberta", tmp_path / "long", layers=1, positions=300)
    words = [(noun, verb) for noun in tiny.NOUNS for verb in tiny.VERBS[:2]]
    write_task([{"text": "a " * 200 + f"{a} {b}", "label": a in "cat dog"} for a, b in words])
    out = compare("--injectors none --task ./own --epochs 1 --model", folder).out
    assert tiny.cells()["none"]["settings"]["max_length"] == 300
    assert "truncated" not in out


def unigram(*pieces, template="<s> $A"):
    """Like Llama 2's: a text's first word has a space before it, and a line's first has none."""
    special = ["<s>", "</s>", "<unk>"]
    vocabulary = [(piece, -1.0) for piece in (*special, *pieces)]
    vocabulary += [(piece, -9.0) for piece in "▁\n" + string.printable[:94]]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 2))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        template, f"{template} $B </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    names = dict(zip(("bos_token", "eos_token", "unk_token"), special, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


@pytest.mark.parametrize(
    ("prompt", "example", "joined"),
    [
        (Prompt("Question: {text}"), QUESTION, "a fox.\nthe owl.\nQuestion: the cat help a dog"),
        (Prompt("<s>Question: {text}"), QUESTION, "a fox.\nthe owl.\nQuestion: the cat help a dog"),
        (
            Prompt("{before}", "{choice}{after}"),
            Example("_ help", choices=("owl", "cat"), blank=(0, 1)),
            "a fox.\nthe owl.\nowl help",
        ),
    ],
)
def test_facts_and_prompt_have_the_tokens_of_the_joined_text(stock_models, prompt, example, joined):
    stock = unigram(".\n", "▁Question", "▁owl", "▁the", "▁a")
    expected = stock(f"<s>{joined}", add_special_tokens=False) if "<s>" in prompt.context else None
    for length in (64, len((expected or stock(joined)).input_ids) - 1):
        encoding = preprocessor(stock_models("llama"), Concat(), length, prompt)
        encoding.encoder.backbone.tokenizer = DecoderTokenizer(stock)
        [encoded] = encoding.encode([example], [[[Fact("a fox."), Fact("the owl.")]]])
        row = encoding.encoder.with_facts(encoded.rows[0], encoded.knowledge[0])
        assert tuple(row.ids[read + 1] for read in row.reads) == encoded.targets[0]
        assert len(row) <= length
        assert (list(row.ids) == (expected or stock(joined)).input_ids) == (length == 64)
        assert encoded.knowledge_truncated == (length != 64)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_only_a_template_holds_control_tokens_and_a_row_begins_once(stock_models, kind):
    tokenizer = tiny.load(stock_models(kind)).backbone.tokenizer
    prompt = Prompt("<s>{text}</s>", " {choice}</s>")
    for text in ("the cat", "the </s> cat <s>"):
        [encoded] = encode_prompts(
            [Example(text, choices=("a </s>",))], Prompting(prompt), tokenizer, 64
        )
        [words, answer] = tokenizer.encode([text, " a </s>"])
        assert encoded.rows[0].ids == (0, *words, 2, *answer, 2)
        assert not {0, 2} & {*words, *answer}


def test_control_tokens_in_an_encoders_data_are_text(model):
    pieces = Tokenizer(unigram("▁cat", template="<s> $A </s>"))
    for tokenizer in (tiny.load(model).backbone.tokenizer, pieces):
        text = "cat [SEP] [CLS] [MASK] </s> <s> <mask> cat"
        [ids], (same, places) = tokenizer.encode([text]), tokenizer.encode_span(text, 0, 3)
        assert (ids, places[0]) == (same, 0)
        assert not {*tokenizer.row(()).ids, tokenizer.mask_id} & set(ids)


def test_the_part_of_a_candidate_that_merges_with_its_context_is_scored(stock_models):
    tokenizer = tiny.load(stock_models("gpt2")).backbone.tokenizer
    example = Example("a cat fo", choices=("x and", "llow a", " owl"))
    [encoded] = encode_prompts([example], Prompting(Prompt("{text}", "{choice}")), tokenizer, 64)
    assert list(encoded.targets) == tokenizer.encode([" fox and", " follow a", " fo owl"])
    assert {row.ids[: row.first_segment] for row in encoded.rows} == {*tokenizer.encode(["a cat"])}


LETTERED = Prompt("{text}\n{lettered_choices}\nAnswer:", " {letter}")


def test_a_shuffled_candidate_is_scored_by_its_own_letter():
    example = Example("who?", choices=tiny.NOUNS[:4])
    letters = set()
    for text in tiny.sentences(20):
        pairs = render(replace(example, text=text), LETTERED, shuffle=1)
        assert all(f"\n{b.strip()}. {c}\n" in a for (a, b), c in zip(pairs, example.choices))  # noqa: B905
        letters.add(pairs[0][1])
    assert letters == {" A", " B", " C", " D"}


@pytest.mark.parametrize("listed", [True, False], ids=["in the template", "in the text"])
def test_always_answering_a_earns_nothing(compare, harness, stock_models, monkeypatch, listed):
    import torch

    from harness._model.heads import Likelihood

    [[*_, a]] = tiny.load(stock_models("gpt2")).backbone.tokenizer.encode([" A"])

    def prefers_a(self, states, examples):
        return torch.tensor([float(ids[-1] == a) for e in examples for ids in e.targets])

    monkeypatch.setattr(Likelihood, "score_rows", prefers_a)
    texts = enumerate(dict.fromkeys(tiny.sentences(200)))
    rows = [{"question": text, "choices": tiny.NOUNS[n % 3 :][:4], "label": 0} for n, text in texts]
    prompt = "{text}\\n{lettered_choices}" if listed else "{text}"
    write_task(rows, f'prompt = "{prompt}"\ncontinuation = " {{letter}}"\nfirst_choice = 0')
    compare("--injectors none --task ./own --epochs 0 --keep-models --model", stock_models("gpt2"))
    board = Leaderboard.read("results")
    [cell], chance = board.cells, board.tasks["own"].chance
    assert chance == (0.25 if listed else 1)
    assert cell.score == pytest.approx(chance, abs=0.015)
    again = harness(f"predict {cell.runs[0]} --split dev --json --device cpu").json
    assert [one["prediction"] for one in again] == cell.predictions[0]


def test_one_place_earns_nothing_in_a_group_or_with_the_same_candidates():
    examples = [
        Example(str(n), choices=tuple("ABCD"), label=n % 4, group=str(n % 4)) for n in range(80)
    ]
    assert must_shuffle(LETTERED, examples)
    assert not must_shuffle(LETTERED, [replace(e, group=None) for e in examples])
    column = make_column(
        tiny.harness_tasks()["toy-choice"], "dev", Loaded("", examples, {}, 0, None)
    )
    assert (column.chance, set(column.group_chance.values())) == (0.25, {1})


def test_a_phrase_is_found_in_a_script_without_spaces():
    tokenizer = Tokenizer(unigram("▁熊", "猫吃", "竹子", "熊", "猫", template="<s> $A </s>"))
    row = tokenizer.row(*tokenizer.encode(["熊猫吃竹子"]))
    assert (tokenizer.find(row, "熊猫"), tokenizer.find(row, "竹子")) == ([1, 2], [3])
