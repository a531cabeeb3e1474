"""Every estimator behind one checked call."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.pulse import Pulse
from uwbkit.toa import baselines, entropy
from uwbkit.toa.combine import combine_frames
from uwbkit.toa.entropy_series import EntropySeries, entropy_series
from uwbkit.toa.first_path import FALSE_ALARM_RATE, first_path
from uwbkit.toa.guard import recorded_span, without_drift
from uwbkit.toa.interference import is_clipped, without_offset

METHODS = (
    "auto",
    "entropy",
    "entropy-printed",
    "max-energy",
    "normalised-threshold",
    "correlation-peak",
)
MIN_GUARD_SAMPLES = 8
MIN_ENTROPY_FRAMES = 10  # with fewer, no drop can stand out from chance
_TOP_SHARE = 0.9  # of a pulse's peak; coarse rounding can make the samples above it equal
MAX_FRAMES = 1_000_000
MAX_SAMPLES = 250_000_000  # 4 GB, once they are complex doubles


def estimate_toa(
    frames: ArrayLike,
    *,
    sample_rate_hz: float,
    guard_s: float,
    method: str = "auto",
    pulse: ArrayLike | Pulse | None = None,
    threshold_factor: float = entropy.THRESHOLD_FACTOR,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> float:
    """Seconds from the end of the guard to the start of the first pulse, or NaN if none is found.

    With `pulse`, the start is that pulse's first sample. Without it, the start is the rise of the
    received pulse's main lobe, which can be some nanoseconds later.

    Parameters
    ----------
    frames
        Shape (n_frames, n_samples), real or complex, all of one unchanged channel. A single frame
        may be one-dimensional.
    sample_rate_hz
        Samples a second.
    guard_s
        How long each frame holds no signal at its start. The noise is measured there.
        ``"auto"`` and ``"entropy"`` skip padding in it, and refuse a guard that is mostly padding.
    method
        ``"auto"`` needs no tuning. ``"entropy"`` is our corrected form of Yin's rule.
        ``"entropy-printed"``, ``"max-energy"``, ``"normalised-threshold"`` and
        ``"correlation-peak"`` are as in the paper, and answer even when there is only noise.
    pulse
        The transmitted pulse, sampled from its start at the same rate, or a `Pulse`. ``"auto"``
        then resolves a fraction of a sample, and ``"correlation-peak"`` needs it.
    threshold_factor
        The entropy methods' threshold, in units of the noise's RMS magnitude.
    false_alarm_rate
        How often ``"auto"`` and ``"entropy"`` may report an arrival in Gaussian noise alone.
    """
    recording = Recording(frames, sample_rate_hz, guard_s)
    return recording.toa_s(method, pulse, threshold_factor, false_alarm_rate)


class Recording:
    """Checked frames. What one method makes of them is kept for the next, so do not change them."""

    def __init__(self, frames: ArrayLike, sample_rate_hz: float, guard_s: float) -> None:
        self._samples = _checked_frames(frames)
        self._n_guard = _guard_samples(self._samples.shape[1], sample_rate_hz, guard_s)
        self._rate_hz, self._guard_s = sample_rate_hz, guard_s
        self._series: dict[tuple[object, ...], EntropySeries] = {}

    def toa_s(
        self,
        method: str,
        pulse: ArrayLike | Pulse | None,
        threshold_factor: float,
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> float:
        """What `estimate_toa` gives."""
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}; there are {', '.join(METHODS)}")
        if not 0 < threshold_factor < math.inf:
            raise ValueError(f"threshold_factor must be positive, not {threshold_factor}")
        if not 0 < false_alarm_rate < 1:
            raise ValueError(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")
        samples, n_guard, rate_hz = self._samples, self._n_guard, self._rate_hz
        if isinstance(pulse, Pulse):
            pulse = pulse.template(rate_hz)
        first = 0
        if method in ("auto", "entropy"):
            first = self._span.start
            samples, n_guard = samples[:, self._span], n_guard - first
        template = None if pulse is None else _checked_pulse(pulse, n_guard, samples.shape[1])

        if method == "auto":
            start = first_path(self._combined, n_guard, template, false_alarm_rate)
            if template is not None and not math.isnan(start):
                _refuse_clipped(samples, n_guard, template, start)
        elif method == "entropy":
            series = self._entropy(samples, n_guard, threshold_factor, remove_drift=True)
            start = entropy.first_fall(series, rate_hz, false_alarm_rate)
        elif method == "entropy-printed":
            series = self._entropy(samples, n_guard, threshold_factor, remove_drift=False)
            start = entropy.largest_step(series.shared_nat)
        elif method == "max-energy":
            start = baselines.max_energy(*self._bins)
        elif method == "normalised-threshold":
            start = baselines.normalised_threshold(*self._bins)
        elif template is None:
            raise ValueError("the correlation-peak method needs the pulse")
        else:
            start = baselines.correlation_peak(samples.mean(axis=0), n_guard, template)
        return float((first + start) / rate_hz - self._guard_s)

    @cached_property
    def _span(self) -> slice:
        return recorded_span(self._samples, self._n_guard)

    @cached_property
    def _combined(self) -> np.ndarray:
        recorded = np.ascontiguousarray(self._samples[:, self._span])
        return combine_frames(recorded, self._n_guard - self._span.start)

    @cached_property
    def _bins(self) -> tuple[np.ndarray, np.ndarray]:
        edges = baselines.bin_edges(self._samples.shape[1], self._n_guard, self._rate_hz)
        return baselines.bin_energies(self._samples, edges), edges

    def _entropy(
        self, frames: np.ndarray, n_guard: int, threshold_factor: float, *, remove_drift: bool
    ) -> EntropySeries:
        if len(frames) < MIN_ENTROPY_FRAMES:
            raise ValueError(
                f"the entropy methods need {MIN_ENTROPY_FRAMES} frames or more, not "
                f'{len(frames)}; method="auto" takes any number'
            )
        centred = without_offset(np.ascontiguousarray(frames), n_guard)
        level = without_drift(centred, n_guard) if remove_drift else centred
        # On sound frames the printed rule and the corrected one share their series.
        key = threshold_factor, frames.shape, level is centred
        if key not in self._series:
            self._series[key] = entropy_series(level, n_guard, threshold_factor)
        return self._series[key]


def _refuse_clipped(frames: np.ndarray, n_guard: int, template: np.ndarray, start: float) -> None:
    size = np.abs(template)
    span = slice(max(0, math.floor(start)), math.ceil(start) + 2 * template.size)
    if is_clipped(frames, n_guard, span, n_at_top=max(2, np.sum(size > _TOP_SHARE * size.max()))):
        raise ValueError(
            "the frames are clipped near the first path, which distorts the pulse's shape: lower "
            "the receiver's gain, or give no pulse, which times the leading edge"
        )


def _numbers(values: ArrayLike) -> np.ndarray:
    """Doubles, since squaring a radio's 16-bit samples would overflow."""
    return np.ascontiguousarray(values, dtype=complex if np.iscomplexobj(values) else float)


