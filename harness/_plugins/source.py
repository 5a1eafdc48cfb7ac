"""A digest of a plugin's source, so that editing the plugin reruns its cells and no others."""

import ast
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from .._errors import HarnessError
from .._hashing import digest, digest_files
from .hooks import PROJECT

_AS_IMPORTED = WeakKeyDictionary[ModuleType, str]()


def digest_source(cls: type) -> str:
    """Covers the modules of the class and its bases, and their own project's that they import."""
    files: dict[str, Path] = {}
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        # The core has a numerics version instead, so that a reworded message reruns nothing.
        if package != PROJECT and package not in sys.stdlib_module_names:
            _collect(base.__module__, _file_of(base.__module__), files)
    return digest({name: _digest_module(name, path) for name, path in files.items()})


def _digest_module(name: str, path: Path) -> str:
    content = digest_files([path])
    if name in sys.modules and _AS_IMPORTED.setdefault(sys.modules[name], content) != content:
        raise HarnessError(
            f"{path} has changed since it was imported, so the old code's results would pass for "
            "the new code's. Restart Python."
        )
    return content


def _file_of(module: str) -> Path:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        raise HarnessError(f"Cannot find the source of {module}. Keep plugins in .py files.")
    return Path(file)


def _collect(module: str, path: Path, files: dict[str, Path]) -> None:
    package, depth = module.partition(".")[0], module.count(".") + (path.name == "__init__.py")
    top = path.parents[depth - 1] if depth else path.with_suffix("")
    is_neighbour = _neighbours(top)

    def visit(name: str, file: Path) -> None:
        files[name] = file
        # Parsed, because an import inside a function has not run yet.
        for imported in _imports(name, file):
            first, *rest = imported.split(".")
            if first == package or (first != PROJECT and is_neighbour(first)):
                place = (top if first == package else top.parent / first).joinpath(*rest)
                for candidate in (place / "__init__.py", place.parent / f"{place.name}.py"):
                    if candidate.is_file() and imported not in files:
                        visit(imported, candidate)

    visit(module, path)


def _neighbours(top: Path) -> Callable[[str], bool]:
    """Which of the modules beside a top-level one are of its project, and not libraries."""
    if top.parent.name not in ("site-packages", "dist-packages"):
        return lambda name: True
    for point in entry_points(group=PROJECT):
        files = (point.dist and point.dist.files) or ()
        if top.name in (names := {file.parts[0].removesuffix(".py") for file in files}):
            return names.__contains__
    return lambda name: False


def _imports(module: str, path: Path) -> Iterator[str]:
    """Every dotted name that may be a module imported by this one."""
    parents = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = parents[: len(parents) - node.level + 1] if node.level else []
            base = ".".join([*anchor, *([node.module] if node.module else [])])
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
