"""A checked log as arrays, and the scales of length and time that everything else is set by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

NOISE_FLOOR_M = 0.002  # no UWB radio does better, and exact ranges must not divide by zero
LONGEST_RANGE_M = 1e7  # anything longer is an error code, even in millimetres
_MAD_TO_SD = 1.4826
_ROUNDS_IN_A_GAP = 10  # silence for this many rounds of the anchors is a gap
_SPARSE_CHANGE = 0.05  # of the usual range, in one round


@dataclass(frozen=True)
class Site:
    """The anchors, in the D coordinates (2 or 3) that are to be estimated.

    `position_m` is (A, D). `rise_m` (A,) is each anchor's height above a tag of known height, and
    zero otherwise. If `side` (D,) is set, it is the unit normal of the anchors' plane that points
    to the tag's side of it.
    """

    names: tuple[str, ...]
    position_m: np.ndarray
    rise_m: np.ndarray
    side: np.ndarray | None = None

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
        """How many anchors a fix needs."""
        return self.n_axes + (self.side is None)

    def on_side(self, position_m: np.ndarray) -> np.ndarray:
        """Positions (n, D), with those on the wrong side of the anchors mirrored."""
        if self.side is None:
            return position_m
        depth_m = np.minimum((position_m - self.centre_m) @ self.side, 0)
        return position_m - 2 * depth_m[:, None] * self.side

    def sight(self, position_m: np.ndarray, anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distance (n,) from each position to its anchor, and its gradient (n, D)."""
        away_m = position_m - self.position_m.take(anchor, axis=0)
        squared_m2 = np.einsum("nd,nd->n", away_m, away_m) + self.rise_m[anchor] ** 2
        distance_m = np.sqrt(squared_m2 + 1e-18)
        return distance_m, away_m / distance_m[:, None]


@dataclass(frozen=True)
class Ranges:
    """Usable ranges in order of time. `anchor` indexes the site's anchors. All are (n,)."""

    time_s: np.ndarray
    anchor: np.ndarray
    range_m: np.ndarray
    site: Site

    def __len__(self) -> int:
        return len(self.time_s)

    def select(self, rows: np.ndarray | slice) -> Self:
        """Some of the ranges."""
        return replace(
            self, time_s=self.time_s[rows], anchor=self.anchor[rows], range_m=self.range_m[rows]
        )

    @cached_property
    def by_anchor(self) -> list[np.ndarray]:
        """The rows of each anchor, in order of time."""
        counts = np.bincount(self.anchor, minlength=len(self.site.names))
        return np.split(np.argsort(self.anchor, kind="stable"), np.cumsum(counts)[:-1])

    @cached_property
    def round_length(self) -> int:
        """How many ranges pass before an anchor is heard again, not counting direct repeats."""
        steps = np.concatenate([np.diff(rows) for rows in self.by_anchor])
        turns = steps[steps > 1]
        return max(int(np.median(turns)) if turns.size else len(self), self.site.n_needed)

    @cached_property
    def round_s(self) -> float:
        """How long a round of the anchors usually takes. One second if there is but one round."""
        lapse_s = self.time_s[self.round_length :] - self.time_s[: -self.round_length]
        return float(np.median(lapse_s[lapse_s > 0])) if lapse_s.any() else 1.0

    @cached_property
    def change_m(self) -> float:
        """The usual change from one range to the same anchor's next: noise and movement."""
        steps_m = np.concatenate([np.diff(self.range_m[rows]) for rows in self.by_anchor])
        return float(np.median(np.abs(steps_m))) if steps_m.size else 0.0

    @cached_property
    def typical_m(self) -> float:
        """The median range."""
        return float(np.median(self.range_m))

    @property
    def is_sparse(self) -> bool:
        """Whether the tag moves so far in a round that several rounds cannot share a position."""
        return self.change_m > _SPARSE_CHANGE * self.typical_m

    @property
    def reach_m(self) -> float:
        """How far off the tag can be if nothing is known of it."""
        return self.typical_m + self.site.span_m

    @cached_property
    def after_gap(self) -> np.ndarray:
        """The rows that end a silence."""
        return np.flatnonzero(np.diff(self.time_s) > _ROUNDS_IN_A_GAP * self.round_s) + 1


def robust_sd(values: np.ndarray) -> float:
    """The standard deviation of zero-mean values, as their median size gives it."""
    return _MAD_TO_SD * float(np.median(np.abs(values)))
