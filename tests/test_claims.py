import pkgutil

import nbformat
import numpy as np
import pytest

from uwbkit.experiments.claims import (
    COLUMNS,
    Claim,
    Rule,
    judge,
    load_claims,
    markdown,
    variant_of,
    weakest,
)
from uwbkit.metrics import Estimate
from uwbkit.resources import NOTEBOOKS

FIELDS = "c", "A paper", "01_x", "It is small", "figure 1", "5 m", "m", 1
GOOD, BAD = {"c": Estimate(4.04, 3, 5)}, {"c": Estimate(40, 30, 50)}
CLAIMS = {claim.id: claim for claim in load_claims()}

# What a world in which the paper is wrong would measure, read from each claim's words.
REFUTING = {
    "yin-pulse-centre": 4.0,
    "yin-pulse-bandwidth": 0.5,
    "yin-strongest-path-lags": 0,
    "yin-largest-step": 0.8,
    "yin-los-rmse": 30,
    "yin-nlos-rmse": 200,
    "yin-nlos-worse": 1,
    "yin-beats-baselines": 0.5,
    "yin-positive-bias": 0.9,
    "yin-best-factor": 4,
    "yin-gap-to-bound": 0.5,
    "yin-baseline-floor": 0.1,
    "yin-error-before-svr": 300,
    "yin-svr-lowers-rmse": 0.95,
    "yin-svr-lowers-rmse-by-snr": 0.75,
    "yin-svr-every-condition": 0.75,
    "yin-svr-centimetres": 20,
    "yin-svr-cdf": 1,
    "mibc-best-features": 0.05,
    "mibc-balanced-svdd": 0,
    "mibc-balanced-strict": 0,
    "mibc-balanced-lenient": 0,
    "mibc-rare-lssvm": 0,
    "mibc-rare-svdd": 0,
    "mibc-size": 0,
    "mibc-bound": 0.05,
    "mibc-complexity": 0,
    "mibc-complexity-lssvm": 0,
    "mibc-los-count": 1,
    "zeng-svr-error": 60,
    "zeng-svr-kalman-error": 25,
    "zeng-svr-game-error": 37.32,
    "zeng-svrm-error": 40.77,
    "zeng-svrm-game-error": 30.58,
    "zeng-svrm-beats-svr": 0,
    "zeng-kalman-helps": 0,
    "zeng-game-beats-kalman": 0.01,
    "zeng-error-grows": 0,
    "zeng-game-grows-slower": 0,
    "zeng-svrm-game-beats-svr-game": 0,
    "zeng-learning-beats-least-squares": 0,
}


def claim(rule=None, **options):
    return Claim(*FIELDS, rule or Rule(at_most=10), "A heading", "uwbkit.a:b", **options)


@pytest.mark.parametrize(
    ("printed", "repaired", "as_published", "verdicts", "shown"),
    [
        (GOOD, BAD, True, ["reproduced", "not reproduced"], [4.0, 40]),
        (BAD, GOOD, True, ["not reproduced", "reproduced"], [40, 4.0]),
        (GOOD, {}, True, ["reproduced", "not run"], [4.0, np.nan]),
        (GOOD, BAD, False, ["not run", "not run"], [4.0, 40]),
        ({"c": Estimate(*[np.nan] * 3)}, {}, True, ["inconclusive", "not run"], [np.nan] * 2),
    ],
)
def test_each_pipeline_gets_its_own_verdict(printed, repaired, as_published, verdicts, shown):
    rows = judge([claim(repair="a change")], printed, repaired, as_published=as_published)
    assert list(rows.columns) == COLUMNS
    assert rows.loc[0, ["verdict", "repaired_verdict"]].tolist() == verdicts
    assert rows.loc[0, ["reproduced", "repaired"]].tolist() == pytest.approx(shown, nan_ok=True)


