"""What stands under the table: numbered warnings, and then the other notes, each once."""

from harness import Cell, Leaderboard

from .grid import runs_on_gpu

_WARNING = "WARNING: "
HIDDEN = "The comparison has"
"""How the note on rows that `--rows` hides begins."""
BOLD = "Bold marks the best score, and any that the test shows to be within 2 points of it."


class Notes:
    def __init__(self, board: Leaderboard) -> None:
        self._board = board
        rows: dict[str, dict[str, None]] = {note: {} for c in board.cells for note in c.notes}
        for cell in board.cells:
            for note in cell.method_notes:
                rows.setdefault(note, {})[board.name(cell)] = None
        self._warnings = list(dict.fromkeys(note for c in board.cells for note in c.warnings))

        def about(note: str) -> str:
            text = note.removeprefix(_WARNING)
            return f"{', '.join(rows[note])}: {text}" if rows[note] else text

        self.warnings = [
            f"[{number}] {_WARNING}{about(note)}" for number, note in enumerate(self._warnings, 1)
        ]
        self.others = [
            *(
                f"{board.name(c)} on {board.tasks[c.task].title}: {c.status}. {c.reason}"
                for c in board.cells
                if c.reason
            ),
            *(about(note) for note in rows if note not in self._warnings),
            *_legend(board),
        ]

    def of_task(self, task: str) -> list[int]:
        """The warnings that every scored cell of the task has. They mark its column."""
        cells = [c for c in self._board.cells if c.task == task and c.status == "complete"]
        return sorted(set.intersection(*map(self._numbers, cells))) if cells else []

    def of_row(self, row: str) -> list[int]:
        """The other warnings that every scored cell of the row has. They mark its name."""
        cells = [c for c in self._board.cells if c.row == row and c.status == "complete"]
        if len(cells) < 2:
            return []
        on_columns = set.intersection(*(set(self.of_task(cell.task)) for cell in cells))
        return sorted(set.intersection(*map(self._numbers, cells)) - on_columns)

    def of_cell(self, cell: Cell) -> list[int]:
        return sorted(self._numbers(cell) - {*self.of_task(cell.task), *self.of_row(cell.row)})

    def _numbers(self, cell: Cell) -> set[int]:
        return {1 + self._warnings.index(note) for note in cell.warnings}


def _legend(board: Leaderboard) -> list[str]:
    cells = board.cells
    searched = any(len(cell.selection.get("grid", ())) > 1 for cell in cells)
    staged = any(cell.stages for cell in cells)
    lines = [
        f"Train time is per seed{', at the chosen settings' if searched else ''}, over all tasks"
        f"{' and folds' if any(task.folds for task in board.tasks.values()) else ''}"
        f"{', plus its stages' if staged else ''}. Scoring time leaves out retrieval. Memory is "
        f"the peak of {'a stage or of ' if staged else ''}the run, and Trainable counts the "
        "parameters that fine-tuning may update."
    ]
    if runs_on_gpu(cells) > 1:
        lines.append(
            'A time marked "N to a GPU" is from runs that shared their GPU, which slows each. For '
            "times that can be compared, give --workers the number of GPUs, and a new --out."
        )
    if any(cell.deterministic for cell in cells):
        lines.append(
            "A score with no SD has nothing random in it, so it is computed once, and tested over "
            "the examples alone."
        )
    if len(board.tasks) > 1:
        lines.append(
            "Average is the mean over the tasks of each one's mean metric. Rows that the test "
            "shows to be within 2 points of the best average share the first rank."
        )
    if any(task.chance is not None for task in board.tasks.values()):
        lines.append(
            "Chance is the score of guessing among the candidates, or of the best constant answer. "
            "For a task with two metrics it is their mean."
        )
    if any(cell.normalised_predictions for cell in cells):
        lines.append(
            "accuracy_norm divides a candidate's log-likelihood by its length in characters. "
            "Differences and averages use the plain accuracy."
        )
    if any(cell.forgetting is not None for cell in cells):
        lines.append(
            "Forgetting is how much a row's stages raised the language-model loss, in nats per "
            "token, on general text that no stage saw. Any 95% interval is over seeds and texts."
        )
    if any(cell.answers for cell in cells):
        lines.append(
            "A generated answer is a match if a right answer occurs in it as whole words, so a "
            "long one matches more easily. Words is the answers' mean length, and empty is the "
            "percentage that have none."
        )
    by_answer = [c for c in cells if c.shape == "generation" and c.facts_in_source is None]
    if any(cell.recall for cell in by_answer):
        lines.append(
            "Where the knowledge has no gold passage of the questions, recall is the share of them "
            "for which a right answer occurs in what the model was given."
        )
    if any(cell.recall for cell in cells if cell not in by_answer):
        lines.append(
            "Recall is the share of a scored example's gold facts that the model was given. Where "
            "each candidate retrieves its own, it is that of the right candidate."
        )
    return lines + arrows(board)


def hidden_rows(board: Leaderboard) -> list[str]:
    """The note that says so, if some of the comparison's rows are not shown."""
    return list({note for cell in board.cells for note in cell.notes if note.startswith(HIDDEN)})


def arrows(board: Leaderboard) -> list[str]:
    """What they mean, if the table has any."""
    kind = "rival" if board.rival else "baseline"
    verdicts = {
        differences[kind].verdict
        for cell in board.cells
        for differences in (cell.differences, *cell.group_differences.values())
        if kind in differences
    }
    meaning = (
        f"↑ is significantly better than {board.rival or 'the baseline'}, and ↓ worse "
        "(two-sided p < 0.05 after Holm's correction)."
    )
    return [meaning] if verdicts & {"better", "worse"} else []
