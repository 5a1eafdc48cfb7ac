import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]


def test_every_package_is_listed_for_the_wheel():
    setuptools = TOOLS["setuptools"]
    found = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in setuptools["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])


def test_every_private_module_is_protected_from_plugins():
    [rule] = (rule for rule in TOOLS["importlinter"]["contracts"] if rule["type"] == "protected")
    private = {f"harness.{path.stem}" for path in (ROOT / "harness").glob("_[a-z]*")}
    assert private == set(rule["protected_modules"])
