"""Saves a run's trained model, for `--keep-models`."""

import re
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

from torch import nn

from .._plan.run import Run
from .._plugins.kept import keep_plugin
from .._store.models import Manifest, folder_to_keep, replacing_folder, write_kept


def keep_model(run: Run, model: nn.Module) -> Path:
    setup, method, data, request = run.cell.setup, run.cell.method, run.data, run.plan.request
    folder = folder_to_keep(request.out, run.fingerprint, f"{setup.key} {method.label}", run.seed)
    paired = {e.pair is not None for split in (data.train, data.scored) for e in split.items}
    with replacing_folder(folder) as draft:
        manifest = Manifest(
            fingerprint=run.fingerprint,
            row=run.cell.row,
            seed=run.seed,
            task=_absolute(setup.name, Path.is_dir)
            if setup.is_own
            else _absolute_options(setup.name),
            trained_on=_absolute_options(setup.trained_on),
            split=setup.split,
            shape=setup.shape,
            labels=setup.task.labels,
            paired=paired.pop() if len(paired) == 1 else None,
            max_length=run.schedule.max_length,
            precision=run.plan.device.precision,
            token_budget=request.token_budget,
            heads=sorted(data.model.heads),
            injector=keep_plugin(method.injector, draft),
            retriever=keep_plugin(method.retriever, draft) if method.retriever else None,
            knowledge=_absolute(_absolute_options(setup.knowledge), Path.is_file),
            knowledge_digest=data.knowledge.digest if data.knowledge else None,
            control=method.control,
            limit=request.limit,
            select=setup.select,
            fold=(data.fold.number, data.fold.count) if data.fold else None,
            query="candidate" if method.per_candidate else "example",
            prompt=astuple(setup.task.prompt) if setup.decoder and setup.task.prompt else None,
            shuffle=data.shuffle,
        )
        write_kept(draft, manifest, model, data.model.folder)
    return folder


def _absolute_options(name: str) -> str:
    """The files that a generated task's options name."""
    return re.sub(r"(:\w+=)([^:]+)", lambda m: m[1] + _absolute(m[2], Path.is_file), name)


def _absolute(name: str, exists: Callable[[Path], bool]) -> str:
    """A name stays as it is, and a path is made to work from any folder."""
    path = Path(name).expanduser()
    return str(path.resolve()) if exists(path) else name
