"""The numbers that test Zeng's claims."""

import tomllib

import pandas as pd

from uwbkit.metrics import Estimate, mean_estimate
from uwbkit.resources import DATA

_PUBLISHED_ALPHA, _LARGEST_ALPHA = 1.5, 2.5
_CLAIM_OF = {
    "svr": "zeng-svr-error",
    "svr+printed_kalman": "zeng-svr-kalman-error",
    "svr+printed_game": "zeng-svr-game-error",
    "svrm": "zeng-svrm-error",
    "svrm+printed_game": "zeng-svrm-game-error",
}


def published_table() -> pd.DataFrame:
    """The paper's five mean errors, read from the list of claims."""
    listed = tomllib.loads((DATA / "claims" / "05_game_tracking.toml").read_text(encoding="utf-8"))
    published = {claim["id"]: claim["published"] for claim in listed["claim"]}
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
    first = wide.loc[_PUBLISHED_ALPHA]
    rise = wide.loc[_LARGEST_ALPHA] - first
    kalman = "svr+printed_kalman"

    def least_advantage(method: str, over: str) -> Estimate:
        gain_m = wide[over] - wide[method]
        return mean_estimate(gain_m.loc[gain_m.groupby("alpha").mean().idxmin()])

    def about_the_game(game: str) -> dict[str, Estimate]:
        svr_game, svrm_game = f"svr+{game}", f"svrm+{game}"
        return {
            "zeng-svr-game-error": mean_estimate(first[svr_game]),
            "zeng-svrm-game-error": mean_estimate(first[svrm_game]),
            "zeng-game-beats-kalman": mean_estimate(first[kalman] - first[svr_game]),
            "zeng-game-grows-slower": mean_estimate(rise[kalman] - rise[svr_game]),
            "zeng-svrm-game-beats-svr-game": least_advantage(svrm_game, svr_game),
        }

    drawn = ["least_squares", kalman, "svr+printed_game", "svrm+printed_game"]
    printed = {
        "zeng-svr-error": mean_estimate(first["svr"]),
        "zeng-svr-kalman-error": mean_estimate(first[kalman]),
        "zeng-svrm-error": mean_estimate(first["svrm"]),
        "zeng-svrm-beats-svr": mean_estimate(first["svr"] - first["svrm"]),
        "zeng-kalman-helps": mean_estimate(first["svr"] - first[kalman]),
        "zeng-error-grows": mean_estimate(rise[rise[drawn].mean().idxmin()]),
        "zeng-learning-beats-least-squares": least_advantage("svrm", "least_squares"),
        **about_the_game("printed_game"),
    }
    return printed, about_the_game("game")
