"""From ranges to an anchor table, by the tracker's own calibration.

`layout` gives a first estimate. The anchors' moves from it then get wide priors, and are fitted
like any other terms of the range model: to the ranges between anchors (links), to a tag's walk, or
to both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from uwbkit.anchors import layout
from uwbkit.anchors.inputs import Inputs, Links, read_inputs
from uwbkit.anchors.layout import Layout, Network, aligned, rigid_motions
from uwbkit.logtrack.inputs.clock import TimeUnit
from uwbkit.logtrack.inputs.screening import Unit
from uwbkit.logtrack.inputs.site import SD_COLUMNS
from uwbkit.logtrack.inputs.tables import quoted
from uwbkit.logtrack.model import measurement
from uwbkit.logtrack.model import range_model as model
from uwbkit.logtrack.model.loss import cauchy_weight, robust_sd
from uwbkit.logtrack.model.mixture_prior import Prior, mixture_posterior
from uwbkit.logtrack.model.range_model import USUAL_LOCAL_BIAS_M, Calibration, uncalibrated
from uwbkit.logtrack.solve.calibration import local_bias_of
from uwbkit.logtrack.solve.fixes import windows
from uwbkit.logtrack.solve.offline import smooth_log
from uwbkit.logtrack.solve.uncertainty import ELEVATION_BIAS_M

_PLACES, _PLACES_AN_ANCHOR = 100, 5  # of a walk, for the start
_PINNED_M = 0.01
_FARTHEST_M = 250.0  # no usual range between UWB boards is longer
_LOOSE_SHARE, _LOOSE_M = 0.1, 0.25  # of the site's size: an anchor less sure than both is not found

_GROSS_M = 0.6  # a residual that neither an antenna delay nor a thin wall explains
_N_STEPS = 12


@dataclass(frozen=True)
class FoundAnchors:
    """What `find_anchors` returns. Print it for a report.

    `anchors` has ``anchor, x_m, y_m, sd_x_m, sd_y_m``, with heights if there are any, and
    `track_log` takes it as it is. The uncertainty is that of the layout's shape. `frame` says how
    its place, turn and mirror image were chosen. `walk` holds the tag's ``x_m, y_m`` in that
    frame, and `misfit_m` is the ranges' usual error.
    """

    anchors: pd.DataFrame
    frame: str
    walk: pd.DataFrame
    offset_m: float
    misfit_m: float
    left_out: list[str]

    def __str__(self) -> str:
        shown = self.anchors.assign(anchor=[quoted([name]) for name in self.anchors["anchor"]])
        left_out = f"\nLeft out, as seldom heard or not listed: {quoted(self.left_out)}"
        return (
            f"{shown.to_string(index=False, float_format='{:z.3f}'.format)}\n\n"
            f"Frame   {self.frame}.\n"
            f"Ranges  common offset {self.offset_m:+z.2f} m, usual misfit {self.misfit_m:.2f} m"
        ) + (left_out if self.left_out else "")


def find_anchors(
    logs: pd.DataFrame | Sequence[pd.DataFrame],
    rough: pd.DataFrame | None = None,
    *,
    height_m: float | None = None,
    unit: Unit = "m",
    time_unit: TimeUnit | None = None,
) -> FoundAnchors:
    """Find the anchors' positions.

    Parameters
    ----------
    logs
        Tags' logs as `track_log` takes them, tables of ``anchor, other_anchor, range_m``, or both.
    rough
        ``anchor`` and any of ``x_m, y_m, z_m``. Positions are guesses, and may be empty. Heights
        are taken as known, unless a walk is given with no `height_m`: then all three coordinates
        are found, and all need a guess.
    height_m, unit, time_unit
        As for `track_log`.

    Raises
    ------
    ValueError
        If the ranges leave the layout free to flex or fold. It says what to measure next.
    """
    logs = [logs] if isinstance(logs, pd.DataFrame) else logs
    given = read_inputs(logs, rough, height_m, unit, time_unit)
    network, names = _network(given), np.array(given.site.names, dtype=object)
    if (usual_m := np.median(network.range_m)) > _FARTHEST_M:
        raise ValueError(f"the ranges are about {usual_m:.0f} m long: give their real `unit`")
    part = csgraph.connected_components(network.graph)[1][: len(names)]
    if (apart := part != np.bincount(part).argmax()).any():
        raise _unfixed(f"no range joins {quoted([*names[apart]])} to the other anchors", given)
    if delay_m := layout.antenna_delay_m(network, given.guess_m):
        given = given.minus(delay_m)
        network = _network(given)
    layouts, usual_m = layout.best_layouts(network, given.guess_m), np.median(network.range_m)
    start_m, *rivals_m = (each.position_m[: len(names)] for each in layouts)
    most_m = max(_LOOSE_M, _LOOSE_SHARE * min(usual_m, np.ptp(start_m, 0).max()))
    _check_agreement(network, layouts[0])
    # The boards' small terms (fade, heights, each anchor's offset) mimic moves, and fitting them
    # adds more error than it removes. So the plain fit, without them, is used unless they halve the
    # local bias. They still widen the sd, in proportion to the local bias, which has the same
    # causes.
    plain = _fit(given, start_m, network.tolerance_m, is_plain=True)
    whole = _fit(given, plain[0].site.position_m, network.tolerance_m, is_plain=False)
    full, is_faulty = whole[0], plain[0].local_bias_m > 2 * whole[0].local_bias_m
    fitted, walk_m, error_m = whole if is_faulty else plain
    found_m = fitted.site.position_m
    position_m, frame = layout.framed(found_m, given.guess_m, given.site.names)
    apart_m = aligned(full.site.position_m, position_m) - position_m
    plain_m2, full_m2 = _shape_m2(fitted, position_m), _shape_m2(full, position_m) + apart_m**2
    share = min(fitted.local_bias_m / USUAL_LOCAL_BIAS_M, 1) ** 2
    sd_m = np.sqrt(plain_m2 + share * np.maximum(full_m2 - plain_m2, 0))
    if not plain_m2.max() < most_m**2:
        loose = quoted([*names[~(plain_m2.max(axis=1) < plain_m2.max() / 4)]])
        raise _unfixed(f"the layout can flex: the ranges hardly hold {loose}", given)
    if not len(given.links.ends) and _is_off_to_one_side(walk_m, found_m):
        raise _unfixed("the walk stays far to one side, so the layout's width is unknown", given)
    for rival_m in rivals_m:
        if (moved := _moved(start_m, rival_m) > 2 * most_m).any():
            where = f"another place for {quoted([*names[moved]])} fits as well"
            raise _unfixed(f"the layout can fold: {where}", given)
    if given.z_m is None and given.pieces:
        _check_level(network, layouts[0], given.guess_m, most_m)
    layout.check_guesses(position_m, given.guess_m, given.site.names)
    d = position_m.shape[1]
    table = pd.DataFrame(position_m, columns=["x_m", "y_m", "z_m"][:d])
    if d == 2 and given.z_m is not None:
        table["z_m"] = given.z_m
    # An anchor's antenna can hide an error in its height, just as the tag's can.
    sd_m[:, 2:] = np.hypot(sd_m[:, 2:], ELEVATION_BIAS_M)
    table[SD_COLUMNS[:d]] = sd_m
    table.insert(0, "anchor", given.site.names)
    walk_m = aligned(np.vstack([found_m, walk_m]), np.vstack([position_m, np.nan * walk_m]))
    walk = pd.DataFrame(walk_m[len(table) :, :2], columns=["x_m", "y_m"])
    offset_m = float(np.median(fitted.offset_m)) + delay_m
    return FoundAnchors(table, frame, walk, offset_m, robust_sd(error_m), given.left_out)


def _check_agreement(network: Network, best: Layout) -> None:
    """Refuse links and a walk that no one layout fits. The fit would follow one and be sure."""
    is_link = network.ends[:, 1] < network.n_anchors
    is_off = np.abs(best.error_m) > np.maximum(_GROSS_M, _LOOSE_SHARE * network.range_m)
    if 0 < is_link.mean() < 1 and max(is_off[is_link].mean(), is_off[~is_link].mean()) > 1 / 3:
        raise ValueError(
            "the walk and the ranges between anchors disagree: check that those ranges are in "
            "metres and not feet, that no ids are swapped, and that the antenna delay is set"
        )


def _check_level(network: Network, best: Layout, guess_m: np.ndarray, most_m: float) -> None:
    """Refuse a walk with no heights, if anchors high above the tag would give another layout.

    They can be nearly as high above it as its shortest range is long.
    """
    n, is_walk = network.n_anchors, network.ends[:, 1] >= network.n_anchors
    rise_m = 0.9 * np.quantile(network.range_m[is_walk], 0.01)
    high = layout.best_layouts(network._replace(rise_m=is_walk * rise_m), guess_m)[0]
    moved_m = _moved(best.position_m[:n], high.position_m[:n]).max()
    if layout.fits_alike(high, best) and moved_m > 2 * most_m:
        raise ValueError(
            f"the anchors may be up to {rise_m:.1f} m above the tag, which would change the "
            "layout: give their heights as z_m in `anchors`, and the tag's as `height_m`"
        )


def _network(given: Inputs) -> Network:
    """The links, and a sample of the distinct places at which the tags heard enough anchors."""
    n, rise_m, places = len(given.site.names), given.site.rise_m, {}
    for piece in given.pieces:
        bounds = windows(piece.ranges)
        for first, end in bounds[:: -(-len(bounds) // (10 * _PLACES))]:
            part = piece.ranges.select(slice(first, end))
            heard = {a: np.median(part.range_m[part.anchor == a]) for a in np.unique(part.anchor)}
            # A tag at rest is one place, however long it stays.
            places[tuple((a, 20 * m // given.site.span_m) for a, m in heard.items())] = heard
    chosen = list(places.values())[:: len(places) // max(_PLACES, _PLACES_AN_ANCHOR * n) + 1]
    rows = [(a, n + k, m, rise_m[a]) for k, heard in enumerate(chosen) for a, m in heard.items()]
    rows += [(a, b, m, rise_m[a] - rise_m[b]) for (a, b), m in zip(*given.links, strict=True)]
    if not rows:
        raise ValueError("there is no usable range: check the files")
    table = np.array(rows)
    return Network(n, table[:, :2].astype(int), table[:, 2], table[:, 3])


def _fit(
    given: Inputs, start_m: np.ndarray, tolerance_m: float, *, is_plain: bool
) -> tuple[Calibration, np.ndarray, np.ndarray]:
    """Fit links and walks from a layout. Returns the calibration, the walk and all residuals.

    If it `is_plain`, the boards' small terms are held at zero.
    """
    sd_m = np.zeros((len(start_m), 3))
    sd_m[:, : start_m.shape[1]] = np.ptp(start_m, axis=0).max()
    site = replace(given.site, position_m=np.ascontiguousarray(start_m), sd_m=sd_m)
    n_tags = max((piece.ranges.tag + 1 for piece in given.pieces), default=0)
    has_links = bool(len(given.links.ends))
    blank = uncalibrated(site, n_tags + has_links)
    fitted = blank = replace(blank, prior=_plain(blank.prior, has_links)) if is_plain else blank
    walks_m, errors_m = [start_m[:0]], []
    if has_links:
        fitted, error_m = fit_links(given.links, blank, tolerance_m)
        errors_m.append(error_m)
    if given.pieces:
        pieces = [replace(piece, ranges=replace(piece.ranges, site=site)) for piece in given.pieces]
        # A tight prior holds the layout's position and rotation. In the linearised links, a free
        # rotation would let the layout grow at no cost.
        pin = np.zeros((len(blank.mean) + 1, 3 * start_m.shape[1] - 3))
        pin[measurement.moves_of(*start_m.shape)] = rigid_motions(start_m) / _PINNED_M
        blank = replace(blank, extra_normal=fitted.extra_normal + pin @ pin.T)
        solutions, fitted = smooth_log(pieces, blank, [], {})
        walks_m += [solution.position_m for solution in solutions]
        errors_m += [solution.residual_m for solution in solutions]
    return fitted, np.vstack(walks_m), np.concatenate(errors_m)


def _plain(usual: Prior, has_links: bool) -> Prior:
    """The prior with only the moves, the log's and tags' offsets, and a scale if links show it."""
    is_kept = np.repeat(usual.kind >= model.MOVE, np.diff(usual.first))[:, None]
    is_kept[measurement.OFFSET], is_kept[measurement.SCALE] = True, has_links
    return usual._replace(mean=usual.mean * is_kept, sd=np.where(is_kept, usual.sd, 1e-4))


def _shape_m2(fitted: Calibration, position_m: np.ndarray) -> np.ndarray:
    """Each anchor's variances (A, D) along the axes of `position_m`, without the rigid motions."""
    found_m, (n, d) = fitted.site.position_m, position_m.shape
    moves, rigid = measurement.moves_of(n, d), rigid_motions(found_m)
    shape = np.eye(n * d) - rigid @ rigid.T
    turn = np.linalg.lstsq(*(each - each.mean(axis=0) for each in (found_m, position_m)))[0]
    covariance_m2 = shape @ fitted.covariance[np.ix_(moves, moves)] @ shape
    blocks_m2 = covariance_m2.reshape(n, d, n, d)[range(n), :, range(n)]
    return np.abs(np.einsum("ij,aik,kj->aj", turn, blocks_m2, turn))


