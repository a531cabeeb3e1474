"""The outcome of a comparison, and the figure, tables and files that a paper needs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from uwbkit.benchmark import text
from uwbkit.output import write_table, writing_into
from uwbkit.tasks.scores import ALL
from uwbkit.tasks.task import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("scores.csv", "trials.csv", "table.tex", "record.json", "figure.pdf", "figure.png")
COLUMN_WIDTH_IN = 3.5
_RIVALS_IN_A_SWEEP = 4  # more curves cannot be told apart at a column's width
_PRINT_DPI = 300


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Printing it shows the overall scores, and what went wrong.

    Attributes
    ----------
    scores
        ``method, case, score, low, high``: the score and its 95% interval. ``difference``, from
        ``difference_low`` to ``difference_high``, is the score less that of ``best``, the case's
        best built-in method, on the same trials. ``failed`` of ``answers`` were not given, and
        were penalised. The case ``all`` is the overall score. A swept parameter has a column.
    trials
        A row for each method and trial, with any ``problem``.
    record
        The task, its parameters, the seed and the versions. For measured data, also each file's
        SHA-256, notes on how the files were read, and the credits of the public sets.
    """

    scores: pd.DataFrame
    trials: pd.DataFrame
    record: dict[str, Any]
    _score: Score
    _built_in: tuple[str, ...]

    COLUMNS: ClassVar = {"method", "case", "trial", "score", "low", "high", "best", "problem"} | {
        *("difference", "difference_low", "difference_high", "failed", "answers")
    }

    @property
    def problems(self) -> dict[str, str]:
        """For each method that failed anywhere, the commonest cause."""
        failed = self.trials[self.trials["failed"] > 0].groupby("method", sort=False)["problem"]
        return {str(name): str(causes.value_counts().idxmax()) for name, causes in failed}

    def table(self, case: str = ALL) -> pd.DataFrame:
        """One case as text, best first, rounded to what the intervals support."""
        return text.rounded(self._ranked(case), self._score.label, self._swept)

    def to_latex(self, case: str = ALL) -> str:
        """`table` as a ``tabular`` that needs no package, after comments on where it came from."""
        return text.latex(self.table(case), self._notes(case))

    def plot(
        self,
        case: str = ALL,
        *,
        methods: Sequence[str] | None = None,
        width_in: float = COLUMN_WIDTH_IN,
    ) -> "Figure":
        """Scores with their intervals, as a figure that pyplot does not manage.

        A sweep is drawn as curves: by default, yours and the four best built-in methods'.
        """
        from uwbkit.plots.looks import looks_for
        from uwbkit.plots.scores import ranking_figure, sweep_figure

        looks = looks_for(self._built_in)
        rows = self._ranked(case)
        order = self._best_first(rows.groupby("method")[["score", "failed", "answers"]].mean())
        if methods is None:
            rivals = [name for name in order.index if name in self._built_in]
            left_out = rivals[_RIVALS_IN_A_SWEEP:] if self._swept else []
            methods = [name for name in order.index if name not in left_out]
        if not len(methods) or not set(methods) <= set(order.index):
            raise ValueError(f"methods takes one or more of: {', '.join(order.index)}")
        label = self._score.label if case == ALL else f"{self._score.label}, {case}"
        if self._swept:
            rows = self.scores[self.scores["case"] == case]
            return sweep_figure(rows, self._swept, methods, looks, label, width_in)
        cases = self.scores[(self.scores["case"] != ALL) & (case == ALL)]
        shown, cases = (table[table["method"].isin(methods)] for table in (rows, cases))
        return ranking_figure(shown, cases, looks, label, width_in)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write scores.csv, trials.csv, table.tex, figure.pdf, figure.png and record.json.

        Earlier results in the folder are replaced. If a file of one of these names is yours, or
        you have edited it, ValueError is raised and nothing is written.
        """
        from uwbkit.plots.style import save_figure

        with writing_into(Path(folder).expanduser(), FILES) as new:
            write_table(self.scores, new["scores.csv"])
            write_table(self.trials, new["trials.csv"])
            new["table.tex"].write_text(self.to_latex(), encoding="utf-8")
            record = json.dumps(self.record, indent=2, default=str)
            new["record.json"].write_text(record + "\n", encoding="utf-8")
            save_figure(figure := self.plot(), new["figure.pdf"], metadata={"CreationDate": None})
            save_figure(figure, new["figure.png"], dpi=_PRINT_DPI)

    def __repr__(self) -> str:
        problems = [f"{name} failed: {cause}" for name, cause in self.problems.items()]
        return "\n".join([text.plain(self.table()), "", *self._notes(ALL), *problems])

    @property
    def _swept(self) -> str:
        return next(iter(self.record["sweep"]), "")

    def _ranked(self, case: str) -> pd.DataFrame:
        rows = self.scores[self.scores["case"] == case]
        if rows.empty:
            raise ValueError(f"case must be one of: {', '.join(self.scores['case'].unique())}")
        points = (
            rows.groupby(rows[self._swept].map(str), sort=False) if self._swept else [("", rows)]
        )
        return pd.concat(self._best_first(point) for _, point in points)

    def _best_first(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A method that never answers is last, even if another errs by more than the penalty."""
        rows = rows.sort_values("score", ascending=not self._score.is_share, kind="stable")
        return rows.iloc[(rows["failed"] == rows["answers"]).to_numpy().argsort(kind="stable")]

    def _notes(self, case: str) -> list[str]:
        record = self.record
        return [
            f"{record['task']}, case {case}, seed {record['seed']}, "
            f"uwbkit {record['versions']['uwbkit']}. Brackets hold 95% intervals.",
            "A difference is from the best built-in method, on the same trials.",
            *([record["failures"]] if self.problems else []),
            *record["notes"],
            *record["credits"],
        ]
