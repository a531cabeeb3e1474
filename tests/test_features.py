from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.io.capture_files import made_up_captures
from uwbkit import features
from uwbkit.features import cir_features, first_path_power_dbm, received_power_dbm
from uwbkit.io import Captures


def literal_features(cir, first_path_tap, preamble_count):
    magnitude, first = np.abs(cir) / preamble_count, int(first_path_tap)
    window = magnitude[first - 5 : first + 123]
    noise = np.sqrt(np.mean(magnitude[first - 200 : first - 20] ** 2))
    centres = np.arange(len(window)) + 0.5
    rise = np.flatnonzero(window >= 0.6 * window.max())[0] - np.flatnonzero(window >= 6 * noise)[0]
    return np.log(
        [
            np.sum(window**2),
            window.max(),
            1 + rise,
            np.average(centres, weights=window**2),
            np.sqrt(np.cov(centres, aweights=window**2, ddof=0) + 1 / 12),
            stats.kurtosis(window, fisher=False),
        ]
    )


def one_capture(cir, first_path_tap):
    return Captures(np.array([cir]), np.array([first_path_tap]), np.ones(1))


@pytest.mark.parametrize("first_tap", [746, 960], ids=["whole window", "window past the end"])
def test_features_match_their_definitions(rng, monkeypatch, first_tap):
    monkeypatch.setattr(features, "_CAPTURES_PER_BATCH", 7)
    captures = made_up_captures(rng, n=30, first_tap=first_tap)
    rows = zip(captures.cir, captures.first_path_tap, captures.preamble_count, strict=True)
    np.testing.assert_allclose(cir_features(captures), [literal_features(*row) for row in rows])


def test_sliding_turning_and_longer_accumulation_change_nothing(rng):
    captures = made_up_captures(rng)
    moved = replace(
        captures,
        cir=3j * np.roll(captures.cir, 40, axis=1),
        first_path_tap=captures.first_path_tap + 40,
        preamble_count=3 * captures.preamble_count,
    )
    np.testing.assert_allclose(cir_features(moved), cir_features(captures))


@pytest.mark.parametrize(("noise", "rise_taps"), [(1, 7), (1.1, 5), (20, 9), (0, 9)])
def test_the_rise_starts_at_six_sigma_or_else_at_the_first_path(noise, rise_taps):
    cir = np.full(400, float(noise))
    cir[[302, 304, 307, 309, 311]] = 6.5, 30, 59, 61, 100
    found = cir_features(one_capture(cir, 300.7))["log_rise_time"][0]
    assert np.expm1(found) == pytest.approx(rise_taps)


@pytest.mark.parametrize(
    "cir", [np.ones(300), np.eye(300)[0], [5.0], np.full(300, 32767, dtype=np.int16)]
)
def test_odd_shapes_give_finite_features(cir):
    assert np.isfinite(cir_features(one_capture(cir, 0.0))).all(axis=None)


@pytest.mark.parametrize(("cir", "tap"), [([0, 0], 0), ([1, np.nan], 0), ([1, 1], np.nan)])
def test_a_capture_without_signal_is_refused(cir, tap):
    with pytest.raises(ValueError, match="capture 0"):
        cir_features(one_capture(cir, tap))


def test_dw1000_powers():
    amplitudes = np.array([1566, 14383, 14290], dtype=np.int16)
    assert received_power_dbm(np.int16(5132), np.int16(230)) == pytest.approx(-80.70, abs=0.005)
    assert first_path_power_dbm(amplitudes, 230) == pytest.approx(-82.81, abs=0.005)
    table = pd.DataFrame([amplitudes] * 2)
    assert first_path_power_dbm(table, pd.Series([230, 2300])) == pytest.approx(
        [-82.81, -102.81], abs=0.005
    )
    assert received_power_dbm(5132, 230, prf_mhz=16) == pytest.approx(-72.73, abs=0.005)
    with pytest.raises(ValueError, match="16 or 64"):
        received_power_dbm(5132, 230, prf_mhz=32)