def _is_off_to_one_side(walk_m: np.ndarray, anchor_m: np.ndarray) -> bool:
    """Whether the walk stays far away, and on one side of the anchors.

    From there, a wider layout with a narrower walk fits as well, and bias would decide the width.
    """
    away_m = walk_m - anchor_m.mean(axis=0)
    distance_m = np.linalg.norm(away_m, axis=1)
    bearing = (away_m / distance_m[:, None]).mean(axis=0)
    return bool(np.median(distance_m) > np.ptp(anchor_m, 0).max() and bearing @ bearing > 0.4)


def _moved(first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
    """How far each anchor's distances differ between two layouts, for those that differ most."""
    first, second = (np.linalg.norm(m[:, None] - m, axis=2) for m in (first_m, second_m))
    change_m = np.abs(first - second)
    total_m = change_m.sum(axis=1)
    return change_m.max(axis=1) * (total_m > 0.75 * total_m.max())


def _unfixed(cause: str, given: Inputs) -> ValueError:
    """The refusal of a layout that the ranges do not determine, with advice on what to measure."""
    advice = "walk the tag round the whole area, in loops, and past every anchor"
    if given.is_unlisted:
        advice += ". If a column is no anchor's, list those that are in `anchors`"
    if not given.pieces:
        advice = "measure from each of these to more anchors, three at least and not in a line"
    return ValueError(f"{cause}: {advice}")


def fit_links(links: Links, now: Calibration, scatter_m: float) -> tuple[Calibration, np.ndarray]:
    """Fit the terms to the links alone, by robust Gauss-Newton. Returns that and the residuals.

    The calibration keeps the links' normal equations as `extra_normal`, so that a later fit to a
    walk includes them. `scatter_m` is a generous first value for the residuals' sd.
    """
    # Links that come with a walk may have been measured by tape. So they do not share the radios'
    # common offset, but get their own, in the place of one more tag's.
    offset_term = len(now.mean) - 1 if now.n_tags > 1 else measurement.OFFSET
    for _ in range(_N_STEPS):
        design, error_m = _linearised(links, now, offset_term)
        precision = cauchy_weight(2 * layout.asymmetric(error_m / scatter_m)) / scatter_m**2
        rows = np.c_[design, error_m + design @ now.mean]
        normal = rows.T @ (precision[:, None] * rows)
        posterior = mixture_posterior(normal[:-1, :-1], normal[:-1, -1], now.prior, 100)
        now = replace(
            now, mean=posterior.mean, covariance=posterior.covariance, extra_normal=normal
        )
        redundancy = np.maximum(
            1 - precision * ((design @ now.covariance) * design).sum(axis=1), 0.02
        )
        error_m = _linearised(links, now, offset_term)[1]
        scatter_m = max(
            local_bias_of(error_m / np.sqrt(redundancy), redundancy, 0 * redundancy), scatter_m / 2
        )
    return replace(now, local_bias_m=scatter_m), error_m


def _linearised(links: Links, now: Calibration, offset_term: int) -> tuple[np.ndarray, np.ndarray]:
    """The links' Jacobian (L, terms) and their residuals (L,)."""
    site, (first, second) = now.site, links.ends.T
    rise_m = site.rise_m[second] - site.rise_m[first]
    distance_m, gradient = layout.predict_between(site.position_m, links.ends, rise_m)
    design, row = np.zeros((len(first), len(now.mean))), np.arange(len(first))
    design[:, offset_term] = 1
    own = measurement.own_terms(links.ends.T)[..., 0]
    design[row, own] = 1
    error_m = links.range_m - distance_m - design @ now.mean
    for axis, slope in enumerate(gradient.T):
        design[row, own + 1 + axis] = -slope, slope
    return design, error_m
