"""A digest of a plugin's source, so that editing the plugin redoes its own runs and no others."""

import ast
import marshal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from importlib.util import cache_from_source, find_spec
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest, digest_files
from .hooks import PROJECT
from .live import has_no_file, is_live, live_digest, local_modules

_AS_IMPORTED = WeakKeyDictionary[ModuleType, str]()
_PYC_HEADER = 16
_INSTALLED = {"site-packages", "dist-packages"}
_OUR_PACKAGES = {
    PROJECT,
    *(
        f"{PROJECT}_{kind}"
        for kind in ("injectors", "retrievers", "knowledge", "tasks", "leaderboards")
    ),
}


def is_ours(module: str) -> bool:
    """Whether the module belongs to the core or to the built-in plugins."""
    return module.partition(".")[0] in _OUR_PACKAGES


class Source:
    """The code of a plugin: its class, its bases, and what they import from their own project.

    Our own code counts by its declared version instead, so that rewording it redoes no run.
    """

    def __init__(self, cls: type) -> None:
        self._files: dict[str, Path] = {}
        declared: dict[str, str] = {}
        for base in cls.__mro__:
            module = base.__module__
            if is_ours(module):
                if version := vars(base).get("results_version"):
                    declared[version] = ""
            elif module.partition(".")[0] not in sys.stdlib_module_names:
                if is_live(base):
                    declared[base.__qualname__] = live_digest(base)
                files = local_modules(base) if has_no_file(base) else [(module, _file_of(module))]
                for name, path in files:
                    if not is_ours(name):
                        _collect(name, path, self._files)
        _discard_stale(self._files)
        self._contents = {name: digest_files([path]) for name, path in self._files.items()}
        self.digest = digest(self._contents | declared)
        self.verify()

    def verify(self) -> None:
        """Raise if Python is running other code than was digested, as far as it has imported."""
        faults = []
        for name, path in self._files.items():
            if (module := sys.modules.get(name)) is None:
                continue
            if _file_of(name).resolve() != path.resolve():
                faults.append(
                    f"Both {path} and {module.__file__} are the module {name}. Rename one."
                )
            elif _as_imported(module) != self._contents[name]:
                faults.append(
                    f"{path} was edited while Python ran, so one version's results would pass for "
                    "another's. Restart Python, or run the command again."
                )
        if faults:
            raise HarnessError(faults[0])


def note_imports(package: str) -> None:
    """Remember what a plugin's modules held, in case they are edited before their first use."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == package and getattr(module, "__file__", None):
            _as_imported(module)


def discard_stale_bytecode(module: str, path: Path | None = None) -> None:
    """Before a plugin is imported, for it and its helpers.

    Python trusts a .pyc file by its source's size and time in seconds, and so can miss an edit.
    """
    if is_ours(module):
        return
    names = [module] if path else accumulate(module.split("."), "{}.{}".format)
    for name in names:  # Packages first, since finding a module imports its package.
        spec = None if path or name in sys.modules else find_spec(name)
        file = path or Path((spec and spec.origin) or "")
        if file.suffix == ".py" and _INSTALLED.isdisjoint(file.parts):
            files: dict[str, Path] = {}
            _collect(name, file, files)
            _discard_stale(files)


def _discard_stale(files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        cached, loader = Path(cache_from_source(str(path))), SourceFileLoader(name, str(path))
        if not (cached.is_file() and _INSTALLED.isdisjoint(path.parts)):
            continue
        code = loader.source_to_code(path.read_bytes(), str(path))
        with suppress(OSError, EOFError, ValueError, TypeError):  # As from another version.
            if marshal.loads(cached.read_bytes()[_PYC_HEADER:]) == code:
                continue
        # With bytecode that Python rejects and may not replace, the module ran its source.
        ran_stale = not sys.dont_write_bytecode or loader.get_code(name) != code
        try:
            cached.unlink(missing_ok=True)
        except OSError as error:
            if loader.get_code(name) != code:
                raise HarnessError(f"{cached} is of an earlier {path.name}. Delete it.") from error
            continue
        module = sys.modules.get(name)
        if ran_stale and module and getattr(module, "__cached__", None) == str(cached):
            _AS_IMPORTED.setdefault(module, "stale")


def _as_imported(module: ModuleType) -> str:
    if module not in _AS_IMPORTED:
        _AS_IMPORTED[module] = digest_files([Path(str(module.__file__))])
    return _AS_IMPORTED[module]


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
    if top.parent.name not in _INSTALLED:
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
