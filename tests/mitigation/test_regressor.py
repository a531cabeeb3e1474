import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from uwbkit.mitigation import NoGainWarning, RangeErrorRegressor, learners, regressor

pytestmark = pytest.mark.filterwarnings("ignore::uwbkit.mitigation.NoGainWarning")


def links(rng, n_links, n_rows=15, slope=0.3):
    """Shuffled near copies on each link. Only the first feature says anything about a new link."""
    centres = rng.normal(size=(n_links, 4))
    link_error = 0.4 + slope * np.tanh(centres[:, 0]) + 0.1 * rng.normal(size=n_links)
    link = rng.permutation(np.arange(n_links).repeat(n_rows))
    features = centres[link] + 0.15 * rng.normal(size=(link.size, 4))
    return features, link_error[link] + 0.01 * rng.normal(size=link.size), link


def covered(table, errors):
    return np.mean((table.low_m <= errors) & (errors <= table.high_m))


@pytest.fixture(scope="module")
def fitted():
    return RangeErrorRegressor().fit(*links(np.random.default_rng(1), 150, 5))


@parametrize_with_checks([RangeErrorRegressor()])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(learners, "N_TREES", 5)  # the checks fit about a hundred times
    check(estimator)


def test_it_learns_and_foretells_its_error_on_new_links(fitted, rng):
    features, errors, _ = links(rng, 3000, 1)
    mae = np.abs(errors - fitted.predict(features)).mean()
    assert mae < 1.2 * 0.1 * np.sqrt(2 / np.pi)  # the least possible is that of the link noise
    assert fitted.held_out_mae_m_ == pytest.approx(mae, rel=0.2)
    assert fitted.constant_mae_m_ == pytest.approx(np.abs(errors - 0.4).mean(), rel=0.2)
    assert fitted.learned_share_ > 0.8
    assert "Learning cut" in fitted.summary()
    assert fitted.predict_interval(features).outside.mean() < 0.01


@pytest.mark.parametrize("give_groups", [True, False])
def test_features_that_only_name_the_link_do_no_harm(give_groups, rng):
    ratios, coverages, shares = [], [], []
    for _ in range(6):
        features, errors, link = links(rng, 30, slope=0)
        model = RangeErrorRegressor().fit(features, errors, link if give_groups else None)
        new, truth, _ = links(rng, 2000, 1, slope=0)
        table = model.predict_interval(new)
        ratios.append(
            np.abs(truth - table.error_m).mean() / np.abs(truth - model.constant_m_).mean()
        )
        coverages.append(covered(table, truth))
        shares.append(model.learned_share_)
    assert np.mean(ratios) < 1.03
    assert np.median(shares) == 0
    assert 0.85 < np.mean(coverages) < 0.97


def test_the_same_features_fool_a_row_split(rng):
    features, errors, _ = links(rng, 30, slope=0)
    model = RangeErrorRegressor().fit(features, errors, np.arange(len(errors)))
    assert model.held_out_mae_m_ < 0.5 * model.constant_mae_m_


def test_without_groups_a_real_gain_is_kept(rng):
    features, errors, _ = links(rng, 60)
    new, truth, _ = links(rng, 2000, 1)
    predicted = RangeErrorRegressor().fit(features, errors).predict(new)
    assert np.abs(truth - predicted).mean() < 0.65 * np.abs(truth - 0.4).mean()


def test_falling_back_is_announced(rng):
    errors = rng.normal(size=60)
    with pytest.warns(NoGainWarning, match="did not clearly help"):
        model = RangeErrorRegressor().fit(np.ones((60, 2)), errors, np.arange(60))
    np.testing.assert_allclose(model.predict(np.ones((3, 2))), np.median(errors))


def test_too_few_groups_give_the_constant(rng):
    features, errors, link = links(rng, 3)
    with pytest.warns(NoGainWarning, match="4 or more groups and has 3"):
        model = RangeErrorRegressor().fit(features, errors, link)
    np.testing.assert_allclose(model.predict(features), np.median(errors))
    assert np.isnan(model.held_out_coverage_)


