"""Notebook 02's settings, its fast simulation of Yin's grid, and its pictures of single links.

Notebook 03 learns from the same trials, and summarises errors in the same way.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.channel import channel_model, receive
from uwbkit.experiments.charts import chart, panels
from uwbkit.metrics import bootstrap_estimate, median_absolute, p90_absolute, rmse, summarise
from uwbkit.montecarlo import cached, run_trials
from uwbkit.montecarlo.trials import check_trial_count
from uwbkit.plots.colors import GREY, ORANGE, SKY, TRUTH
from uwbkit.plots.looks import LOOKS, Look
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.pulse import YIN_PULSE
from uwbkit.simulate.links import Link, draw_arrival
from uwbkit.tasks.loop import Methods
from uwbkit.tasks.parameters import CHECKED, SnrDb, TrialCount
from uwbkit.tasks.toa import THRESHOLDS, YinReceiver, estimators, score_on_frames, scored_m
from uwbkit.toa import baselines, entropy
from uwbkit.toa.entropy_series import EntropySeries, sample_entropy_series
from uwbkit.toa.features import waveform_features
from uwbkit.toa.first_path import FALSE_ALARM_RATE, first_path

RULES = ("entropy-printed", "entropy")
LEFT_OUT = "entropy-left-out"  # the printed rule, with eq. 15 read as `left_out_nat`
BASELINES = ("max-energy", "normalised-threshold", "correlation-peak")
AUTO = ("auto", "auto-no-pulse")
# The estimators that can be sampled besides the paper's. A median of powers has no distribution
# that is cheap to draw from, so it runs on whole frames only.
ADDED = (*(name for name in THRESHOLDS if name != "floor-median-power"), *AUTO)

_template = cache(YIN_PULSE.template)


@dataclass(frozen=True, config=CHECKED)
class GridSettings(YinReceiver):
    """Yin's grid of channel models by SNRs, which notebooks 02 and 03 share."""

    n_trials: TrialCount = 100
    snr_min_db: SnrDb = -10
    snr_max_db: SnrDb = 20
    snr_step_db: Annotated[float, Field(ge=0.1)] = 1

    def __post_init__(self) -> None:
        if self.snr_min_db > self.snr_max_db:
            raise ValueError("snr_min_db must not be above snr_max_db")
        check_trial_count(self.n_trials, len(self.links))

    @property
    def snrs_db(self) -> np.ndarray:
        """The SNRs of the grid."""
        return np.arange(self.snr_min_db, self.snr_max_db + 1e-6, self.snr_step_db).round(6)

    @property
    def links(self) -> list[Link]:
        """The cells of the grid."""
        return self.links_at(self.snrs_db)


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """The notebook's parameters cell explains each value."""

    example_snr_db: SnrDb = 10
    n_threshold_trials: TrialCount = 50
    n_stress_trials: TrialCount = 50


QUICK = {"snr_step_db": 5, "n_trials": 10, "n_threshold_trials": 3, "n_stress_trials": 2}


# The trials


def compare(
    methods: Methods, links: Sequence[Link], added: tuple[str, ...] = ADDED, **size: int
) -> pd.DataFrame:
    """A row for each method and trial, with its ``error_m``, which is NaN for no detection.

    A built-in estimator, under whatever name, is read from `sample_trials`. Those trials do not
    depend on `methods`, so they stay cached whatever is added. Any other method runs on whole
    frames, with the same channels and other noise. A shorter `added` saves time where fewer
    estimators are compared. `size` is ``n_trials`` and ``seed``.
    """
    built_in = estimators(links[0].threshold_factor)
    column_of = {
        name: column
        for name, method in methods.items()
        for column in (*RULES, *BASELINES, *added)
        if built_in[column] == method
    }
    if not column_of:
        return score_on_frames(methods, links, **size)
    sampled = sample_trials(links, added, **size)
    about = sampled.loc[:, :"true_m"]
    tables = [about.assign(method=name, error_m=sampled[c]) for name, c in column_of.items()]
    if others := {name: method for name, method in methods.items() if name not in column_of}:
        tables.append(score_on_frames(others, links, **size))
    return pd.concat(tables, join="inner", ignore_index=True)


def sample_trials(links: Sequence[Link], added: tuple[str, ...], **size: int) -> pd.DataFrame:
    """A row of `sample_trial` for each trial of each link, in parallel and through the cache."""
    trial = partial(sample_trial, added=added)
    return run_trials(trial, links, label="sampled trials", chunk_size=100, **size)


