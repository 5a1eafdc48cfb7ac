"""LaTeX that goes into a paper, and a page that leads with the answer."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boards import board, cell, simulate

ACCURACIES = {"none": 0.7, "concat": 0.85, "expbert": 0.55, "lora:lr=0.01": 0.705}
LATEX = "report board.json --format latex"


@pytest.fixture(autouse=True)
def stored():
    columns, cells = [], []
    for seed, title in enumerate("AB"):
        of, systems = simulate(np.random.default_rng(seed), ACCURACIES.values(), 4, examples=600)
        columns.append(of := replace(of, title=title, digest=title))
        cells += [cell(*pair, of) for pair in zip(ACCURACIES, systems, strict=True)]
    warned = {"method_notes": ["WARNING: --limit kept few."]}
    cells = [replace(one, **warned) if one.method == "concat" else one for one in cells]
    Path("board.json").write_text(board(columns, cells).to_json())


def test_the_score_table_alone_with_the_users_label_caption_rows_and_names(harness):
    text = harness(
        f"{LATEX} --scores-only --label tab:main --rows lora,concat,none --rename none=BERT",
        *("--rename", "lora:lr=0.01=LoRA (r=8)", "--rename", "a=Task & co"),
        *("--caption", r"Results with \emph{knowledge}."),
    ).out
    assert text.count(r"\begin{table") == 1
    assert re.findall(r"^([A-Za-z][^&\\]*?)(?: &|\\text)", text, re.M) == [
        *("Method", "LoRA (r=8)", "concat", "BERT", "chance")
    ]
    assert r"Method & Task \& co & B" in text
    [caption] = re.findall(
        r"\\caption\{Results with \\emph\{knowledge\}\. (.*)\}\n\\label\{tab:main\}", text
    )
    assert r"$\uparrow$ is significantly better than the baseline" in caption
    assert text.count(r"\textsuperscript{$\uparrow$}") == 2


def test_minus_signs_are_real_and_hyphens_stay_hyphens(harness):
    text = harness(LATEX).out
    assert re.search(r"& \$-\$1\d\.\d\d & \$-\$", text)
    assert not re.search(r" -\d", text)
    assert ("-{}-limit" in text, "Multi-Bootstrap" in text) == (True, True)
    labels = re.findall(r"\\label\{(.*)\}", text)
    assert labels == ["tab:leaderboard", "tab:leaderboard-differences", "tab:leaderboard-cost"]


def test_hidden_rows_still_count_in_the_correction(harness):
    def p_values(flags):
        lines = harness(f"report board.json --format csv {flags}").out.splitlines()
        return [line for line in lines if line.startswith("m,lora")]

    assert p_values("--rows none,lora") == p_values("") != []
    assert "has 2 more rows" in harness("report board.json --rows none,lora").out


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_it_compiles_with_booktabs_alone(harness):
    body = harness(f"{LATEX} --appendix --against concat").out
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(f"{start}\n{body}\\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scores-only", "need --format latex"),
        ("--format latex --label a%b", "may have only letters"),
        ("--rows nobody", "nobody"),
        ("--rename none", "should read OLD=NEW"),
        ("--rename none=concat", "two rows the same name"),
        ("--format json --rows none", "JSON keeps every row"),
    ],
)
def test_a_wrong_option_is_refused(harness, flags, message):
    outcome = harness(f"report board.json {flags}")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_the_page_opens_with_the_answer_and_marks_a_rows_warning_once(harness):
    page = harness("report board.json --format html").out
    answer = dict(re.findall(r"<strong>(.*?)\.</strong> (.*)</p>", page.partition("<table")[0]))
    named = {lead: [m for m in ACCURACIES if m in text] for lead, text in answer.items()}
    assert named == {
        "What helped": ["concat"],
        "What did not": ["expbert"],
        "What is undecided": ["lora:lr=0.01"],
        "What it cost": list(ACCURACIES),
    }
    assert page.count("[1]</sup>") == page.count("concat <sup>[1]</sup>") == 1
