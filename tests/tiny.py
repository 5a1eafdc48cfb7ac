"""Small random models, and a plugin with small synthetic tasks. Nothing here downloads."""

import json
import random
import string
from pathlib import Path
from types import SimpleNamespace

from harness import (
    Data,
    Decoding,
    Entry,
    Example,
    Generated,
    KnowledgeSource,
    Settings,
    Shape,
    Task,
    hookimpl,
)

FAMILIES = ("bert", "roberta", "distilbert")
VERBS = ("help", "push", "call", "thank", "follow", "warn")
NOUNS = ("cat", "dog", "bird", "horse", "fox", "owl", "goat", "frog")
WORDS = (*VERBS, *NOUNS, "the", "and", "a", "good", "bad", "person", "feels")


def save_model(family, folder, *, layers=3, hidden=32, heads=4, positions=64, tokens=0, **config):
    import torch
    import transformers as stock

    if family == "roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *string.printable[:94]]
        merges = [(f"Ġ{word[:end]}", word[end]) for word in WORDS for end in range(len(word))]
        merges = list(dict.fromkeys(merges))
        pieces += ["".join(merge) for merge in merges]
        tokenizer = stock.RobertaTokenizer(vocab=_numbered(pieces, tokens), merges=merges)
    else:
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *".,?'"]
        pieces += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
        kind = stock.BertTokenizer if family == "bert" else stock.DistilBertTokenizer
        tokenizer = kind(vocab=_numbered(pieces, tokens))

    # Weights this large make a mistake in the attention show in the output.
    config = {"vocab_size": len(tokenizer), "initializer_range": 0.2} | config
    config |= {"hidden_size": hidden, "num_hidden_layers": layers, "num_attention_heads": heads}
    config |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 4 * hidden}
    config |= {"max_position_embeddings": positions + 2 * (family == "roberta")}
    torch.manual_seed(0)
    if family == "bert":
        model = stock.BertForPreTraining(stock.BertConfig(**config))
    elif family == "roberta":
        model = stock.RobertaForMaskedLM(stock.RobertaConfig(type_vocab_size=1, **config))
    else:
        model = stock.DistilBertForMaskedLM(stock.DistilBertConfig(**config))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


