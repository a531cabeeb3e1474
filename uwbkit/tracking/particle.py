"""A particle filter on raw ranges, with a learned error distribution as its likelihood.

It needs no first position and no process noise. When the ranges keep surprising it, it says that
it is lost and starts a second cloud from scratch, which takes over only if it predicts better.
Where the anchors lie near one line or plane, the cloud's mirror image is such a rival too.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning.layout import coordinates, in_anchor_order
from uwbkit.progress import waiting
from uwbkit.tracking.cloud import Cloud, Mirror, mirror_of

N_PARTICLES = 2000
MIN_PARTICLES = 100
_SEARCH_MARGIN = 1.25  # ranges can read short, so a new cloud reaches a little beyond them
_MAX_PLACES = 256  # of anchors, to judge their layout by: a moving one would add them for ever

# Surprise is the shortfall, in nats a range, from the survey's mean log likelihood.
_SURPRISE_ALLOWED = 0.5  # what a cloud of the right width falls short by, with room to spare
_SURPRISE_CAP = 5.0  # so that no single outlier raises the alarm
_ALARM = 20.0  # summed surprise that means "lost"
_DECISIVE_LEAD = 15.0  # log evidence that settles the contest between two clouds
_CONTEST_RANGES = 150  # after this many, a challenger that has not won makes room for another


class ParticleFix(NamedTuple):
    """The filter's belief after one update."""

    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray  # of the position
    lost: bool  # the recent ranges do not fit, or a mirror image fits them as well
    restarted: bool  # a new cloud took over at this update


@dataclass(frozen=True)
class ParticleTrack:
    """The fields of `ParticleFix`, with one row for each distinct time, ascending."""

    time_s: np.ndarray
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    lost: np.ndarray
    restarted: np.ndarray


