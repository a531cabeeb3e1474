"""How figures draw each named method, so that a name looks the same everywhere."""

from collections.abc import Iterable, Mapping
from itertools import cycle, product
from typing import Any

from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, REPAIRED, SKY, TRUTH

Look = Mapping[str, Any]
"""Keyword arguments of `Axes.plot`: color, label, linestyle, marker."""

# Colour, line style, and a label for legends where the name would not explain itself.
_STYLES = {
    "truth": (TRUTH, ":"),
    # First-path estimators
    "entropy-printed": (PAPER, "-", "entropy, as printed"),
    "entropy": (REPAIRED, "-", "entropy, corrected"),
    "max-energy": (ORANGE, "--", "maximum energy"),
    "normalised-threshold": (SKY, "--", "normalised threshold"),
    "correlation-peak": (PURPLE, "--", "correlation peak"),
    "floor-mean-frame": (GREY, "-", "threshold, mean frame"),
    "floor-matched": (PURPLE, "-", "threshold, matched filter"),
    "floor-mean-power": (ORANGE, "-", "threshold, mean power"),
    "floor-median-power": (SKY, "-", "threshold, median power"),
    "peak-search-back": (GREY, "--", "search-back"),
    "leading-edge": (GREY, ":", "leading edge"),
    "chip": (GREY, "-", "the chip"),
    "auto": (BEST, "-"),
    "auto-no-pulse": (BEST, "--", "auto, no pulse given"),
    # Classifiers and regressors
    "MIBC": (PAPER, "-"),
    "linear MIBC": (PAPER, "--"),
    "modified-Gaussian MIBC": (PAPER, ":"),
    "LS-SVM": (SKY, "-"),
    "weighted LS-SVM": (REPAIRED, "--"),
    "SVDD": (GREY, "-"),
    "logistic": (BEST, "-"),
    "boosting": (PURPLE, "-"),
    "no correction": (GREY, "-"),
    "constant": (ORANGE, "--"),
    "SVR": (PAPER, "-"),
    "RangeErrorRegressor": (BEST, "-"),
    # Trackers in Zeng's scatter model
    "linearised least squares": (GREY, "-."),
    "least squares": (GREY, ":"),
    "SVRM": (PURPLE, "-"),
    "corrected least squares": (GREY, "-"),
    "SVR + printed Kalman": (ORANGE, "-."),
    "SVR + printed game": (PAPER, "-."),
    "SVRM + printed game": (PURPLE, "-."),
    "SVR + usable Kalman": (ORANGE, ":", "SVR + corrected Kalman"),
    "SVR + usable game": (SKY, "-", "SVR + corrected game"),
    "SVRM + usable Kalman": (GREY, "--", "SVRM + corrected Kalman"),
    "SVRM + usable game": (REPAIRED, "-", "SVRM + corrected game"),
    "SVRM + RTS (offline)": (REPAIRED, ":"),
    "corrected + Kalman": (ORANGE, "--"),
    "corrected + RTS (offline)": (ORANGE, ":"),
    "Kalman on ranges": (PURPLE, "-"),
    "RTS on ranges (offline)": (PURPLE, ":"),
    "clipped filter": (ORANGE, "-"),
    "particle filter": (BEST, "-"),
    # Trackers of range logs
    "EKF": (ORANGE, "--"),
    "fixed EKF": (GREY, "--"),
    "fixed EKF + RTS": (GREY, "-"),
    "game filter": (REPAIRED, "-"),
    "gated EKF": (PURPLE, "-"),
    "gated EKF + offset": (PURPLE, "--"),
    "gated EKF, clear links only": (PURPLE, ":"),
    "gated EKF + RTS": (PAPER, "-"),
    "gated EKF + offset + RTS": (PAPER, "--"),
    "gated EKF + RTS, clear links only": (PAPER, ":"),
    "online": (SKY, "-"),
    "online, game": (SKY, "--"),
    "online, no probabilities": (SKY, ":"),
    "smoother": (BEST, "-"),
    "smoother, no probabilities": (BEST, ":"),
}
# From Paul Tol's muted scheme, so that a reader's method cannot be taken for a built-in one.
_SPARE_COLORS = ("#332288", "#882255", "#999933", TRUTH)


def look(color: str, linestyle: str = "-", label: str = "") -> Look:
    """A look. Without a label, a legend shows the method's name."""
    return {"color": color, "linestyle": linestyle} | ({"label": label} if label else {})


LOOKS = {name: {"label": name, **look(*style)} for name, style in _STYLES.items()}
LOOKS["published"] = {"color": TRUTH, "linestyle": "", "marker": "*", "markersize": 9, "zorder": 5}


def looks_for(names: Iterable[Any], own: Mapping[Any, Look] | None = None) -> dict[Any, Look]:
    """A look for every name: from `own`, else from `LOOKS`, else one that no other name has."""
    known, spare = {**LOOKS, **(own or {})}, cycle(product(("-", "--", ":"), _SPARE_COLORS))
    return {
        name: {"label": str(name), **(known.get(name) or look(*next(spare)[::-1]))}
        for name in dict.fromkeys(names)
    }
