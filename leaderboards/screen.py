"""The report for a terminal: the answer, the scores and the warnings, in 100 columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from harness import Cell, Leaderboard, Score

from .answer import per_question
from .grid import NO_VALUE, Entry, Grid, Row, duration, number, seconds
from .names import with_short_names
from .notes import Notes, hidden_rows
from .summary import answer
from .table import average, by_model, caption, is_beside
from .text import WIDTH, quoted_change, tabulated, wrap

_LINES = 40
_MOST_GROUPS, _MOST_ANSWERS = 4, 2
_CONTROLS = ("random", "empty", "repeat", "noisy", "gold")

Column = tuple[Entry, Row]
"""A heading, and an entry for each row."""


def screen(board: Leaderboard) -> str:
    board, spelt_out = with_short_names(_without_notices(board))
    notes = Notes(board)
    rows = [
        own
        for methods in by_model(board).values()
        for own in (list(cells.values()) for cells in methods.values())
        if not own[0].control or not any(is_beside(own[0], cell) for cell in board.cells)
    ]
    names = [Entry(board.name(own[0]), warnings=notes.of_row(own[0].row)) for own in rows]
    scores = list(_scores(board, rows, notes))
    verdicts = {entry.verdict for _, own in scores for entry in own}
    legend = [caption(board), *hidden_rows(board)]
    if verdicts & {"better", "worse"}:
        legend.append(f"↑ is significantly better than {board.rival or 'the baseline'}, ↓ worse.")
    if any(heading.text.endswith(_CONTROLS) for heading, _ in scores):
        legend.append("A control's * marks a significant difference from its method.")
    unscored = (
        f"{board.name(c)} on {board.tasks[c.task].title}: {c.status}. {c.reason}"
        for c in board.cells
        if c.reason
    )
    parts = [
        "\n".join(wrap(f"{lead}: {sentences}") for lead, sentences in answer(board, _MOST_ANSWERS)),
        *_tables((Entry("Method"), names), scores, list(_costs(rows))),
        wrap(" ".join(legend)),
        "\n".join(wrap(line, "    ") for line in (*spelt_out, *notes.warnings, *unscored)),
    ]
    end = "`harness report FOLDER --full` has every test, note and cost."
    text = "\n\n".join(filter(None, parts))
    if (example := _example(board)) and f"{text}{example}".count("\n") + 5 <= _LINES:
        text += f"\n\n{example}"
    return f"{text}\n\n{end}\n"


def _without_notices(board: Leaderboard) -> Leaderboard:
    """That a gold control is no method is plain from its place, and nothing is wrong with it."""

    def shown(cell: Cell) -> Cell:
        # A control without knowledge is meant to be at chance.
        kinds = ["chance", "collapse"] if cell.control not in (None, "gold") else ["upper-bound"]
        # So is the baseline on new facts, which only the knowledge has.
        if cell == board.baseline(cell) and "same" in cell.groups:
            kinds = ["chance"]
        idle = {str(caveat) for caveat in cell.caveats if caveat.kind in kinds}
        return replace(cell, method_notes=[n for n in cell.method_notes if n not in idle])

    return replace(board, cells=list(map(shown, board.cells)))


def _scores(board: Leaderboard, rows: Sequence[Sequence[Cell]], notes: Notes) -> Iterator[Column]:
    kind, several = "rival" if board.rival else "baseline", len(board.tasks) > 1
    for task, column in board.tasks.items():
        cells = [next((cell for cell in own if cell.task == task), None) for own in rows]
        title = column.title if column.split == "dev" else f"{column.title} ({column.split})"
        lead = f"{title}: " if several else ""
        yield (
            Entry(
                f"{column.title} ({column.fold_count} folds)" if column.folds else title,
                warnings=notes.of_task(task),
            ),
            [_score(board, cell, None, kind, notes) for cell in cells],
        )
        groups = sorted(set(filter(None, column.groups or ())))
        for group in groups if len(groups) <= _MOST_GROUPS and not several else ():
            yield Entry(group), [_score(board, cell, group, kind, notes) for cell in cells]
        if any(cell and "match" in cell.side_metrics and cell.metrics for cell in cells):
            means = (
                cell and cell.score is not None and cell.metrics.get("match") for cell in cells
            )
            yield (
                Entry(f"{lead}generated"),
                [_percent(score.mean if score else None) for score in means],
            )
        for control in _CONTROLS:
            entries = [_control(board, cell, control, notes) for cell in cells]
            if any(entry is not NO_VALUE for entry in entries):
                yield Entry(f"{lead}{control}"), entries
    if several:
        yield Entry("Average"), [_percent(average({c.task: c for c in own}, board)) for own in rows]


def _percent(fraction: float | None) -> Entry:
    return number(None if fraction is None else 100 * fraction, "{:.1f}")


def _score(
    board: Leaderboard, cell: Cell | None, group: str | None, kind: str, notes: Notes
) -> Entry:
    if cell is None or cell.status != "complete":
        return NO_VALUE if cell is None or cell.status == "unsupported" else Entry(cell.status)
    scores = [
        (cell.groups[group] if group else cell.metrics)[m] for m in board.tasks[cell.task].metrics
    ]
    difference = (cell.group_differences.get(group, {}) if group else cell.differences).get(kind)
    texts = (_short(score, with_sd=not group) for score in scores)
    return Entry(
        " / ".join(texts),
        verdict=difference.verdict if difference else None,
        warnings=() if group else notes.of_cell(cell),
    )


def _short(score: Score, *, with_sd: bool) -> str:
    if score.mean is None:
        return "undefined"
    spread = f" ± {100 * score.sd:.1f}" if with_sd and score.sd is not None else ""
    return f"{100 * score.mean:.1f}{spread}"


def _control(board: Leaderboard, cell: Cell | None, kind: str, notes: Notes) -> Entry:
    for control in board.cells if cell else ():
        if cell and control.control == kind and is_beside(control, cell):
            if control.score is None:
                return NO_VALUE if control.status == "unsupported" else Entry(control.status)
            difference = cell.differences.get(kind)
            differs = difference and difference.verdict in ("better", "worse")
            warnings = sorted({*notes.of_cell(control), *notes.of_row(control.row)})
            return Entry(f"{100 * control.score:.1f}{'*' if differs else ''}", warnings=warnings)
    return NO_VALUE


def _costs(rows: Sequence[Sequence[Cell]]) -> Iterator[Column]:
    forgot = [
        max((c.forgetting for c in own if c.forgetting is not None), default=None) for own in rows
    ]
    if any(nats is not None for nats in forgot):
        yield Entry("Forgetting"), [number(nats, "{:+z.2f}") for nats in forgot]
    done = [[cell for cell in own if cell.status == "complete"] for own in rows]
    prepare = (sum(seconds(own)) if own else 0 for own in done)
    yield (
        Entry("Prepare"),
        [Entry(duration(time)) if time >= 0.05 else NO_VALUE for time in prepare],
    )
    times = [list(filter(None, map(per_question, own))) for own in done]
    each = [Entry(duration(max(0.001, fmean(own)))) if own else NO_VALUE for own in times]
    yield Entry("Per question"), each


def _tables(names: Column, scores: Sequence[Column], costs: Sequence[Column]) -> Iterator[str]:
    """Columns that do not fit go on in another table. The costs stay together."""

    def table(own: Sequence[Column]) -> str:
        header, entries = zip(names, *own, strict=True)
        rows = list(zip(*entries, strict=True))
        return tabulated(Grid(title="", caption="", header=header, blocks=[rows], labels=1))

    shown: list[Column] = []
    for more in (*([column] for column in scores), costs):
        if shown and max(map(len, table([*shown, *more]).splitlines())) > WIDTH:
            yield table(shown)
            shown = []
        shown += more
    yield table(shown)


def _example(board: Leaderboard) -> str:
    """One generated answer that the best row put right."""
    rows = (
        c
        for c in board.cells
        if c.shape == "generation" and not c.control and c.key in board.changes
    )
    best = max(rows, key=lambda cell: cell.score or 0, default=None)
    if not (best and (fixed := board.changes[best.key].clearest_fixed)):
        return ""
    lines = quoted_change(replace(fixed[0], retrieved=fixed[0].retrieved[:1]), most=85)
    return "\n".join([f"An answer that {board.name(best)} put right:", *lines])
