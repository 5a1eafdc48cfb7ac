"""Leaderboards of synthetic predictions."""

from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtri

from harness import Cell, Leaderboard, TaskColumn
from harness._plan.presets import PRESETS
from harness._results.scores import score_subset


def column(gold, metrics=("accuracy",), title="T", clusters=None):
    return TaskColumn(
        title=title,
        shape="regression" if "pearson" in metrics else "classification",
        metrics=list(metrics),
        labels=[],
        split="dev",
        digest=title,
        gold=np.asarray(gold).tolist(),
        groups=None,
        clusters=clusters,
    )


def cell(method, predictions, of, model="m", **changes):
    predictions = np.asarray(predictions).tolist()
    sizes = {"train_examples": 10, "auxiliary_examples": 0}
    made = Cell(
        row=f"{method} @ {model}",
        method=method,
        model=model,
        injector=method.split()[0],
        options={},
        retriever=None,
        retriever_options={},
        knowledge=None,
        control=None,
        task=of.title.lower(),
        shape=of.shape,
        trained_on=of.title.lower(),
        training=f"{method}{model}{of.title}",
        settings=asdict(PRESETS["quick"].schedule) | sizes,
        status="complete",
        reason=None,
        examples=len(of.gold),
        seeds=list(range(len(predictions))),
        metrics=score_subset(
            of, SimpleNamespace(predictions=predictions, example_scores={}), range(len(of.gold))
        ),
        groups={},
        cost={"train_seconds": [3.0] * len(predictions)},
        stages=[],
        runs=[f"{method}{model}{of.title}{seed}" for seed in range(len(predictions))],
        predictions=predictions,
        notes=[],
        method_notes=[],
    )
    return replace(made, **changes)


def board(columns, cells):
    return Leaderboard(
        preset="quick",
        device="cpu",
        precision="fp32",
        seeds=sorted({seed for one in cells for seed in one.seeds}),
        environments=[{"torch": "2.13.0"}],
        tasks={one.title.lower(): one for one in columns},
        cells=cells,
    )


def simulate(random, accuracies, seeds, *, examples=277, skill=0.04):
    """A column, and each system's predictions, given its true accuracy.

    An example has a difficulty for all systems, another for each system, and luck in each run.
    `skill` is the SD of a whole run's luck. Seeds of different systems are independent.
    """
    gold, shared = np.arange(examples) % 2, random.normal(0, 0.8, examples)
    systems = []
    for accuracy in accuracies:
        own = shared + random.normal(0, 0.3, examples)
        luck = random.normal(0, 0.27**0.5, (seeds, examples)) + random.normal(0, skill, (seeds, 1))
        right = own + luck < ndtri(accuracy) * (1 + skill**2) ** 0.5
        systems.append(np.where(right, gold, 1 - gold))
    return column(gold), systems


def table_5(random):
    """Two models with four methods each, on tasks of the real sizes, with five seeds."""
    tasks = {
        "MRPC": (408, ("accuracy", "f1")),
        "CoLA": (1043, ("matthews",)),
        "RTE": (277, ("accuracy",)),
        "QNLI": (5463, ("accuracy",)),
        "STS-B": (1500, ("pearson", "spearman")),
        "SST-2": (872, ("accuracy",)),
        "WSC273": (273, ("accuracy",)),
    }
    rows = [
        (m, name) for m in ("bert", "roberta") for name in ("none", "continue", "expbert", "ok")
    ]
    columns, cells = [], []
    for title, (size, metrics) in tasks.items():
        of, systems = simulate(random, np.tile([0.8, 0.8, 0.76, 0.83], 2), 5, examples=size)
        if "pearson" in metrics:
            of = column(random.integers(26, size=size) / 5)
            systems = [of.gold + random.normal(0, 0.8, (5, size)) for _ in rows]
        columns.append(of := column(of.gold, metrics, title))
        cells += [cell(name, own, of, m) for (m, name), own in zip(rows, systems, strict=True)]
    return board(columns, cells)
