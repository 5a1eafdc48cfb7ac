import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from html import escape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from markdown_it import MarkdownIt

import tiny
from boards import board, cell, column, simulate
from harness import Format, Leaderboard, hookimpl

FORMATS = ["terminal", "markdown", "latex", "csv", "json", "html"]
NASTY = r"=1+1 <script>x</script> a|b *c* [d](e) $x^2$ 5% #1 & a_b {~} \input{f}"
RTE, (LOW, HIGH, MIDDLE) = simulate(np.random.default_rng(0), (0.6, 0.9, 0.62), 3)
RTE, MRPC = replace(RTE, title="RTE"), column(RTE.gold, ("accuracy", "f1"), "MRPC")


def two_tasks(method="ok", **changes):
    rows = {"none": LOW, method: HIGH}
    cells = [cell(name, own, of, **changes) for name, own in rows.items() for of in (RTE, MRPC)]
    return board([RTE, MRPC], [*cells, cell("half", HIGH, RTE)])


@pytest.fixture
def report(harness):
    def run(*boards, flags=""):
        for number, one in enumerate(boards):
            Path(f"{number}.json").write_text(one.to_json())
        return harness(f"report {flags}", *(f"{number}.json" for number in range(len(boards))))

    return run


def line(text, start):
    return next(one for one in text.splitlines() if one.startswith(start))


def test_a_report_repeats_what_the_comparison_printed(compare, harness):
    printed = compare("--injectors ok,continue --task toy,toy-choice --seeds 2 --controls random")
    assert harness("report results --full").out == printed.out
    for name, file in (("json", "leaderboard.json"), ("markdown", "leaderboard.md")):
        assert harness(f"report results --format {name}").out == Path("results", file).read_text()


@pytest.mark.parametrize("name", FORMATS)
def test_the_first_releases_leaderboard_opens_in_every_format(harness, name):
    path = Path(__file__).parents[1] / "stored/leaderboard-1.json"
    outcome = harness(f"report {path} --format {name}", *["--appendix"] * (name != "csv"))
    assert (outcome.status, "inconclusive" in outcome.out) == (0, True), outcome.err
    stored, again = json.loads(path.read_text()), json.loads(Leaderboard.read(path).to_json())
    for old, new in zip(stored["cells"], again["cells"], strict=True):
        assert old.items() <= new.items()


def test_the_first_releases_notes_on_partial_data_become_warnings(report):
    notes = ["T train: --limit kept 3 of 9 training examples.", "K is a partial copy: 1 rows."]
    assert "MRPC [1,2]" in report(two_tasks(notes=notes)).out


def test_a_row_with_a_missing_cell_gets_no_average_and_no_rank(report):
    out = report(two_tasks(), flags="--full").out
    ok = two_tasks().cells[2:4]
    assert re.search(f" {50 * (ok[0].score + ok[1].score):.2f} +1 ", line(out, "ok "))
    assert re.search(r"\d +2 +\d+ s", line(out, "none "))
    assert re.search("↑ +not run +– +– ", line(out, "half "))


def test_a_collapse_and_an_undefined_correlation_are_marked_on_their_cells(report):
    of, scored = column([1] * 7 + [0] * 3), column([0.0, 1.0, 2.0], ("pearson",), "S")
    cells = [
        cell("none", [of.gold, [0] * 10], of),
        cell("ok", [of.gold] * 2, of),
        cell("none", [[0, 1, 3]] * 2, scored),
        cell("ok", [[0, 1, 3], [1, 1, 1]], scored),
    ]
    out = report(board([of, scored], cells), flags="--full").out
    assert re.search(r"65.00 ± [\d.]+ \[1,2\]", line(out, "none "))
    assert re.search(r"undefined \[3\] +– +–", line(out, "ok "))
    text = " ".join(out.split())
    assert "[1] WARNING: none: collapsed to one class on T (seed 1)." in text
    assert "the majority class scores 70.00" in text
    assert "[3] WARNING: ok: the correlation on S is undefined" in text


def test_merging_tests_the_new_row_against_the_shared_baseline(report):
    first = board([RTE], [cell("none", LOW[:2], RTE), cell("ok", HIGH[:2], RTE, knowledge="a")])
    second = board([RTE], [cell("none", LOW, RTE), cell("ok", MIDDLE, RTE, knowledge="b")])
    cells = report(first, second, flags="--format json").json["cells"]
    assert [(c["method"], len(c["seeds"])) for c in cells] == [
        ("none", 3),
        ("ok [a]", 2),
        ("ok [b]", 3),
    ]
    assert [c["differences"]["baseline"]["verdict"] for c in cells[1:]] == [
        "better",
        "inconclusive",
    ]
    assert "over 2 to 3 seeds" in report(first, second).out


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (board([RTE], [cell("none", LOW, RTE, training="other")]), "in different ways"),
        (
            board([RTE], [cell("x", LOW, RTE, selection={"on": "dev"})]),
            "settings (selection: None and dev)",
        ),
        (board([replace(RTE, digest="x")], [cell("x", LOW, RTE)]), "different examples"),
        (board([RTE], [replace(cell("x", LOW, RTE), predictions=HIGH.tolist())]), "not follow"),
    ],
)
def test_boards_that_do_not_belong_together_are_refused(report, other, message):
    outcome = report(two_tasks(), other)
    assert (outcome.status, outcome.out, message in outcome.err) == (2, "", True)


