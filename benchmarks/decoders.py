"""A decoder's generation, LoRA stage and edits, by the product and by peers, for `Stepped`.

The product goes first, and writes down its prompts or its texts for the peer.
"""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness._plan.inputs import Inputs
from harness._plan.loading import load_runs
from harness._plan.plan import Plan, make_plan
from harness._plan.request import make_request
from harness._plan.run import Run
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.corpus import split_texts
from harness._run.generation import generate
from harness._run.runner import Runner
from harness._run.stages import each_stage
from harness.nn import general_rows
from harness_injectors.editing import requests
from harness_injectors.editing.targets import contexts

from isolation import Tick

DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
WARM_UP, PLAIN_EDITS = 4, 4


def planned(flags: Mapping[str, Any], out: Path) -> Plan:
    request = make_request({"forgetting": "none", "preset": "quick", "out": out, **flags})
    return make_plan(request, Inputs(Registry.discover(), None, Progress(), download=True))


def last_row(flags: Mapping[str, Any], out: Path) -> tuple[Runner, Run]:
    plan = planned(flags, out)
    return Runner(plan), load_runs(plan, plan.cells[-1])[0]


def product_answers(tick: Tick, flags: Mapping[str, Any], folder: Path) -> None:
    runner, run = last_row(flags, folder)
    prepared = runner.prepare(run, runner.load(run))
    model, preprocessor, examples = prepared.model, prepared.preprocessor, run.scored.items
    given = prepared.lookup.knowledge(examples, "")
    join = getattr(model.encoder, "with_facts", lambda row, _: row)
    rows = [join(e.rows[0], e.knowledge[0]) for e in preprocessor.encode(examples, given)]
    asked = {"until": run.cell.decoding.stop, "max_gen_toks": run.cell.decoding.max_tokens}
    prompts = [model.backbone.tokenizer.decode(row.ids) for row in rows]
    (folder / "asked.json").write_text(json.dumps([prompts, asked]))
    for count in (WARM_UP, None):
        tick()
        encoded = preprocessor.encode(examples[:count], given[:count])
        answers = generate(model, encoded, preprocessor, runner.trainer())
        (folder / "ours.json").write_text(json.dumps([answer.text for answer in answers]))
    tick()


def lm_eval_answers(tick: Tick, model: Path, device: Any, folder: Path, batch_size: int) -> None:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    prompts, asked = json.loads((folder / "asked.json").read_text())
    dtype = DTYPES[device.precision]
    peer = HFLM(str(model), device=device.kind, dtype=dtype, batch_size=batch_size)
    for count in (WARM_UP, None):
        tick()
        options = asked | {"do_sample": False}
        requests = [Instance("generate_until", {}, (p, options), 0) for p in prompts[:count]]
        answers = peer.generate_until(requests, disable_tqdm=True)
        (folder / "theirs.json").write_text(json.dumps([answer.strip() for answer in answers]))
    tick()


def product_stage(tick: Tick, flags: Mapping[str, Any], folder: Path) -> None:
    """Each step here is an epoch."""
    runner, run = last_row(flags, folder)
    pretrained, trainer = runner.load(run), runner.trainer()
    data, encoder = next(each_stage(pretrained, run, trainer))
    stage = data.prepare(pretrained, encoder)
    about = [split_texts(run.stages[0], 0)[1], run.cell.method.injector.options]
    (folder / "stage.json").write_text(json.dumps(about))
    for seed in range(100):
        tick()
        trainer.train(*stage.trained, replace(stage.schedule, epochs=1), seed, "")