@pytest.mark.parametrize("coverage", [0.6, 0.9])
def test_intervals_follow_the_spread_and_the_skew(coverage, rng):
    def draw(n_rows):
        features = rng.uniform(-1, 1, size=(n_rows, 2))
        return features, rng.exponential(np.where(features[:, 0] > 0, 1.0, 0.05))

    model = RangeErrorRegressor(coverage).fit(*draw(1500), groups=np.arange(1500))
    features, errors = draw(5000)
    table = model.predict_interval(features)
    assert covered(table, errors) == pytest.approx(coverage, abs=0.035)
    assert model.held_out_coverage_ == pytest.approx(coverage, abs=0.02)
    wide, narrow = table[features[:, 0] > 0.2].median(), table[features[:, 0] < -0.2].median()
    assert wide.high_m - wide.low_m > 4 * (narrow.high_m - narrow.low_m)
    assert wide.high_m - wide.error_m > 1.5 * (wide.error_m - wide.low_m)


def test_outliers_of_metres_leave_the_centimetres_learnable(rng):
    def draw(n_rows):
        features = rng.normal(size=(n_rows, 3))
        small = 0.03 + 0.02 * np.tanh(features[:, 0]) + 0.002 * rng.normal(size=n_rows)
        return features, small + (rng.random(n_rows) < 0.15) * rng.exponential(6, n_rows)

    model = RangeErrorRegressor().fit(*draw(1200), groups=np.arange(1200))
    features, errors = draw(2000)
    assert np.median(np.abs(errors - model.predict(features))) < 0.004


def test_far_rows_get_the_constant_a_flag_and_a_wider_interval(fitted):
    table = fitted.predict_interval([[1, 0, 0, 0], [1, 0, 0, 9], [1e300, 0, 0, 0], [-9, 0, 0, 0]])
    assert table.outside.tolist() == [False, True, True, True]
    assert (table.error_m[1:] == fitted.constant_m_).all()
    width = table.high_m - table.low_m
    assert (width[1:] > 1.3 * width[0]).all()


def test_an_unseen_combination_of_usual_values_is_flagged(rng):
    features, errors, link = links(rng, 40)
    features[:, 1] = features[:, 0] + 0.05 * rng.normal(size=len(link))
    features[0, 2] = 1e9  # one wild training row must not blind the check
    features, errors, link = (np.concatenate([a, a[1:]]) for a in (features, errors, link))
    model = RangeErrorRegressor().fit(features, errors, link)
    table = model.predict_interval([[1, 1, 0, 0], [1, -1, 0, 0], [1, 1, 50, 0]])
    assert table.outside.tolist() == [False, True, True]


def test_units_and_group_names_do_not_matter(rng):
    features, errors, link = links(rng, 30)
    plain = RangeErrorRegressor().fit(features, errors, link).predict(features)
    scaled = features * [1024, 1, 1 / 1024, 1]
    model = RangeErrorRegressor().fit(scaled, errors * 128, [f"room {n}" for n in link])
    np.testing.assert_allclose(model.predict(scaled) / 128, plain, atol=1e-9)


def test_batches_and_the_callers_index_are_kept(rng, monkeypatch):
    features, errors, link = links(rng, 20)
    frame = pd.DataFrame(features, columns=list("abcd"), index=np.arange(len(link))[::-1])
    model = RangeErrorRegressor().fit(frame, errors, link)
    whole = model.predict_interval(frame)
    monkeypatch.setattr(regressor, "BATCH_ROWS", 7)
    pd.testing.assert_frame_equal(model.predict_interval(frame), whole)
    assert whole.index.equals(frame.index)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"coverage": 90}, None, "between 0 and 1"),
        ({}, [1, 2], "one for each of the 4 rows"),
        ({}, ["a", "b", None, "c"], "row 2 has no group"),
        ({}, [1, np.nan, 2, 3], "row 1 has no group"),
    ],
)
def test_bad_input_is_named_and_leaves_a_fitted_model_whole(options, groups, message, rng):
    features, errors, link = links(rng, 8)
    model = RangeErrorRegressor().fit(features, errors, link)
    before = model.predict(features)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(np.eye(4), np.arange(4), groups)
    np.testing.assert_array_equal(model.predict(features), before)
