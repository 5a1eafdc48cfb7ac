"""A kept model: a folder with its weights, its tokenizer and how to rebuild the rest."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from .._contracts.configurable import Configurable
from .._contracts.models import Model
from .._errors import HarnessError, check_format, summarise
from .._hashing import digest
from .._plugins.options import Configured, spell
from .job import Job

if TYPE_CHECKING:
    from torch import nn

FORMAT = 1
MANIFEST, WEIGHTS = "run.json", "trained.safetensors"
_SHOWN = 12
"""How much of the fingerprint the folder's name has."""


@dataclass(frozen=True, kw_only=True)
class KeptPlugin:
    name: str
    options: Mapping[str, str]
    """As typed on the command line."""
    files: Sequence[str]
    """The options that name a file, which is then a copy inside the folder."""
    digest: str
    """Of its source, options and models, when it was trained."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    fingerprint: str
    row: str
    seed: int
    task: str
    trained_on: str
    split: str
    shape: str
    labels: Sequence[str]
    paired: bool
    max_length: int
    precision: str
    token_budget: int | None
    heads: Sequence[str]
    injector: KeptPlugin
    retriever: KeptPlugin | None
    knowledge: str
    knowledge_digest: str | None
    control: str | None = None


def kept_folder(out: Path, fingerprint: str) -> Path | None:
    found = sorted((out / "models").glob(f"*-{fingerprint[:_SHOWN]}*/{MANIFEST}"))
    return found[0].parent if len(found) == 1 else None


def keep_model(job: Job, seed: int, model: nn.Module) -> Path:
    from safetensors.torch import save_model

    protocol, method, fingerprint = job.cell.protocol, job.cell.method, job.fingerprint(seed)
    out = job.plan.request.out
    name = re.sub(r"[^\w=.]+", "-", f"{protocol.key} {method.label}")[:150]
    folder = (
        kept_folder(out, fingerprint)
        or out / "models" / f"{name}-seed{seed}-{fingerprint[:_SHOWN]}"
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        for file in job.checkpoint.folder.iterdir():
            if file.suffix == ".json" or file.name in ("vocab.txt", "merges.txt"):
                shutil.copyfile(file, draft / file.name)
        save_model(model, str(draft / WEIGHTS))
        manifest = Manifest(
            fingerprint=fingerprint,
            row=job.cell.row,
            seed=seed,
            task=_absolute(protocol.name, Path.is_dir) if protocol.is_own else protocol.name,
            trained_on=protocol.trained_on,
            split=protocol.split,
            shape=protocol.shape,
            labels=protocol.task.labels,
            paired=job.scored.items[0].pair is not None,
            max_length=job.schedule.max_length,
            precision=job.plan.device.precision,
            token_budget=job.plan.request.token_budget,
            heads=sorted(job.checkpoint.heads),
            injector=_keep_plugin(method.injector, draft),
            retriever=_keep_plugin(method.retriever, draft) if method.retriever else None,
            knowledge=_absolute(protocol.knowledge, Path.is_file),
            knowledge_digest=job.knowledge.digest if method.retriever else None,
            control=method.control,
        )
        (draft / MANIFEST).write_text(json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1))
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    return folder


def _keep_plugin(configured: Configured[Configurable], folder: Path) -> KeptPlugin:
    options, files = {}, []
    for field in fields(configured.plugin):
        value = getattr(configured.plugin, field.name)
        if isinstance(value, Path):
            copy = folder / "files" / configured.name / field.name / value.name
            copy.parent.mkdir(parents=True)
            value = shutil.copyfile(value, copy).relative_to(folder).as_posix()
            files.append(field.name)
        elif isinstance(value, Model):
            value = _absolute(str(value), Path.is_dir)
        options[field.name] = spell(value)
    return KeptPlugin(
        name=configured.name, options=options, files=files, digest=digest(configured.identity)
    )


def _absolute(name: str, exists: Callable[[Path], bool]) -> str:
    """A name stays as it is; a path is made to work from any folder."""
    path = Path(name).expanduser()
    return str(path.resolve()) if exists(path) else name


def open_kept(run: str, out: Path) -> tuple[Path, Manifest]:
    """`run` is a kept model's folder, or the start of a fingerprint under `out`."""
    folder: Path | None = Path(run)
    if not Path(run, MANIFEST).is_file():
        folder = kept_folder(out, run) if re.fullmatch("[0-9a-f]+", run) else None
    if folder is None:
        kept = [
            str(path.parent)
            for base in (out, Path(run))
            for path in base.glob(f"models/*/{MANIFEST}")
        ]
        choices = "\n  ".join(["These are:", *sorted(set(kept))])
        advice = choices if kept else "Run `harness compare` with --keep-models first."
        raise HarnessError(f"{run} is not a kept model. {advice}")
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        check_format(folder, stored.pop("format"), FORMAT)
        for part in ("injector", "retriever"):
            stored[part] = stored[part] and KeptPlugin(**stored[part])
        manifest = Manifest(**stored)
    except (ValueError, TypeError, KeyError) as error:
        raise HarnessError(
            f"{folder / MANIFEST} is damaged ({summarise(error)}). Delete {folder}, and run the "
            "comparison with --keep-models again."
        ) from error
    if Path(manifest.task).is_absolute() and not Path(manifest.task).is_dir():
        raise HarnessError(
            f"{folder} reads examples as the folder {manifest.task} does, which is gone. Put it "
            f"back, or give its new place as `task` in {folder / MANIFEST}."
        )
    return folder, manifest
