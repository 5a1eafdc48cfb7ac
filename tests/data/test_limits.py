"""Files that are too large, or that try to do more than be read."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pyarrow.parquet
import pytest

from datafiles import workbook
from harness import HarnessError, read_lines, read_members, read_table, read_xml
from harness._data import limits
from harness._data import locate as fetch

BOMB = b"\n" * (65 << 20)


def test_a_line_over_the_limit_is_refused_and_a_long_field_is_not():
    Path("a.csv").write_text(f"text,label\n{'a' * 1_000_000},1\n")
    assert len(read_table(Path("a.csv"))[0]["text"]) == 1_000_000
    Path("a.txt").write_text("ok\n" + "a" * (limits.LINE + 1))
    with pytest.raises(HarnessError, match="line 2: it has over 16,777,216 characters"):
        list(read_lines(Path("a.txt")))


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.json.gz", "a.parquet.gz", "a.xlsx", "a.zip", "a.tar.gz"]
)
def test_a_file_that_unpacks_beyond_the_limit_is_refused(name):
    path = Path(name)
    if name.endswith(("xlsx", "zip")):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a", BOMB)
    elif "tar" in name:
        with tarfile.open(path, "w:gz") as archive:
            member = tarfile.TarInfo("a.txt")
            member.size = len(BOMB)
            archive.addfile(member, io.BytesIO(BOMB))
    else:
        path.write_bytes(gzip.compress(BOMB))
    readers = {
        "a.zip": lambda p: fetch._install(p, Path()),
        "a.tar.gz": lambda p: read_members(p, "*"),
    }
    with pytest.raises(HarnessError, match="unpacks to more than 64 MiB"):
        readers.get(name, read_table)(path)


def test_a_parquet_file_of_one_endless_run_is_refused():
    pyarrow.parquet.write_table(pyarrow.table({"a": pyarrow.repeat(True, 10**7)}), "a.parquet")
    with pytest.raises(HarnessError, match="unpacks to more than 64 MiB"):
        read_table(Path("a.parquet"))


def test_a_workbook_expands_no_entity():
    with zipfile.ZipFile(io.BytesIO(workbook([["text"], ["cat"]]))) as sound:
        parts = {name: sound.read(name).decode() for name in sound.namelist()}
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, xml in parts.items():
            if ">cat<" in xml:
                xml = '<!DOCTYPE a [<!ENTITY e "cat">]>' + xml.replace(">cat<", ">&e;<")
            archive.writestr(name, xml)
    with pytest.raises(HarnessError, match=r"Cannot read a\.xlsx"):
        read_table(Path("a.xlsx"))


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    for folder in ("scratch", "data"):
        (tmp_path / "deep" / folder).mkdir(parents=True)
    with zipfile.ZipFile(file := tmp_path / "deep/scratch/a.zip", "w") as archive:
        for name in ("../../up.txt", str(tmp_path / "absolute.txt")):
            archive.writestr(name, "x")
    fetch._install(file, tmp_path / "deep/data")
    written = list(tmp_path.rglob("*.txt"))
    assert [path.is_relative_to(tmp_path / "deep/data/a") for path in written] == [True, True]


@pytest.mark.parametrize("entity", ['"aaaa"', 'SYSTEM "secret.txt"'])
def test_xml_expands_no_entity(entity):
    Path("secret.txt").write_text("x")
    with pytest.raises(HarnessError, match="EntitiesForbidden"):
        read_xml(Path("a.xml"), f"<!DOCTYPE a [<!ENTITY e {entity}>]><a>&e;</a>".encode())


def test_json_nested_too_deeply_is_refused():
    for name in ("a.json", "a.jsonl"):
        Path(name).write_text("[" * 200_000)
        with pytest.raises(HarnessError, match=name):
            read_table(Path(name))