def test_latex_has_paired_metrics_and_the_best_in_bold(report):
    out = report(two_tasks(), flags="--format latex").out
    low, high = (
        "/".join(f"{100 * score.mean:.2f}" for score in one.metrics.values())
        for one in two_tasks().cells[1:4:2]
    )
    assert rf" & {low}\textsuperscript" in line(out, "none ")
    assert rf"\textbf{{{high}}}" in line(out, "ok ")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_whatever_the_names(report):
    nasty = two_tasks(f"[{NASTY}", notes=[f"[{NASTY}", f"WARNING: {NASTY}"])
    assert report(nasty, flags="--format latex --appendix -o table.tex").status == 0
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}"
    Path("paper.tex").write_text(document + r"\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout.decode()[-800:]


def test_a_users_text_stays_text(report):
    nasty = two_tasks(NASTY, notes=[f"# {NASTY}", "1. one"])
    out = {name: report(nasty, flags=f"--format {name}").out for name in FORMATS}

    rendered = MarkdownIt().enable("table").render(out["markdown"])
    assert f">{escape(NASTY)}</td>" in rendered
    assert f"<li># {escape(NASTY)}</li>\n<li>1. one</li>" in rendered
    assert (out["html"].count("<script>"), f">{escape(NASTY)}</td>" in out["html"]) == (1, True)
    assert r"\textbackslash{}input\{f\}" in out["latex"]
    assert r"\input" not in out["latex"]
    assert f"'{NASTY}" in {row["method"] for row in csv.DictReader(io.StringIO(out["csv"]))}


def test_csv_has_a_line_per_metric_with_numbers_left_as_numbers(report):
    worse = board([MRPC], [cell("none", HIGH, MRPC), cell("ok", LOW, MRPC)])
    *_, accuracy, f1, mean = csv.DictReader(io.StringIO(report(worse, flags="--format csv").out))
    assert [line["metric"] for line in (accuracy, f1, mean)] == ["accuracy", "f1", "mean"]
    assert float(accuracy["mean"]) == pytest.approx(np.mean(np.equal(LOW, MRPC.gold)))
    assert (f1["vs_baseline_value"], mean["vs_baseline_verdict"]) == ("", "worse")
    assert float(mean["vs_baseline_value"]) == pytest.approx(
        float(mean["mean"]) - worse.cells[0].score
    )
    assert report(worse, flags="--format csv --appendix").status == 2


def test_the_page_shows_changed_examples_from_the_folder_alone(compare, harness):
    compare("--injectors ok --task toy-score --seeds 2 --epochs 6 --lr 0.01")
    stored = Leaderboard.read("results")
    none, ok = stored.cells
    changes, gold = stored.changes[ok.key], np.array(stored.tasks["toy-score"].gold)
    before, after = (np.abs(one.predictions - gold).mean(0) for one in (none, ok))
    assert (changes.fixed, changes.broken) == tuple(
        (s * (before - after) > 0.125).sum() for s in (1, -1)
    )
    shown = [*changes.clearest_fixed, *changes.clearest_broken]
    assert any(one.retrieved for one in shown)
    assert all(line.split()[1] in one.text for one in shown for line in one.retrieved)

    page = harness("report results --format html").out
    assert all(one.text in page for one in shown)
    assert page.count("<img") == 4
    assert not re.search('(src|href)="(?!data:)', page)
    alone = harness("report results/leaderboard.json --format html").out
    assert ("holds no text" in alone, shown[0].text in alone) == (True, False)


def test_the_appendix_has_bounds_counts_versions_and_digests(compare, harness):
    compare("--injectors ok --lr 0.001,0.002 --seeds 2")
    out, stored = " ".join(harness("report results --appendix").out.split()), tiny.board()
    assert "Toy 0.001, 0.002 8 held-out training rows" in out
    assert "search included 8 " in out
    assert f"torch {stored['environments'][0]['torch']}" in out
    assert f"toy knowledge {stored['cells'][1]['digests']['toy knowledge']}" in out
    assert "ok.max_knowledge 8" in out


def test_a_plugin_adds_a_format_and_a_command(report, harness, plugins):
    count = Format(title="Count", render=lambda board: str(len(board.cells)))
    plugins["mine"] = SimpleNamespace(
        harness_formats=hookimpl(lambda: {"count": count}),
        harness_commands=hookimpl(lambda: {"hello": lambda: print("hello")}),
    )
    assert (report(two_tasks(), flags="--format count").out, harness("hello").out) == (
        "5",
        "hello\n",
    )
    plugins["thief"] = SimpleNamespace(harness_commands=hookimpl(lambda: {"gate": print}))
    assert "Both harness_leaderboards and thief offer the command 'gate'" in harness("gate").err
