"""Imports a plugin that is a file, a package's folder, or a module with no entry point."""

import ast
import importlib
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from .._contracts.errors import HarnessError, summarise
from .source import discard_stale_bytecode, note_imports

_PACKAGE = "__init__.py"


def load_plugin(name: str) -> ModuleType:
    path = Path(name).expanduser()
    # A bare name means the installed module, if there is one.
    if (path / _PACKAGE).is_file() and not (name.isidentifier() and find_spec(name)):
        path /= _PACKAGE
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not (path.is_file() and path.suffix == ".py"):
        raise HarnessError(
            f"--plugin {name} is not a .py file, or a folder with an {_PACKAGE}. Correct the path."
        )
    try:
        module = _load_file(path.resolve()) if is_file else import_plugin(name)
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        raise HarnessError(f"The plugin {name} failed to import: {summarise(error)}") from error
    if not any(
        hasattr(value, "harness_impl") or key.startswith("harness_")
        for key, value in vars(module).items()
    ):
        raise HarnessError(f"{name} has no hook. Mark one with @harness.hookimpl.")
    return module


def import_plugin(name: str) -> ModuleType:
    discard_stale_bytecode(name)
    return importlib.import_module(name)


def _load_file(path: Path) -> ModuleType:
    nodes = ast.walk(ast.parse(path.read_bytes(), path))
    if path.name == _PACKAGE or any(isinstance(n, ast.ImportFrom) and n.level for n in nodes):
        return _load_in_package(path)
    name = path.stem.replace(".", "_")
    _search_in(path.parent)
    known = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
    if known and known.origin and Path(known.origin).resolve() != path:
        name = f"{name}_plugin"  # Another module has its name.
    discard_stale_bytecode(name, path)
    spec = spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    # From the source, so that no bytecode is left beside it.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _load_in_package(path: Path) -> ModuleType:
    """Under its full name, so that its relative imports work."""
    names, folder = [] if path.name == _PACKAGE else [path.stem], path.parent
    while (folder / _PACKAGE).is_file():
        names, folder = [folder.name, *names], folder.parent
    if folder == path.parent:
        raise HarnessError(f"{path} has a relative import. Put an empty {_PACKAGE} beside it.")
    _search_in(folder)
    module = import_plugin(".".join(names))
    if Path(str(module.__file__)).resolve() != path:
        raise HarnessError(
            f"Both {path} and {module.__file__} are the module {module.__name__}. Rename the "
            "folder, or uninstall the other."
        )
    note_imports(names[0])
    return module


def _search_in(folder: Path) -> None:
    # Last on the path, so that a plugin's helper modules are found and shadow nothing.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
