"""From a real range log to a track with its uncertainty, with nothing to tune.

docs/estimator.md gives the equations. Read the four folders in this order, and then the
modules beside them, which drive the work::

    inputs/    tables, clock, site, ranges, screening, odometry
    model/     measurement, loss, mixture_prior, range_model, binned_ranges
    solve/     fixes, smoother, calibration, steps, uncertainty, solution, offline
    faults/    hypotheses, model_selection, odometry_checks
               online_kernel, online, pipeline, live, report, scoring

Shapes use n for ranges, A for anchors, D for the coordinates that are estimated (2 or 3), T for
distinct times and W for windows. These terms are used throughout:

- A round is one range from each anchor that the tag asks in turn.
- A link is what one measurement is made on: an anchor, or for differences (TDOA) a pair of them.
- A piece is one tag's part of the log between two restarts of its clock.
- A fix is a position computed from a few rounds alone, with no motion model. The class `Fix`,
  however, holds the online filter's estimate.
- A surprise is a residual divided by its standard deviation (sd).
- A term is one parameter of the range model, such as an anchor's offset.
- Local bias is the part of a range's error that repeats whenever the tag returns to a place.
- A blunder is one gross fault, such as a mistyped anchor, that Gauss-Newton cannot find.
"""

from uwbkit.logtrack.online import Fix, FixSeries, OnlineTracker
from uwbkit.logtrack.pipeline import TrackResult, track_log
from uwbkit.logtrack.report import Report
from uwbkit.logtrack.scoring import Score, score_track, track_errors

__all__ = [
    "Fix",
    "FixSeries",
    "OnlineTracker",
    "Report",
    "Score",
    "TrackResult",
    "score_track",
    "track_errors",
    "track_log",
]
