"""`context-distill`, `cartridge` and `cad`, held to their equations on plain transformers."""

import pytest
import torch
import transformers

import tiny
from harness import Augmentation, Entry, Example, Leaderboard, Pretraining, Shape
from harness._model.prefixes import cache_keyword
from harness._model.prompting import Prompting
from harness._run.encoding import Fact, Preprocessor
from harness._run.stage_training import OwnObjective, _as_batch, encode_stage_examples
from harness._run.task_model import TaskModel
from harness_injectors.cad import ContextAwareDecoding
from harness_injectors.distillation import Cartridges, ContextDistillation

PASSAGES = ["the cat help a frog and the owl", "a good dog push the fox"]
ASKED = [
    Example("who help?", answers=("the cat",), facts=(PASSAGES[0],)),
    Example("the dog?", answers=("a bad fox and a bird",), facts=(PASSAGES[1],)),
]
STAGE = Pretraining(
    title="",
    examples=(),
    epochs=1,
    learning_rate=1,
    batch_size=1,
    max_length=200,
    augmentation=Augmentation(title="", passages=list(map(Entry, PASSAGES)), make=print),
)


def plain(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder
    ), lambda t: tokenizer(t).input_ids


def answer_logits(model, ids, context, answer, **more):
    whole = ids(context + answer)
    return model(torch.tensor([whole]), **more).logits[0, len(ids(context)) - 1 :]


def distillation_loss(folder, injector):
    """After the trained weights have been moved, so that the student is not the teacher."""
    pretrained = tiny.load(folder)
    pretrained.enter_stage(encoder := injector.wrap(pretrained.backbone, None).eval(), STAGE)
    items = encode_stage_examples(ASKED, encoder, 200, Prompting(generates=True))
    with torch.no_grad():
        encoder.prepare_stage(STAGE, _as_batch(items))
        start = [part.clone() for part in getattr(encoder, "trained", ())]
        for weight in (w for w in encoder.parameters() if w.requires_grad):
            weight += 0.05 * torch.randn_like(weight)
    return encoder, start, OwnObjective(encoder, STAGE).loss(items, items)


def plain_loss(folder, student, temperature):
    (teacher, ids), losses = plain(folder), []
    for example in ASKED:
        asked, answer = f"Question: {example.text}\nAnswer:", f" {example.answers[0]}"
        p = answer_logits(teacher, ids, f"{example.facts[0]}\n{asked}", answer) / temperature
        q = student(ids, asked, answer) / temperature
        losses.append((p.softmax(-1) * (p.log_softmax(-1) - q.log_softmax(-1))).sum(-1).mean())
    return sum(losses).item() / len(losses)


def test_context_distillation_is_its_equation(stock_models):
    folder = stock_models("llama")
    encoder, _, loss = distillation_loss(folder, ContextDistillation(rank=2, alpha=4))
    student, _ = plain(folder)
    for name, module in encoder.backbone.stock.named_modules():
        if hasattr(module, "lora_A"):
            change = 2 * module.lora_B["default"].weight @ module.lora_A["default"].weight
            student.model.get_submodule(name).weight.data += change
    expected = plain_loss(folder, lambda *given: answer_logits(student, *given), 2)
    assert loss.item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gemma2"])
def test_a_cartridge_is_a_trained_cache(stock_models, kind):
    encoder, start, loss = distillation_loss(stock_models(kind), Cartridges(tokens=9))
    model, ids = plain(stock_models(kind))
    corpus = torch.tensor([ids("\n".join(PASSAGES))[:9]])
    read = model(corpus, **{(word := cache_keyword(model)): transformers.DynamicCache()})[
        word
    ].layers
    parts = [layer.keys for layer in read] + [layer.values for layer in read]
    for part, first, rest in zip(parts, encoder.first, start, strict=True):
        torch.testing.assert_close(torch.cat([first, rest], 2), part, atol=1e-4, rtol=1e-4)

    def student(*given):
        trained = [torch.cat(pair, 2) for pair in zip(encoder.first, encoder.trained, strict=True)]
        cache = transformers.DynamicCache(zip(trained[:3], trained[3:], strict=True))
        return answer_logits(model, *given, **{word: cache})

    assert loss.item() == pytest.approx(plain_loss(stock_models(kind), student, 1), rel=1e-3)
    loss.backward()
    assert {p for p in encoder.parameters() if p.grad is not None} == set(encoder.trained)


@pytest.mark.parametrize("kind", ["llama", "gemma2"])  # Gemma's head is not linear.
@torch.no_grad()
def test_cad_is_its_equation(stock_models, kind):
    context = type("Context", (), {"shape": Shape.MULTIPLE_CHOICE})
    ours = TaskModel(tiny.load(stock_models(kind)), ContextAwareDecoding(weight=0.7), context, 0, 0)
    example = Example("who help?", label=0, choices=("the cat", "a bad fox"))
    preprocessor = Preprocessor(encoder=ours.encoder, shape=context.shape, max_length=200)
    [found] = ours.eval()(preprocessor.encode([example], [[[Fact(PASSAGES[0])]]]))
    (model, ids), asked = plain(stock_models(kind)), "Question: who help?\nAnswer:"
    for choice, score in zip(example.choices, found, strict=True):
        informed = answer_logits(model, ids, f"{PASSAGES[0]}\n{asked}", f" {choice}")
        logs = (1.7 * informed - 0.7 * answer_logits(model, ids, asked, f" {choice}")).log_softmax(
            -1
        )
        tokens = ids(f"{asked} {choice}")[len(ids(asked)) :]
        assert score.item() == pytest.approx(
            logs[range(len(tokens)), tokens].sum().item(), abs=1e-3
        )


def test_cad_with_no_weight_is_concat(compare, stock_models, tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nthe cat help?,owl\na dog push?,fox\n")
    line = "--injectors concat,cad:weight=0,cad:weight=2 --knowledge toy --retrievers bm25"
    assert compare(f"{line} --task q.csv,toy-choice --model", stock_models("llama")).status == 0
    frame = Leaderboard.read("results").predictions()
    frame["given"] = list(map(str, zip(frame.prediction, frame.probabilities, strict=True)))
    for _, task in frame.groupby("task"):
        _, concat, same, other = (list(own.given) for _, own in task.groupby("row", sort=False))
        assert concat == same != other
