"""The anchors' positions, which a DWM1001 repeats on every line. The repeats expose garbled ones.

A link is an anchor's id as a line gives it: ``1E03[0.00,6.00,2.50]``, or just the id.
"""

from collections import Counter

import pandas as pd

ALL_AT_ZERO = "z_is_zero"  # a key of an anchor table's `attrs`: its z_m was left out for that
_RARE = 0.05  # of a rival's count
_UNSET = "0.00,0.00,0.00"  # many anchors may share this, so it makes no rivals


def split_link(link: str) -> tuple[str, str]:
    """The id and the position in a link. A plain id has an empty position."""
    name, _, place = link.partition("[")
    return name, place.rstrip("]")


def sound_links(counts: Counter[str]) -> list[str]:
    """The links, without those that are rare beside another of the same id or position."""
    most: dict[str, int] = {}
    sound = []
    for link, count in counts.most_common():
        parts = [part for part in split_link(link) if part not in ("", _UNSET)]
        rival = max(most.setdefault(part, count) for part in parts)
        if count == rival or count > max(_RARE * rival, 1):
            sound.append(link)
    return sorted(sound)


def anchors_in(log: pd.DataFrame) -> pd.DataFrame:
    """The anchors' positions that `read_log` found in a DWM1001's lines.

    The table has ``anchor, x_m, y_m``, and ``z_m`` unless that was left at 0 for every anchor.
    """
    if not (links := log.attrs.get("places")):
        raise ValueError("this log does not say where the anchors are: give a file as `anchors`")
    rows = [(name, *map(float, place.split(","))) for name, place in map(split_link, links)]
    table = pd.DataFrame(rows, columns=["anchor", "x_m", "y_m", "z_m"])
    if len(table) > 2 and len(table.drop_duplicates(["x_m", "y_m", "z_m"])) == 1:
        raise ValueError("the boards were not told their places: give a file of them as `anchors`")
    if twice := list(table["anchor"][table["anchor"].duplicated()]):
        raise ValueError(
            f"the log puts anchor {twice[0]} in two places: split it, or give `anchors`"
        )
    table.attrs[ALL_AT_ZERO] = not table["z_m"].any()
    return table.drop(columns="z_m") if table.attrs[ALL_AT_ZERO] else table
