"""The claims ledger: what the papers say, the rule that tests it, and the verdict."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.metrics import Estimate
from uwbkit.resources import DATA

COLUMNS = ["id", "paper", "claim", "published", "reproduced", "low", "high", "verdict"]
REPRODUCED = "reproduced"
REPAIRED = "reproduced with a repair"
NOT_REPRODUCED = "not reproduced"
NOT_RUN = "not run"

Evidence = Mapping[str, Estimate]


@dataclass(frozen=True)
class Rule:
    """`at_least` and `at_most` bound the estimate; `above` and `below` its whole interval."""

    at_least: float | None = None
    at_most: float | None = None
    above: float | None = None
    below: float | None = None

    def holds(self, estimate: Estimate) -> bool:
        """Whether every stated bound is met. NaN meets none."""
        return (
            (self.at_least is None or estimate.value >= self.at_least)
            and (self.at_most is None or estimate.value <= self.at_most)
            and (self.above is None or estimate.low > self.above)
            and (self.below is None or estimate.high < self.below)
        )

    def __str__(self) -> str:
        wording = {
            "at least": self.at_least,
            "at most": self.at_most,
            "interval above": self.above,
            "interval below": self.below,
        }
        return ", ".join(
            f"{text} {bound:g}" for text, bound in wording.items() if bound is not None
        )


@dataclass(frozen=True)
class Claim:
    """One testable statement of a paper. `measure` says what number tests it."""

    id: str
    paper: str
    notebook: str
    claim: str
    where: str
    published: str
    measure: str
    digits: int
    rule: Rule
    repair: str = ""


def departures(settings: Any) -> list[str]:
    """Names of the settings that differ from the paper's. Another seed is no departure."""
    paper, given = asdict(type(settings)()), asdict(settings)
    return [name for name in paper if name != "seed" and given[name] != paper[name]]


def load_claims(notebook: str = "*") -> list[Claim]:
    """The claims of the notebooks whose names match the glob `notebook`."""
    claims = []
    for path in sorted((DATA / "claims").glob(f"{notebook}.toml")):
        listed = tomllib.loads(path.read_text(encoding="utf-8"))
        for entry in listed["claim"]:
            fields = {**entry, "rule": Rule(**entry["rule"])}
            claims.append(Claim(paper=listed["paper"], notebook=path.stem, **fields))
    return claims


def judge(
    claims: list[Claim], evidence: Evidence, repaired: Evidence, *, as_published: bool = True
) -> pd.DataFrame:
    """Ledger rows. A claim without evidence, or run at other settings, gets no verdict.

    The numbers are the repaired reading's where the verdict rests on it.
    """
    if unknown := {*evidence, *repaired} - {claim.id for claim in claims}:
        raise ValueError(f"evidence for claims that are not listed: {', '.join(sorted(unknown))}")
    rows = []
    for claim in claims:
        estimate = evidence.get(claim.id, Estimate(np.nan, np.nan, np.nan))
        if claim.id not in evidence or not as_published:
            verdict = NOT_RUN
        elif claim.rule.holds(estimate):
            verdict = REPRODUCED
        elif claim.id in repaired and claim.rule.holds(repaired[claim.id]):
            verdict, estimate = REPAIRED, repaired[claim.id]
        else:
            verdict = NOT_REPRODUCED
        numbers = np.round([estimate.value, estimate.low, estimate.high], claim.digits) + 0.0
        text = f"{claim.claim} [{claim.measure}]"
        rows.append([claim.id, claim.paper, text, claim.published, *numbers, verdict])
    return pd.DataFrame(rows, columns=COLUMNS)
