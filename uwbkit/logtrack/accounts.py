"""Weighing rival accounts of a misfit: each guess is calibrated on the same snapshots."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uwbkit.logtrack import terms
from uwbkit.logtrack.calibration import Calibration, uncalibrated
from uwbkit.logtrack.fitting import LEAST_ROUNDS
from uwbkit.logtrack.guesses import ROUGH_M, Guess, lasting_faults, lasting_jumps
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.snapshots import Snapshots
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.steps import NOTABLE_M, Step, find_jumps

_GROSS, _GROSS_M = 0.1, 1.2  # of the anchors' span, and at most
_MOST_ANCHORS = 12  # more of them outvote a blunder
_MOST_ACCOUNTS = 4
_ALIKE = 3.0  # in log odds: a 95% ellipse may leave out an account that is less likely
_UNEXPLAINED = 4.0  # for an anchor that is always rejected, which the loss alone finds too likely


class Account(NamedTuple):
    """A guess, its log odds, the tag in each snapshot, and the calibration at the log's end.

    `n_left` counts the anchors that still misfit.
    """

    guess: Guess
    log_odds: float
    position_m: np.ndarray
    calibration: Calibration
    n_left: int


def gross_m(ranges: Ranges) -> float:
    """Calibration finds a smaller fault unaided, if it has an anchor to spare."""
    site = ranges.site
    has_spare = len(site.names) > site.n_needed + (not ranges.has_moved)
    return float(np.clip(has_spare * _GROSS * site.span_m, ROUGH_M, _GROSS_M))


def strain_m(ranges: Ranges, fitted: Calibration, misfit_m: float) -> float:
    """How large a blunder may lie behind what a fit has corrected, or has left beyond the noise."""
    moved_m = max(1.5 * np.abs(fitted.move_m).max(), _GROSS_M * min(fitted.misplaced.sum(), 0.9))
    left_m2 = max(4 * misfit_m**2, 9 * fitted.local_bias_m**2) - 16 * ranges.jitter_m**2
    return float(max(np.ptp(fitted.offset_m), moved_m, math.sqrt(max(left_m2, 0))))


def accounts_of(
    ranges: Ranges,
    common_m: float = 0.0,
    given: Sequence[Guess] = (),
    seen: Solution | None = None,
    is_calm: bool = False,
) -> list[Account]:
    """The distinct accounts that are about as likely as the best, best first.

    At first sight all ranges are long by `common_m`. The `given` guesses compete too. What a fit
    has `seen` is used: its step is tried, and its blockages are left out. If it `is_calm`, only
    steps are sought. The list is empty if there is nothing to choose from, or nothing to choose by.
    """
    n_anchors = len(ranges.site.names)
    if n_anchors > _MOST_ANCHORS or not (n_anchors > ranges.site.n_axes or ranges.has_moved):
        return []
    jumps, step = find_jumps(ranges.less(common_m)), seen.step if seen else None
    if is_calm and not jumps and not step:
        return []
    clear = ranges.select(np.delete(np.arange(len(ranges)), seen.blocked)) if seen else ranges
    if len((snapshots := Snapshots(clear, common_m)).time_s) < LEAST_ROUNDS:
        return []
    plain = Guess(ranges.site, common_m)
    # Where any fault would fit, none is sought unless the ranges cannot meet without one.
    is_untested = n_anchors <= ranges.site.n_needed and not ranges.has_moved
    if is_untested and not _account(snapshots, plain).n_left:
        return []
    guesses = [plain, *lasting_jumps(snapshots, jumps, step)]
    guesses += [each._replace(common_m=0.0) for each in guesses if common_m]  # a blunder mimics one
    guesses += [*given, *([] if is_calm else lasting_faults(snapshots))]
    if len(guesses) == 1:
        return []
    found = [_account(snapshots, each) for each in guesses]
    kept: list[Account] = []
    for each in sorted(found, key=lambda each: -each.log_odds):
        is_new = all(
            _apart_m(each.calibration, each.guess.step, old) > ROUGH_M
            and np.quantile(np.abs(each.position_m - old.position_m), 0.95) > NOTABLE_M / 2
            for old in kept
        )
        if is_new and (not kept or each.log_odds > kept[0].log_odds - _ALIKE):
            kept.append(each)
    return kept[:_MOST_ACCOUNTS]


def furthest_m(fitted: Calibration, step: Step | None, accounts: Sequence[Account]) -> float:
    """How far the accounts' anchors stand or read from this fit's. Another step is infinite."""
    return max((_apart_m(fitted, step, each) for each in accounts), default=0.0)


def spanning(accounts: Sequence[Account]) -> Calibration:
    """The best account's calibration, with a doubt that reaches the others' tracks."""
    best = accounts[0]
    apart_m = max(np.linalg.norm(a.position_m - best.position_m, axis=1).max() for a in accounts)
    hidden_m = math.hypot(best.calibration.hidden_m, apart_m / 2)
    return replace(best.calibration, hidden_m=hidden_m, has_rivals=len(accounts) > 1)


def _account(snapshots: Snapshots, guess: Guess) -> Account:
    step = guess.step
    snapshots = snapshots.split(step) if step else snapshots
    start = guess._replace(site=snapshots.ranges.site) if step else guess
    fitted = snapshots.calibrated(start.start(uncalibrated(start.site)))
    position_m, errors_m = snapshots.located(fitted)
    n_left = sum(np.median(each_m) > ROUGH_M for each_m in errors_m if len(each_m))
    log_odds = fitted.log_evidence - _UNEXPLAINED * n_left
    if step:
        more_m = fitted.offset_m[-1] - fitted.offset_m[step.anchor]
        step = step._replace(size_m=step.size_m + (-more_m if step.is_cure else more_m))
        guess = guess._replace(step=step if abs(step.size_m) > NOTABLE_M else None)
        fitted = fitted.of_anchors(np.arange(len(guess.site.names)))
        fitted.mean[terms.own_terms(step.anchor)[0]] += 0 if step.is_cure else step.size_m
    return Account(guess, log_odds + math.log(guess.share), position_m, guess.end(fitted), n_left)


def _apart_m(fitted: Calibration, step: Step | None, account: Account) -> float:
    other, other_step = account.calibration, account.guess.step
    if step or other_step:
        return 0.0 if step and other_step and step.is_like(other_step) else np.inf
    moved_m = np.linalg.norm((fitted.site.position_m - other.site.position_m)[:, :2], axis=1)
    return float(max(moved_m.max(), np.ptp(fitted.offset_m - other.offset_m)))
