"""The commands that use a kept model: `predict`, `explain` and `export`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from .._contracts.errors import HarnessError, summarise, warn
from .._data.splits import exact_copies
from .._plan.held_out import FoldInputs
from .._plan.inputs import Inputs
from .._plugins.registry import installed_plugins
from .._progress import ConsoleProgress
from .._run.kept_models import Manifest, open_kept
from .._storage import DEFAULT_OUT
from . import arguments as flags
from .arguments import text_table
from .new_examples import make_example, read_examples

Run = Annotated[
    str, Argument(metavar="RUN", help="A kept model's folder, or the start of its fingerprint.")
]
OtherKnowledge = Annotated[
    str | None, Option(metavar="NAME_OR_FILE", help="[default: what it was trained with]")
]


def predict(
    context: Context,
    run: Run,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A table, or a text per line.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="A split of the run's task, instead of FILE.")
    ] = None,
    knowledge: OtherKnowledge = None,
    device: flags.DeviceKind = None,
    plugin: flags.Plugins = None,
    data_dir: flags.DataDir = None,
    out: flags.Out = None,
    as_json: flags.AsJson = False,
) -> None:
    """Predict with a kept model: an answer per example, one to a line."""
    if (file is None) == (split is None):
        raise HarnessError("Give either a FILE of examples or --split dev.")
    folder, manifest = open_kept(run, out or DEFAULT_OUT)
    inputs = _inputs(context, manifest, plugin, data_dir)
    if file:
        examples = read_examples(file, manifest, inputs)
    else:
        if manifest.fold and split not in ("train", "dev"):
            raise HarnessError("A model from --folds has only --split dev, its fold, and train.")
        examples = list(inputs.split(manifest.task, str(split)).items)
        if manifest.fold:
            warn(
                f"this model is from fold {manifest.fold[0] + 1} of {manifest.fold[1]}, so "
                f"{'train means the other folds' if split == 'train' else 'dev means that fold'}."
            )

    from .predictor import Predictor  # Last, so that bad input is refused before torch loads.

    predictions = Predictor(folder, manifest, inputs, knowledge, device or "auto").predict(examples)
    if cut := sum(prediction.cut for prediction in predictions):
        warn(f"{cut} of {len(examples)} examples were truncated.")
    if as_json:
        print(json.dumps([asdict(prediction) for prediction in predictions], indent=1))
    else:
        print("\n".join(prediction.answer.replace("\n", r"\n") for prediction in predictions))


def explain(
    context: Context,
    run: Run,
    text: Annotated[str | None, Option(help="With _ in a Winograd pronoun's place.")] = None,
    pair: Annotated[str | None, Option(help="The second text, or the question.")] = None,
    choice: Annotated[list[str] | None, Option(help="A candidate. Repeat it.")] = None,
    entity: Annotated[list[str] | None, Option(help="For {e1}, then {e2}.")] = None,
    example: Annotated[
        int | None, Option(metavar="N", min=0, help="Scored example N, from 0, instead of --text.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Descriptions to show.")] = 5,
    knowledge: OtherKnowledge = None,
    device: flags.DeviceKind = None,
    plugin: flags.Plugins = None,
    data_dir: flags.DataDir = None,
    out: flags.Out = None,
    as_json: flags.AsJson = False,
) -> None:
    """Rank an example's descriptions by how far the prediction moves without each."""
    folder, manifest = open_kept(run, out or DEFAULT_OUT)
    inputs = _inputs(context, manifest, plugin, data_dir)
    if text is not None and example is None:
        task = inputs.task(manifest.task)
        asked = make_example(manifest, task, text, pair, choice or (), entity or ())
    elif example is not None and not (text or pair or choice or entity):
        scored = inputs.split(manifest.task, manifest.split)
        if manifest.fold:  # Numbered as in the leaderboard.
            scored = inputs.folds(manifest.task, manifest.fold[1])[0].pool
        if example >= len(scored.items):
            raise HarnessError(
                f"--example runs from 0 to {len(scored.items) - 1} in {scored.title}."
            )
        asked = scored.items[example]
    else:
        raise HarnessError('Give either --text "..." or --example N.')

    from .predictor import Predictor

    predictor = Predictor(folder, manifest, inputs, knowledge, device or "auto")
    [prediction], influences = predictor.predict([asked]), predictor.influences(asked)
    if as_json:
        ranked = [{"influence": distance, "text": fact.text} for distance, fact in influences]
        print(json.dumps(asdict(prediction) | {"knowledge": ranked}, indent=1))
        return
    chance = f" (probability {max(prediction.outputs):.3f})" if len(prediction.outputs) > 1 else ""
    print(f"{asked.query}\n\n{manifest.row} answers: {prediction.answer}{chance}\n")
    rows = [[f"{distance:.6f}", fact.text] for distance, fact in influences[:top]]
    table = text_table(["Influence", "Description"], rows)
    print(table if rows else "This model has no description for this example.")


def export(
    context: Context,
    run: Run,
    target: Annotated[Path, Argument(metavar="FOLDER", help="A new or empty folder.")],
    merge: Annotated[bool, Option("--merge", help="Merge an adapter into its model.")] = False,
    plugin: flags.Plugins = None,
    data_dir: flags.DataDir = None,
    out: flags.Out = None,
) -> None:
    """Write a kept model as a folder for transformers, or as a peft adapter."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise HarnessError(f"{target} exists and is not an empty folder. Name a new one.")
    folder, manifest = open_kept(run, out or DEFAULT_OUT, needs_task=False)
    inputs = _inputs(context, replace(manifest, fold=None), plugin, data_dir)

    from .exporting import export_model

    try:
        print(*export_model(folder, manifest, inputs, target.resolve(), merge=merge), sep="\n")
    except OSError as error:
        raise HarnessError(
            f"Cannot write {target} ({summarise(error)}). Choose another."
        ) from error


def _inputs(
    context: Context, manifest: Manifest, plugin: list[str] | None, data_dir: Path | None
) -> Inputs:
    """The data as the model's training saw it."""
    context.with_resource(exact_copies(enabled=manifest.exact_copies))
    inputs = Inputs(installed_plugins(plugin), data_dir, ConsoleProgress(), download=True)
    if not manifest.fold:
        return inputs
    number, count = manifest.fold
    return FoldInputs(inputs, manifest.task, inputs.folds(manifest.task, count)[number])
