"""Imports a plugin that is a single file, or a module with no entry point."""

import importlib
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from .._contracts.errors import HarnessError, summarise


def load_plugin(name: str) -> ModuleType:
    path = Path(name).expanduser()
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not (path.is_file() and path.suffix == ".py"):
        raise HarnessError(f"--plugin {name} is not a .py file. Correct the path.")
    try:
        module = _load_file(path.resolve()) if is_file else importlib.import_module(name)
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


def _load_file(path: Path) -> ModuleType:
    name = path.stem.replace(".", "_")
    # Last on the path, so that its helper modules are found and shadow nothing.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    known = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
    if known and known.origin and Path(known.origin).resolve() != path:
        name = f"{name}_plugin"  # Another module has its name.
    spec = spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    # From the source, since cached bytecode can miss an edit made within a second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