def sample_trial(
    link: Link,
    rng: np.random.Generator,
    added: tuple[str, ...] = (),
    features_of: Callable[[np.ndarray, float], dict[str, float]] = waveform_features,
) -> dict[str, float]:
    """The true range, the errors of the paper's estimators and of `added`, and a frame's features.

    The frames are never made. Each estimator reduces them to a statistic whose distribution in
    white noise is known, and that statistic is drawn directly: the threshold crossings, the
    noncentral chi-square energies, or the average frame. No error depends on what else is added.
    """
    arrival, rate_hz, n_frames = draw_arrival(link, rng), link.sample_rate_hz, link.n_frames
    n_guard, template = arrival.frame_format.n_guard, _template(rate_hz)
    amplitude, average_sd = np.abs(arrival.signal) / arrival.sd, arrival.sd / math.sqrt(n_frames)

    edges = baselines.bin_edges(amplitude.size, n_guard, rate_hz)
    signal_energies = np.add.reduceat(amplitude[: edges[-1]] ** 2, edges[:-1])
    n_parts = 2 * n_frames  # a real and an imaginary part in each frame
    energies = rng.noncentral_chisquare(n_parts * np.diff(edges), n_parts * signal_energies)
    average = receive(arrival.signal[n_guard:], rng, sd=average_sd, n_frames=1)[0]
    starts = {
        **rule_starts(sample_series(amplitude, link, link.threshold_factor, rng), link),
        "max-energy": baselines.max_energy(energies, edges),
        "normalised-threshold": baselines.normalised_threshold(energies, edges),
        "correlation-peak": n_guard + baselines.correlation_peak(average, 0, template),
    }
    one_frame = receive(arrival.signal[n_guard:], rng, sd=arrival.sd, n_frames=1)[0]

    if added:  # these measure the noise, so their average frame includes the guard
        average = receive(arrival.signal, rng, sd=average_sd, n_frames=1)[0]
    for name in added:
        if name in AUTO:  # in white noise, `combine_frames` comes to the average frame
            starts[name] = first_path(average, n_guard, template if name == "auto" else None)
        elif THRESHOLDS[name].on == "mean power":
            power = rng.noncentral_chisquare(n_parts, n_parts * amplitude**2)
            starts[name] = THRESHOLDS[name].start(power, n_guard, rate_hz, template)
        else:
            starts[name] = THRESHOLDS[name].start(average, n_guard, rate_hz, template)
    errors_m = {name: arrival.error_m(start) for name, start in starts.items()}
    return {"true_m": arrival.true_m, **errors_m, **features_of(one_frame, rate_hz)}


def sample_series(
    amplitude_over_sd: np.ndarray, link: Link, factor: float, rng: np.random.Generator
) -> EntropySeries:
    """A draw of the entropy series that the link's receiver would compute at this factor."""
    receiver = {"n_frames": link.n_frames, "n_guard": link.frame_format.n_guard}
    return sample_entropy_series(amplitude_over_sd, rng, threshold_factor=factor, **receiver)


def rule_starts(series: EntropySeries, link: Link) -> dict[str, float]:
    """The sample at which each of the `RULES`, and `LEFT_OUT`, puts the arrival."""
    return {
        "entropy-printed": entropy.largest_step(series.shared_nat),
        "entropy": entropy.first_fall(series, link.sample_rate_hz, FALSE_ALARM_RATE),
        LEFT_OUT: entropy.largest_step(series.left_out_nat),
    }


def entropy_curves(link: Link, factors: Sequence[float], rng: np.random.Generator) -> pd.DataFrame:
    """One channel's entropy series at each factor, with the true and estimated arrivals in ns."""
    arrival, curves = draw_arrival(link, rng), []
    for factor in factors:
        series = sample_series(np.abs(arrival.signal) / arrival.sd, link, factor, rng)
        curve = {"model": link.model, "threshold_factor": factor, "time_ns": arrival.time_ns}
        curve |= {"entropy_nat": series.shared_nat, "distinct_nat": series.distinct_nat}
        curve["true_ns"] = arrival.true_ns
        for rule, start in rule_starts(series, link).items():
            curve[f"{rule}_ns"] = arrival.time_ns[0] + start / link.sample_rate_hz * 1e9
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)


# Their summary