def trl_stage(tick: Tick, model: Path, device: Any, folder: Path, layout: str) -> None:
    """Frozen weights are in half precision, and no activation is computed twice."""
    import datasets
    import peft
    import transformers
    import trl

    class Ticking(transformers.TrainerCallback):
        def on_epoch_begin(self, *_: Any, **__: Any) -> None:
            tick()

    texts, options = json.loads((folder / "stage.json").read_text())
    size, lengths = options["stage_batch_size"], {"max_length": options["stage_max_length"]}
    if layout == "packed":  # A row has about as many tokens as a batch of texts does.
        tokens = transformers.AutoTokenizer.from_pretrained(model)(texts).input_ids
        size, lengths = 1, {"max_length": size * sum(map(len, tokens)) // len(texts)}
    with tempfile.TemporaryDirectory() as out:
        arguments = trl.SFTConfig(
            out,
            per_device_train_batch_size=size,
            packing=layout == "packed",
            packing_strategy="wrapped",
            train_sampling_strategy="group_by_length" if layout == "grouped" else "random",
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            learning_rate=options["stage_learning_rate"],
            num_train_epochs=100,
            use_cpu=device.kind == "cpu",
            bf16=device.precision == "bf16",
            fp16=device.precision == "fp16",
            model_init_kwargs={"dtype": DTYPES[device.precision]},
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            **lengths,
        )
        adapters = peft.LoraConfig(
            r=options["rank"], lora_alpha=options["alpha"], target_modules="all-linear"
        )
        data = datasets.Dataset.from_dict({"text": texts})
        trl.SFTTrainer(
            str(model), arguments, train_dataset=data, peft_config=adapters, callbacks=[Ticking()]
        ).train()


def product_edits(tick: Tick, flags: Mapping[str, Any], folder: Path) -> None:
    """The first step makes one edit, and leaves the covariance in the cache for both sides."""
    runner, run = last_row(flags, folder)
    pretrained, [stage] = runner.load(run).to(run.plan.device.kind).eval(), run.stages
    data, _ = next(each_stage(pretrained, run, runner.trainer()))
    with data.editing(pretrained).active():
        starts = contexts(pretrained.backbone, general_rows(1000), 0)
        (folder / "edits.json").write_text(json.dumps([starts, requests(stage.knowledge)]))
        for triples in (stage.knowledge[:1], stage.knowledge):
            tick()
            stage.apply(pretrained.backbone, triples, 0)
    tick()


def plain_edits(tick: Tick, model: Path, device: Any, folder: Path) -> None:
    """MEMIT's search for each target on GPT-2, with an edit's contexts in one padded batch.

    It is nearly all of the work, so the keys and the solution are left out, in the peer's favour.
    """
    import torch
    import transformers

    starts, edits = json.loads((folder / "edits.json").read_text())
    stock = transformers.AutoModelForCausalLM.from_pretrained(model).requires_grad_(False)
    stock.to(device.kind)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, pad_token="<|endoftext|>")

    def search(before: str, subject: str, after: str, new: str) -> None:
        heads = [*(start + before + subject for start in starts), subject]
        texts = [*(head + after + new for head in heads[:-1]), f"{subject} is a"]
        batch, rows = (
            tokenizer(texts, padding=True, return_tensors="pt").to(device.kind),
            range(len(texts)),
        )
        places = [len(ids) - 1 for ids in tokenizer(heads).input_ids]
        ends, wanted = batch.attention_mask.sum(1).tolist(), tokenizer(new).input_ids
        delta, seen = torch.zeros(768, device=device.kind, requires_grad=True), {}
        adam = None

        def add(_: Any, __: Any, states: Any) -> Any:
            seen.setdefault("h", states[rows, places].detach())
            states = states.clone()
            states[rows, places] += delta
            return states

        for _ in range(19):
            with stock.transformer.h[4].register_forward_hook(add), device.autocast():
                logs = stock(**batch).logits.float().log_softmax(-1)
            h, now = seen["h"], logs[-1, places[-1]]
            adam = adam or torch.optim.Adam(
                [delta], 0.2 * h[:-1].square().mean(1).sqrt().median().item()
            )
            kl = (now.exp() * (now - seen.setdefault("original", now.detach()))).sum()
            each = (
                logs[n, range(ends[n] - len(wanted) - 1, ends[n] - 1), wanted] for n in rows[:-1]
            )
            nll = -torch.stack([own.mean() for own in each]).mean()
            if (loss := nll + 0.0625 * kl + 0.5 * delta.norm() / h[0].norm() ** 2) < 0.05:
                break
            adam.zero_grad()
            loss.backward()
            adam.step()
            delta.data *= (0.75 * h[0].norm() / delta.norm()).clamp(max=1)

    for count in (1, PLAIN_EDITS):
        tick()
        for edit in edits[:: len(edits) // count][:count]:
            search(*edit)
    tick()
