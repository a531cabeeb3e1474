"""Scores as text: rounded, for a terminal or for LaTeX."""

import math
from collections.abc import Sequence

import pandas as pd

_MOST_DECIMALS = 5
_LARGEST_PLAIN = 1e6
_ROUNDING = 1e-12  # a narrower interval, relative to its value, is floating-point error
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"}
    # These would join a neighbour, or be read as an option of the line break before them.
    | {"-": "{-}", "[": "{[}", "*": "{*}"}
)


def with_interval(value: float, low: float, high: float, sign: str = "") -> str:
    """``1.23 [1.10, 1.41]``, to the place of the second digit of the interval's width."""
    width = high - low
    has_width = _ROUNDING * abs(value) < width < math.inf
    decimals = 1 - math.floor(math.log10(width)) if has_width else 3
    form = f"{sign}z.{min(max(decimals, 0), _MOST_DECIMALS)}f"
    form = form if abs(value) < _LARGEST_PLAIN else f"{sign}.2g"
    return f"{value:{form}} [{low:{form}}, {high:{form}}]"


def rounded(scores: pd.DataFrame, label: str, swept: str) -> pd.DataFrame:
    """The rows of `Result.scores` as text. Failures have a column only if there are any."""
    rows = scores.to_dict("records")
    columns = {swept: [str(row[swept]) for row in rows]} if swept else {}
    columns["Method"] = [row["method"] for row in rows]
    columns[label] = [with_interval(row["score"], row["low"], row["high"]) for row in rows]
    columns["Difference"] = [
        "best built-in"
        if row["method"] == row["best"]
        else with_interval(row["difference"], row["difference_low"], row["difference_high"], "+")
        for row in rows
    ]
    if scores["failed"].any():
        columns["Failed"] = [f"{row['failed']} of {row['answers']}" for row in rows]
    return pd.DataFrame(columns)


def plain(table: pd.DataFrame) -> str:
    """A table of text, in columns aligned on the left."""
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def latex(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """A `rounded` table. Names stay text, whatever they hold; numbers get true minus signs."""
    n_names = list(table.columns).index("Method") + 1

    def line(cells: Sequence[str], n_texts: int) -> str:
        texts = [cell.translate(_LATEX) for cell in cells[:n_texts]]
        numbers = [f"${c}$".replace(" [", r"\;[") if "[" in c else c for c in cells[n_texts:]]
        return " & ".join(texts + numbers) + r" \\"

    return "\n".join(
        [
            *(f"% {' '.join(note.split())}" for note in notes),  # a new line would end the comment
            rf"\begin{{tabular}}{{{'l' * n_names}{'r' * (table.shape[1] - n_names)}}}",
            r"\hline",
            line(list(table.columns), table.shape[1]),
            r"\hline",
            *(line(row, n_names) for row in table.to_numpy().tolist()),
            r"\hline",
            "\\end{tabular}\n",
        ]
    )
