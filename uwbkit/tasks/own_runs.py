"""A user's run, in the one form that every tracker gets: a long log in seconds and metres."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uwbkit.io import logs
from uwbkit.io.schema import ANCHOR, AXES, NLOS, ODOMETRY, RANGE, TIME, roles_of
from uwbkit.logtrack.inputs.clock import Clock, as_stamps, stretches
from uwbkit.logtrack.inputs.site import read_site
from uwbkit.logtrack.inputs.tables import columns_of, long_form, numbers
from uwbkit.metrics import TrueTrack, distance_m
from uwbkit.recordings import Run
from uwbkit.tasks.sources import Data, Source
from uwbkit.tasks.tracks import N_STRETCHES, scored_times_s

_FILES = ("log.csv", "anchors.csv", "truth.csv")
_LEVEL_SD_M = 0.1  # a tag whose true height varies less is tracked at its median height
_SLOWEST_ROUND_S = 5.0  # a log that seems slower counts its time in a smaller unit
_MOST_SCATTER_M = 1.0  # even through walls, most range errors lie closer together than this


def own_run(source: Source, data: Data) -> Run:
    """The checked run in a source's folder, or the `Run` that it is."""
    run = source.given if isinstance(source.given, Run) else _read_folder(source, data)
    try:
        run = _tidy(run if data.height_m is None else replace(run, height_m=data.height_m))
        time_s, truth = scored_times_s(run), _true_track(run, AXES[:2])
    except ValueError as error:
        raise source.refusal(str(error)) from None
    if (n_covered := truth.covers(time_s).sum()) < N_STRETCHES:
        start_s, end_s = run.log[TIME].iloc[[0, -1]]
        first_s, last_s = truth.time_s[[0, -1]] - start_s
        raise source.refusal(
            f"the truth does not overlap the log at {N_STRETCHES} of its times. Counted from the "
            f"log's start, the log ends at {end_s - start_s:.6g} s, and the truth runs from "
            f"{first_s:.6g} to {last_s:.6g} s. Put both on one clock, in one unit"
        )
    has_heights = run.height_m is not None or run.truth.filter(["z_m"]).notna().any(axis=None)
    in_2d = replace(run, anchors=run.anchors[[ANCHOR, *AXES[:2]]])
    source.check_units(survey := survey_of(run if has_heights else in_2d))
    error_m = survey[RANGE] - survey["true_range_m"]
    if (scatter_m := (error_m - error_m.median()).abs().median()) > _MOST_SCATTER_M:
        source.note(
            f"the ranges disagree with the truth by typically {scatter_m:.1f} m, so the scores may "
            "be wrong. Check that the truth has the log's clock and the anchors' axes"
        )
    if n_covered < 0.99 * len(time_s):
        source.note(f"the truth covers {n_covered / len(time_s):.0%} of the log's times")
    if "z_m" in run.anchors:
        height = "not given" if run.height_m is None else f"given as {run.height_m:g} m"
        source.note(f"the tag's height was {height}")
    return run


def _read_folder(source: Source, data: Data) -> Run:
    folder = source.given
    if not isinstance(folder, Path) or not all((folder / name).is_file() for name in _FILES):
        raise source.refusal(f"a run must be a folder with {', '.join(_FILES)}")
    log_file, anchors_file, truth_file = paths = [folder / name for name in _FILES]
    wheels = [path for path in [folder / "odometry.csv"] if path.is_file()]
    try:
        odometry = logs.read_odometry(wheels[0], data.columns) if wheels else None
        log = logs.read_log(log_file, data.columns)
        anchors = logs.read_anchors(anchors_file, data.columns)
        truth = logs.read_truth(truth_file, data.columns)
    except ValueError as error:
        raise source.refusal(str(error)) from None
    source.hash_files(paths + wheels)
    is_level = "z_m" in anchors and "z_m" in truth and truth["z_m"].std() < _LEVEL_SD_M
    has_height = is_level and anchors["z_m"].notna().any()
    height_m = float(truth["z_m"].median()) if has_height else None
    return Run(log, anchors, truth, height_m, (-np.inf, np.inf), odometry)


