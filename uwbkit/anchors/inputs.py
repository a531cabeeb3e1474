"""Sorting the user's tables into links, walks and what is known of the anchors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uwbkit.io.schema import ANCHOR, LINK_COLUMNS, RANGE, as_written, roles_of
from uwbkit.io.tables import name_key
from uwbkit.logtrack.inputs.clock import TimeUnit
from uwbkit.logtrack.inputs.ranges import LONGEST_RANGE_M
from uwbkit.logtrack.inputs.screening import Piece, Unit, screen_log, units_per_metre
from uwbkit.logtrack.inputs.site import MAX_ANCHORS, Site, flatness, read_site
from uwbkit.logtrack.inputs.tables import (
    anchor_id,
    anchor_indices,
    columns_of,
    numbers,
    place_of,
    quoted,
)

_STRAY = 0.01  # of the busiest anchor's count: a rarer id in a walk was garbled


class Links(NamedTuple):
    """Each measured pair of anchors (L, 2), and its median range (L,)."""

    ends: np.ndarray
    range_m: np.ndarray


def median_links(table: pd.DataFrame, names: list[str], per_metre: int) -> Links:
    """One median range for each pair of anchors, since all its ranges share one bias."""
    ends = np.sort(
        [anchor_indices(table[end], names, "links") for end in table.columns[:2]], axis=0
    )
    range_m = numbers(table["range_m"], "links") / per_metre
    usable = (ends[0] >= 0) & (range_m > 0) & (range_m < LONGEST_RANGE_M)
    if (alone := usable & (ends[0] == ends[1])).any():
        raise ValueError(
            f"anchor {quoted([names[ends[0, alone][0]]])} has a range to itself: remove it"
        )
    pooled = pd.Series(range_m[usable]).groupby(list(ends[:, usable])).median()
    return Links(np.array(list(pooled.index), int).reshape(-1, 2), pooled.to_numpy())


class Inputs(NamedTuple):
    """`site` has the names and rises, and no real positions. `guess_m` (A, D) may hold NaN."""

    site: Site
    guess_m: np.ndarray
    z_m: np.ndarray | None
    links: Links
    pieces: list[Piece]
    left_out: list[str]
    is_unlisted: bool  # a wide log's columns were all taken for anchors

    def minus(self, offset_m: float) -> "Inputs":
        """The inputs with one offset subtracted from every range."""
        links = self.links._replace(range_m=np.abs(self.links.range_m - offset_m))
        pieces = [replace(piece, ranges=piece.ranges.minus(offset_m)) for piece in self.pieces]
        return self._replace(links=links, pieces=pieces)


def read_inputs(
    logs: Sequence[pd.DataFrame],
    rough: pd.DataFrame | None,
    height_m: float | None,
    unit: Unit,
    time_unit: TimeUnit | None,
) -> Inputs:
    """Check the tables. Anchors that no range mentions are left out."""
    if any(roles_of(log).is_tdoa for log in logs):
        raise ValueError("anchors cannot be found from differences (TDOA): give a log of ranges")
    per_metre = units_per_metre(unit)
    walks = [as_written(log, unit, time_unit) for log in logs if not _is_links(log)]
    links_unit = "m" if walks else unit  # beside a walk, `unit` is the walk's alone
    written = (as_written(log, links_unit) for log in filter(_is_links, logs))
    pairs = [columns_of(table, "links", LINK_COLUMNS) for table in written]
    links = pd.concat(pairs) if pairs else pd.DataFrame(columns=LINK_COLUMNS)
    links = links.dropna(subset=list(LINK_COLUMNS[:2]))
    listed = _listed(rough)
    heard = [anchor_id(name) for name in pd.unique(links.iloc[:, :2].to_numpy().ravel())]
    counts = [_counts(walk, list(listed.index)) for walk in walks]
    heard += [name for count in counts for name in count.index[count > _STRAY * count.max()]]
    spelled = {name.casefold(): name for name in reversed([*listed.index, *heard])}
    keys = dict.fromkeys(name.casefold() for name in heard)
    names = [name for name in listed.index if name.casefold() in keys]
    names += [spelled[key] for key in keys if spelled[key] not in names]
    if not 3 <= len(names) <= MAX_ANCHORS:
        raise ValueError(f"the ranges reach {len(names)} anchors: give 3 to {MAX_ANCHORS}")
    known = listed.reindex(names)
    z_m = None if known["z_m"].isna().all() else known["z_m"].to_numpy()
    if z_m is not None and np.isnan(z_m).any():
        raise ValueError(
            f"anchor {quoted([*known.index[np.isnan(z_m)]])} has no z_m: add its height"
        )
    in_space = z_m is not None and height_m is None and bool(walks)
    guess_m = known.to_numpy()[:, : 2 + in_space]
    if in_space and (np.isnan(guess_m).any() or flatness(guess_m).is_thin):
        raise ValueError(
            "give the tag's height as `height_m`. Without it, the anchors must stand at many "
            "heights, and each needs a rough x_m, y_m and z_m"
        )
    # Screening needs a sound layout of about the right size, and no more of it.
    angle = np.linspace(0, 2 * np.pi, len(names), endpoint=False)
    size_m = max((_typical(walk, names) / per_metre for walk in walks), default=1.0)
    table = known.assign(x_m=size_m * np.cos(angle), y_m=size_m * np.sin(angle))
    level_m = 0.0 if height_m is None and z_m is not None and not in_space else height_m
    site = read_site((known if in_space else table).reset_index(names=ANCHOR), level_m)
    pieces = [piece for walk in walks for piece in _pieces(walk, site, unit, time_unit)]
    unused = [*listed.index, *(name for count in counts for name in count.index)]
    left_out = [name for name in dict.fromkeys(unused) if name.casefold() not in keys]
    pooled = median_links(links, names, units_per_metre(links_unit))
    is_unlisted = rough is None and not all(roles_of(walk).is_long for walk in walks)
    return Inputs(site, guess_m, z_m, pooled, pieces, left_out, is_unlisted)


def _is_links(log: pd.DataFrame) -> bool:
    """Whether a table holds ranges between anchors, and not a tag's walk."""
    return name_key(LINK_COLUMNS[1]) in map(name_key, map(str, log))


