"""The claims ledger: what the papers say, the rule that tests it, and the verdicts."""

import math
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from uwbkit.metrics import Estimate
from uwbkit.resources import DATA

PRINTED_COLUMNS = ["reproduced", "low", "high", "verdict"]
REPAIRED_COLUMNS = ["repaired", "repaired_low", "repaired_high", "repaired_verdict"]
COLUMNS = ["id", "paper", "claim", "published", *PRINTED_COLUMNS, *REPAIRED_COLUMNS, "kind"]
REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
INCONCLUSIVE = "inconclusive"
NOT_RUN = "not run"

Evidence = Mapping[str, Estimate]


@dataclass(frozen=True)
class Rule:
    """The values that bear a claim out. `above` and `below` leave out the limit itself."""

    at_least: float = -math.inf
    at_most: float = math.inf
    above: float = -math.inf
    below: float = math.inf

    def verdict(self, low: float, high: float) -> str:
        """Whether an interval lies inside those values, outside them, or astride a limit."""
        if self.at_least <= low and self.above < low and high <= self.at_most and high < self.below:
            return REPRODUCED
        if high < self.at_least or high <= self.above or self.at_most < low or self.below <= low:
            return NOT_REPRODUCED
        return INCONCLUSIVE

    def __str__(self) -> str:
        limits = {name: limit for name, limit in asdict(self).items() if math.isfinite(limit)}
        return ", ".join(f"{name.replace('_', ' ')} {limit:g}" for name, limit in limits.items())


@dataclass(frozen=True)
class Claim:
    """One testable statement of a paper. A file's own fields are defaults for its claims."""

    id: str
    paper: str
    notebook: str
    claim: str
    where: str
    published: str
    measure: str  # the number that tests it
    digits: int
    rule: Rule
    section: str  # the notebook's heading over its figure
    function: str  # the method under test, as module:name
    kind: Literal["claim", "check"] = "claim"  # a check could fail only through a bug of ours
    repair: str = ""  # what the repaired pipeline changes, if the paper has one
    published_size: float | None = None  # of a difference whose direction alone is tested
    lacks: str = ""  # what the test needs, and our copy of the paper does not have
    repaired_function: str = ""  # what the repaired pipeline runs instead, as module:name
    scope: str = ""  # what all of a file's verdicts are subject to
    caveat: str = ""  # what this one rests on
    variant: str = ""  # a label for the same test without that, which is shown but not counted


def variant_of(claim_id: str) -> str:
    """The key of the evidence for a claim's `variant`."""
    return f"{claim_id}, variant"


def departures(settings: Any) -> list[str]:
    """Names of the settings that differ from the paper's. Another seed is no departure."""
    paper, given = asdict(type(settings)()), asdict(settings)
    return [name for name in paper if name != "seed" and given[name] != paper[name]]


def load_claims(notebook: str = "*") -> list[Claim]:
    """The claims of the notebooks whose names match the glob `notebook`."""
    claims = []
    for path in sorted((DATA / "claims").glob(f"{notebook}.toml")):
        shared = tomllib.loads(path.read_text(encoding="utf-8"))
        for entry in shared.pop("claim"):
            fields = {**shared, **entry, "rule": Rule(**entry["rule"])}
            claims.append(Claim(notebook=path.stem, **fields))
    return claims


def weakest(estimates: Iterable[Estimate], worst: Callable[..., float]) -> Estimate:
    """Evidence for "in every case". `worst` is `min` or `max`, and applies to each end too."""
    return Estimate(*map(worst, zip(*map(astuple, estimates), strict=True)))


def judge(
    claims: list[Claim], printed: Evidence, repaired: Evidence, *, as_published: bool = True
) -> pd.DataFrame:
    """Ledger rows. A claim without evidence, or run at other settings, gets no verdict.

    Where a paper has no repair, both pipelines are the printed one.
    """
    known = {claim.id for claim in claims} | {variant_of(c.id) for c in claims if c.variant}
    if unknown := {*printed, *repaired} - known:
        raise ValueError(f"evidence for claims that are not listed: {', '.join(sorted(unknown))}")
    rows = []
    for claim in claims:
        statement = f"{claim.claim} [{claim.measure}]" + f". {claim.caveat}" * bool(claim.caveat)
        row: list[Any] = [claim.id, claim.paper, statement, claim.published]
        for evidence in printed, repaired if claim.repair else printed:
            row += _finding(claim, evidence.get(claim.id), as_published)
        rows.append([*row, claim.kind])
    return pd.DataFrame(rows, columns=COLUMNS)


def _finding(claim: Claim, estimate: Estimate | None, as_published: bool) -> list[Any]:
    if estimate is None:
        return [np.nan, np.nan, np.nan, NOT_RUN]
    # Judged as shown, so that a reader can check the row, and a lead of 0.0 is no lead.
    value, low, high = np.round(astuple(estimate), claim.digits) + 0.0
    verdict = INCONCLUSIVE if claim.lacks else claim.rule.verdict(low, high)
    return [value, low, high, verdict if as_published else NOT_RUN]


def markdown(
    claims: list[Claim], printed: Evidence, repaired: Evidence, *, as_published: bool = True
) -> str:
    """One notebook's claims and variants, as a table that is narrow enough for a phone."""
    pipelines = {"As printed": printed, "Corrected": repaired}
    if not claims[0].repair:
        del pipelines["Corrected"]
    lines = [["Claim", *pipelines], [":--"] * (1 + len(pipelines))]
    for claim in claims:
        cells = (_cell(claim, evidence, as_published) for evidence in pipelines.values())
        lines.append([_statement(claim), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _statement(claim: Claim) -> str:
    figure = f"../notebooks/{claim.notebook}.ipynb#{claim.section.replace(' ', '-')}"
    return (
        f"{'*Check.* ' * (claim.kind == 'check')}**{claim.claim}.**<br>"
        f"The paper, {claim.where}: {claim.published}.<br>Test: {claim.measure}; {claim.rule}.<br>"
        + (f"Our copy lacks {claim.lacks}.<br>" if claim.lacks else "")
        + (f"*Caveat.* {claim.caveat}.<br>" if claim.caveat else "")
        + f"[Figure]({figure}), {_link(claim.function)}"
        + (f". Our correction: {_link(claim.repaired_function)}" if claim.repaired_function else "")
    )


def _link(function: str) -> str:
    module, _, name = function.partition(":")
    return f"[`{name}`](../{module.replace('.', '/')}.py)"


def _cell(claim: Claim, evidence: Evidence, as_published: bool) -> str:
    value, low, high, verdict = _finding(claim, evidence.get(claim.id), as_published)
    lines = [f"**{verdict}**"]
    if not math.isnan(value):
        lines.append(_numbers(claim, value, low, high))
    if claim.published_size and verdict == REPRODUCED:
        lines.append(f"at {value / claim.published_size:.0%} of the published size")
    if estimate := evidence.get(variant_of(claim.id)):
        *numbers, verdict = _finding(claim, estimate, as_published)
        lines += ["", f"*{claim.variant}: {verdict}*", _numbers(claim, *numbers)]
    return "<br>".join(lines)


def _numbers(claim: Claim, value: float, low: float, high: float) -> str:
    interval = f" ({low:.{claim.digits}f} to {high:.{claim.digits}f})" if low < high else ""
    return f"{value:.{claim.digits}f}{interval}"