def _checked_frames(frames: ArrayLike) -> np.ndarray:
    samples = np.atleast_2d(np.asarray(frames))
    if samples.ndim != 2 or not samples.size:
        raise ValueError(f"frames must have shape (n_frames, n_samples), not {samples.shape}")
    if len(samples) > MAX_FRAMES or samples.size > MAX_SAMPLES:
        raise ValueError(
            f"{len(samples):,} frames of {samples.shape[1]:,} samples are over the limit of "
            f"{MAX_FRAMES:,} frames or {MAX_SAMPLES:,} samples in all: give fewer"
        )
    samples = _numbers(samples)
    if not np.isfinite(np.vdot(samples, samples)):
        frame, sample = np.unravel_index(np.argmax(np.abs(samples)), samples.shape)
        raise ValueError(f"frames hold NaN or infinity, at frame {frame}, sample {sample}")
    # Real data in a complex array has the heavier tail of real noise, and must be treated so.
    if np.iscomplexobj(samples) and not samples[0].imag.any() and not samples.imag.any():
        return _numbers(samples.real)
    return samples


def _guard_samples(n_samples: int, sample_rate_hz: float, guard_s: float) -> int:
    if not (0 < sample_rate_hz < math.inf and 0 <= guard_s < math.inf):
        raise ValueError(
            f"sample_rate_hz ({sample_rate_hz}) and guard_s ({guard_s}) must be positive numbers"
        )
    n_guard = round(guard_s * sample_rate_hz)
    if n_guard >= n_samples:
        raise ValueError(
            f"the guard ({guard_s:g} s) is as long as the frame ({n_samples / sample_rate_hz:g} s) "
            "or longer; frames go in rows, and times in seconds"
        )
    if n_guard < MIN_GUARD_SAMPLES:
        raise ValueError(
            f"the guard holds {n_guard} samples, and measuring noise needs {MIN_GUARD_SAMPLES}; "
            "the sample rate goes in hertz"
        )
    return n_guard


def _checked_pulse(pulse: ArrayLike, n_guard: int, n_samples: int) -> np.ndarray:
    template = _numbers(pulse)
    if template.ndim != 1 or not np.isfinite(template).all() or not template.any():
        raise ValueError("the pulse must be one-dimensional, without NaN, and not all zero")
    template = np.trim_zeros(template, "b")
    if np.trim_zeros(template).size > n_guard // 2 or template.size > n_samples - n_guard:
        raise ValueError(
            f"the pulse ({template.size} samples) must fit twice into the guard ({n_guard}) "
            "and once after it"
        )
    return template
