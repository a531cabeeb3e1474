"""Laying a summary out for reading."""

import pandas as pd


def across(
    summary: pd.DataFrame, value: str, rows: str | list[str], columns: str, heading: str = "{}"
) -> pd.DataFrame:
    """A column of `value` for each level of `columns`, which `heading` formats."""
    wide = summary.pivot_table(value, rows, columns, aggfunc="first", sort=False)
    return wide.rename_axis(columns=None).rename(columns=heading.format).reset_index()
