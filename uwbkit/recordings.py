"""What radios record, whether read or simulated: channel impulse responses (CIRs), and runs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

TAP_S = 1 / 998.4e6
"""Time between the taps of a DW1000 or DW3000 accumulator: 1.0016 ns, or 0.30 m."""

STEPS_PER_TAP = 64
"""The chip counts its first-path index in these fractions of a tap."""


def as_labels(is_nlos: ArrayLike) -> np.ndarray:
    """Labels as booleans. As integers, they would select rows by number and not act as a mask."""
    labels = np.asarray(is_nlos)
    if not ((labels == 0) | (labels == 1)).all():
        raise ValueError("is_nlos must hold only False or 0 for LOS, and True or 1 for NLOS")
    return labels.astype(bool)


@dataclass(frozen=True, eq=False, repr=False)
class Captures:
    """CIRs, one a row. Every array has one entry per capture; None means that none is known.

    ``len(captures)`` counts them, and ``captures[mask]`` selects some.

    Attributes
    ----------
    cir : (n_captures, n_taps)
        Accumulator values as recorded: complex from a log, magnitudes from a table.
    first_path_tap
        The chip's estimate of the first path, in taps from 0, with its fraction.
    preamble_count
        Number of preamble symbols summed into the accumulator.
    range_m
        The range that the radio reported, or NaN for a capture without one.
    is_nlos
        Whether the link lacks a line of sight.
    group
        The link, position or room. Keep each group on one side of any split.
    true_range_m
        The surveyed distance.
    n_skipped : int
        Frames or rows of the source that were cut short or held no usable CIR.
    """

    cir: np.ndarray
    first_path_tap: np.ndarray
    preamble_count: np.ndarray
    range_m: np.ndarray | None = None
    is_nlos: np.ndarray | None = None
    group: np.ndarray | None = None
    true_range_m: np.ndarray | None = None
    n_skipped: int = 0

    def __post_init__(self) -> None:
        if np.ndim(self.cir) != 2:
            raise ValueError(f"cir needs the shape (n_captures, n_taps), not {np.shape(self.cir)}")
        for name, values in self._arrays().items():
            if name != "cir" and np.shape(values) != (len(self),):
                raise ValueError(f"{name} needs one value for each of the {len(self)} captures")
        if self.is_nlos is not None:
            object.__setattr__(self, "is_nlos", as_labels(self.is_nlos))

    def __len__(self) -> int:
        return len(self.cir)

    def __getitem__(self, rows: np.ndarray | slice | Sequence[int] | int) -> "Captures":
        rows = [int(rows)] if isinstance(rows, int | np.integer) else rows
        selected: dict = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, **selected)

    def __repr__(self) -> str:
        return f"<{len(self)} captures of {self.cir.shape[1]} taps; {self.n_skipped} skipped>"

    @property
    def magnitude(self) -> np.ndarray:
        """Size of every tap, in double precision: squares of 16-bit samples would overflow."""
        return np.hypot(self.cir.real, self.cir.imag, dtype=float)

    @classmethod
    def join(cls, parts: Sequence["Captures"]) -> "Captures":
        """The captures of several files, in order."""
        if len({(part.cir.shape[1], *part._arrays()) for part in parts}) != 1:
            raise ValueError("join needs captures with the same number of taps and the same fields")
        joined: dict = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._arrays()
        }
        return cls(**joined, n_skipped=sum(part.n_skipped for part in parts))

    def usable(self) -> np.ndarray:
        """Which captures have a whole CIR, a preamble count and a first path with signal at it."""
        inside = (self.first_path_tap >= 0) & (self.first_path_tap < self.cir.shape[1])
        from_first_path = np.arange(self.cir.shape[1]) >= np.floor(self.first_path_tap)[:, None]
        return (
            inside
            & (self.preamble_count > 0)
            & np.isfinite(self.preamble_count)
            & np.isfinite(self.cir).all(axis=1)
            & np.any(self.cir != 0, axis=1, where=from_first_path)
        )

    def _arrays(self) -> dict[str, np.ndarray]:
        names = (field.name for field in fields(self) if field.name != "n_skipped")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True)
class Run:
    """One journey of one tag, in the tables that ``uwbkit.logtrack.track_log`` takes.

    `log` has ``time_s, anchor, range_m``; `anchors` has ``anchor, x_m, y_m`` and perhaps ``z_m``;
    `truth` has ``time_s, x_m, y_m`` on the log's clock. `height_m` is the tag's height, or None
    in 2-D. `scored_s` is the stretch of time that published figures and ours are scored on.
    A log of differences has ``other_anchor, difference_m`` in place of ``range_m``. A robot's run
    may have `odometry`: ``time_s, speed_m_s, turn_rad_s``.
    """

    log: pd.DataFrame
    anchors: pd.DataFrame
    truth: pd.DataFrame
    height_m: float | None
    scored_s: tuple[float, float]
    odometry: pd.DataFrame | None = None
