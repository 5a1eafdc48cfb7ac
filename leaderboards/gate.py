"""Has a candidate leaderboard regressed from a baseline one? The answer as text, and as JUnit."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from xml.etree import ElementTree

from harness import Cell, Difference, HarnessError, Leaderboard

from .grid import NO_VALUE, Grid, Row, number, runs_on_gpu, seconds, words
from .text import markdown_grid, markdown_list, terminal_grid, wrap
from .verdicts import difference_entries

Outcome = Literal["pass", "inconclusive", "regressed", "missing", "failed", "slower", "new"]
_HEADER = ("Row", "Task", "Outcome", "Baseline", "Candidate", "Difference", "95% interval", "p")


@dataclass(frozen=True)
class Check:
    row: str
    task: str
    outcome: Outcome
    reason: str
    before: float | None = None
    after: float | None = None
    difference: Difference | None = None


@dataclass(frozen=True, kw_only=True)
class Gate:
    checks: Sequence[Check]
    changed: Sequence[str]
    """How the two differ in environment, settings and warnings."""
    margin: float
    strict: bool

    def fails(self, check: Check) -> bool:
        allowed = ("pass", "new") if self.strict else ("pass", "new", "inconclusive")
        return check.outcome not in allowed

    @property
    def passed(self) -> bool:
        return not any(map(self.fails, self.checks))


def run_gate(
    baseline: Leaderboard,
    candidate: Leaderboard,
    *,
    margin: float,
    strict: bool = False,
    max_time_growth: float | None = None,
) -> Gate:
    olds, news = ({(c.row, c.task): c for c in board.cells} for board in (baseline, candidate))
    _check_comparable(baseline, candidate, shared=bool(olds.keys() & news.keys()))
    checks: dict[tuple[str, str], Check] = {}
    pairs: dict[tuple[str, str], tuple[Cell, Cell]] = {}
    for key in olds | news:
        old, new = olds.get(key), news.get(key)
        old, new = (cell if cell and cell.status != "unsupported" else None for cell in (old, new))
        if flaw := _flaw(new, candidate, "candidate") or _flaw(old, baseline, "baseline"):
            checks[key] = Check(*key, "failed", flaw)
        elif old and new:
            pairs[key] = new, old
            checks[key] = Check(*key, "pass", "Identical predictions.", old.score, new.score)
        elif old:
            checks[key] = Check(*key, "missing", "The candidate has no such score.", old.score)
        elif new:
            checks[key] = Check(*key, "new", "The baseline has no such score.", None, new.score)
    if not checks:
        raise HarnessError("Neither leaderboard has a score. Gate on a comparison that has some.")

    differing = {key: pair for key, pair in pairs.items() if not _identical(*pair)}
    # By the candidate's columns, which have the task's present clusters.
    for key, found in zip(differing, candidate.differences(list(differing.values())), strict=True):
        outcome, reason = _judge(found, margin)
        checks[key] = replace(checks[key], outcome=outcome, reason=reason, difference=found)
    times = [] if max_time_growth is None else _time_checks(pairs, max_time_growth)
    changed = dict.fromkeys(_changed(baseline, candidate, list(pairs.values())))
    return Gate(checks=[*checks.values(), *times], changed=[*changed], margin=margin, strict=strict)


def _check_comparable(baseline: Leaderboard, candidate: Leaderboard, *, shared: bool) -> None:
    fix = "Run the baseline's command for the candidate, or make the baseline again."
    for name, column in baseline.tasks.items():
        if not column.scores_as(candidate.tasks.get(name, column)):
            raise HarnessError(
                f"The two are not comparable: they score different examples or metrics of {name}. "
                + fix
            )
    if not shared:
        raise HarnessError(f"The two are not comparable: they have no cell in common. {fix}")


def _flaw(cell: Cell | None, board: Leaderboard, side: str) -> str | None:
    if cell is None:
        return None
    if cell.status != "complete":
        return f"The {side}'s cell is {cell.status}. {cell.reason or ''}".strip()
    if fault := board.fault(cell):
        return f"The {side}'s cell is not valid: {fault}."
    return f"The {side}'s score is undefined." if cell.score is None else None


def _identical(new: Cell, old: Cell) -> bool:
    """For every seed of the candidate's."""

    def by_seed(cell: Cell) -> dict[int, list[list[float]]]:
        each = [cell.predictions, *(cell.example_scores[name] for name in tested)]
        return {seed: [list(own[place]) for own in each] for place, seed in enumerate(cell.seeds)}

    tested = [name for name in new.example_scores if name not in new.side_metrics]
    theirs = by_seed(old)
    return all(answers == theirs.get(seed) for seed, answers in by_seed(new).items())


def _judge(difference: Difference, margin: float) -> tuple[Outcome, str]:
    if difference.low is None:
        return "inconclusive", "One seed gives no verdict. Use two or more on each side."
    if difference.low >= -margin:
        return "pass", "A drop larger than the margin is ruled out."
    if difference.verdict == "worse" and difference.value < -margin:
        return "regressed", "The drop is significant, and larger than the margin."
    if difference.high is not None and difference.high < 0 and difference.value < -margin:
        return "inconclusive", "The drop is significant alone, but not among so many cells."
    return "inconclusive", "A drop larger than the margin is neither shown nor ruled out."


def _time_checks(pairs: Mapping[tuple[str, str], tuple[Cell, Cell]], most: float) -> list[Check]:
    checks = []
    for (row, task), cells in pairs.items():
        after, before = (sum(seconds([cell])) for cell in cells)
        outcome: Outcome = "slower" if after > (1 + most) * before else "pass"
        reason = f"{before:,.1f} s became {after:,.1f} s, and {most:.0%} more is allowed."
        now, then = (runs_on_gpu([cell]) for cell in cells)
        if max(now, then) > 1:
            reason += f" Runs to a GPU were {then} and {now}. To time runs, give each its own GPU."
        checks.append(Check(row, f"{task}, training time", outcome, reason))
    return checks


def _changed(
    baseline: Leaderboard, candidate: Leaderboard, pairs: Sequence[tuple[Cell, Cell]]
) -> Iterator[str]:
    yield from _compared(_environment(baseline), _environment(candidate), "")
    for new, old in pairs:
        yield from _compared(_protocol(old), _protocol(new), f"{new.task}: ")
        yield from _compared(old.options, new.options, f"{new.injector}: ")
        yield from _compared(old.retriever_options, new.retriever_options, f"{new.retriever}: ")
        yield from (f"{new.row}: {note}" for note in new.warnings if note not in old.warnings)
        for title in sorted(old.digests.keys() & new.digests.keys()):
            if old.digests[title] != new.digests[title]:
                yield f"{title} has changed."


def _environment(board: Leaderboard) -> dict[str, str]:
    values: dict[str, set[str]] = {"preset": {board.preset}, "precision": {board.precision}}
    for environment in board.environments:
        for name, value in environment.items():
            values.setdefault(name, set()).add(str(value))
    return {name: " and ".join(sorted(seen)) for name, seen in values.items()}


def _protocol(cell: Cell) -> dict[str, Any]:
    more = {"seeds": len(cell.seeds), "knowledge": cell.knowledge, "trained on": cell.trained_on}
    return {**cell.settings, **more, "selection": cell.selection.get("on", "last")}


def _compared(old: Mapping[str, Any], new: Mapping[str, Any], about: str) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            then, now = (side.get(name, "not given") for side in (old, new))
            yield f"{about}{name} was {then}, and is {now}."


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
        *(difference_entries(check.difference)[:3] if check.difference else [NO_VALUE] * 3),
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
