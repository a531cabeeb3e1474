"""Notebook 10's experiments, which are the task toa-hrp at several settings."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.channel import Rays, noise_sd, receive, render
from uwbkit.experiments.todays_radio import Settings
from uwbkit.metrics import bootstrap_estimate, median_absolute, p90_absolute, summarise
from uwbkit.montecarlo import cached
from uwbkit.simulate.links import HRP_BANDWIDTH_HZ, HrpLink
from uwbkit.tasks.task import entries
from uwbkit.tasks.toa_hrp import ToaHrp
from uwbkit.toa import estimate_toa
from uwbkit.toa.bounds import single_path_bound_m
from uwbkit.toa.leading_edge import LeadingEdge
from uwbkit.units import SPEED_OF_LIGHT_M_S

ENERGIES_DB = (15, 22, 30, 40, 50, 60)
WORKING_DB = 30  # from here up, every channel is detected
_EDGES = {
    f"leading-edge {under_db} dB, {climb}": LeadingEdge(under_peak_db=under_db, climb=climb)
    for under_db, climb in product((18, 24, 30), (1.5, 2, 2.5, 3))
}


def task(settings: Settings, **changes: Any) -> ToaHrp:
    """The benchmark's task, by default at the usual energy alone."""
    shared = {name: getattr(settings, name) for name in ("seed", "models", "n_trials")}
    shared["energy_db"] = settings.usual_energy_db
    return ToaHrp(**shared | changes)


def one_cir(settings: Settings) -> pd.DataFrame:
    """Every method at every energy, and the leading edge at other settings too."""
    swept = task(settings, energy_db=(*ENERGIES_DB, settings.usual_energy_db))
    return swept.play(entries(swept.methods()) | _EDGES)


def repeated_cirs(settings: Settings) -> pd.DataFrame:
    """The same energies spread over many CIRs, on which the entropy rules can work."""
    energies_db = [energy for energy in ENERGIES_DB if energy >= WORKING_DB]
    swept = task(
        settings,
        energy_db=energies_db,
        n_frames=settings.n_repeated_cirs,
        n_trials=max(2, settings.n_trials // 4),
    )
    names = ["entropy-printed", "entropy", "leading-edge", "auto"]
    return swept.play(entries(swept.methods(), names))


def by_bandwidth(settings: Settings) -> pd.DataFrame:
    """Two methods on the same channels and energy, at half to four times the bandwidth."""
    tables = []
    for factor in (0.5, 1, 2, 4):
        bandwidth_hz = factor * HRP_BANDWIDTH_HZ
        wide = task(settings, bandwidth_hz=bandwidth_hz, n_trials=max(2, settings.n_trials // 2))
        trials = wide.play({"leading-edge": LeadingEdge(), "auto": estimate_toa})
        tables.append(trials.assign(bandwidth_mhz=round(bandwidth_hz / 1e6)))
    return pd.concat(tables)


def errors(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each group and method, the median error with its interval, and the 90th percentile."""
    return cached(_errors, trials[[*by, "method", "score"]], [*by, "method"])


def _errors(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    sizes = trials.assign(median_cm=100 * trials["score"])
    p90_cm = sizes.groupby(by)["median_cm"].agg(lambda cm: float(p90_absolute(cm.to_numpy())))
    table = summarise(sizes, by, "median_cm", partial(bootstrap_estimate, median_absolute))
    return table.join(p90_cm.rename("p90_cm"), on=by)


def against_hindsight(trials: pd.DataFrame) -> pd.DataFrame:
    """`auto` beside whichever rival, at whichever setting, turned out best in each cell."""
    working = trials[trials["energy_db"] >= WORKING_DB]
    median_cm = 100 * working.pivot_table("score", ["model", "energy_db"], "method", "median")
    rivals = median_cm.drop(columns=["auto", "auto-no-pulse"])
    columns = {"auto_cm": median_cm["auto"], "rival_cm": rivals.min(axis=1)}
    return pd.DataFrame(columns | {"rival": rivals.idxmin(axis=1)}).reset_index()


def bound_cm(energy_db: np.ndarray) -> np.ndarray:
    """The median error that the Cramer-Rao bound allows, if one path had all the energy."""
    return 100 * 0.6745 * single_path_bound_m(energy_db, 1, HrpLink("CM1", 0).pulse)


def one_path(settings: Settings) -> pd.DataFrame:
    """How late `auto` reads a lone path, with the pulse and without, as the path grows stronger."""
    rng, rows = np.random.default_rng(settings.seed), []
    for energy_db, _ in product((25, 35, 45, 55), range(settings.n_trials)):
        link, true_s = HrpLink("CM1", energy_db), rng.uniform(10e-9, 20e-9)
        rate_hz, guard_s = link.frame_format.sample_rate_hz, link.frame_format.guard_s
        signal = render(
            Rays(np.zeros(1), np.ones(1, complex)),
            first_path_s=guard_s + true_s,
            sample_rate_hz=rate_hz,
            n_samples=link.frame_format.n_samples,
            pulse=link.pulse,
        )
        cir = receive(signal, rng, sd=noise_sd(signal, link.snr_db), n_frames=1)
        for name, pulse in (("given", link.pulse), ("not given", None)):
            toa_s = estimate_toa(cir, sample_rate_hz=rate_hz, guard_s=guard_s, pulse=pulse)
            rows.append((name, energy_db, (toa_s - true_s) * SPEED_OF_LIGHT_M_S))
    table = pd.DataFrame(rows, columns=["pulse", "energy_db", "late_m"])
    return table.groupby(["pulse", "energy_db"], as_index=False).median()
