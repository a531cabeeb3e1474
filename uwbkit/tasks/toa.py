"""First-path estimators on simulated frames."""

import dataclasses
import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.channel import disturb, receive
from uwbkit.pulse import YIN_PULSE, Doublet, Pulse
from uwbkit.simulate.links import Arrival, Link, draw_arrival
from uwbkit.tasks.loop import Batch, Methods, Trial, seeded_batches
from uwbkit.tasks.parameters import CHECKED, DISTINCT, LISTED, Models, SnrDb, TrialCount
from uwbkit.tasks.task import Score, Task, score_methods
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
_PULSE_GIVEN = {"pulse 10% too wide": Doublet(1.1 * YIN_PULSE.shape_s, 1.1 * YIN_PULSE.duration_s)}
# The simple rivals. Notebook 02 shows their tuning, on trials that it never reports.
_floor = partial(Threshold, false_alarm_rate=1e-7)
THRESHOLDS = {
    "floor-mean-frame": _floor("mean frame"),
    "floor-matched": _floor("matched filter"),
    "floor-mean-power": _floor("mean power"),
    "floor-median-power": _floor("median power"),
    "peak-search-back": _floor("mean frame", look_back_s=120e-9),
}
Snrs = Annotated[tuple[SnrDb, ...], Field(min_length=1, max_length=200), LISTED, DISTINCT]


@dataclasses.dataclass(frozen=True, eq=False)
class Reception:
    """The frames (n_frames, n_samples) of one trial, which begin with a guard of noise alone."""

    frames: np.ndarray
    sample_rate_hz: float
    guard_s: float
    # `Threshold.profile` of the frames, by its kind, so that each is formed once.
    profiles: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, init=False)

    @cached_property
    def recording(self) -> Recording:
        """Lets `estimate_toa`'s methods share their work, such as combining the frames."""
        return Recording(self.frames, self.sample_rate_hz, self.guard_s)

    def threshold_toa_s(self, threshold: Threshold, pulse: np.ndarray | None) -> float:
        """What `threshold` answers on the frames."""
        if threshold.on not in self.profiles:
            self.profiles[threshold.on] = threshold.profile(self.frames)
        rate_hz, n_guard = self.sample_rate_hz, round(self.guard_s * self.sample_rate_hz)
        start = threshold.start(self.profiles[threshold.on], n_guard, rate_hz, pulse)
        return start / rate_hz - self.guard_s


@dataclasses.dataclass(frozen=True)
class Estimator:
    """One of `estimate_toa`'s methods, in the form that the tasks take."""

    method: str
    threshold_factor: float = THRESHOLD_FACTOR
    uses_pulse: bool = True

    def __call__(self, frames: np.ndarray, *, pulse: np.ndarray | None, **receiver: float) -> float:
        return self.on(Reception(frames, **receiver), pulse)

    def on(self, reception: Reception, pulse: np.ndarray | None) -> float:
        """The time of arrival in a reception that other methods may have worked on."""
        given = pulse if self.uses_pulse else None
        return reception.recording.toa_s(self.method, given, self.threshold_factor)


def estimators(threshold_factor: float = THRESHOLD_FACTOR) -> dict[str, Any]:
    """The built-in first-path estimators."""
    papers = "entropy-printed", "entropy", "max-energy", "normalised-threshold", "correlation-peak"
    return {
        **{name: Estimator(name, threshold_factor) for name in papers},
        **THRESHOLDS,
        "auto": Estimator("auto", threshold_factor),
        "auto-no-pulse": Estimator("auto", threshold_factor, uses_pulse=False),
    }


def scored_m(trials: pd.DataFrame, column: str = "error_m") -> np.ndarray:
    """The range errors in a column. A missed detection is a range of zero, and is not left out."""
    return trials[column].fillna(-trials["true_m"]).to_numpy()


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    """A table of ``error_m`` and ``true_m``, with the columns that every task has."""
    score = np.abs(scored_m(trials))
    return trials.assign(score=score, answers=1, failed=trials["error_m"].isna().astype(int))


def by_case(trials: pd.DataFrame, case: str, cell: list[str]) -> pd.DataFrame:
    """Graded rows, scored, and numbered within each value of the column `case`."""
    trials = trials.assign(case=trials[case])
    trials["trial"] = trials.groupby(["case", "method"]).cumcount()
    return scored(trials[["method", "case", "trial", *cell, "true_m", "error_m", "problem"]])


