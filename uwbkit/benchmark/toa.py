"""First-path estimators on simulated frames."""

import dataclasses
import inspect
import math
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.benchmark.parameters import CHECKED, DISTINCT, LISTED, Models, SnrDb, TrialCount
from uwbkit.benchmark.task import Entries, Method, Score, Task, attempt
from uwbkit.channel import disturb, receive
from uwbkit.montecarlo import run_trials
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, REPAIRED, SKY
from uwbkit.pulse import YIN_PULSE, Doublet, Pulse
from uwbkit.simulate.links import Arrival, Link, draw_arrival
from uwbkit.toa.entropy import THRESHOLD_FACTOR
from uwbkit.toa.estimate import MIN_ENTROPY_FRAMES, Recording
from uwbkit.toa.thresholds import Threshold
from uwbkit.units import SPEED_OF_LIGHT_M_S

CONDITIONS = {
    "white noise": (),
    "impulses": ("impulses",),
    "random phase": ("phase",),
    "tone": ("tone",),
    "phase and impulses": ("phase", "impulses"),
    "UWB interferer": ("interferer",),
    "pulse 10% too wide": (),
}
_PULSE_TOLD = {"pulse 10% too wide": Doublet(1.1 * YIN_PULSE.shape_s, 1.1 * YIN_PULSE.duration_s)}
# The simple rivals. Notebook 02 shows their tuning, on trials that it never reports.
_floor = partial(Threshold, false_alarm_rate=1e-7)
THRESHOLDS = {
    "floor-mean-frame": Method(_floor("mean frame"), GREY, "-", "threshold, mean frame"),
    "floor-matched": Method(_floor("matched filter"), PURPLE, "-", "threshold, matched filter"),
    "floor-mean-power": Method(_floor("mean power"), ORANGE, "-", "threshold, mean power"),
    "floor-median-power": Method(_floor("median power"), SKY, "-", "threshold, median power"),
    "peak-search-back": Method(_floor("mean frame", look_back_s=120e-9), GREY, "--", "search-back"),
}
Snrs = Annotated[tuple[SnrDb, ...], Field(min_length=1, max_length=200), LISTED, DISTINCT]


@dataclasses.dataclass(frozen=True)
class _Named:
    """One of `estimate_toa`'s methods. With a `recording` of the frames, they share their work."""

    method: str
    threshold_factor: float
    knows_pulse: bool = True
    recording: Recording | None = None

    def __call__(
        self, frames: np.ndarray, *, sample_rate_hz: float, guard_s: float, pulse: np.ndarray | None
    ) -> float:
        recording = self.recording or Recording(frames, sample_rate_hz, guard_s)
        told = pulse if self.knows_pulse else None
        return recording.toa_s(self.method, told, self.threshold_factor)


def estimators(threshold_factor: float = THRESHOLD_FACTOR) -> dict[str, Method]:
    """The built-in first-path estimators."""
    named = partial(_Named, threshold_factor=threshold_factor)
    return {
        "entropy-printed": Method(named("entropy-printed"), PAPER, "-", "entropy, as printed"),
        "entropy": Method(named("entropy"), REPAIRED, "-", "entropy, first drop"),
        "max-energy": Method(named("max-energy"), ORANGE, "--", "maximum energy"),
        "normalised-threshold": Method(
            named("normalised-threshold"), SKY, "--", "normalised threshold"
        ),
        "correlation-peak": Method(named("correlation-peak"), PURPLE, "--", "correlation peak"),
        **THRESHOLDS,
        "auto": Method(named("auto"), BEST),
        "auto-no-pulse": Method(
            named("auto", knows_pulse=False), BEST, "--", "auto, no pulse given"
        ),
    }


def scored_m(trials: pd.DataFrame, column: str = "error_m") -> np.ndarray:
    """The range errors in a column. A missed detection is a range of zero, and is not left out."""
    return trials[column].fillna(-trials["true_m"]).to_numpy()


def answer_s(entry: Any, frames: np.ndarray, receiver: dict[str, Any]) -> tuple[float, str]:
    """A method's time of arrival, or NaN and why there is none."""
    toa_s, problem = attempt(entry, _checked_answer_s, frames, receiver)
    if toa_s is None or math.isnan(toa_s):
        return math.nan, problem or "it answered NaN"
    return toa_s, ""


def range_errors(
    entries: Entries, frames: np.ndarray, arrival: Arrival, pulse: Pulse
) -> list[dict[str, Any]]:
    """A row for each method, which is told `pulse`, on simulated frames of this arrival."""
    receiver, rows = arrival.frame_format.receiver(pulse), []
    for name, entry in entries.items():
        toa_s, problem = answer_s(entry, frames, receiver)
        error_m = toa_s * SPEED_OF_LIGHT_M_S - arrival.true_m
        rows.append(
            {"method": name, "problem": problem, "true_m": arrival.true_m, "error_m": error_m}
        )
    return rows


