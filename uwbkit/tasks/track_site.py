"""Trackers on simulated walks through a floor plan, with a classifier's view of each link."""

import dataclasses
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError
from pydantic.dataclasses import dataclass

from uwbkit.features import FEATURES, cir_features
from uwbkit.identification import NlosProbability
from uwbkit.identification.probability import N_FOLDS
from uwbkit.montecarlo import cached, run_tasks
from uwbkit.recordings import Run
from uwbkit.simulate.floor_plan import EXAMPLE_SITE, FloorPlan, read_floor_plan
from uwbkit.simulate.stages import Stages
from uwbkit.simulate.walk import simulate_walk
from uwbkit.tasks.learners import classifiers
from uwbkit.tasks.loop import Batch
from uwbkit.tasks.parameters import CHECKED, TrialCount, first_problem
from uwbkit.tasks.track_measured import TrackMeasured
from uwbkit.tasks.tracks import TrackTask, track_trial

SimulatedRun = tuple[Run, pd.DataFrame]
"""A run, and its links with the features and the ``group`` of their CIRs."""

_N_TRAINING_POINTS = 60
_TRAINING_PACE = {"speed_m_s": 2.0, "duration_s": 75.0}
_TRAINING_RATE_HZ = 4.0  # so that each round is in a new place


@dataclass(frozen=True, config=CHECKED)
class TrackSite(TrackTask):
    """A tag among simulated walls. The log has ``nlos_probability``, and `survey` is None.

    The probabilities are MIBC's, learned on a walk with another route and other multipath.
    `site_file` names a site of your own, in place of the example.
    """

    n_trials: TrialCount = 8
    duration_s: Annotated[float, Field(ge=5, le=3600)] = 30.0
    rate_hz: Annotated[float, Field(ge=1, le=100)] = 5.0
    site_file: str | None = None

    one_by_one = True

    def methods(self) -> dict[str, Any]:
        table = TrackMeasured().methods()
        for name, view, suffix in (
            ("gated EKF", _likely_clear, "clear links only"),
            ("gated EKF + RTS", _likely_clear, "clear links only"),
            ("online", _ranges_alone, "no probabilities"),
            ("smoother", _ranges_alone, "no probabilities"),
        ):
            table[f"{name}, {suffix}"] = partial(view, table[name])
        return table

    def _paced(self, site: FloorPlan) -> FloorPlan:
        """The floor plan, at this task's duration and rate."""
        path = dataclasses.replace(site.path, duration_s=self.duration_s)
        try:
            return dataclasses.replace(site, path=path, rate_hz=self.rate_hz)
        except ValidationError as error:
            raise ValueError(first_problem(error)) from None

    def walks(self, site: FloorPlan, stages: Stages | None = None) -> list[SimulatedRun]:
        """Each trial's walk. They start at successive points of the path, with new multipath."""
        site, tasks = self._paced(site), []
        cycle = [*site.path.points_m, *site.path.points_m[-2:0:-1]]
        for trial in range(self.n_trials):
            first = trial * max(1, len(cycle) // self.n_trials) % len(cycle)
            path = dataclasses.replace(site.path, points_m=(*cycle[first:], *cycle[:first]))
            tasks.append((dataclasses.replace(site, path=path), [self.seed, 1, trial], stages))
        return run_tasks(simulate_features, tasks, label="walks")

    def training(self, site: FloorPlan) -> pd.DataFrame:
        """The links of a walk between random points, which takes no notice of walls."""
        rng = np.random.default_rng([self.seed, 2])
        known_m = np.r_[site.anchor_m[:, :2], site.path.points_m]
        points_m = rng.uniform(known_m.min(axis=0), known_m.max(axis=0), (_N_TRAINING_POINTS, 2))
        path = dataclasses.replace(site.path, points_m=points_m.tolist(), **_TRAINING_PACE)
        roaming = dataclasses.replace(site, path=path, rate_hz=_TRAINING_RATE_HZ)
        return cached(simulate_features, roaming, [self.seed, 3], None)[1]

    def batches(self) -> list[Batch]:
        site = read_floor_plan(self.site_file or EXAMPLE_SITE)
        walks = self.walks(site)
        chances = cached(nlos_probabilities, self.training(site), [links for _, links in walks])
        pairs = zip(walks, chances, strict=True)
        runs = [with_columns(run, nlos_probability=chance) for (run, _), chance in pairs]
        return self.batches_of(runs)

    def batches_of(self, runs: list[Run]) -> list[Batch]:
        """A trial on each of any runs."""
        return [
            partial(list, [track_trial(run, [self.seed, 4, number], case="site", trial=number)])
            for number, run in enumerate(runs)
        ]


def simulate_features(site: FloorPlan, seed: list[int], stages: Stages | None) -> SimulatedRun:
    """One walk, with its CIRs reduced to their features."""
    walk = simulate_walk(site, np.random.default_rng(seed), stages)
    if walk.links.empty:
        raise ValueError("no anchor of `site_file` is heard along its path")
    return walk.run, walk.links.join(cir_features(walk.captures)).assign(group=walk.captures.group)


def has_both_classes(links: pd.DataFrame) -> bool:
    """Whether there are enough clear and blocked links to learn from. Open space has too few."""
    n_groups = links.groupby("is_nlos")["group"].nunique()
    return len(n_groups) == 2 and bool(n_groups.min() >= N_FOLDS)


def nlos_probabilities(training: pd.DataFrame, tables: list[pd.DataFrame]) -> list[np.ndarray]:
    """MIBC's probability for each link of each table."""
    if not has_both_classes(training):
        return [np.full(len(links), training["is_nlos"].mean()) for links in tables]
    model = NlosProbability(classifiers()["MIBC"])
    model.fit(training[list(FEATURES)], training["is_nlos"], groups=training["group"])
    return [model.predict_proba(links[list(FEATURES)])[:, 1] for links in tables]


def with_columns(run: Run, **columns: Any) -> Run:
    """The run, with these columns set in its log."""
    return dataclasses.replace(run, log=run.log.assign(**columns))


def _ranges_alone(tracker: Any, log: pd.DataFrame, anchors: pd.DataFrame, **options: Any) -> Any:
    return tracker(log.drop(columns="nlos_probability"), anchors, **options)


def _likely_clear(tracker: Any, log: pd.DataFrame, anchors: pd.DataFrame, **options: Any) -> Any:
    return tracker(log[log["nlos_probability"] < 0.5], anchors, **options)
