"""Plugins as a newcomer writes them: from `plugins new`, or as one file."""

import os
import py_compile
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiny
from harness import hookimpl

MINE = """
import harness

class Mine(harness.Injector):
    def wrap(self, backbone, context):
        import my_helper
        return super().wrap(backbone, context)

@harness.hookimpl
def harness_injectors():
    return {"mine": Mine}
"""


@pytest.fixture(autouse=True)
def forget_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("injector", "--injectors my-own"),
        ("retriever", "--injectors ok --retrievers my-own"),
        ("task", "--injectors none --task my-own"),
    ],
)
def test_a_new_plugin_conforms_and_is_compared(harness, compare, monkeypatch, kind, flags):
    assert harness(f"plugins new {kind} my-own --dir made").status == 0
    project = tomllib.loads(Path("made/pyproject.toml").read_text())["project"]
    [module] = project["entry-points"]["harness"].values()
    monkeypatch.syspath_prepend("made")
    outcome = harness(f"plugins check my-own --plugin {module}")
    assert (outcome.status, "Nothing" in outcome.out) == (0, False), outcome.out
    outcome = compare(f"{flags} --plugin {module}")
    assert (outcome.status, "my-own" in outcome.out) == (0, True), outcome.err
    assert "exists, and is left as it is" in harness(f"plugins new {kind} my-own --dir made").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("injecter x", "Did you mean 'injector'?"),
        ("injector ../x", "cannot name a plugin"),
        ("injector ok", "harness_injectors has the injector 'ok'"),
    ],
)
def test_a_bad_new_plugin_is_refused(harness, line, message):
    outcome = harness(f"plugins new {line}")
    assert (outcome.status, message in outcome.err, list(Path().iterdir())) == (2, True, [])


def test_editing_a_file_or_its_helper_reruns_its_cells_alone(compare, trained):
    def rerun():
        trained.clear()
        sys.modules.pop("my_helper", None)  # As in a new process.
        assert compare("--injectors ok,mine --plugin mine.py").status == 0
        return [title.partition(",")[0] for title in trained]

    Path("mine.py").write_text(MINE)
    Path("my_helper.py").write_text("x = 1")
    assert len(rerun()) == 3
    Path("unrelated.py").write_text("x = 1")
    assert rerun() == []
    Path("my_helper.py").write_text("x = 22")
    assert rerun() == ["mine"]
    Path("mine.py").write_text(MINE + "# A change.")
    assert rerun() == ["mine"]

    Path("my_helper.py").write_text("x = 333")
    assert "Restart Python" in compare("--injectors mine --plugin mine.py").err


def edit_unseen(path, text):
    """An edit after which Python still trusts the file's bytecode."""
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = Path(path).stat()
    assert Path(path).write_text(text) == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("file", "plugin", "code"),
    [
        ("mine.py", "mine.py", MINE),
        ("mine.py", "mine.py", f"import my_helper{MINE}"),
        ("my_module.py", "my_module", f"import my_helper{MINE}"),
        ("pack/__init__.py", "./pack", f"from . import my_helper{MINE}".replace("  import", "  #")),
    ],
    ids=["lazy", "file", "module", "package"],
)
def test_stale_bytecode_of_a_helper_is_not_run(compare, tmp_path, file, plugin, code):
    sys.path.append(str(tmp_path))
    helper = Path(file).with_name("my_helper.py")
    helper.parent.mkdir(exist_ok=True)
    Path(file).write_text(code)
    helper.write_text("x = 1")
    edit_unseen(helper, "x = 2")
    assert compare(f"--injectors mine --plugin {plugin}").status == 0
    assert sys.modules[".".join(helper.with_suffix("").parts)].x == 2


def test_a_helper_that_already_ran_stale_bytecode_stops_the_command(compare, monkeypatch):
    Path("mine.py").write_text(MINE)
    Path("my_helper.py").write_text("x = 1")
    edit_unseen("my_helper.py", "x = 2")
    monkeypatch.syspath_prepend(Path.cwd())
    assert __import__("my_helper").x == 1
    assert "Restart Python" in compare("--injectors mine --plugin mine.py").err
    del sys.modules["my_helper"]
    assert compare("--injectors mine --plugin mine.py").status == 0
    assert sys.modules["my_helper"].x == 2


READER = """
import dataclasses, typing, harness
from pathlib import Path
from harness_injectors.concat.model import ConcatEncoder

@dataclasses.dataclass(frozen=True)
class Mine(harness.Injector):
    words: {}
    separator: str = "/"
    side: typing.Literal["before", "after"] = "before"
    prompt: str = "far too long for the name of a file " * 20

    def describe(self, example):
        names = self.words if isinstance(self.words, tuple) else [self.words]
        paths = [path for name in names for path in (Path(name), *Path(name).glob("*"))]
        return [path.read_text() for path in paths if path.is_file()]

    def wrap(self, backbone, context):
        return ConcatEncoder(backbone, self.side)

@harness.hookimpl
def harness_injectors():
    return dict(mine=Mine)
"""


