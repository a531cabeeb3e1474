"""Pairing values with anchors by their pandas labels, where both have them."""

import pandas as pd
from numpy.typing import ArrayLike


def in_anchor_order(values: ArrayLike, anchor_m: ArrayLike, name: str) -> ArrayLike:
    """`values` (..., n_anchors) in the order of the anchors' rows, with NaN for any it lacks.

    Values are paired by position if either side has no labels, or if theirs are row numbers.
    """
    if not (isinstance(anchor_m, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame)):
        return values
    labels = values.axes[-1]
    given, known = labels.astype(str), anchor_m.index.astype(str)
    if given.equals(known):
        return values
    is_known = given.isin(known)
    may_be_rows = (
        pd.api.types.is_integer_dtype(labels)
        and len(labels) == len(known)
        and (labels.name is None or labels.name != anchor_m.index.name)
        and (labels.is_monotonic_increasing or not is_known.any())
    )
    if may_be_rows and not is_known.all():
        return values
    if is_known.all() and given.is_unique and known.is_unique and not may_be_rows:
        return values.T.set_axis(given).reindex(known).T
    raise ValueError(
        f"{name} is labelled {', '.join(given[:8])}, and the anchors {', '.join(known[:8])}: index "
        "both by the anchors' ids, under one name, or give arrays that are in one order"
    )