def by_case(trials: pd.DataFrame, case: str, cell: list[str]) -> pd.DataFrame:
    """Rows of `range_errors`, scored, and numbered within each value of the column `case`."""
    trials = trials.assign(case=trials[case])
    trials["trial"] = trials.groupby(["case", "method"]).cumcount()
    return scored(trials[["method", "case", "trial", *cell, "true_m", "error_m", "problem"]])


def _checked_answer_s(method: Any, frames: np.ndarray, receiver: dict[str, Any]) -> float:
    length_s = frames.shape[1] / receiver["sample_rate_hz"]
    answer = np.asarray(method(frames, **receiver))
    if answer.size != 1 or answer.dtype.kind not in "iuf":
        raise ValueError("the answer must be one real number, or NaN")
    if abs(answer.item()) > length_s:
        raise ValueError("the answer lies outside the frame: give seconds from the guard's end")
    return float(answer.item())


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    """A table of ``error_m`` and ``true_m``, with the columns that every task has."""
    score = np.abs(scored_m(trials))
    return trials.assign(score=score, answers=1, failed=trials["error_m"].isna().astype(int))


@dataclass(frozen=True, config=CHECKED)
class ToaTask(Task):
    """What the first-path tasks share."""

    threshold_factor: Annotated[float, Field(gt=0, le=20)] = THRESHOLD_FACTOR

    form = "f(frames, *, sample_rate_hz, guard_s, pulse) -> seconds"
    score = Score("Range RMSE (m)", "A failure is scored as a range of zero.", power=2)

    @staticmethod
    def accept(method: Any) -> Any:
        inspect.signature(method).bind(None, sample_rate_hz=None, guard_s=None, pulse=None)
        return method

    def methods(self) -> dict[str, Method]:
        return estimators(self.threshold_factor)


@dataclass(frozen=True, config=CHECKED)
class YinReceiver(ToaTask):
    """Channel models, and the receiver of Yin's paper."""

    models: Models = ("CM1", "CM2", "CM3", "CM4")
    n_trials: TrialCount = 20
    n_frames: Annotated[int, Field(ge=MIN_ENTROPY_FRAMES, le=2000)] = 200
    sample_rate_hz: Annotated[float, Field(ge=4e9, le=100e9)] = 30e9

    def link(self, model: str, snr_db: float) -> Link:
        """One cell, with this receiver."""
        return Link(model, float(snr_db), self.n_frames, self.sample_rate_hz, self.threshold_factor)


@dataclass(frozen=True, config=CHECKED)
class ToaYin(YinReceiver):
    """The first path in Yin's simulated frames, in white noise. A case is a channel model."""

    snr_db: Snrs = (-10, 0, 10, 20)

    conditions: ClassVar[tuple[str, ...]] = ("white noise",)
    case: ClassVar[str] = "model"

    def play(self, entries: Entries) -> pd.DataFrame:
        trials = run_trials(
            partial(_trial, entries, self.conditions),
            [self.link(model, snr_db) for model in self.models for snr_db in self.snr_db],
            n_trials=self.n_trials,
            seed=self.seed,
            label="frames",
            chunk_size=max(2, 10 // len(self.conditions)),
        )
        return by_case(trials, self.case, ["model", "snr_db"])


@dataclass(frozen=True, config=CHECKED)
class ToaDisturbed(ToaYin):
    """The same frames. The cases add impulses, phase, a tone, another radio or a wrong pulse."""

    n_trials: TrialCount = 10
    snr_db: Snrs = (0,)

    conditions = tuple(CONDITIONS)
    case = "condition"


def _trial(
    entries: Entries, conditions: tuple[str, ...], link: Link, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Every method under each condition, on one channel and one white noise."""
    arrival = draw_arrival(link, rng)
    clean = receive(arrival.signal, rng, sd=arrival.sd, n_frames=link.n_frames)
    interferer = draw_arrival(link, rng).signal
    rate_hz, guard_s = link.sample_rate_hz, link.frame_format.guard_s
    scene: dict[str, Any] = {"signal": arrival.signal, "sd": arrival.sd, "interferer": interferer}
    undisturbed, rows = Recording(clean, rate_hz, guard_s), []
    for condition in conditions:
        frames, recording = clean, undisturbed
        if CONDITIONS[condition]:
            frames = disturb(clean, CONDITIONS[condition], rng, sample_rate_hz=rate_hz, **scene)
            recording = Recording(frames, rate_hz, guard_s)
        sharing = {
            name: dataclasses.replace(entry, recording=recording)
            for name, entry in entries.items()
            if isinstance(entry, _Named)
        }
        pulse = _PULSE_TOLD.get(condition, YIN_PULSE)
        answers = range_errors({**entries, **sharing}, frames, arrival, pulse)
        rows += [row | {"condition": condition} for row in answers]
    return rows