class ParticleFilter:
    """The causal filter: give `update` the ranges of each instant in turn.

    It tracks as many coordinates as the anchors have, or x and y alone if `height_m` is given.
    With `recover=False` it still reports a loss but does not act on it.

    Anchors in or near one line or plane leave a mirror image. `side_m`, any point on the tag's
    side of them, settles it. Without one, such fixes are `lost` and their covariance holds both.
    """

    def __init__(
        self,
        law: ErrorLaw,
        rng: np.random.Generator,
        *,
        height_m: float | None = None,
        side_m: ArrayLike | None = None,
        n_particles: int = N_PARTICLES,
        recover: bool = True,
    ) -> None:
        if n_particles < MIN_PARTICLES:
            raise ValueError(f"n_particles must be {MIN_PARTICLES} or more; got {n_particles}")
        if height_m is not None and not np.isfinite(height_m):
            raise ValueError("height_m must be a finite number, or None")
        self._law, self._rng, self._height_m = law, rng, height_m
        self._side_m = None if side_m is None else np.asarray(side_m, dtype=float)
        self._places: set[tuple[float, ...]] = set()
        self._mirror: Mirror | None = None
        self._n_particles, self._recover = n_particles, recover
        self._time_s = -np.inf
        self._n_coordinates: int | None = None
        self._cloud: Cloud | None = None
        self._challenger: Cloud | None = None
        self._surprise = 0.0
        self._lead = 0.0
        self._contest_ranges = 0

    def update(self, time_s: float, anchor_m: ArrayLike, range_m: ArrayLike) -> ParticleFix:
        """Take one range and its anchor's position, or ranges (k,) and positions (k, 2 or 3)."""
        anchors = np.atleast_2d(np.asarray(coordinates(anchor_m), dtype=float))
        ranges = np.array(in_anchor_order(range_m, anchor_m, "range_m"), dtype=float, ndmin=1)
        _check_ranges(anchors, ranges, self._height_m, self._side_m)
        if not (np.isfinite(time_s) and time_s >= self._time_s):
            raise ValueError(f"times must be finite and in order; {time_s} follows {self._time_s}")
        if self._n_coordinates not in (None, anchors.shape[1]):
            raise ValueError("every anchor must have the same number of coordinates")
        step_s, self._time_s, self._n_coordinates = time_s - self._time_s, time_s, anchors.shape[1]
        rise_m = np.zeros(ranges.size)
        if self._height_m is not None:
            rise_m, anchors = self._height_m - anchors[:, 2], anchors[:, :2]
        self._note_layout(anchors)

        def log_likelihood(position_m: np.ndarray) -> np.ndarray:
            squared = rise_m[:, None] ** 2
            for tag_m, anchors_m in zip(position_m, anchors.T, strict=True):
                squared = squared + (tag_m - anchors_m[:, None]) ** 2
            return self._law.log_likelihood(ranges[:, None], np.sqrt(squared)).sum(axis=0)

        if self._cloud is None:
            self._cloud = self._new_cloud(anchors, ranges)
            self._cloud.weigh(log_likelihood)
            return self._fix(self._cloud, restarted=False)

        self._cloud.advance(step_s)
        agreement = self._cloud.weigh(log_likelihood)
        self._note_surprise(agreement.mean_log_likelihood, ranges)
        restarted = False
        if self._challenger is not None:
            self._challenger.advance(step_s)
            self._lead += (
                self._challenger.weigh(log_likelihood).log_evidence - agreement.log_evidence
            )
            self._contest_ranges += ranges.size
            if self._lead > _DECISIVE_LEAD:
                self._cloud, self._surprise, restarted = self._challenger, 0.0, True
            if abs(self._lead) > _DECISIVE_LEAD or self._contest_ranges > _CONTEST_RANGES:
                self._challenger = None
        elif self._recover and self._surprise > _ALARM:
            self._challenger = self._new_cloud(anchors, ranges)
            self._challenger.weigh(log_likelihood)
            self._lead, self._contest_ranges = 0.0, 0
        elif self._mirror and not self._mirror.is_flat and self._side_m is None:
            # A cloud picks its side by chance, and an image fits too well to raise the alarm.
            self._challenger = self._cloud.mirrored(self._mirror)
            self._lead, self._contest_ranges = 0.0, 0
        return self._fix(self._cloud, restarted)

    def _note_layout(self, anchors: np.ndarray) -> None:
        """Keep the mirror of the anchors heard so far, until they leave none."""
        if (self._places and not self._mirror) or len(self._places) >= _MAX_PLACES:
            return
        if new := set(map(tuple, anchors.tolist())) - self._places:
            self._places |= new
            self._mirror = mirror_of(np.array(sorted(self._places)), self._law)

    def _new_cloud(self, anchors: np.ndarray, ranges: np.ndarray) -> Cloud:
        centre_m = anchors.mean(axis=0)
        reach_m = np.abs(ranges) + np.linalg.norm(anchors - centre_m, axis=1)
        reach_m += np.abs(self._law.mean_error_m(ranges)) + self._law.sd_error_m(ranges)
        half_width_m = _SEARCH_MARGIN * float(np.median(reach_m))
        return Cloud(centre_m, half_width_m, self._n_particles, self._rng)

    def _note_surprise(self, mean_log_likelihood: float, ranges: np.ndarray) -> None:
        """Page's cumulative sum, capped so that the alarm ends soon after its cause."""
        typical = self._law.typical_log_likelihood(self._law.unbiased_range_m(ranges)).sum()
        shortfall = min(typical - mean_log_likelihood, _SURPRISE_CAP * ranges.size)
        total = self._surprise + shortfall - _SURPRISE_ALLOWED * ranges.size
        self._surprise = min(max(total, 0.0), 1.5 * _ALARM)

    def _fix(self, cloud: Cloud, restarted: bool) -> ParticleFix:
        mirror, side_m = self._mirror, self._side_m
        if mirror and mirror.is_unique and side_m is not None and mirror.height_m(side_m):
            self._cloud = cloud = cloud.mirrored(mirror, side_m)
            mirror = None
        mean, covariance = cloud.moments()
        n_axes = mean.size // 2
        covariance_m2, lost = covariance[:n_axes, :n_axes], bool(self._surprise > _ALARM)
        if mirror and mirror.is_flat:  # the image is as likely, and twice that height away
            gap_m = 2 * mirror.height_m(mean[:n_axes]) * mirror.normal
            covariance_m2, lost = covariance_m2 + np.outer(gap_m, gap_m) / 2, True
        return ParticleFix(mean[:n_axes], mean[n_axes:], covariance_m2, lost, restarted)


