"""A digest of a plugin's source, so that editing the plugin reruns its cells and no others."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from .._errors import HarnessError
from .._hashing import digest, digest_files


def digest_source(cls: type) -> str:
    """Covers the modules of the class and its bases, and what they import from their packages."""
    files: dict[str, Path] = {}
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        # The core has a numerics version instead, so that a reworded message reruns nothing.
        if package == "harness" or package in sys.stdlib_module_names:
            continue
        _collect(base.__module__, _file_of(base.__module__), files)
    return digest({name: digest_files([path]) for name, path in files.items()})


def _file_of(module: str) -> Path:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        raise HarnessError(f"Cannot find the source of {module}. Keep plugins in .py files.")
    return Path(file)


def _collect(module: str, path: Path, files: dict[str, Path]) -> None:
    if module in files:
        return
    files[module] = path
    package = module.partition(".")[0]
    root = _file_of(package).parent if package in sys.modules else path.parent
    # Parsed, because an import inside a function has not run yet.
    for imported in _imports(module, path):
        top, *rest = imported.split(".")
        if top != package:
            continue
        inside = root.joinpath(*rest)
        for candidate in (inside / "__init__.py", inside.parent / f"{inside.name}.py"):
            if candidate.is_file() and candidate.is_relative_to(root):
                _collect(imported, candidate, files)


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
