"""A checked log as arrays, and the scales of length and time that thresholds are derived from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.compiling import compiled
from uwbkit.io.schema import NO_PROBABILITY
from uwbkit.logtrack.inputs.odometry import Odometry
from uwbkit.logtrack.inputs.site import Site
from uwbkit.logtrack.model.loss import robust_sd

NOISE_FLOOR_M = 0.002  # no UWB radio does better, and exact ranges must not divide by zero
LONGEST_RANGE_M = 1e7  # anything longer is an error code, even in millimetres
_ROUNDS_IN_A_GAP = 10  # silence for this many rounds of the anchors is a gap
# A tag whose ranges vary by less than this counts as still.
_LEAST_TRAVEL_M = 0.3
# A log is sparse if a range usually changes by this fraction of its length in one round.
_SPARSE_CHANGE = 0.05


@dataclass(frozen=True)
class Ranges:
    """Usable ranges in order of time. `anchor` indexes the site's links. All are (n,).

    If the site `is_tdoa`, `range_m` holds differences, and a pair of anchors stands for an anchor.

    They come from one tag, on a clock that runs on. `tag` numbers that tag among the log's.
    `nlos` is the probability that each is blocked, or zero, and `delay_m` what calibration has
    taken out of a blocked one. With `odometry`, the smoother uses it as its motion model.
    """

    time_s: np.ndarray
    anchor: np.ndarray
    range_m: np.ndarray
    site: Site
    tag: int = 0
    nlos: np.ndarray = field(default_factory=lambda: np.zeros(1))
    delay_m: float = 0.0
    odometry: Odometry | None = None

    def __post_init__(self) -> None:
        if len(self.nlos) != len(self):
            object.__setattr__(self, "nlos", np.zeros(len(self)))

    def __len__(self) -> int:
        return len(self.time_s)

    def select(self, rows: np.ndarray | slice) -> Self:
        """Some of the ranges."""
        names = "time_s", "anchor", "range_m", "nlos"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def thinned(self, n_rounds: int, every_s: float) -> Self:
        """Runs of this many rounds, about `every_s` apart, or all the ranges if they are fewer."""
        run = np.arange(len(self)) // (n_rounds * self.round_length)
        return self.select(run % max(int(every_s / n_rounds / self.round_s), 1) == 0)

    def minus(self, bias_m: np.ndarray | float) -> Self:
        """The ranges with a bias subtracted."""
        range_m = self.range_m - bias_m
        return replace(self, range_m=range_m if self.site.is_tdoa else np.abs(range_m))

    def residual_m(self, position_m: np.ndarray) -> np.ndarray:
        """Each range (n,) less the distance to its anchor from the tag's position (n, D)."""
        return self.range_m - self.site.distance_m(position_m, self.anchor)

    @cached_property
    def nlos_m2(self) -> np.ndarray:
        """What each range's chance of being blocked adds to its variance."""
        return nlos_m2(self.nlos, self.delay_m)

    @cached_property
    def wheel_steps(self) -> np.ndarray | None:
        """What the odometry says of the step that leads to each range."""
        return self.odometry.steps(self.time_s, self.time_s[0]) if self.odometry else None

    @cached_property
    def by_anchor(self) -> list[np.ndarray]:
        """The rows of each anchor, in order of time."""
        counts = np.bincount(self.anchor, minlength=len(self.site.ends))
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
    def changes_m(self) -> np.ndarray:
        """The size of each range's change from its anchor's last (n,): noise and movement."""
        changes_m = np.zeros(len(self))
        for rows in self.by_anchor:
            changes_m[rows[1:]] = np.abs(np.diff(self.range_m[rows]))
        return changes_m

    @cached_property
    def change_m(self) -> float:
        """The median change of a range from one round to the next."""
        later = np.concatenate([rows[1:] for rows in self.by_anchor])
        return float(np.median(self.changes_m[later])) if later.size else 0.0

    @cached_property
    def jitter_m(self) -> float:
        """The noise sd, from second differences (variance 6 sd^2). Sharp turns inflate it."""
        bends_m = np.concatenate([np.diff(self.range_m[rows], 2) for rows in self.by_anchor])
        return robust_sd(bends_m) / np.sqrt(6) if bends_m.size else 0.0

    @cached_property
    def typical_m(self) -> float:
        """The median range. Differences do not show it, so it is taken to be half the layout."""
        return self.site.span_m / 2 if self.site.is_tdoa else float(np.median(self.range_m))

    @property
    def is_sparse(self) -> bool:
        """Whether the tag moves so far in a round that several rounds cannot share a position."""
        return self.change_m > _SPARSE_CHANGE * self.typical_m

    @property
    def is_afar(self) -> bool:
        """Whether the tag is mostly far outside the layout, so that all ranges change together."""
        return self.typical_m > self.site.span_m

    @cached_property
    def has_moved(self) -> bool:
        """Whether the tag has moved far enough for a faulty set-up to show in the residuals."""
        heard_m = [self.range_m[rows] for rows in self.by_anchor if len(rows)]
        travel_m = np.median([np.ptp(np.quantile(each, [0.2, 0.8])) for each in heard_m])
        return bool(travel_m > max(_LEAST_TRAVEL_M, 3 * self.change_m))

    @property
    def reach_m(self) -> float:
        """The sd of the tag's position before any range is used: an uninformative prior."""
        return self.typical_m + self.site.span_m

    @cached_property
    def after_gap(self) -> np.ndarray:
        """The rows that end a silence."""
        return np.flatnonzero(np.diff(self.time_s) > _ROUNDS_IN_A_GAP * self.round_s) + 1


def probabilities(values: ArrayLike) -> np.ndarray:
    """Checked probabilities of a blocked link. A missing one counts as zero."""
    nlos = np.array(values, dtype=float)
    if ((nlos < 0) | (nlos > 1)).any():
        raise ValueError(NO_PROBABILITY)
    return np.nan_to_num(nlos)


@compiled
def nlos_m2(nlos: Any, delay_m: float) -> Any:
    """The variance left once ``delay * p`` is subtracted: delay^2 * (p (1 - p) + 0.4 p).

    The first part is there because the link may be clear, and the second because obstacles differ.
    """
    return delay_m**2 * nlos * (1.4 - nlos)
