"""The anchors' places, which a DWM1001 repeats on every line. The repeats expose garbled ones."""

import re
from collections import Counter
from collections.abc import Mapping

import pandas as pd

from uwbkit.io.devices.layout import Message

_LINK = re.compile(r"\w{4}\[[-\d.]+,[-\d.]+,[-\d.]+\]")
_RARE = 0.05  # of a rival's count


def split_link(link: str) -> tuple[str, str]:
    """The id and the place in ``1E03[0.00,6.00,2.50]``. A plain id has an empty place."""
    name, _, place = link.partition("[")
    return name, place.rstrip("]")


def sound_links(counts: Mapping[str, int]) -> list[str]:
    """The commonest first, without those that are rare beside another of the same id or place."""
    most: dict[str, int] = {}
    sound = []
    for link, count in Counter(counts).most_common():
        rival = max(most.setdefault(part, count) for part in split_link(link) if part)
        if count > _RARE * rival:
            sound.append(link)
    return sound


def anchor_table(links: list[str]) -> pd.DataFrame:
    """``anchor, x_m, y_m``, and ``z_m`` unless it was left at 0 throughout."""
    if not links:
        raise ValueError("this log does not say where the anchors are: give a file as `anchors`")
    rows = [(name, *map(float, place.split(","))) for name, place in map(split_link, links)]
    table = pd.DataFrame(sorted(rows), columns=["anchor", "x_m", "y_m", "z_m"])
    if len(table) > 2 and len(table.drop_duplicates(["x_m", "y_m", "z_m"])) == 1:
        raise ValueError("the boards were not told their places: give a file of them as `anchors`")
    return table if table["z_m"].any() else table.drop(columns="z_m")


class LivePlaces:
    """The same without the future: after the first line, a link must come twice to be believed."""

    def __init__(self) -> None:
        self.links: list[str] = []  # replaced, never changed, so that a change is quick to see
        self._listed: dict[str, str] = {}
        self._doubted: dict[str, str] = {}

    def confirm(self, message: Message) -> bool:
        """Whether the message is believed. Its links become plain ids."""
        links = message.anchors
        if not (links and _LINK.fullmatch(links[0])):
            return True
        message.anchors, is_believed = [split_link(link)[0] for link in links], True
        is_first = not self._listed
        for name, link in zip(message.anchors, links, strict=True):
            if self._doubted.pop(name, None) == link or is_first:
                self._listed[name] = link
                self.links = list(self._listed.values())
            elif self._listed.get(name) != link:
                self._doubted[name], is_believed = link, False
        return is_believed
