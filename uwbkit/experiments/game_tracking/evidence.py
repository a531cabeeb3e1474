"""The numbers that test Zeng's claims."""

import pandas as pd

from uwbkit.experiments.claims import load_claims, variant_of, weakest
from uwbkit.experiments.game_tracking.study import MOVING_START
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


def evidence(errors: pd.DataFrame, form: str) -> dict[str, Estimate]:
    """Evidence with both filters in one `form`, "printed" or "usable".

    The claims name two alphas, so a run without them gives no evidence.
    """
    if not {_PUBLISHED_ALPHA, _LARGEST_ALPHA} <= set(errors["alpha"]):
        return {}
    wide = errors.pivot(index=["alpha", "trial"], columns="method", values="error_m")
    first, last = (
        errors[errors["alpha"] == alpha].pivot(index="trial", columns="method", values="error_m")
        for alpha in (_PUBLISHED_ALPHA, _LARGEST_ALPHA)
    )
    rise = last - first
    kalman, game, svrm_game = f"SVR + {form} Kalman", f"SVR + {form} game", f"SVRM + {form} game"

    def least_advantage(method: str, over: str) -> Estimate:
        gain_m = wide[over] - wide[method]
        return weakest((mean_estimate(trials) for _, trials in gain_m.groupby("alpha")), min)

    samples = {
        "zeng-svr-error": first["SVR"],
        "zeng-svr-kalman-error": first[kalman],
        "zeng-svr-game-error": first[game],
        "zeng-svrm-error": first["SVRM"],
        "zeng-svrm-game-error": first[svrm_game],
        "zeng-svrm-beats-svr": first["SVR"] - first["SVRM"],
        "zeng-kalman-helps": first["SVR"] - first[kalman],
        "zeng-game-beats-kalman": first[kalman] - first[game],
        "zeng-game-grows-slower": rise[kalman] - rise[game],
    }
    if form == "usable":
        slower_m = rise[MOVING_START.format(kalman)] - rise[MOVING_START.format(game)]
        samples[variant_of("zeng-game-grows-slower")] = slower_m
    drawn = "least squares", kalman, game, svrm_game
    return {claim: mean_estimate(values) for claim, values in samples.items()} | {
        "zeng-error-grows": weakest((mean_estimate(rise[method]) for method in drawn), min),
        "zeng-svrm-game-beats-svr-game": least_advantage(svrm_game, game),
        "zeng-learning-beats-least-squares": least_advantage("SVRM", "least squares"),
    }