@pytest.mark.parametrize(
    ("option", "file"),
    [
        ('str = "words.txt"', "words.txt"),
        ('str = "words"', "words"),
        ('str = "lexicon"', "lexicon/words.txt"),
        ('str | None = "my/lexicon"', "my/lexicon/words.txt"),
        ('tuple[str, ...] = ("no file", "a+b.txt")', "a+b.txt"),
        ('tuple[Path, ...] = (Path("lexicon"),)', "lexicon/words.txt"),
    ],
)
def test_a_file_that_an_option_names_counts_by_its_content_and_is_kept(
    compare, harness, trained, option, file
):
    def rerun():
        trained.clear()
        assert compare("--injectors mine --plugin mine.py --keep-models").status == 0
        return [title.partition(",")[0] for title in trained]

    def predicted():
        run = tiny.cells()["mine"]["runs"][0]
        outcome = harness(f"predict {run} --split dev --plugin mine.py --json")
        assert "warning" not in outcome.err
        return {text for item in outcome.json for text in item["knowledge"]}

    Path("mine.py").write_text(READER.format(option))
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text("a bad dog")
    assert rerun() == ["none", "mine"]
    Path("before").write_text("This is not what `side` means.")
    assert rerun() == []
    Path(file).write_text("a good cat")
    assert rerun() == ["mine"]
    assert predicted() == {"a good cat"}
    Path(file).write_text("an owl")
    assert predicted() == {"a good cat"}
    shutil.rmtree(Path(file).parent) if "/" in file else Path(file).unlink()
    assert predicted() == {"a good cat"}


def test_a_folder_named_like_a_built_in_option_changes_no_run(compare, trained):
    assert compare("--injectors ok:site=cls").status == 0
    trained.clear()
    Path("cls").mkdir()
    assert (compare("--injectors ok:site=cls").status, trained) == (0, [])


def test_a_file_edited_after_the_plan_fails_the_run(compare, plugins):
    Path("mine.py").write_text(READER.format('str = "words.txt"'))
    Path("words.txt").write_text("a bad dog")
    edit = hookimpl(lambda event: Path("words.txt").write_text("a good cat"))
    plugins["editor"] = SimpleNamespace(harness_run_event=edit)
    assert compare("--injectors mine --plugin mine.py").status == 1
    assert "changed while the comparison ran" in tiny.cells()["mine"]["reason"]


def test_a_helper_edited_after_the_plan_and_before_its_import_fails_the_run(compare, plugins):
    Path("mine.py").write_text(MINE)
    Path("my_helper.py").write_text("x = 1")
    edit = hookimpl(lambda event: Path("my_helper.py").write_text("x = 22"))
    plugins["editor"] = SimpleNamespace(harness_run_event=edit)
    assert compare("--injectors mine --plugin mine.py --plugin ./mine.py").status == 1
    assert "edited while Python ran" in tiny.cells()["mine"]["reason"]


def test_a_helper_that_another_plugins_shadows_fails_the_run(compare):
    for name in ("one", "two"):
        Path(name).mkdir()
        Path(name, f"{name}.py").write_text(MINE.replace('"mine"', f'"{name}"'))
        Path(name, "my_helper.py").write_text(f"x = '{name}'")
    assert compare("--injectors one,two --plugin one/one.py --plugin two/two.py").status == 1
    assert tiny.cells()["one"]["status"] == "complete"
    assert "are the module my_helper" in tiny.cells()["two"]["reason"]


def test_a_file_may_have_the_name_of_another_module_and_its_kept_model_predicts(compare, harness):
    Path("json.py").write_text(MINE.replace("import my_helper", ""))
    assert compare("--injectors mine --plugin json.py --keep-models").status == 0
    assert hasattr(sys.modules["json"], "dumps")
    run = tiny.cells()["mine"]["runs"][0]
    assert harness(f"predict {run} --split dev --plugin json.py").status == 0
    listed = harness("plugins list --json --plugin json.py").json["injectors"]
    assert [one["origin"] for one in listed if one["name"] == "mine"] == ["json.py"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "is not a .py file"),
        ("import absent", "mine.py failed to import: ModuleNotFoundError"),
        ("def broken(:", "failed to import: SyntaxError"),
        ("x = 1", "has no hook"),
        (
            MINE.replace("@harness.hookimpl", ""),
            "harness_injectors in mine.py lacks @harness.hookimpl",
        ),
        (
            MINE.replace("_injectors", "_injector"),
            "Unknown hook 'harness_injector'. Did you mean 'harness_injectors'",
        ),
        (MINE.replace('{"mine": Mine}', "absent"), "mine.py failed to import: NameError"),
    ],
    ids=range(7),
)
def test_a_file_that_was_asked_for_and_cannot_be_used_stops_the_command(compare, code, message):
    if code:
        Path("mine.py").write_text(code)
    outcome = compare("--injectors none --plugin mine.py")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
