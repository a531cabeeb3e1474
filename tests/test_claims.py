from dataclasses import astuple

import numpy as np
import pytest

from uwbkit.experiments.claims import COLUMNS, Claim, Rule, judge, load_claims
from uwbkit.metrics import Estimate

CLAIM = Claim("c", "A paper", "01_x", "It is small", "figure 1", "5 m", "m", 1, Rule(at_most=10))
GOOD, BAD = {"c": Estimate(4.04, 3, 5)}, {"c": Estimate(40, 30, 50)}


@pytest.mark.parametrize(
    ("evidence", "repaired", "as_published", "verdict", "shown"),
    [
        (GOOD, BAD, True, "reproduced", 4.0),
        (BAD, GOOD, True, "reproduced with a repair", 4.0),
        (BAD, {"c": Estimate(20, 19, 21)}, True, "not reproduced", 40),
        (GOOD, {}, False, "not run", 4.0),
        ({}, {}, True, "not run", np.nan),
        ({"c": Estimate(np.nan, np.nan, np.nan)}, {}, True, "not reproduced", np.nan),
    ],
)
def test_verdicts(evidence, repaired, as_published, verdict, shown):
    rows = judge([CLAIM], evidence, repaired, as_published=as_published)
    assert list(rows.columns) == COLUMNS
    assert rows["verdict"].item() == verdict
    assert rows["reproduced"].item() == pytest.approx(shown, nan_ok=True)


def test_orderings_need_the_whole_interval_and_values_only_the_estimate():
    estimate = Estimate(1, -0.5, 2.5)
    assert Rule(at_least=0, at_most=2).holds(estimate)
    assert Rule(above=-1, below=3).holds(estimate)
    for rule in (Rule(above=0), Rule(below=2), Rule(at_least=1.1), Rule(at_most=0.9)):
        assert not rule.holds(estimate)


def test_evidence_for_an_unlisted_claim_is_an_error():
    with pytest.raises(ValueError, match="not listed: typo"):
        judge([CLAIM], {"typo": GOOD["c"]}, {})


def test_every_listed_claim_has_its_own_id_and_a_rule_that_can_fail():
    claims = load_claims()
    assert len({claim.id for claim in claims}) == len(claims) >= 20
    assert len({claim.paper for claim in claims}) == 3
    for claim in claims:
        bounds = [bound for bound in astuple(claim.rule) if bound is not None]
        values = [bound + step for bound in bounds for step in (-1e-6, 1e-6)]
        verdicts = {claim.rule.holds(Estimate(value, value, value)) for value in values}
        assert verdicts == {True, False}, claim.id


def test_a_rule_on_a_share_fails_for_some_share():
    rules = [claim.rule for claim in load_claims() if claim.measure.startswith("share")]
    assert rules
    for rule in rules:
        assert not all(rule.holds(Estimate(share, share, share)) for share in (0, 1)), rule