def track_particles(
    time_s: ArrayLike,
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    law: ErrorLaw,
    rng: np.random.Generator,
    *,
    height_m: float | None = None,
    side_m: ArrayLike | None = None,
    n_particles: int = N_PARTICLES,
    recover: bool = True,
) -> ParticleTrack:
    """Run a `ParticleFilter` over a log with one row a range, in any order.

    `time_s` and `range_m` have shape (n,). `anchor_m`, of shape (n, 2 or 3), is the position of
    each range's anchor. Anchors that leave a mirror image are refused, unless `side_m` is given.
    """
    anchor_m = coordinates(anchor_m)
    times, anchors, ranges = (np.asarray(a, dtype=float) for a in (time_s, anchor_m, range_m))
    tracker = ParticleFilter(
        law, rng, height_m=height_m, side_m=side_m, n_particles=n_particles, recover=recover
    )
    _check_ranges(anchors, ranges, height_m, tracker._side_m)
    if times.shape != ranges.shape or not np.isfinite(times).all():
        raise ValueError("give one finite time for each range")
    n_axes = anchors.shape[1] if height_m is None else 2
    tracker._note_layout(np.unique(anchors[:, :n_axes], axis=0))
    _refuse_mirror(tracker._mirror, tracker._side_m)
    order = np.argsort(times, kind="stable")
    distinct_s, starts = np.unique(times[order], return_index=True)
    groups = zip(distinct_s, pairwise([*starts, times.size]), strict=True)
    rows = ((at_s, order[start:stop]) for at_s, (start, stop) in groups)
    fixes = (tracker.update(at_s, anchors[now], ranges[now]) for at_s, now in rows)
    with waiting(f"particle filter on {times.size:,} ranges"):
        table = np.fromiter(fixes, f"({n_axes},)f8, ({n_axes},)f8, ({n_axes},{n_axes})f8, ?, ?")
    return ParticleTrack(distinct_s, *(table[name].copy() for name in table.dtype.names or ()))


def _refuse_mirror(mirror: Mirror | None, side_m: np.ndarray | None) -> None:
    if mirror is None or not mirror.is_flat:
        return
    if not mirror.is_unique:
        raise ValueError(
            "the anchors lie at one point or along one line, so a whole circle of positions fits: "
            "add an anchor off that line"
        )
    if side_m is None or not mirror.height_m(side_m):
        shape, remedy = ("plane", "its height_m, or ") if mirror.normal.size == 3 else ("line", "")
        raise ValueError(
            f"the anchors lie in or near one {shape}, so the tag's mirror image fits as well as "
            f"the tag: give {remedy}a point on its side as side_m"
        )


def _check_ranges(
    anchors: np.ndarray, ranges: np.ndarray, height_m: float | None, side_m: np.ndarray | None
) -> None:
    if ranges.ndim != 1 or ranges.size == 0:
        raise ValueError("give at least one range, in a flat array")
    if anchors.ndim != 2 or len(anchors) != ranges.size or anchors.shape[1] not in (2, 3):
        raise ValueError("give the anchor's position for each range, as (n_ranges, 2 or 3)")
    if height_m is not None and anchors.shape[1] != 3:
        raise ValueError("a known height needs the anchors' heights too")
    if not (np.isfinite(ranges).all() and np.isfinite(anchors).all()):
        raise ValueError("ranges and anchor positions must be finite: drop the rows with NaN")
    n_axes = anchors.shape[1] if height_m is None else 2
    if side_m is not None and not (side_m.shape == (n_axes,) and np.isfinite(side_m).all()):
        raise ValueError(f"side_m must be a point of {n_axes} finite coordinates")
