"""A decoder's generation and its LoRA stage, by the product and by peers, as loops for `Stepped`.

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
from harness._plan.plan import make_plan
from harness._plan.request import make_request
from harness._plan.run import Run
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.corpus import split_texts
from harness._run.generation import generate
from harness._run.runner import Runner
from harness._run.stages import each_stage

from isolation import Tick

DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
WARM_UP = 4


def last_row(flags: Mapping[str, Any], out: Path) -> tuple[Runner, Run]:
    request = make_request({"forgetting": "none", "preset": "quick", "out": out, **flags})
    plan = make_plan(request, Inputs(Registry.discover(), None, Progress(), download=True))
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
