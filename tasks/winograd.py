"""Pronoun resolution. Each task runs as cloze or as multiple choice."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from harness import Data, Example, Files, Hub, Prompt, Settings, Shape, Task

from . import schemas

_DAVIS = "https://cs.nyu.edu/~davise/papers/WinogradSchemas/WS.html"
_WINOGRANDE_SIZES = {"xs": 160, "s": 640, "m": 2_558, "l": 10_234, "xl": 40_398, "debiased": 9_248}


def _task(title: str, splits: Mapping[str, Data[Example]], **more: Any) -> Task:
    return Task(title=title, shape=Shape.CLOZE, metrics=("accuracy",), splits=splits, **more)


def _papers_settings(epochs: int) -> dict[str, Settings]:
    settings = Settings(epochs=epochs, learning_rate=5e-6, batch_size=8)
    return {"standard": settings, "paper": settings}


def _scored_only(title: str, dev: Data[Example], prompt: Prompt | None = None) -> Task:
    return _task(
        title,
        {"dev": dev},
        train_on={Shape.CLOZE: "wscr", Shape.MULTIPLE_CHOICE: "winogrande-debiased"},
        # They resemble schemas of WSC273 (Kocijan et al., 2019). All three tasks leave them out,
        # so that one training serves them all.
        resembles={"wscr": frozenset({28, 29, 98, 99, 384, 385})},
        prompt=prompt,
    )


def _wscr(split: str, size: int) -> Data[Example]:
    return Data(
        folders=("wscr",),
        origins=(
            Files((f"{split}.c.txt",), schemas.read_wscr),
            Hub(
                "community-datasets/definite_pronoun_resolution", None, split, schemas.read_hub_wscr
            ),
        ),
        size=size,
        homepage="https://www.hlt.utdallas.edu/~vince/data/emnlp12/",
    )


def _winogrande(size: str) -> Task:
    def split(file: str, config: str, hub_split: str, rows: int) -> Data[Example]:
        return Data(
            folders=("winogrande", "winogrande_1.1"),
            origins=(
                Files((file,), schemas.read_winogrande),
                Hub("allenai/winogrande", config, hub_split, schemas.read_hub_winogrande),
            ),
            size=rows,
            homepage="https://winogrande.allenai.org",
        )

    config = f"winogrande_{size}"
    return _task(
        f"WinoGrande-{size}",
        {
            "train": split(f"train_{size}.jsonl", config, "train", _WINOGRANDE_SIZES[size]),
            "dev": split("dev.jsonl", config, "validation", 1_267),
        },
        settings=_papers_settings(epochs=3),
        prompt=Prompt("{before}{choice}", " {after_stripped}"),
    )


TASKS = {
    "wsc273": _scored_only(
        "WSC273",
        Data(
            folders=("wsc273",),
            origins=(
                Files(("WSCollection.xml",), partial(schemas.read_collection, count=273)),
                Hub("lighteval/winograd_wsc", "wsc273", "test", schemas.read_hub_wsc),
            ),
            size=273,
            homepage=_DAVIS,
        ),
        Prompt("{before}{choice}{possessive}", " {after}"),
    ),
    "pdp": _scored_only(
        "PDP",
        Data(
            folders=("pdp",),
            origins=(Files(("PDPChallenge2016.xml",), schemas.read_collection),),
            size=60,
            homepage=_DAVIS,
        ),
    ),
    "winogender": _scored_only(
        "Winogender",
        Data(
            folders=("winogender", "winogender-schemas"),
            origins=(
                Files(("all_sentences.tsv",), schemas.read_winogender),
                Hub("oskarvanderwal/winogender", "all", "test", schemas.read_hub_winogender),
            ),
            size=720,
            homepage="https://github.com/rudinger/winogender-schemas",
        ),
    ),
    "wscr": _task(
        "WSCR",
        {"train": _wscr("train", 1_322), "dev": _wscr("test", 564)},
        settings=_papers_settings(epochs=30),
    ),
    "winogrande": _winogrande("xl"),
    **{f"winogrande-{size}": _winogrande(size) for size in _WINOGRANDE_SIZES},
}