def reception_of(arrival: Arrival, frames: np.ndarray) -> Reception:
    """Simulated frames of this arrival, as a receiver has them."""
    return Reception(frames, arrival.frame_format.sample_rate_hz, arrival.frame_format.guard_s)


def toa_trial(arrival: Arrival, reception: Reception, pulse: Pulse, **labels: Any) -> Trial:
    """The question of when `arrival` came, to methods that are given the shape `pulse`."""
    inputs = reception, pulse.template(reception.sample_rate_hz)
    return Trial(inputs, arrival.true_m, {"true_m": arrival.true_m, **labels})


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

    @staticmethod
    def ask(method: Any, reception: Reception, pulse: Any) -> Any:
        """A method's time of arrival in seconds, checked."""
        if isinstance(method, Estimator):
            return method.on(reception, pulse)
        if type(method) is Threshold:
            return reception.threshold_toa_s(method, pulse)
        frames, rate_hz, guard_s = reception.frames, reception.sample_rate_hz, reception.guard_s
        answer = np.asarray(method(frames, sample_rate_hz=rate_hz, guard_s=guard_s, pulse=pulse))
        if answer.size != 1 or answer.dtype.kind not in "iuf":
            raise ValueError("the answer must be one real number, or NaN")
        if abs(answer.item()) > frames.shape[1] / rate_hz:
            raise ValueError("the answer lies outside the frame: give seconds from the guard's end")
        return float(answer.item())

    @staticmethod
    def grade(answer: float | None, truth: float) -> Any:
        """The range error c * toa - truth, in metres."""
        error_m = math.nan if answer is None else answer * SPEED_OF_LIGHT_M_S - truth
        return {"error_m": error_m, "problem": "it answered NaN" if math.isnan(error_m) else ""}

    def methods(self) -> dict[str, Any]:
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

    def links_at(self, snrs_db: Iterable[float]) -> list[Link]:
        """A cell for each model at each of these SNRs."""
        return [self.link(model, snr_db) for model, snr_db in product(self.models, snrs_db)]


@dataclass(frozen=True, config=CHECKED)
class ToaYin(YinReceiver):
    """The first path in Yin's simulated frames, in white noise. A case is a channel model."""

    snr_db: Snrs = (-10, 0, 10, 20)

    conditions: ClassVar[tuple[str, ...]] = ("white noise",)
    case: ClassVar[str] = "model"

    def batches(self) -> list[Batch]:
        return seeded_batches(
            partial(draw_frames, conditions=self.conditions),
            self.links_at(self.snr_db),
            n_trials=self.n_trials,
            seed=self.seed,
            chunk_size=max(2, 10 // len(self.conditions)),
        )

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        return by_case(rows, self.case, ["model", "snr_db"])


@dataclass(frozen=True, config=CHECKED)
class ToaDisturbed(ToaYin):
    """The same frames. The cases add impulses, phase, a tone, another radio or a wrong pulse."""

    n_trials: TrialCount = 10
    snr_db: Snrs = (0,)

    conditions = tuple(CONDITIONS)
    case = "condition"


def score_on_frames(methods: Methods, links: Sequence[Link], **size: int) -> pd.DataFrame:
    """Each method's ``error_m`` on whole frames in white noise. `size` is for `seeded_batches`."""
    batches = seeded_batches(draw_frames, links, chunk_size=10, **size)
    return score_methods(ToaTask(), methods, batches, label="whole frames")


def draw_frames(
    link: Link, rng: np.random.Generator, conditions: tuple[str, ...] = ("white noise",)
) -> Iterator[Trial]:
    """A trial under each of `CONDITIONS` that is named, on one channel and one white noise."""
    arrival = draw_arrival(link, rng)
    clean = receive(arrival.signal, rng, sd=arrival.sd, n_frames=link.n_frames)
    scene: dict[str, Any] = {"signal": arrival.signal, "sd": arrival.sd}
    if any(CONDITIONS[condition] for condition in conditions):
        scene["interferer"] = draw_arrival(link, rng).signal
    undisturbed = reception_of(arrival, clean)
    for condition in conditions:
        reception = undisturbed
        if disturbances := CONDITIONS[condition]:
            frames = disturb(clean, disturbances, rng, sample_rate_hz=link.sample_rate_hz, **scene)
            reception = reception_of(arrival, frames)
        pulse = _PULSE_GIVEN.get(condition, YIN_PULSE)
        yield toa_trial(arrival, reception, pulse, condition=condition)
