"""Laying a summary out for reading."""

import pandas as pd

OUTCOMES = WIN, TIE, LOSS = "a win", "a tie", "a loss"


def outcome(low: float, high: float) -> str:
    """From the interval of our error less a rival's. One that reaches zero is a tie."""
    return WIN if high < 0 else LOSS if low > 0 else TIE


def across(
    summary: pd.DataFrame, value: str, rows: str | list[str], columns: str, heading: str = "{}"
) -> pd.DataFrame:
    """A column of `value` for each level of `columns`, which `heading` formats."""
    wide = summary.pivot_table(value, rows, columns, aggfunc="first", sort=False)
    return wide.rename_axis(columns=None).rename(columns=heading.format).reset_index()
