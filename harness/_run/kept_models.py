"""A kept model: a folder with its weights, its tokenizer, and a manifest for rebuilding it."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._contracts.configurable import Configurable
from .._contracts.errors import HarnessError, check_format, summarise
from .._contracts.hashing import digest
from .._contracts.models import Model
from .._contracts.tasks import Decoding, Shape
from .._model.files import ModelFiles
from .._plan.run import Run
from .._plugins.files import as_path, digest_path, option_files
from .._plugins.options import Configured, Written, spell
from .._plugins.source import is_ours

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT = 3
"""Format 1 lacks the manifest's fields after `control`. `_from_format_2` has what changed in 3."""
_MANIFEST = "run.json"
_VOCABULARIES = ("vocab.txt", "merges.txt", "bpe.codes")
_FINGERPRINT_LENGTH = 12
"""How much of the fingerprint the folder's name has."""
_ADDED_OPTIONS = {
    ("bm25", "k", "k1", "b"): {"language": "bm25s"},
    ("dense", "model", "k", "embed", "exact_up_to"): {
        "query_prompt": "none",
        "document_prompt": "none",
    },
}
"""By a retriever's name and its options in format 2, the later options that do what it did."""


@dataclass(frozen=True, kw_only=True)
class KeptPlugin:
    """An injector or a retriever in run.json. The fields are named as the file's keys are."""

    name: str
    options: Mapping[str, str]
    """As typed on the command line."""
    files: Sequence[str]
    """The options that name a file, which is then a copy inside the folder."""
    digest: str
    """Of its identity, when the model was trained."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The content of run.json. The fields are named as the file's keys are."""

    fingerprint: str
    row: str
    seed: int
    task: str
    trained_on: str
    split: str
    shape: str
    labels: Sequence[str]
    paired: bool | None
    """Whether its examples have a second text. None if only some do."""
    max_length: int
    precision: str
    token_budget: int | None
    heads: Sequence[str]
    injector: KeptPlugin
    retriever: KeptPlugin | None
    knowledge: str
    knowledge_digest: str | None
    control: str | None = None
    limit: int | None = None
    select: str = "last"
    query: str = "example"
    prompt: Sequence[str] | None = None
    """For a decoder, the fields of the task's `Prompt`."""
    fold: Sequence[int] | None = None
    """Under `--folds`, the fold that it was not trained on, and how many there are."""
    shuffle: int = 0
    """The seed by which the prompt's lettered candidates are shuffled, or 0."""
    chat: bool = False
    """Whether its prompts are in the chat template of the folder's tokenizer."""
    shots: int = 0
    decoding: Decoding | None = None
    """If its answers are generated."""
    base: str | None = None
    """The pretrained model, if the folder has only the weights that differ from that one's."""
    base_digest: str | None = None
    weights: str = "fp32"
    """How the base's weights were held."""
    exact_copies: bool = False
    """Whether its folds and held-out rows kept only equal texts together."""
    format: int = FORMAT

    def has_changed(self, kept: KeptPlugin, now: Configured[Configurable]) -> bool:
        # Before format 3, a built-in plugin was identified in another way.
        is_comparable = self.format >= 3 or not is_ours(type(now.plugin).__module__)
        return is_comparable and digest(now.identity) != kept.digest


def kept_folder(out: Path, fingerprint: str) -> Path | None:
    found = sorted((out / "models").glob(f"*-{fingerprint[:_FINGERPRINT_LENGTH]}*/{_MANIFEST}"))
    return found[0].parent if len(found) == 1 else None


def folder_to_keep(out: Path, fingerprint: str, title: str, seed: int) -> Path:
    name = re.sub(r"[^\w=.]+", "-", title)[:150]
    new = out / "models" / f"{name}-seed{seed}-{fingerprint[:_FINGERPRINT_LENGTH]}"
    return kept_folder(out, fingerprint) or new


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that takes `folder`'s place only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (draft := Path(scratch, "model")).mkdir()
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)


def write_kept(
    folder: Path,
    manifest: Manifest,
    model: nn.Module,
    files: ModelFiles,
    omitted: Collection[Tensor] = (),
) -> None:
    from .kept_weights import save_kept_weights

    copy_tokenizer(files.tokenizer_folder, folder)
    shutil.copyfile(files.folder / "config.json", folder / "config.json")
    save_kept_weights(folder, model, omitted)
    text = json.dumps(asdict(manifest), indent=1)
    (folder / _MANIFEST).write_text(text, encoding="utf-8")