def test_without_a_repair_both_pipelines_are_the_printed_one():
    assert judge([claim()], BAD, GOOD)["repaired_verdict"].item() == "not reproduced"


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        (Rule(at_least=1, at_most=3), "reproduced"),
        (Rule(above=0, below=4), "reproduced"),
        (Rule(above=1), "inconclusive"),
        (Rule(below=3), "inconclusive"),
        (Rule(at_least=3), "inconclusive"),
        (Rule(at_least=1.5, at_most=2.5), "inconclusive"),
        (Rule(above=3), "not reproduced"),
        (Rule(below=1), "not reproduced"),
        (Rule(at_most=0.9), "not reproduced"),
        (Rule(at_least=3.1), "not reproduced"),
    ],
)
def test_the_whole_interval_decides(rule, verdict):
    assert rule.verdict(1, 3) == verdict


def test_a_test_that_the_paper_does_not_allow_is_inconclusive():
    for evidence in GOOD, BAD:
        assert judge([claim(lacks="table 2")], evidence, {})["verdict"].item() == "inconclusive"


def test_a_claim_about_every_case_is_as_strong_as_its_weakest():
    unsure, failing = Estimate(0.96, 0.4, 0.98), Estimate(0.9, 0.85, 0.95)
    assert weakest([unsure, failing], max) == Estimate(0.96, 0.85, 0.98)


def test_a_direction_that_holds_shows_its_share_of_the_published_size():
    listed = [claim(Rule(above=0), published_size=40)]
    assert "at 10% of the published size" in markdown(listed, GOOD, {})


def test_a_variant_is_judged_by_the_same_rule_and_leaves_the_verdict_alone():
    listed = [claim(caveat="It rests on luck", variant="Without luck")]
    evidence = GOOD | {variant_of("c"): BAD["c"]}
    _, statement, cell, _ = markdown(listed, evidence, {}).splitlines()[-1].split("|")
    assert "It rests on luck" in statement
    assert cell.startswith(" **reproduced**")
    assert "*Without luck: not reproduced*<br>40.0 (30.0 to 50.0)" in cell
    row = judge(listed, evidence, {}).iloc[0]
    assert row["verdict"] == "reproduced" and "It rests on luck" in row["claim"]
    assert "Without luck: not run" in markdown(listed, evidence, {}, as_published=False)
    with pytest.raises(ValueError, match="not listed"):
        judge([claim()], evidence, {})


def test_zengs_five_errors_share_one_margin():
    stated = [c for c in load_claims("05_*") if c.measure == "mean error, m"]
    assert len(stated) == 5
    for listed in stated:
        published_m = float(listed.published.removesuffix(" m"))
        assert listed.rule == Rule(round(0.9 * published_m, 1), round(1.1 * published_m, 1))


def test_evidence_for_an_unlisted_claim_is_an_error():
    with pytest.raises(ValueError, match="not listed: typo"):
        judge([claim()], {"typo": GOOD["c"]}, {})


@pytest.mark.parametrize("name", CLAIMS)
def test_each_rule_fails_on_evidence_against_its_claim(name):
    listed, evidence = CLAIMS[name], {name: Estimate(*[REFUTING[name]] * 3)}
    row = judge([listed], evidence, evidence).iloc[0]
    assert listed.rule.verdict(row["low"], row["high"]) == "not reproduced"
    expected = "inconclusive" if listed.lacks else "not reproduced"
    assert row["verdict"] == row["repaired_verdict"] == expected


def test_each_claim_has_its_own_id_a_figure_and_a_function():
    assert len(load_claims()) == len(CLAIMS) == len(REFUTING)
    with_figures = set()
    for notebook in {listed.notebook for listed in CLAIMS.values()}:
        heading = ""
        for cell in nbformat.read(NOTEBOOKS / f"{notebook}.ipynb", 4).cells:
            if cell.cell_type == "markdown":
                headings = [line for line in cell.source.splitlines() if line.startswith("##")]
                heading = headings[-1].lstrip("# ") if headings else heading
            elif any("image/png" in output.get("data", {}) for output in cell.outputs):
                with_figures.add((notebook, heading))
    for listed in CLAIMS.values():
        assert (listed.notebook, listed.section) in with_figures, listed.id
        assert callable(pkgutil.resolve_name(listed.function)), listed.id
        if listed.repaired_function:
            assert callable(pkgutil.resolve_name(listed.repaired_function)), listed.id