# What each architecture needs beside the common sizes. Windows are shorter than the tests' rows.
ENCODERS = {
    "albert": {"embedding_size": 16},
    "convbert": {"embedding_size": 32},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "electra": {"embedding_size": 16},
    "modernbert": {"local_attention": 4, "global_attn_every_n_layers": 2},
    "mpnet": {},
    "xlm-roberta": {"type_vocab_size": 1},
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
DECODERS = {
    "bloom": {},
    "gemma2": _GROUPED
    | {"sliding_window": 12, "final_logit_softcapping": 2.0}
    | {"attn_logit_softcapping": 1.0},
    "gemma3_text": _GROUPED | {"sliding_window": 12},
    "gpt2": {},
    "gpt_neox": {},
    "gpt_oss": _GROUPED | {"sliding_window": 12, "num_local_experts": 4, "num_experts_per_tok": 2},
    "llama": _GROUPED,
    "mamba": {"state_size": 4},
    "mistral": _GROUPED | {"sliding_window": 12},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2},
    "phi3": {"num_key_value_heads": 2},
    "qwen2_moe": {"num_key_value_heads": 2, "num_experts": 4, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 48},
    "qwen2": {"num_key_value_heads": 2},
    "qwen3": _GROUPED,
    "xglm": {"ffn_dim": 64, "init_std": 0.2},
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_PER_LAYER = {"vocab_size_per_layer_input": 400, "hidden_size_per_layer_input": 8}
_SLIDING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"] * 2}
_SHARING = _GROUPED | _PER_LAYER | _SLIDING | {"num_hidden_layers": 4, "num_kv_shared_layers": 2}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
CURRENT = {
    "gemma3": {
        "text_config": DECODERS["gemma3_text"],
        "vision_config": _VISION,
        "mm_tokens_per_image": 4,
    },
    "gemma3n_text": _SHARING | {"laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 4},
    "gemma4_text": _SHARING | {"global_head_dim": 16},
    "llama4_text": _GROUPED | {"num_local_experts": 4, "intermediate_size_mlp": 64},
    "mistral3": {"text_config": _GROUPED | {"model_type": "ministral3"}, "vision_config": _VISION},
    "phi3": {"num_key_value_heads": 2},
    "qwen3_moe": _GROUPED | _EXPERTS | {"num_attention_heads": 6},
    "qwen3_5_text": _GROUPED
    | {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
}
"""Today's families, with mixtures, a hybrid, and two that also read images."""


def save_stock(kind, folder, *, tokens=0, **more):
    """Any of those architectures, with a byte-level tokenizer that has no padding token."""
    import tokenizers
    import torch
    import transformers as stock

    special = {"bos_token": "<s>", "eos_token": "</s>"}
    special |= {"mask_token": "<mask>"} if kind in ENCODERS else {}
    merges = [(f"Ġ{word[:end]}", word[end]) for word in WORDS for end in range(len(word))]
    merges = list(dict.fromkeys(merges))
    pieces = ["<s>", "<pad>", "</s>", "<mask>", "Ġ", "Ċ", *string.printable[:94]]
    model = tokenizers.models.BPE(_numbered([*pieces, *map("".join, merges)], tokens), merges)
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    if kind in ENCODERS or kind == "llama":  # As Llama's own does, it begins each text with <s>.
        single, pair = ("<s> $A </s>", "<s> $A </s> $B:1 </s>:1")
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            *((single, pair) if kind in ENCODERS else ("<s> $A", "<s> $A $B")),
            special_tokens=[("<s>", 0), ("</s>", 2)],
        )
    tokenizer = stock.PreTrainedTokenizerFast(tokenizer_object=backend, **special)

    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
    sizes |= {"intermediate_size": 64, "max_position_embeddings": 256, "initializer_range": 0.2}
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    own = (CURRENT | ENCODERS | DECODERS)[kind] | more
    if "text_config" in own:
        own, sizes, ids = own | {"text_config": sizes | ids | own["text_config"]}, {}, {}
    config = stock.AutoConfig.for_model(kind, **sizes | ids | own)
    torch.manual_seed(0)
    auto = stock.AutoModelForMaskedLM if kind in ENCODERS else stock.AutoModelForCausalLM
    auto = stock.AutoModelForImageTextToText if "text_config" in own else auto
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def save_chat(kind, folder, template=TEMPLATE):
    save_stock(kind, folder)
    (folder / "chat_template.jinja").write_text(template)
    return folder


def _numbered(pieces, tokens):
    """Unused pieces are added if there would be fewer than `tokens`."""
    pieces = list(dict.fromkeys(pieces))
    pieces += [f"[unused{number}]" for number in range(tokens - len(pieces))]
    return {piece: number for number, piece in enumerate(pieces)}


HELD_AS = {"torch.bfloat16": "bf16", "torch.float16": "fp16"}


def load(folder, dtype=None):

    from harness._model.files import ModelFiles
    from harness._model.pretrained import load_pretrained, load_tokenizer

    files = ModelFiles(folder)
    return load_pretrained(files, load_tokenizer(files), HELD_AS.get(str(dtype), "fp32")).eval()


def task_model(folder, injector, shape=Shape.CLASSIFICATION, triples=(), dtype=None):
    from harness._run.task_model import TaskModel

    context = SimpleNamespace(shape=shape, triples=lambda: triples, knowledge=lambda: triples)
    return TaskModel(load(folder, dtype), injector, context, 2, 0).eval()


def batches(items, schedule, seed):
    from harness._run.batches import plan_batches

    return [[items[i] for i in batch] for batch in plan_batches(len(items), schedule, seed)]


def board(out="results"):
    return json.loads((Path(out) / "leaderboard.json").read_text())


def cells(out="results"):
    """The leaderboard's cells by method, or by method and task if there are several tasks."""
    stored = board(out)
    if len(stored["tasks"]) == 1:
        return {cell["method"]: cell for cell in stored["cells"]}
    return {(cell["method"], cell["task"]): cell for cell in stored["cells"]}


def sentences(count, seed=0):
    pick = random.Random(seed).choice
    return [
        " and ".join(
            f"the {pick(NOUNS)} {pick(VERBS)} a {pick(NOUNS)}" for _ in range(pick([1, 2]))
        )
        for _ in range(count)
    ]


def examples(count, seed, kind):
    return [
        Example(text, ("bad", "good")[number % 2], label=kind(number % 2))
        for number, text in enumerate(sentences(count, seed))
    ]


def questions(count, seed):
    """On a passage each, with two or three candidates."""
    return [
        Example(
            text,
            ("who help?", "how good?", "and whose cat?")[number % 3],
            label=number % 2,
            choices=("a cat", "the bad dog", "owl")[: 2 + number % 2],
            group=("easy", "hard")[number % 4 == 0],
            cluster=str(number // 2),
        )
        for number, text in enumerate(sentences(count, seed))
    ]


def asked(count, seed):
    return [Example(text, answers=("a cat",)) for text in sentences(count, seed)]


def schemas(count, seed):
    return [
        Example(
            f"{text} and it feels good",
            label=number % 2,
            choices=("the cat", "owl", "a bad dog")[: 2 + number % 2],
            blank=(len(text) + 5, len(text) + 7),
        )
        for number, text in enumerate(sentences(count, seed))
    ]


def generated(make):
    return Data(origins=(Generated(make),))


def task(shape, metrics, make, **more):
    return Task(
        title="Toy",
        shape=shape,
        metrics=metrics,
        splits={"train": generated(lambda: make(24, 0)), "dev": generated(lambda: make(12, 1))},
        settings={"quick": Settings(epochs=1, batch_size=8, learning_rate=1e-3)},
        knowledge="toy",
        **more,
    )


@hookimpl
def harness_tasks():
    return {
        "toy": task(
            Shape.CLASSIFICATION,
            ("accuracy", "f1"),
            lambda count, seed: examples(count, seed, int),
            labels=("no", "yes"),
        ),
        # Its predictions are real numbers, so they show any change to a run.
        "toy-score": task(
            Shape.REGRESSION,
            ("pearson", "spearman"),
            lambda count, seed: examples(count, seed, float),
        ),
        "toy-choice": task(Shape.MULTIPLE_CHOICE, ("accuracy",), questions),
        "toy-answers": task(Shape.GENERATION, ("match",), asked, decoding=Decoding(max_tokens=3)),
        "toy-cloze": task(Shape.CLOZE, ("accuracy",), schemas),
    }


def small_options(folder, sentence_encoder):
    """Makes every injector quick. It writes facts.csv, which all of them can take as knowledge."""
    facts = [
        (noun, verb, other) for noun, verb, other in zip(NOUNS, VERBS, NOUNS[1:], strict=False)
    ]
    rows = "".join(f"{head},{verb},{tail}\n" for head, verb, tail in facts)
    (folder / "facts.csv").write_text(f"head,relation,tail\n{rows}")
    # From a file, since a random model writes nothing that could be asked.
    rows = "".join(f"{head} {verb} {tail},who {verb}?,a {head}\n" for head, verb, tail in facts)
    (questions := folder / "questions.csv").write_text(f"passage,question,answer\n{rows}")
    (general := folder / "general.txt").write_text("\n".join(sentences(200)))
    short = {"epochs": 1, "until": "none"}
    written = short | {"augment": "none", "augment_from": questions, "general_text": general}
    editing = {"steps": 2, "general_tokens": 2, "general_text": general}
    return {
        **{name: {"sentence_encoder": sentence_encoder} for name in ("kblam", "knowbert")},
        **dict.fromkeys(("memit", "alphaedit"), editing),
        "continue": short | {"general_text": general},
        "lora": {"until": "none", "general_text": general},
        "kadapter": {"epochs": 1},
        "stagewise": {"corpora": "toy", "epochs": 1, "max_passages": 8},
        "context-distill": written,
        "cartridge": written | {"tokens": 8},
        "expbert": {"max_knowledge": 2},
    }


def entries():
    # Half the verbs have no knowledge, and the others more than the quick preset's cap.
    return [
        Entry(f"{noun} {verb} feels {feeling}", f"PersonX {verb} PersonY", event=True)
        for verb in VERBS[:3]
        for noun in NOUNS
        for feeling in ("good", "bad")
    ]


@hookimpl
def harness_knowledge():
    return {"toy": KnowledgeSource(title="toy knowledge", data=generated(entries))}