def error_table(trials: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each group and method, with the RMSE and its 95% interval.

    It also has the median and the 90th percentile of the error's size, and the number of missed
    detections, which are scored as ranges of zero.
    """
    groups = trials[[*by, "method"]].astype("category")  # the cache hashes text slowly
    scored = groups.assign(rmse_cm=100 * scored_m(trials), missed=trials["error_m"].isna())
    return cached(_error_table, scored, [*by, "method"]).astype(trials.dtypes[groups.columns])


def _error_table(scored: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    sizes = scored.groupby(by).agg(
        median_cm=("rmse_cm", lambda error_cm: median_absolute(error_cm.to_numpy())),
        p90_cm=("rmse_cm", lambda error_cm: p90_absolute(error_cm.to_numpy())),
        missed=("missed", "sum"),
    )
    table = summarise(scored, by, "rmse_cm", partial(bootstrap_estimate, rmse)).join(sizes, on=by)
    return table.iloc[np.argsort(table.groupby(by[:-1], sort=False).ngroup(), kind="stable")]


def with_environment(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a column ``environment``, which says in words what each ``model`` is."""
    labels = table["model"].map(lambda name: channel_model(name).label, na_action="ignore")
    return table.assign(environment=labels)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table for display, in which methods and channel models have the labels of the figures."""
    if "model" in table:
        table = table.assign(model=with_environment(table)["environment"])
    labels = {name: look["label"] for name, look in LOOKS.items() if "label" in look}
    return table.replace(labels).rename(columns=labels | {"missed": "no detection"})


# Pictures. A table of one link has a row for each sample, and the columns of `entropy_curves`.

_TIME = "time since the pulse was sent (ns)"
_MAGNITUDE = "magnitude (noise sd)"
_ZOOM_NS = np.array([-1.0, 2.0])  # around the true arrival
_BESIDE_ZOOM: dict[str, Any] = {"n_columns": 2, "width_ratios": (3, 1.3)}
_TRUE_ARRIVAL: Look = LOOKS["truth"] | {"label": "true arrival"}
_MARK: dict[str, Any] = {"linestyle": "", "zorder": 3}
# The series that each rule reads: its column, label, colour and layer, and the size of the mark.
_SERIES = {
    "entropy-printed": ("entropy_nat", "series for the printed rule", GREY, 2, 9),
    "entropy": ("distinct_nat", "series for the corrected rule", SKY, 1.9, 5),
}


@chart
def estimates_in_frame(frame: pd.DataFrame, true_ns: float, toa_ns: Mapping[str, float]) -> Figure:
    """Where each estimator puts the arrival in one frame (Yin's figure 1)."""
    figure, (axes,) = new_figure(height_in=3.3)
    span_ns = true_ns - 10, max(true_ns + 30, *toa_ns.values()) + 10
    _draw_signal(axes, frame, "first_frame", true_ns, xlabel=_TIME, ylabel=_MAGNITUDE, xlim=span_ns)
    for row, (method, time_ns) in enumerate(toa_ns.items()):
        height = frame["first_frame"].max() * (1.08 + 0.08 * row)
        axes.plot(time_ns, height, **LOOKS[method] | _MARK, marker="v", markersize=9)
    legend_below(figure)
    return figure


@chart
def procedure(steps: pd.DataFrame) -> Figure:
    """A frame, the crossings and the entropy, whole and near the arrival (Yin's figure 4)."""
    # The sliders redraw this figure, and measuring its margins would take a third of the time.
    figure, axes = new_figure(3, height_in=6, layout="none", sharex="col", **_BESIDE_ZOOM)
    figure.subplots_adjust(left=0.09, bottom=0.16, right=0.98, top=0.96, wspace=0.18, hspace=0.25)
    true_ns = steps["true_ns"].iloc[0]
    near = steps[(steps["time_ns"] - true_ns).between(*_ZOOM_NS)]
    for (frame, crossings, series), rows in ((axes[::2], steps), (axes[1::2], near)):
        _draw_signal(frame, rows, "first_frame", true_ns)
        frame.axhline(steps["threshold"].iloc[0], color=ORANGE, label="threshold")
        _draw_signal(crossings, rows, "share_crossing", true_ns)
        _draw_series(series, steps)
    axes[0].set(title="(a) One frame", ylabel=_MAGNITUDE)
    axes[1].set(title="Close to the arrival", xlim=true_ns + _ZOOM_NS)
    axes[2].set(title="(b) Frames over the threshold", ylabel="share of frames")
    axes[4].set(title="(c) Entropy of the last crossings", xlabel=_TIME, ylabel="entropy (nat)")
    axes[5].set_xlabel("time (ns)")
    if steps["entropy_ns"].isna().all():
        figure.suptitle("The corrected rule detects nothing. The printed rule always answers.")
        figure.subplots_adjust(top=0.9)
    legend_below(figure, 3)
    return figure


@chart
def entropy_by_model(curves: pd.DataFrame) -> Figure:
    """Each model's series, whole and near the arrival (Yin's figure 5)."""
    models = curves.groupby("model")
    height_in = 1.5 + 1.35 * len(models)
    figure, axes = new_figure(len(models), height_in=height_in, sharey=True, **_BESIDE_ZOOM)
    for whole, zoom, (model, curve) in zip(axes[::2], axes[1::2], models, strict=True):
        _draw_series(whole, curve, title=channel_model(str(model)).label, ylabel="entropy (nat)")
        _draw_series(zoom, curve, xlim=curve["true_ns"].iloc[0] + _ZOOM_NS)
    axes[-2].set_xlabel(_TIME)
    axes[-1].set_xlabel("close to the arrival (ns)")
    legend_below(figure, 3)
    return figure


@chart
def entropy_by_factor(curves: pd.DataFrame) -> Figure:
    """One channel's series at each threshold factor (Yin's figures A2 and A3)."""
    figure, cells = panels(curves, "threshold_factor", 1.6, 5, sharex=True, sharey=True)
    for axes, curve in cells:
        title = f"a = {curve['threshold_factor'].iloc[0]:g}"
        _draw_series(axes, curve, title=title, xlabel="time (ns)", ylabel="entropy (nat)")
        axes.label_outer()
    figure.suptitle(channel_model(curves["model"].iloc[0]).label)
    legend_below(figure, 3)
    return figure


@chart
def auto_steps(stages: pd.DataFrame, true_ns: float, toa_ns: float) -> Figure:
    """One disturbed frame, the combined frame, and the matched filter near the arrival."""
    figure, axes = new_figure(1, 3, height_in=3.2)
    near = stages[(stages["time_ns"] - true_ns).between(-2, 3)]
    views = (
        (stages, "disturbed", "One disturbed frame"),
        (stages, "combined", "All frames, cleaned and combined"),
        (near, "matched", "Matched filter, near the arrival"),
    )
    for view, (rows, column, title) in zip(axes, views, strict=True):
        _draw_signal(
            view, rows, column, true_ns, title=title, xlabel="time (ns)", ylabel=_MAGNITUDE
        )
    _mark(axes[2], stages, "matched", "auto", toa_ns, size=8)
    legend_below(figure)
    return figure


@chart
def flow_chart(boxes: pd.DataFrame, arrows: Sequence[tuple[int, int]]) -> Figure:
    """Boxes with a ``text``, ``column``, ``row`` and ``color``. An arrow joins two, by number."""
    n_rows, n_columns = boxes["row"].max() + 1, boxes["column"].max() + 1
    figure, (axes,) = new_figure(height_in=1.05 * n_rows)
    axes.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    axes.set_axis_off()
    texts = []
    for text, x, y, color in boxes[["text", "column", "row", "color"]].to_numpy():
        box = {"boxstyle": "round,pad=0.6", "facecolor": (color, 0.15), "edgecolor": color}
        texts.append(axes.text(x, y, text, ha="center", va="center", size=10, bbox=box))
    for tail, head in ((texts[first], texts[second]) for first, second in arrows):
        ends = {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
        arrow = {"arrowstyle": "-|>", "color": TRUTH, **ends}
        axes.annotate("", head.get_position(), tail.get_position(), arrowprops=arrow)
    return figure


def _draw_signal(axes: Axes, rows: pd.DataFrame, column: str, true_ns: float, **setup: Any) -> None:
    axes.plot(rows["time_ns"], rows[column], color=GREY, linewidth=0.7)
    axes.axvline(true_ns, **_TRUE_ARRIVAL)
    axes.set(**setup)


def _draw_series(axes: Axes, curve: pd.DataFrame, **setup: Any) -> None:
    """Each rule's answer, on the series that it reads."""
    first = curve.iloc[0]
    for rule, (column, label, color, layer, size) in _SERIES.items():
        axes.plot(curve["time_ns"], curve[column], c=color, lw=0.7, label=label, zorder=layer)
        _mark(axes, curve, column, rule, first[f"{rule}_ns"], size)
    axes.axvline(first["true_ns"], **_TRUE_ARRIVAL)
    axes.set(ylim=(0, 1.1 * curve["distinct_nat"].max()), **setup)


def _mark(axes: Axes, rows: pd.DataFrame, column: str, name: str, at_ns: float, size: int) -> None:
    height = np.interp(at_ns, rows["time_ns"], rows[column])
    answer: Look = {**LOOKS[name], **_MARK, "label": f"answer: {LOOKS[name]['label']}"}
    axes.plot(at_ns, height, **answer, marker="o", markersize=size)
