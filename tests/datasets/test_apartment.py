import re

import numpy as np
import pandas as pd
import pytest

from uwbkit.datasets import folder
from uwbkit.datasets.apartment import apartment_links, load_apartment
from uwbkit.features import cir_features


@pytest.fixture(scope="module")
def captures(need_data):
    need_data("apartment")
    return load_apartment()


def test_every_frame_is_read_or_counted(captures):
    assert captures.cir.shape == (10_867, 1016)
    assert captures.n_skipped == 151
    assert np.isfinite(captures.range_m).sum() == 5425
    assert np.isfinite(cir_features(captures)).all(axis=None)


def test_ranges_meet_their_links_and_labels(captures):
    labels = apartment_links()["label"]
    assert labels.value_counts().sort_index().tolist() == [10, 13, 13]
    error_m = pd.Series(captures.range_m - captures.true_range_m)
    by_label = error_m.groupby(labels[captures.group].to_numpy())
    np.testing.assert_allclose(by_label.mean(), [0.28, 0.38, 1.04], atol=0.005)
    np.testing.assert_allclose(by_label.std(), [0.16, 0.14, 0.64], atol=0.005)


def test_the_first_frame_matches_a_line_by_line_reading(captures):
    lines = (folder("apartment") / "results" / "1.log").read_text().splitlines()
    start = lines.index("Accum Len 1016")
    samples = [complex(*map(int, line.split(","))) for line in lines[start + 1 : start + 1017]]
    assert captures.cir[0].tolist() == samples
    assert captures.first_path_tap[0] == float(re.search(r"HLP\((.*?)\)", lines[start - 1])[1])
