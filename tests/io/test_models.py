import dataclasses
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io

from uwbkit import identification
from uwbkit.error_law import ErrorLaw
from uwbkit.io import models
from uwbkit.io.models import load_model, save_model
from uwbkit.mitigation import RangeErrorRegressor, paper_svr
from uwbkit.positioning.svr import SVRPositioner

FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
LABELS = np.where(FEATURES.a + 0.3 * FEATURES.b > 0, "NLOS", "LOS")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my model.skops"


def reloaded(model, path):
    save_model(model, str(path))
    return load_model(str(path))


@pytest.mark.parametrize(
    "model",
    [
        identification.MIBC(),
        identification.MIBC(kernel="rbf"),
        identification.MIBC(kernel="modified-gaussian"),
        identification.LSSVM(),
        identification.SVDD(),
        identification.NlosProbability(),
        identification.NlosProbability(identification.balanced_boosting()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_identifiers_come_back_exactly(model, path):
    scores = model.fit(FEATURES, LABELS).decision_function(FEATURES)
    restored = reloaded(model, path)
    np.testing.assert_allclose(restored.decision_function(FEATURES), scores, rtol=1e-12)
    np.testing.assert_array_equal(restored.predict(FEATURES), model.predict(FEATURES))


def test_the_links_of_an_identifier_come_back(path):
    links = np.arange(120) // 10
    model = identification.MIBC(false_alarm=0.1).fit(FEATURES, LABELS, links)
    restored = reloaded(model, path).partial_fit(FEATURES, LABELS, groups=links)
    model.partial_fit(FEATURES, LABELS, groups=links)
    np.testing.assert_allclose(restored.intercept_, model.intercept_, rtol=1e-12)


@pytest.mark.parametrize("make", [RangeErrorRegressor, paper_svr, SVRPositioner])
def test_regressors_come_back_exactly(make, path):
    model = make().fit(FEATURES, FEATURES.a)
    np.testing.assert_allclose(
        reloaded(model, path).predict(FEATURES), model.predict(FEATURES), rtol=1e-12
    )


def test_a_dictionary_with_a_law_comes_back(path):
    law = ErrorLaw.fit(9 + FEATURES.a, 9)
    restored = reloaded({"law": law, "site": "hall"}, path)
    assert restored["site"] == "hall"
    np.testing.assert_equal(dataclasses.asdict(restored["law"]), dataclasses.asdict(law))


def test_a_file_of_format_1_still_gives_the_answers_saved_in_it():
    """The file holds models of simulated links. Never rewrite it: users have files like it."""
    saved = load_model(Path(__file__).with_name("model_format_1.skops"))
    table = saved["regressor"].predict_interval(saved["features"])
    np.testing.assert_allclose(table.to_numpy(dtype=float), saved["intervals"], atol=1e-8)
    assert saved["regressor"].summary().startswith("Validated")
    np.testing.assert_allclose(saved["law"].log_likelihood(saved["ranges"], 5), saved["log_law"])


def test_a_later_format_names_the_release_to_install(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(models, "FORMAT_VERSION", 2)
        later.setattr("uwbkit.__version__", "9.1")
        save_model([1], path)
    with pytest.raises(ValueError, match=r"format 2 .* install uwbkit 9\.1"):
        load_model(path)


@pytest.mark.parametrize("model", [Fraction(1, 2), lambda x: x, (n for n in [1]), FEATURES])
def test_what_could_not_be_loaded_is_not_saved(model, path):
    save_model([1], path)
    with pytest.raises(ValueError, match=r"not trust|cannot be saved"):
        save_model({"model": model}, path)
    assert load_model(path) == [1]
    assert list(path.parent.iterdir()) == [path]


def test_an_unknown_type_in_a_file_is_named(path):
    skops.io.dump({"format": models.FORMAT, "model": Fraction(1, 2)}, path)
    with pytest.raises(ValueError, match=r"does not trust \(fractions\.Fraction\)"):
        load_model(path)


@pytest.mark.parametrize(
    "contents", [b"", b"a,b\n1,2\n", pickle.dumps([1]), skops.io.dumps([1])], ids=range(4)
)
def test_other_files_are_refused(contents, path):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="not written by save_model"):
        load_model(path)


def test_cut_and_damaged_files_are_refused(path):
    save_model(FEATURES.to_numpy(), path)
    whole = path.read_bytes()
    for contents in (whole[:-40], whole[:500] + bytes(20) + whole[520:]):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"cut short|damaged"):
            load_model(path)


def test_a_file_over_the_limit_is_refused(path, monkeypatch):
    save_model(np.zeros(10_000), path)
    monkeypatch.setattr(models, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.raises(ValueError, match="over the limit"):
        load_model(path)


def test_a_model_replaces_a_model_but_not_a_users_data(path):
    save_model([1], path)
    assert reloaded([2], path) == [2]
    path.write_text("a,b\n")
    with pytest.raises(FileExistsError, match="not a saved model"):
        save_model([1], path)
    assert path.read_text() == "a,b\n"


def test_slips_in_the_path_are_named(path):
    with pytest.raises(FileNotFoundError, match="create it first"):
        save_model([1], path / "model.skops")
    with pytest.raises(FileNotFoundError):
        load_model(path)
    with pytest.raises(ValueError, match="model comes first"):
        save_model(path, [1])
