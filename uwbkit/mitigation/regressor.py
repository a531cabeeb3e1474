"""A range-error regressor that must prove itself on held-out groups before it corrects anything."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from uwbkit.mitigation import learners, validation

N_FOLDS = 5
MIN_GROUPS = 4  # with fewer, a gain cannot be distinguished from luck
MAX_GROUPS = 500  # more are merged, which bounds the resampling and splits none
EDGE_QUANTILE = 0.001  # a feature's usual span leaves out this share at each end
FAR_SPANS = 0.5  # a value this many usual spans beyond either end is far outside
FAR_DISTANCES = 1.5  # so is a row this many times further from the centre than usual rows get
MIN_VARIANCE = 0.01  # added in every direction, since features may be exactly collinear
MIN_ERROR_SCALE_M = 1e-6  # keeps a division finite when all errors are equal
LOCAL_SHARES = (0.0, 0.25, 0.5, 0.75, 0.95)  # of an interval, from the forest; the rest is pooled
BATCH_ROWS = 10_000  # bounds the memory of a prediction


class NoGainWarning(UserWarning):
    """Learning did not beat a constant on held-out groups, so the constant is used."""


class RangeErrorRegressor(RegressorMixin, BaseEstimator):
    """Predicts the median range error (measured minus true, m) from features of the signal.

    Kernel regressions and a forest are tried on held-out groups, and blended with a constant in
    the shares that those groups support. Rows far outside the training data get the constant.

    Parameters
    ----------
    coverage
        The share of errors on new groups that an interval should hold.
    random_state
        Seeds the learners and the resampling.

    Attributes
    ----------
    constant_m_
        The median training error.
    learned_share_
        The learners' weight in the blend, from 0 (the constant alone) to 1.
    held_out_mae_m_, constant_mae_m_
        Mean absolute error of the blend and of the constant, on held-out groups.
    held_out_coverage_
        The share of held-out errors inside intervals that were sized on the other groups.
    """

    def __init__(self, coverage: float = 0.9, random_state: int | None = 0) -> None:
        self.coverage = coverage
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from features `X` (n, n_features) and range errors `y` (n,), in metres.

        `groups` (n,) names each row's link, position or room: whatever will be new when the model
        is used. Without it, clusters of similar rows stand in, which is safe but may forgo a
        real gain. If every row is independent, say so with ``groups=np.arange(n)``.
        """
        if not 0 < self.coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {self.coverage}")
        raw, errors_m = validate_data(self, X, y, y_numeric=True, dtype=np.float64)
        codes = None if groups is None else _group_codes(groups, len(errors_m))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self._learn_scales(raw, errors_m)
        features = self._standardise(raw)
        errors = (errors_m - self.constant_m_) / self.error_scale_m_
        self.groups_given_ = groups is not None
        if codes is None:
            codes = _group_codes(validation.stand_in_groups(features, errors, seed), len(errors))
        self.n_groups_ = int(codes.max()) + 1
        self._validate(features, errors, codes % MAX_GROUPS, seed)
        self.learned_share_ = float(1 - self.blend_[0])
        self.kernel_ = learners.fit_kernel(features, errors, seed)
        self.forest_ = learners.fit_forest(features, errors, seed)
        if self.learned_share_ == 0:
            warnings.warn(self.summary(), NoGainWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The error to subtract from each range, m, shape (n,)."""
        return self.predict_interval(X)["error_m"].to_numpy(copy=True)

    def predict_interval(self, X: ArrayLike) -> pd.DataFrame:
        """Columns ``error_m``, its interval ``low_m`` and ``high_m``, and the flag ``outside``.

        A flagged row lies far from the training data. It gets the constant and the constant's
        interval, whose coverage nothing can vouch for there.
        """
        check_is_fitted(self)
        raw = validate_data(self, X, reset=False, dtype=np.float64)
        batches = [self._predict_batch(raw[rows]) for rows in gen_batches(len(raw), BATCH_ROWS)]
        table = pd.concat(batches, ignore_index=True)
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def summary(self) -> str:
        """What validation found, and what the model therefore does, in plain words."""
        check_is_fitted(self)
        constant = f"the constant {self.constant_m_:+.3f} m"
        kind = (
            "groups" if self.groups_given_ else "clusters of rows (give groups for a sharper test)"
        )
        if self.n_groups_ < MIN_GROUPS:
            return (
                f"Validation needs {MIN_GROUPS} or more {kind} and has {self.n_groups_}, so every "
                f"prediction is {constant} and the intervals are untested."
            )
        finding = (
            f"Learning cut the mean absolute error to {self.held_out_mae_m_:.3f} m, where "
            f"{constant} leaves {self.constant_mae_m_:.3f} m, and gets "
            f"{self.learned_share_:.0%} of the weight."
            if self.learned_share_
            else f"Learning did not clearly help, so every prediction is {constant}, with a mean "
            f"absolute error of {self.constant_mae_m_:.3f} m."
        )
        return (
            f"Validated on {self.n_groups_} held-out {kind}. {finding} The {self.coverage:.0%} "
            f"intervals held {self.held_out_coverage_:.0%} of the held-out errors."
        )

    def _learn_scales(self, raw: np.ndarray, errors_m: np.ndarray) -> None:
        self.edges_ = np.quantile(raw, [EDGE_QUANTILE, 1 - EDGE_QUANTILE], axis=0, method="nearest")
        self.far_margin_ = FAR_SPANS * np.ptp(self.edges_, axis=0)
        usual = np.clip(raw, *self.edges_)
        self.feature_mean_ = usual.mean(axis=0)
        self.feature_scale_ = np.where(np.ptp(usual, axis=0) > 0, usual.std(axis=0), 1.0)
        features = self._standardise(raw)
        covariance = features.T @ features / len(raw) + MIN_VARIANCE * np.eye(raw.shape[1])
        self.whitening_ = np.linalg.cholesky(np.linalg.inv(covariance))
        distances = np.linalg.norm(features @ self.whitening_, axis=1)
        self.far_distance_ = FAR_DISTANCES * float(np.quantile(distances, 1 - EDGE_QUANTILE))
        self.constant_m_ = float(np.median(errors_m))
        size_m = np.abs(errors_m - self.constant_m_)
        self.error_scale_m_ = max(float(np.median(size_m) or size_m.mean()), MIN_ERROR_SCALE_M)

    def _standardise(self, raw: np.ndarray) -> np.ndarray:
        return (np.clip(raw, *self.edges_) - self.feature_mean_) / self.feature_scale_

    def _validate(
        self, features: np.ndarray, errors: np.ndarray, groups: np.ndarray, seed: int
    ) -> None:
        """Choose the blend and the width of the intervals from predictions for held-out groups."""
        tails = [(1 - self.coverage) / 2, (1 + self.coverage) / 2]
        self.pooled_reach_ = np.maximum(np.abs(np.quantile(errors, tails)), learners.QUADRATIC_ZONE)
        self.blend_ = np.eye(2 + len(learners.KERNEL_FIT_WEIGHTS))[0]
        self.held_out_mae_m_ = self.constant_mae_m_ = self.held_out_coverage_ = np.nan
        self.local_share_, self.stretch_, self.pooled_stretch_ = 0.0, 1.0, 1.0
        if self.n_groups_ < MIN_GROUPS:
            return
        folds = list(GroupKFold(min(N_FOLDS, self.n_groups_)).split(features, groups=groups))
        held_out = np.empty((len(errors), len(self.blend_)))
        bounds = np.empty((len(errors), 2))
        for train, test in folds:
            constant = np.median(errors[train])
            training = features[train], errors[train] - constant, seed
            kernel, forest = learners.fit_kernel(*training), learners.fit_forest(*training)
            candidates, limits = _candidates(kernel, forest, features[test])
            held_out[test], bounds[test] = candidates + constant, limits + constant
        rng = np.random.default_rng(seed)
        self.blend_, predicted = validation.choose_blend(held_out, errors, groups, rng)
        self.held_out_mae_m_ = float(np.abs(errors - predicted).mean() * self.error_scale_m_)
        self.constant_mae_m_ = float(np.abs(errors - held_out[:, 0]).mean() * self.error_scale_m_)
        self._size_intervals(errors, predicted, bounds, groups, folds)

    def _size_intervals(
        self,
        errors: np.ndarray,
        predicted: np.ndarray,
        bounds: np.ndarray,
        groups: np.ndarray,
        folds: list[tuple[np.ndarray, np.ndarray]],
    ) -> None:
        def stretch(needed: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
            return validation.conformal_stretch(needed[rows], groups[rows], self.coverage)

        def needed_with(local_share: float) -> np.ndarray:
            reach = self._reach(predicted, bounds, local_share)
            return validation.needed_stretch(errors - predicted, reach)

        def score(local_share: float) -> float:
            reach = stretch(needed_with(local_share)) * self._reach(predicted, bounds, local_share)
            return validation.interval_score(errors - predicted, reach, self.coverage)

        self.local_share_ = min(LOCAL_SHARES, key=score)
        needed = needed_with(self.local_share_)
        self.stretch_ = stretch(needed)
        self.pooled_stretch_ = stretch(validation.needed_stretch(errors, self.pooled_reach_[None]))
        covered = [needed[test] <= stretch(needed, train) for train, test in folds]
        self.held_out_coverage_ = float(np.concatenate(covered).mean())

    def _reach(self, predicted: np.ndarray, bounds: np.ndarray, local_share: float) -> np.ndarray:
        """How far each interval extends below and above its prediction, before stretching."""
        local = np.maximum((bounds - predicted[:, None]) * [-1, 1], 0)
        return local_share * local + (1 - local_share) * self.pooled_reach_

    def _predict_batch(self, raw: np.ndarray) -> pd.DataFrame:
        outside = np.any(np.abs(raw - np.clip(raw, *self.edges_)) > self.far_margin_, axis=1)
        features = self._standardise(raw)
        outside |= np.linalg.norm(features @ self.whitening_, axis=1) > self.far_distance_
        candidates, bounds = _candidates(self.kernel_, self.forest_, features)
        predicted = np.where(outside, 0.0, candidates @ self.blend_)
        reach = self.stretch_ * self._reach(predicted, bounds, self.local_share_)
        reach[outside] = self.pooled_stretch_ * self.pooled_reach_
        error_m = self.constant_m_ + self.error_scale_m_ * predicted
        below_m, above_m = self.error_scale_m_ * reach.T
        return pd.DataFrame(
            {
                "error_m": error_m,
                "low_m": error_m - below_m,
                "high_m": error_m + above_m,
                "outside": outside,
            }
        )


def _candidates(
    kernel: learners.Arrays, forest: learners.Arrays, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's prediction, the constant's first, and the forest's low and high bounds."""
    low, median, high = learners.predict_forest(forest, features).T
    smooth = learners.predict_kernel(kernel, features)
    return np.column_stack([np.zeros_like(median), smooth, median]), np.column_stack([low, high])


def _group_codes(groups: ArrayLike, n_rows: int) -> np.ndarray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}: give one for each of the {n_rows} rows")
    codes, _ = pd.factorize(labels)
    if codes.min() < 0:
        raise ValueError(f"row {codes.argmin()} has no group: name one, or drop the row")
    return codes