def copy_tokenizer(source: Path, target: Path) -> None:
    """With any chat template, and the settings for generation."""
    of_the_model = (_MANIFEST, "adapter_config.json", ".index.json")
    for file in source.iterdir():
        if file.name == "config.json" or file.name.endswith(of_the_model):
            continue
        if file.suffix in (".json", ".model", ".jinja") or file.name in _VOCABULARIES:
            shutil.copyfile(file, target / file.name)


def open_kept(run: str, out: Path, *, needs_task: bool = True) -> tuple[Path, Manifest]:
    """`run` is a kept model's folder, or the start of a fingerprint under `out`."""
    from pydantic import TypeAdapter

    folder = _find(run, out)
    try:
        stored = dict(json.loads((folder / _MANIFEST).read_bytes()))
        check_format(folder, stored["format"], FORMAT)
        manifest = TypeAdapter(Manifest).validate_python(stored)
    except (ValueError, TypeError, KeyError) as error:
        raise HarnessError(
            f"{folder / _MANIFEST} is damaged ({summarise(error)}). Restore it from a copy, or "
            f"move {folder} elsewhere and run the comparison with --keep-models again."
        ) from error
    if manifest.format < 3:
        manifest = _from_format_2(manifest)
    if needs_task and Path(manifest.task).is_absolute() and not Path(manifest.task).exists():
        raise HarnessError(
            f"{folder} reads examples as {manifest.task} does, which is gone. Put it "
            f"back, or give its new place as `task` in {folder / _MANIFEST}."
        )
    return folder, manifest


def _from_format_2(manifest: Manifest) -> Manifest:
    """A kept model stores no facts, splits or hits, so it must name the rules that made them."""
    if retriever := manifest.retriever:
        added = _ADDED_OPTIONS.get((retriever.name, *retriever.options), {})
        retriever = replace(retriever, options={**retriever.options, **added})

    def named(spec: str) -> str:
        return re.sub(r"^((generated:)?facts)(?=:|$)", r"\1:balanced=false", spec)

    return replace(
        manifest,
        task=named(manifest.task),
        trained_on=named(manifest.trained_on),
        knowledge=named(manifest.knowledge),
        retriever=retriever,
        exact_copies=True,
    )


def _find(run: str, out: Path) -> Path:
    if Path(run, _MANIFEST).is_file():
        return Path(run)
    if re.fullmatch("[0-9a-f]+", run) and (folder := kept_folder(out, run)):
        return folder
    manifests = (path for base in (out, Path(run)) for path in base.glob(f"models/*/{_MANIFEST}"))
    folders = sorted({str(path.parent) for path in manifests})
    choices = "\n  ".join(["The kept models are:", *folders])
    advice = choices if folders else "Run `harness compare` with --keep-models first."
    raise HarnessError(f"{run} is not a kept model. {advice}")


_FILES = "files"


def keep_plugin(configured: Configured[Configurable], folder: Path) -> KeptPlugin:
    options, files = _keep_options(configured, folder, f"{_FILES}/{configured.name}")
    return KeptPlugin(
        name=configured.name, options=options, files=files, digest=digest(configured.identity)
    )


def _keep_options(
    configured: Configured[Configurable], folder: Path, place: str
) -> tuple[dict[str, str], list[str]]:
    """The options as text, and those of them that name a file, which is copied to `place`."""
    files, options = option_files(configured.plugin), dict[str, str]()
    with_files = list(dict.fromkeys(option for option, _ in files))

    def kept(option: str, value: object, number: str = "") -> str:
        if isinstance(value, Model) and (model := Path(str(value)).expanduser()).is_dir():
            return str(model.resolve())
        if not (isinstance(value, str | Path) and (path := files.get((option, value)))):
            return spell(value)
        name = "folder" if path.name in ("", "..") else path.name
        copy = folder / place / option / number / name
        copy.parent.mkdir(parents=True)
        shutil.copytree(path, copy) if path.is_dir() else shutil.copyfile(path, copy)
        return copy.relative_to(folder).as_posix()

    for option in dict.fromkeys(
        [*(f.name for f in fields(configured.plugin)), *configured.wrapped]
    ):
        value = getattr(configured.plugin, option, None)
        if inner := configured.wrapped.get(option):
            theirs, their_files = _keep_options(inner, folder, f"{place}/{option}")
            options |= {option: inner.name} | {f"{option}.{k}": v for k, v in theirs.items()}
            with_files += [f"{option}.{name}" for name in their_files]
        elif isinstance(value, list | tuple) and option in with_files:
            # As JSON, since a file's name may have the signs that part a typed list.
            options[option] = json.dumps([kept(option, v, str(n)) for n, v in enumerate(value)])
        else:
            options[option] = kept(option, value)
    return options, with_files