def _tidy(run: Run) -> Run:
    """The run with text for ids, plain seconds for times, and no other columns or empty rows."""
    read_site(run.anchors, run.height_m)  # refuses a height that the anchors do not allow
    site = read_site(run.anchors, None)
    if roles_of(run.log).is_tdoa:
        raise ValueError("this task compares trackers of ranges, and the log holds differences")
    table = long_form(run.log, site.names)
    if any(ids.nunique() > 1 and "tag" in str(name).lower() for name, ids in table.tags.items()):
        raise ValueError("the log has several tags, and a truth is one tag's: keep that tag's rows")
    clock = Clock.of(table.stamps)
    time_s = clock.seconds(table.stamps)[table.row]
    # Boards report a failed exchange as a range of 0 or -1, which would mislead a plain tracker.
    is_whole = np.isfinite(time_s + table.range_m) & (table.range_m > 0) & (table.anchor >= 0)
    if not is_whole.any():
        raise ValueError("the log has no row with a time, an anchor and a range")
    if stretches(time_s[is_whole], table.anchor[is_whole]).any():
        raise ValueError("the log's clock goes back: make a run of each part")
    names = np.array(site.names, object)
    log = pd.DataFrame({TIME: time_s, ANCHOR: names[table.anchor], RANGE: table.range_m})
    log = log.assign(**{NLOS: table.nlos[table.row]}) if table.nlos.any() else log
    log = log[is_whole].sort_values(TIME, kind="stable", ignore_index=True)
    round_s = log.groupby(ANCHOR)[TIME].diff().median()
    if round_s >= _SLOWEST_ROUND_S and not clock.is_absolute(table.stamps):
        raise ValueError(
            f"read as seconds, the times put {round_s:.3g} s between rounds of the anchors: put "
            "their unit in the column's name, as in time_ms. If the log is that slow, give dates"
        )
    anchors = pd.DataFrame({ANCHOR: names} | dict(zip(AXES, site.position_m.T, strict=False)))

    def timed(given: pd.DataFrame, what: str, *columns: Sequence[str]) -> pd.DataFrame:
        given = columns_of(given, what, *columns)
        values = {name: numbers(given[name], what) for name in given.columns[1:]}
        return pd.DataFrame({TIME: clock.seconds(as_stamps(given[TIME], what))} | values)

    truth = timed(run.truth, "truth", [TIME, *AXES[:2]], AXES[2:])
    odometry = None if run.odometry is None else timed(run.odometry, "odometry", ODOMETRY)
    first_s, last_s = (each - clock.origin_s for each in run.scored_s)
    return Run(log, anchors, truth, run.height_m, (first_s, last_s), odometry)


def _true_track(run: Run, axes: list[str]) -> TrueTrack:
    return TrueTrack(run.truth[TIME].to_numpy(float), run.truth[axes].to_numpy(float))


def survey_of(run: Run) -> pd.DataFrame:
    """``anchor, range_m, true_range_m`` for each range of a run that its truth covers."""
    axes = AXES if "z_m" in run.anchors else AXES[:2]
    if run.height_m is not None:
        run = replace(run, truth=run.truth.assign(z_m=run.height_m))
    if not set(axes) <= set(run.truth):
        raise ValueError("to learn from a run, give the tag's height as `height_m` or in its truth")
    truth = _true_track(run, axes)
    log = run.log[truth.covers(run.log[TIME].to_numpy())]
    anchor_m = run.anchors.set_index(ANCHOR).loc[log[ANCHOR], axes].to_numpy()
    true_m = distance_m(truth.at(log[TIME].to_numpy()), anchor_m)
    return log[[ANCHOR, RANGE]].assign(true_range_m=true_m)
