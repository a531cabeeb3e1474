"""What the loaders of moving-tag data sets return."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Run:
    """One journey of one tag, in the tables that ``uwbkit.logtrack.track_log`` takes.

    `log` has ``time_s, anchor, range_m``; `anchors` has ``anchor, x_m, y_m`` and perhaps ``z_m``;
    `truth` has ``time_s, x_m, y_m`` on the log's clock. `height_m` is the tag's height, or None
    in 2-D. `scored_s` is the stretch of time that published figures and ours are scored on.
    """

    log: pd.DataFrame
    anchors: pd.DataFrame
    truth: pd.DataFrame
    height_m: float | None
    scored_s: tuple[float, float]