def kept_options(kept: KeptPlugin, folder: Path) -> dict[str, dict[str, Written]]:
    """As `configure` takes them."""

    def located(item: str) -> str:
        if not item.startswith(f"{_FILES}/{kept.name}/"):
            return item
        copy = folder / item
        # It may have been meant as a word, so it stays one as long as it names the same content.
        word = None if copy.suffix else as_path(copy.name)
        return copy.name if word and digest_path(word) == digest_path(copy) else str(copy)

    options: dict[str, Written] = dict(kept.options)
    for option in kept.files:
        text = kept.options[option]
        options[option] = [*map(located, json.loads(text))] if text[:1] == "[" else located(text)
    return {kept.name: options}


def keep_model(run: Run, model: nn.Module, unchanged: Collection[Tensor]) -> Path:
    """If most of its weights are still the pretrained model's, those are left out."""
    cell, method, request = run.cell, run.cell.method, run.plan.request
    is_slight = 2 * sum(t.numel() for t in unchanged) > sum(p.numel() for p in model.parameters())
    # Weights in 4 bits, and those that read images, are always taken from the base.
    is_slight |= run.held_as == "4bit" or "vision_config" in run.model.config
    knowledge = _absolute_options(cell.knowledge)
    if knowledge and knowledge not in run.plan.inputs.registry.knowledge:
        knowledge = _absolute(knowledge, Path.exists)
    folder = folder_to_keep(
        request.out, run.fingerprint, f"{cell.task_key} {method.label}", run.seed
    )
    paired = {e.pair is not None for split in (run.train, run.scored) for e in split.items}
    with replacing_folder(folder) as draft:
        manifest = Manifest(
            fingerprint=run.fingerprint,
            row=run.cell.row,
            seed=run.seed,
            task=_absolute(cell.task_name, Path.exists)
            if cell.is_own
            else _absolute_options(cell.task_name),
            trained_on=_absolute(cell.trained_on, Path.exists)
            if run.plan.inputs.is_own(cell.trained_on)
            else _absolute_options(cell.trained_on),
            split=cell.split,
            shape=cell.shape,
            labels=cell.task.labels,
            paired=paired.pop() if len(paired) == 1 else None,
            max_length=run.schedule.max_length,
            precision=run.plan.device.precision,
            token_budget=request.token_budget,
            heads=sorted(run.model.heads),
            injector=keep_plugin(method.injector, draft),
            retriever=keep_plugin(method.retriever, draft) if method.retriever else None,
            knowledge=knowledge,
            knowledge_digest=run.knowledge.digest if run.knowledge else None,
            control=method.control,
            limit=request.limit,
            select=cell.select,
            fold=(run.fold.number, run.fold.count) if run.fold else None,
            query="candidate" if method.per_candidate else "example",
            prompt=astuple(cell.task.prompt) if cell.decoder and cell.task.prompt else None,
            shuffle=run.shuffle,
            chat=bool(run.chat),
            shots=request.shots,
            decoding=cell.decoding if cell.shape is Shape.GENERATION else None,
            base=_pinned(cell.model) if is_slight else None,
            weights=run.held_as,
            base_digest=cell.model.digest if is_slight else None,
        )
        write_kept(draft, manifest, model, run.model, unchanged if is_slight else ())
    return folder


def _pinned(model: Model) -> str:
    """A name by which the same files can be found from any folder, and later."""
    if model.commit:
        return f"{model.id_or_folder.partition('@')[0]}@{model.commit}"
    return _absolute(model.id_or_folder, Path.is_dir)


def _absolute_options(name: str) -> str:
    """The files that a generated task's options name."""
    return re.sub(r"(:\w+=)([^:]+)", lambda m: m[1] + _absolute(m[2], Path.is_file), name)


def _absolute(name: str, exists: Callable[[Path], bool]) -> str:
    """A name stays as it is, and a path is made to work from any folder."""
    path = Path(name).expanduser()
    return str(path.resolve()) if exists(path) else name
