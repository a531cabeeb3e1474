"""The anchors' layout: reading it, and whether it can fix a position at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from uwbkit.io.devices.places import ALL_AT_ZERO
from uwbkit.logtrack.inputs.tables import anchor_id, columns_of, numbers, quoted
from uwbkit.logtrack.model.measurement import predict_measurements

Side = Literal["below", "above"]
Hint: TypeAlias = Side | np.ndarray | None  # of the tag's side: a word, or a point on it
MAX_ANCHORS = 128  # heard in one log: calibration's cost grows with the cube of their number
SD_COLUMNS = ["sd_x_m", "sd_y_m", "sd_z_m"]
FLAT_M = 0.05  # anchors this close to a plane or a line cannot tell its two sides apart
# A layout thinner than this fraction of its length may not tell them apart either. The log decides.
_THIN_SHARE = 0.15
# If the anchors' heights differ by less than this, the tag is hardly ever between them.
THIN_M = 1.0
_LEAST_MARGIN_M = 3.0  # a tag may be a storey above or below its anchors
_LEVEL = 0.5  # a plane whose normal rises less than this has no below and above


@dataclass(frozen=True)
class Site:
    """The anchors, in the D coordinates (2 or 3) that are to be estimated.

    `position_m` is (A, D). `rise_m` (A,) is each anchor's height above a tag of known height, and
    zero otherwise. If `side` (D,) is set, it is the unit normal of the anchors' plane that points
    to the tag's side of it. `lift_m2` is what calibration adds to the squared rise. `sd_m` (A, 3)
    is how well x, y and z are known, if the user has said.

    A measurement belongs to a link. That of a range is its anchor. That of a difference (TDOA) is a
    row of `pairs` (L, 2), which holds the numbers of its two anchors.
    """

    names: tuple[str, ...]
    position_m: np.ndarray
    rise_m: np.ndarray
    side: np.ndarray | None = None
    lift_m2: np.ndarray | float = 0.0
    sd_m: np.ndarray | None = None
    pairs: np.ndarray | None = None

    @property
    def is_tdoa(self) -> bool:
        """Whether the measurements are differences."""
        return self.pairs is not None

    @cached_property
    def ends(self) -> np.ndarray:
        """The anchors of each link: (A, 1) for ranges, and (L, 2) for differences."""
        return np.arange(len(self.names))[:, None] if self.pairs is None else self.pairs

    @cached_property
    def links(self) -> list[Any]:
        """The id of each link: an anchor's name, or a tuple of two."""
        return [(self.names[a], self.names[b[0]]) if b else self.names[a] for a, *b in self.ends]

    def paired(self) -> "Site":
        """The site for differences, in which anchors a and b form link a * A + b."""
        return replace(self, pairs=np.indices([len(self.names)] * 2).reshape(2, -1).T)

    def is_at_limit(self, position_m: np.ndarray) -> np.ndarray:
        """Whether each position (..., D) was stopped by a face of `box_m`."""
        return (position_m[..., None, :] == self.box_m).any(axis=(-1, -2))

    def beyond_m(self, position_m: np.ndarray) -> np.ndarray:
        """How far positions (..., D) lie outside the middle third of `box_m`, along each axis."""
        low_m, high_m = self.box_m
        return position_m - position_m.clip((2 * low_m + high_m) / 3, (low_m + 2 * high_m) / 3)

    def with_site_prior(self, position_m: np.ndarray, covariance_m2: np.ndarray) -> np.ndarray:
        """Positions (..., D) from differences, under a weak prior that the tag is near the anchors.

        The prior is flat in the middle third of `box_m`, whose half-size is s, and Gaussian with
        the sd s beyond it. So a position of variance P moves P / (P + s^2) of the way back there.
        """
        if not self.is_tdoa:
            return position_m
        variance_m2, s_m = covariance_m2.diagonal(axis1=-2, axis2=-1), np.ptp(self.box_m, 0) / 6
        return position_m - self.beyond_m(position_m) * variance_m2 / (variance_m2 + s_m**2)

    def can_fix(self, links: np.ndarray) -> bool:
        """Whether measurements on these links can give a fix."""
        anchors = np.unique(self.ends[links])
        is_enough = len(np.unique(links)) >= self.n_needed and len(anchors) > self.n_axes
        return (is_enough or not self.is_tdoa) and can_fix(self.position_m[anchors], self.side)

    @property
    def n_axes(self) -> int:
        """D: 2, or 3 if the height is estimated."""
        return self.position_m.shape[1]

    @cached_property
    def centre_m(self) -> np.ndarray:
        """The anchors' mean position."""
        return self.position_m.mean(axis=0)

    @cached_property
    def span_m(self) -> float:
        """Twice the greatest distance of an anchor from the centre."""
        return 2 * float(np.linalg.norm(self.position_m - self.centre_m, axis=1).max())

    @property
    def n_needed(self) -> int:
        """How many links a fix needs."""
        return self.n_axes + (self.side is None and not self.is_tdoa)

    @cached_property
    def anchor_m(self) -> np.ndarray:
        """The table that `predict_measurement` takes, with a row for each link."""
        table_m = np.column_stack([self.position_m, self.rise_m**2 + self.lift_m2])
        return table_m[self.ends].reshape(len(self.ends), -1)

    @cached_property
    def box_m(self) -> np.ndarray:
        """The lower and upper corner (2, D) of the space in which the tag is sought.

        Far from the anchors a difference no longer depends on the distance, so its estimate could
        run away. The box is that of the anchors, grown on each side by its own size. Ranges need no
        such limit.
        """
        extent_m = np.ptp(self.position_m, axis=0) if self.side is None else self.span_m
        margin_m = np.maximum(extent_m, _LEAST_MARGIN_M) if self.is_tdoa else np.inf
        return np.array([self.position_m.min(0) - margin_m, self.position_m.max(0) + margin_m])

    @cached_property
    def limits(self) -> np.ndarray:
        """The limits of a position (4, D): a point of the anchors' plane, `side`, and `box_m`.

        Rows 0 and 1 are the plane that `uwbkit.geometry.on_side` takes, and row 1 is zero if any
        side will do. Rows 2 and 3 are the box's corners. One array is cheap to pass to a kernel.
        """
        side = np.zeros(self.n_axes) if self.side is None else self.side
        return np.array([self.centre_m, side, *self.box_m])

    def predict(self, position_m: np.ndarray, anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The measurement (n,) expected at each position (n, D), and its gradient (n, D)."""
        position_m, anchor = np.ascontiguousarray(position_m), np.ascontiguousarray(anchor)
        return predict_measurements(position_m, self.anchor_m, anchor)

    def distance_m(self, position_m: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """The range (n,) from each position (n, D) on its link. For TDOA, the difference."""
        return self.predict(position_m, anchor)[0]

    def only(self, anchors: np.ndarray) -> "Site":
        """The site with some of its anchors, in the given order. `pairs` are not renumbered."""
        names = tuple(self.names[a] for a in anchors)
        sd_m = None if self.sd_m is None else self.sd_m[anchors]
        return Site(
            names,
            self.position_m[anchors],
            self.rise_m[anchors],
            self.side,
            sd_m=sd_m,
            pairs=self.pairs,
        )


@dataclass(frozen=True)
class Flatness:
    """How flat a layout is: the unit `normal` along which it spreads least, and its extent there.

    The normal points upwards where it can. The layout `is_thin` if that extent is small beside its
    length, so that a tag and its mirror image have nearly the same ranges.
    """

    normal: np.ndarray
    thickness_m: float
    is_thin: bool

    @property
    def is_level(self) -> bool:
        """Whether the two sides are below and above."""
        return len(self.normal) == 3 and self.normal[2] >= _LEVEL


def read_site(anchors: pd.DataFrame, height_m: float | None) -> Site:
    """Check ``anchor, x_m, y_m`` and perhaps ``z_m``. With heights and no `height_m`, it is 3-D."""
    table = columns_of(anchors, "anchor table", ["anchor", "x_m", "y_m"], ["z_m", *SD_COLUMNS])
    if table["anchor"].isna().any():
        raise ValueError("an anchor has a position but no id: name it or remove its row")
    axes = ["x_m", "y_m", "z_m"][: 2 + ("z_m" in table and table["z_m"].notna().any())]
    table = pd.DataFrame(
        {"anchor": [anchor_id(value) for value in table["anchor"]]}
        | {name: numbers(table[name], "anchor table") for name in table.columns[1:]}
    ).drop_duplicates()
    names, position_m = table["anchor"], table[axes].to_numpy(copy=True)
    if names.duplicated().any():
        twice = list(names[names.duplicated()])
        raise ValueError(f"anchor {quoted(twice)} is listed at two positions: keep one")
    if incomplete := list(names[~(np.abs(position_m) < 1e9).all(axis=1)]):
        raise ValueError(f"anchor {quoted(incomplete)} lacks a usable coordinate: fill it in")
    plan_m = position_m[:, :2]
    if len(names) > 2 and np.abs(plan_m).max() <= 360 and 0 < np.ptp(plan_m, 0).max() < FLAT_M:
        raise ValueError(
            "the anchors' coordinates look like degrees of longitude and latitude: project them "
            "to metres, for example to UTM"
        )
    sd_m = table.reindex(columns=SD_COLUMNS).fillna(0).to_numpy(float)
    if not ((sd_m >= 0) & (sd_m < 1e3)).all():
        raise ValueError("an anchor's sd is negative or over a kilometre: give it in metres")
    rise_m = np.zeros(len(names))
    if anchors.attrs.get(ALL_AT_ZERO) and "z_m" not in axes:
        if height_m:
            raise ValueError(
                "the board reports z = 0 for every anchor, so `height_m` can only be 0: leave it "
                "out, or give the real heights in a file of `anchors`"
            )
    elif height_m is not None:
        if not abs(height_m) < 1e9:
            raise ValueError("the height must be a finite number of metres")
        if "z_m" not in axes:
            raise ValueError("a height needs the anchors' heights too: add z_m, or give no height")
        rise_m, position_m = position_m[:, 2] - height_m, position_m[:, :2]
    return Site(tuple(names), np.ascontiguousarray(position_m), rise_m, sd_m=sd_m)


def flatness(position_m: np.ndarray) -> Flatness:
    """How nearly the positions (A, D) lie in a plane, or in 2-D on a line."""
    centred_m = position_m - position_m.mean(axis=0)
    axes = np.linalg.eigh(centred_m.T @ centred_m)[1]
    extent_m = np.ptp(centred_m @ axes, axis=0)
    normal = axes[:, 0] if axes[-1, 0] >= 0 else -axes[:, 0]
    return Flatness(normal, float(extent_m[0]), bool(extent_m[0] < _THIN_SHARE * extent_m[-1]))


def hint_of(side: Side | None, near_m: Sequence[float] | None) -> Hint:
    """The user's hint at the tag's side: the word `side`, the point `near_m`, or None."""
    if side not in (None, "below", "above"):
        raise ValueError(f"the side must be 'below' or 'above', not {side!r}")
    if near_m is None:
        return side
    point_m = np.asarray(near_m, dtype=float)
    if side or point_m.shape != (2,) or not np.isfinite(point_m).all():
        raise ValueError("`near_m` is the x and y of a point, in metres, and goes without `side`")
    return point_m


def check_layout(site: Site, hint: Hint, in_use: np.ndarray | slice = slice(None)) -> Site:
    """The site with the tag's side set, or an error if the anchors `in_use` cannot fix it."""
    if isinstance(hint, str) and site.n_axes == 2:
        raise ValueError("a side is for 3-D, with anchor heights and no tag height: leave it out")
    if len(site.names) > MAX_ANCHORS:
        raise ValueError(f"over {MAX_ANCHORS} anchors are in use: split the log by area")
    position_m = site.position_m[in_use]
    if len(position_m) < (site.n_axes if isinstance(hint, np.ndarray) else 3):
        names = list(np.array(site.names, dtype=object)[in_use])
        raise ValueError(
            f"too few anchors have usable ranges ({quoted(names)}): a track needs three or more"
        )
    layout, side = flatness(position_m), None
    if isinstance(hint, np.ndarray) and layout.is_thin and not layout.is_level:
        off_m = (hint - position_m.mean(axis=0)[:2]) @ layout.normal[:2]
        if abs(off_m) > max(layout.thickness_m, FLAT_M):
            side = np.sign(off_m) * layout.normal
    # Anchors that stand at many heights let the ranges decide.
    is_flat = layout.is_thin or layout.thickness_m < THIN_M
    if isinstance(hint, str) and layout.is_level and is_flat:
        side = layout.normal if hint == "above" else -layout.normal
    if can_fix(position_m, side):
        return replace(site, side=side)
    if not can_fix(position_m, layout.normal):
        raise ValueError(
            "the anchors lie at a point or in a line, so a whole circle of positions fits: move "
            "one anchor off it" + ", or give `height_m` and `near_m`" * (site.n_axes == 3)
        )
    raise mirror_error(layout)


def can_fix(position_m: np.ndarray, side: np.ndarray | None) -> bool:
    """Whether ranges to these positions (A, D) leave no exact mirror image on the tag's `side`."""
    if side is not None:
        position_m = np.vstack([position_m, position_m[:1] + side])
    return len(position_m) > position_m.shape[1] and flatness(position_m).thickness_m > FLAT_M


def is_level_plane(site: Site) -> bool:
    """Whether, in 3-D, all the anchors are at one height and not in a line."""
    is_level = site.n_axes == 3 and len(site.names) > 2 and np.ptp(site.position_m[:, 2]) <= FLAT_M
    return bool(is_level) and can_fix(site.position_m[:, :2], None)


def mirror_error(layout: Flatness) -> ValueError:
    """What to say when a track and its mirror image fit alike."""
    if layout.is_level:
        return ValueError(
            "the anchors lie in or near one plane, so a tag below it and its mirror image above "
            "fit equally: give the tag's height (`height_m`) or its side (`side` below or above)"
        )
    return ValueError(
        "seen from above, the anchors lie in a line, or nearly, so the tag's mirror image fits as "
        "well as the tag: give `near_m`, a point well off that line on the tag's side"
    )


def online_site(anchors: pd.DataFrame, height_m: float | None, hint: Hint) -> Site:
    """The checked site for a tracker that cannot wait for the ranges to show the tag's side."""
    site = check_layout(read_site(anchors, height_m), hint)
    layout = flatness(site.position_m)
    if site.n_axes == 3 and site.side is None and layout.is_thin and layout.thickness_m < THIN_M:
        raise mirror_error(layout)
    return site
