"""A gate's result for a terminal, a pull request and a CI server."""

from collections import Counter
from xml.etree import ElementTree

from .gate import Check, Gate
from .grid import DASH, Grid, Row, number, words
from .text import markdown_grid, markdown_list, terminal_grid, wrap
from .verdicts import difference_entries

_HEADER = ("Row", "Task", "Outcome", "Baseline", "Candidate", "Difference", "95% interval", "p")


def as_text(gate: Gate) -> str:
    lines = "\n".join(wrap(f"- {line}", "  ") for line in _remarks(gate))
    return "\n\n".join(filter(None, [terminal_grid(_grid(gate)), lines, _headline(gate)])) + "\n"


def as_markdown(gate: Gate) -> str:
    parts = [f"### {_headline(gate)}", markdown_grid(_grid(gate)), markdown_list(_remarks(gate))]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_junit(gate: Gate) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="harness gate")
    for check in gate.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=check.task, name=check.row)
        if check.outcome != "pass":
            tag = "failure" if gate.fails(check) else "skipped"
            ElementTree.SubElement(case, tag, message=f"{check.outcome}: {check.reason}")
        numbers = zip(_HEADER[3:], _numbers(check), strict=True)
        ElementTree.SubElement(case, "system-out").text = ", ".join(f"{a}: {b}" for a, b in numbers)
    ElementTree.SubElement(suite, "system-out").text = "\n".join(gate.changed)
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(name, str(len(suite.findall(path))))
    suite.set("errors", "0")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _grid(gate: Gate) -> Grid:
    return Grid(
        title="Gate",
        caption=f"In percent, with a margin of {100 * gate.margin:g} points. p is Holm-corrected.",
        header=words(*_HEADER),
        blocks=[[[*words(c.row, c.task, c.outcome), *_numbers(c)] for c in gate.checks]],
        labels=3,
    )


def _numbers(check: Check) -> Row:
    scores = [number(score and 100 * score, "{:.2f}") for score in (check.before, check.after)]
    return [
        *scores,
        *(difference_entries(check.difference)[:3] if check.difference else [DASH] * 3),
    ]


def _remarks(gate: Gate) -> list[str]:
    return [
        *(
            f"{'' if gate.fails(c) or c.outcome != 'inconclusive' else 'WARNING: '}"
            f"{c.row} on {c.task}: {c.outcome}. {c.reason}"
            for c in gate.checks
            if c.outcome != "pass"
        ),
        *(f"Changed: {line}" for line in gate.changed),
    ]


def _headline(gate: Gate) -> str:
    counts = Counter(check.outcome for check in gate.checks)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return f"The gate {'passed' if gate.passed else 'failed'}: {tally}."