def _listed(rough: pd.DataFrame | None) -> pd.DataFrame:
    """``x_m, y_m, z_m`` by id, with NaN for what is unknown."""
    axes = ["x_m", "y_m", "z_m"]
    if rough is None:
        return pd.DataFrame(columns=axes, dtype=float)
    table = columns_of(rough, "anchor table", [ANCHOR], axes).drop_duplicates()
    names = pd.Index([anchor_id(name) for name in table[ANCHOR]])
    if table[ANCHOR].isna().any() or not names.is_unique:
        raise ValueError("each row of the anchor table needs an id of its own")
    listed = pd.DataFrame(
        {name: numbers(table[name], "anchor table") for name in table.columns[1:]}, names
    )
    if (listed.abs() > 1e9).any(axis=None):
        raise ValueError("an anchor has an unusable coordinate: correct it, or leave it empty")
    return listed.reindex(columns=axes)


def _counts(walk: pd.DataFrame, listed: list[str]) -> pd.Series:
    """Each id's usable ranges. In a wide log, listed anchors tell which columns are ranges."""
    roles = roles_of(walk)
    if roles.is_long:
        table = columns_of(walk, "log", [ANCHOR, RANGE])
        count = table[ANCHOR][numbers(table[RANGE], "log") > 0].value_counts()
        return count.set_axis([anchor_id(name) for name in count.index]).sort_index()
    count = (walk.iloc[:, roles.others].select_dtypes("number") > 0).sum().rename(anchor_id)
    is_listed = count.index.str.casefold().isin([name.casefold() for name in listed])
    return count * is_listed if is_listed.sum() > 2 else count


def _typical(walk: pd.DataFrame, names: list[str]) -> float:
    """The median positive range of a walk, in the log's own unit."""
    keys = {name_key(name) for name in (RANGE, *names)}
    ranges = walk.loc[:, [name_key(anchor_id(column)) in keys for column in walk]]
    values = np.concatenate(
        [numbers(column, "log") for _, column in ranges.items()] or [np.empty(0)]
    )
    return float(np.median(values[values > 0])) if (values > 0).any() else 1.0


def _pieces(walk: pd.DataFrame, site: Site, unit: Unit, time_unit: TimeUnit | None) -> list[Piece]:
    """The screened walk, with its ranges numbered by the whole site's anchors."""
    if roles_of(walk).is_long:
        ids = columns_of(walk, "log", [ANCHOR])[ANCHOR]
        strays = [name for name in ids.unique() if place_of(name, site.names) < 0]
        walk = walk.iloc[ids.index[~ids.isin(strays)]]
    pieces = screen_log(walk, site, None, unit, time_unit).pieces
    place = np.array([site.names.index(name) for name in pieces[0].ranges.site.names])
    return [
        replace(p, ranges=replace(p.ranges, anchor=place[p.ranges.anchor], site=site))
        for p in pieces
    ]
