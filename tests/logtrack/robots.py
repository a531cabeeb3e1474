"""A wheeled robot and a drone, simulated apart from the tracker's own models."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import ndimage

from uwbkit.metrics import distance_m, interpolate
from uwbkit.recordings import Run

CORNERS_M = np.array([[0, 0], [12, 0], [12, 8], [0, 8]], float)
BOX_M = np.array([[x, y, z] for x in (0, 7) for y in (0, 8) for z in (0.2, 3)])
AXES = ["x_m", "y_m", "z_m"]
TICK_S = 0.01


def table(position_m, **first):
    return pd.DataFrame(first | dict(zip(AXES, position_m.T, strict=False)))


def path_errors_m(rng, anchor_m, position_m, noise_m, bias_m):
    """For each position and anchor: noise, and a bias that changes over about a metre."""
    waves = rng.normal(0, 1.5, (position_m.shape[1], len(anchor_m)))
    wave = np.sin(position_m @ waves + rng.uniform(0, 7, len(anchor_m)))
    return np.sqrt(2) * bias_m * wave + rng.normal(0, noise_m, wave.shape)


def drive(
    seed=0,
    duration_s=120,
    rate_hz=8,
    odometry_hz=20,
    bias_rad_s=0.01,
    turn_scale=1.03,
    delay_s=0.1,
    noise=0.02,
    bias_m=0.03,
):
    """A robot that heads for random places, and sometimes stops or reverses. It has a heading."""
    rng, time_s = np.random.default_rng(seed), np.arange(-5, duration_s + 5, TICK_S)
    pace_m_s = rng.choice([0, -0.3, 0.5, 0.8, 1.0], int(time_s[-1]), p=[0.15, 0.05, 0.3, 0.3, 0.2])
    speed_m_s = ndimage.uniform_filter1d(pace_m_s[(time_s // 4).astype(int)], 100)
    place_m, heading_rad = np.full(len(time_s), 6 + 4j), np.full(len(time_s), rng.uniform(-3, 3))
    goal_m, turn_rad_s = place_m[0], 0.0
    for k in range(1, len(time_s)):
        if abs(goal_m - place_m[k - 1]) < 1:
            goal_m = complex(*rng.uniform([1, 1], [11, 7]))
        off_rad = np.angle((goal_m - place_m[k - 1]) * np.exp(-1j * heading_rad[k - 1]))
        turn_rad_s += (min(max(off_rad, -1), 1) - turn_rad_s) * TICK_S / 0.3
        heading_rad[k] = heading_rad[k - 1] + turn_rad_s * TICK_S
        place_m[k] = place_m[k - 1] + speed_m_s[k] * TICK_S * np.exp(1j * heading_rad[k])
    true_m = np.c_[place_m.real, place_m.imag]

    at_s = np.arange(0, duration_s, 1 / rate_hz)
    anchor, tag_m = np.arange(len(at_s)) % 4, interpolate(at_s, time_s, true_m)
    error_m = path_errors_m(rng, CORNERS_M, tag_m, 0.06, bias_m)[np.arange(len(at_s)), anchor]
    range_m = distance_m(tag_m, CORNERS_M[anchor]) + 0.1 + error_m

    edges_s = np.arange(0.003, duration_s, 1 / odometry_hz)
    speed, turn = (
        np.diff(np.interp(edges_s + delay_s, time_s, each)) * odometry_hz
        + rng.normal(0, noise, len(edges_s) - 1)
        for each in (1.02 * np.cumsum(speed_m_s) * TICK_S, turn_scale * heading_rad)
    )
    return Run(
        pd.DataFrame({"time_s": at_s, "anchor": anchor, "range_m": range_m}),
        table(CORNERS_M, anchor=range(4)),
        table(true_m, time_s=time_s).assign(heading_rad=heading_rad),
        None,
        (0, duration_s),
        pd.DataFrame({"time_s": edges_s[1:], "speed_m_s": speed, "turn_rad_s": turn + bias_rad_s}),
    )


def with_fault(run, fault, every_s=30, lasting_s=4):
    """The run with odometry that goes wrong from time to time."""
    odometry = run.odometry.copy()
    is_bad = (odometry.time_s - every_s / 2) % every_s < lasting_s
    speed, turn = {
        "gap": (np.nan, np.nan),
        "spinning": (odometry.speed_m_s + 0.5, odometry.turn_rad_s),
        "one wheel": (odometry.speed_m_s + 0.1, odometry.turn_rad_s + 0.5),
        "carried": (0, 0),
        "slight": (odometry.speed_m_s * 1.2, odometry.turn_rad_s * 0.8),
        "spike": (
            odometry.speed_m_s + 300 * (is_bad & ~is_bad.shift(fill_value=False)),
            odometry.turn_rad_s,
        ),
    }[fault]
    odometry["speed_m_s"] = odometry.speed_m_s.mask(is_bad, speed)
    odometry["turn_rad_s"] = odometry.turn_rad_s.mask(is_bad, turn)
    return replace(run, odometry=odometry.dropna())


def fly(
    seed=0,
    anchor_m=BOX_M,
    pairs="ring",
    duration_s=30,
    rate_hz=100,
    bias_m=0.04,
    reach=0.3,
    grounded_s=0,
):
    """Loops about the anchors' centre, out to `reach` times their extent, with a few wild values.

    For the first `grounded_s`, the paths to the lower anchors are metres too long.
    """
    rng, time_s = np.random.default_rng(seed), np.arange(0, duration_s, 1 / rate_hz)
    n, (n_anchors, n_axes) = len(time_s), anchor_m.shape
    wave = np.sin(time_s[:, None] * rng.uniform(0.2, 0.5, n_axes) + rng.uniform(0, 7, n_axes))
    true_m = anchor_m.mean(axis=0) + reach * np.ptp(anchor_m, axis=0) * wave
    if n_axes == 3 and not np.ptp(anchor_m[:, 2]):
        true_m[:, 2] = 1 + 0.5 * wave[:, 2]
    path_m = distance_m(true_m[:, None], anchor_m) + path_errors_m(
        rng, anchor_m, true_m, 0.05, bias_m
    )
    path_m += (rng.random(path_m.shape) < 0.02) * rng.exponential(3, path_m.shape)
    is_low = anchor_m[:, -1] < anchor_m[:, -1].mean()
    path_m[time_s < grounded_s] += is_low * rng.uniform(3, 4, n_anchors)
    turn, drawn = np.arange(n), rng.integers(n_anchors, size=n)
    first, second = {
        "ring": (turn % n_anchors, (turn + 1) % n_anchors),
        "reference": (0 * turn, 1 + turn % (n_anchors - 1)),
        "any": (drawn, (drawn + rng.integers(1, n_anchors, n)) % n_anchors),
    }[pairs]
    log = pd.DataFrame({"time_s": time_s, "anchor": first, "other_anchor": second})
    return Run(
        log.assign(difference_m=path_m[turn, first] - path_m[turn, second]),
        table(anchor_m, anchor=range(n_anchors)),
        table(true_m, time_s=time_s),
        None,
        (0, duration_s),
    )
