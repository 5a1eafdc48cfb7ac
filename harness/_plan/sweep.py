"""`--sweep NAME=A,B,C`: the same request once for each value of an option or a flag."""

from typing import NamedTuple

from .._contracts.errors import HarnessError, unknown
from .._plugins.combination import part_names
from .._plugins.options import configure
from .._plugins.registry import Registry
from .request import Request, with_flag

_FLAGS = ("limit", "epochs", "lr", "batch_size", "max_length", "shots")
_MOST = 50


class Sweep(NamedTuple):
    name: str
    requests: dict[str, Request]
    """By the value, as it was typed."""


def read_sweep(request: Request, registry: Registry) -> Sweep:
    name, _, listed = (part.strip() for part in str(request.sweep).partition("="))
    values = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    if not 2 <= len(values) <= _MOST:
        raise HarnessError(
            f"--sweep {request.sweep} should read NAME=A,B,C with 2 to {_MOST} values, as in "
            "concat.max_knowledge=1,2,4 or limit=100,1000."
        )
    usual = request.model_copy(update={"sweep": None})
    if (flag := name.replace("-", "_")) in _FLAGS:
        return Sweep(name, {value: with_flag(usual, flag, value) for value in values})
    targets = [name] if "." in name else _having(name, request, registry)
    for target in targets:
        plugin, _, option = target.partition(".")
        specs = (*request.injectors, *(request.retrievers or ()), *request.task)
        if any(s.partition(":")[0] == plugin and f":{option}=" in s for s in specs):
            raise HarnessError(f"{target} is both set and swept. Take it out of {plugin}'s name.")
    each = {value: [*request.set, *(f"{t}={value}" for t in targets)] for value in values}
    return Sweep(name, {value: with_flag(usual, "set", own) for value, own in each.items()})


def _having(option: str, request: Request, registry: Registry) -> list[str]:
    """A bare option belongs to each of the command's injectors and tasks that has it."""
    injectors, tasks, known = registry.injectors, registry.tasks, dict[str, list[str]]()
    for name in dict.fromkeys(n for spec in request.injectors for n in part_names(injectors, spec)):
        for own in configure(injectors, name, {}).options:
            known.setdefault(own, []).append(f"{name}.{own}")
    for name in (spec.partition(":")[0] for spec in request.task):
        generator = tasks[name].generator if name in tasks else None
        for own in generator.__dataclass_fields__ if generator else ():
            known.setdefault(own, []).append(f"{name}.{own}")
    if option not in known:
        raise unknown("option to sweep", option, [*known, *_FLAGS])
    return known[option]
