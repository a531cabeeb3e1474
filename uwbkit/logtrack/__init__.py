"""From a real range log to a track with honest uncertainty, with nothing to tune."""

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
