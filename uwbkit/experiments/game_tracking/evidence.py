"""The numbers that test Zeng's claims."""

from collections.abc import Iterable

import pandas as pd

from uwbkit.experiments.claims import load_claims
from uwbkit.metrics import Estimate, mean_estimate

_PUBLISHED_ALPHA, _LARGEST_ALPHA = 1.5, 2.5
_CLAIM_OF = {
    "SVR": "zeng-svr-error",
    "SVR + printed Kalman": "zeng-svr-kalman-error",
    "SVR + printed game": "zeng-svr-game-error",
    "SVRM": "zeng-svrm-error",
    "SVRM + printed game": "zeng-svrm-game-error",
}


def published_table() -> pd.DataFrame:
    """The paper's five mean errors, read from the list of claims."""
    published = {claim.id: claim.published for claim in load_claims("05_*")}
    errors_m = [float(published[claim].removesuffix(" m")) for claim in _CLAIM_OF.values()]
    columns = {"alpha": _PUBLISHED_ALPHA, "method": list(_CLAIM_OF), "published_m": errors_m}
    return pd.DataFrame(columns)


def evidence(errors: pd.DataFrame) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Evidence with the filters as printed, and with the game filter in its usable form.

    The rival in both is the paper's own, the printed Kalman filter. The claims name two alphas,
    so a run without them gives no evidence.
    """
    if not {_PUBLISHED_ALPHA, _LARGEST_ALPHA} <= set(errors["alpha"]):
        return {}, {}
    wide = errors.pivot(index=["alpha", "trial"], columns="method", values="error_m")
    first, last = (
        errors[errors["alpha"] == alpha].pivot(index="trial", columns="method", values="error_m")
        for alpha in (_PUBLISHED_ALPHA, _LARGEST_ALPHA)
    )
    rise = last - first
    kalman = "SVR + printed Kalman"

    def least_advantage(method: str, over: str) -> Estimate:
        gain_m = wide[over] - wide[method]
        return _least(by_trial for _, by_trial in gain_m.groupby("alpha"))

    def about_the_game(game: str) -> dict[str, Estimate]:
        svr_game, svrm_game = f"SVR + {game}", f"SVRM + {game}"
        return {
            "zeng-svr-game-error": mean_estimate(first[svr_game]),
            "zeng-svrm-game-error": mean_estimate(first[svrm_game]),
            "zeng-game-beats-kalman": mean_estimate(first[kalman] - first[svr_game]),
            "zeng-game-grows-slower": mean_estimate(rise[kalman] - rise[svr_game]),
            "zeng-svrm-game-beats-svr-game": least_advantage(svrm_game, svr_game),
        }

    drawn = ["least squares", kalman, "SVR + printed game", "SVRM + printed game"]
    printed = {
        "zeng-svr-error": mean_estimate(first["SVR"]),
        "zeng-svr-kalman-error": mean_estimate(first[kalman]),
        "zeng-svrm-error": mean_estimate(first["SVRM"]),
        "zeng-svrm-beats-svr": mean_estimate(first["SVR"] - first["SVRM"]),
        "zeng-kalman-helps": mean_estimate(first["SVR"] - first[kalman]),
        "zeng-error-grows": _least(rise[method] for method in drawn),
        "zeng-learning-beats-least-squares": least_advantage("SVRM", "least squares"),
        **about_the_game("printed game"),
    }
    return printed, about_the_game("usable game")


def _least(samples: Iterable[pd.Series]) -> Estimate:
    return min(map(mean_estimate, samples), key=lambda estimate: estimate.value)
