"""The mitigation step of Yin et al. (2015), doi:10.3390/s150511701."""

from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVR


def paper_svr(gamma: float = 2.0, epsilon_m: float = 0.003, penalty: float = 1.0) -> Pipeline:
    """Features scaled to [0, 1], then support vector regression with a Gaussian kernel.

    The defaults are the paper's; `penalty` is its C. Features arrive already logged, and labels
    are range errors in metres.
    """
    return make_pipeline(MinMaxScaler(), SVR(gamma=gamma, epsilon=epsilon_m, C=penalty))
