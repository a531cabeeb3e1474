"""Predicting the error of a range from its features, so that it can be subtracted."""

from uwbkit.mitigation.paper import paper_svr
from uwbkit.mitigation.regressor import NoGainWarning, RangeErrorRegressor

__all__ = ["NoGainWarning", "RangeErrorRegressor", "paper_svr"]
