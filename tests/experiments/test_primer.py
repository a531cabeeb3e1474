"""Notebook 00's small models, run from its own cells, against closed forms."""

import numpy as np
import pandas as pd
import pytest

from tests.experiments.page import Page


@pytest.fixture
def page(monkeypatch):
    return Page("00_primer", monkeypatch, n_trials=200).run_through()


def test_each_reflection_is_the_shortest_way_by_its_wall(page, rng):
    corners_m = np.array([[0, 0], [10, 0], [10, 6], [0, 6]])
    ends = {"south": (0, 1), "east": (1, 2), "north": (2, 3), "west": (3, 0)}
    for anchor_m, tag_m in rng.uniform([0.5, 0.5], [9.5, 5.5], (10, 2, 2)):
        rays = page.trace_rays(anchor_m, tag_m).set_index("ray")
        for wall, (start, end) in ends.items():
            wall_m = np.linspace(corners_m[start], corners_m[end], 10_001)
            way_m = np.hypot(*(wall_m - anchor_m).T) + np.hypot(*(wall_m - tag_m).T)
            ray = rays.loc[f"{wall} wall"]
            assert ray.length_m == pytest.approx(way_m.min(), abs=1e-5)
            bounce_m = [ray.bounce_x_m, ray.bounce_y_m]
            assert bounce_m == pytest.approx(wall_m[way_m.argmin()], abs=1e-3)


def test_a_ray_of_five_metres_has_its_delay_and_gain(page):
    direct = page.trace_rays(np.array([1.0, 1.0]), np.array([5.0, 4.0])).iloc[0]
    assert (direct.delay_ns, direct.gain) == pytest.approx((16.678, 0.2), abs=1e-3)


@pytest.mark.parametrize("mhz", [20, 500, 3000])
def test_the_power_falls_to_a_tenth_at_the_edge_of_the_band(page, mhz):
    time_ns = np.linspace(-5000, 5000, 2001) / mhz
    pulse = page.pulse(time_ns, mhz)
    at_edge = pulse @ np.cos(2 * np.pi * mhz / 2 * time_ns / 1000)
    assert (at_edge / pulse.sum()) ** 2 == pytest.approx(0.1)


@pytest.mark.parametrize(("gap_m", "error_m"), [(0.5, 0.25), (1.5, 0.0)])
def test_two_equal_rays_merge_below_the_resolution_of_60_cm(page, gap_m, error_m):
    rays = pd.DataFrame({"delay_ns": np.array([6, 6 + gap_m]) / 0.299792458, "gain": 0.1})
    assert page.first_peak_m(page.receive(rays, 500)) == pytest.approx(6 + error_m, abs=0.003)


def test_the_matched_filter_meets_the_cramer_rao_bound(page, rng):
    errors_m = np.concatenate([page.noisy_range_errors_m(500, 100, rng) for _ in range(20)])
    assert errors_m.std() == pytest.approx(0.04096, rel=0.05)  # c sqrt(2 ln 10 / SNR) / (pi B)


def test_a_blocked_range_is_long_by_the_delay_or_the_detour(page):
    detour_m = np.hypot(5.5, 4) - np.hypot(5.5, 2)  # by the south wall
    assert list(page.first_error_m.values()) == pytest.approx([0, 0.3, detour_m], abs=0.003)


def test_a_small_bias_moves_the_centre_of_a_square_by_half_of_it(page):
    anchors_m = np.array([[-5.0, 0], [5, 0], [0, -5], [0, 5]])
    fix_m = page.locate(anchors_m, np.array([5.02, 5, 5, 5]))
    assert fix_m == pytest.approx([0.01, 0], abs=1e-6)


def test_exact_ranges_give_the_true_position(page, rng):
    for tag_m in rng.uniform([2, 2], [8, 4], (20, 2)):
        range_m = np.hypot(*(page.anchors_m - tag_m).T)
        assert page.locate(page.anchors_m, range_m) == pytest.approx(tag_m)
