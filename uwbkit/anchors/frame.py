"""Ranges cannot show where a layout stands, how it is turned, or its mirror image."""

from collections.abc import Sequence

import numpy as np

from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.site import flatness

_WILD_GUESS = 0.3  # of the layout's size
_OFF_A_LINE = 0.1  # of the layout's size: a guess nearer a line cannot settle the mirror image


def aligned(position_m: np.ndarray, target_m: np.ndarray) -> np.ndarray:
    """Positions (A, D) after the shift, turn and mirror that bring them nearest to `target_m`.

    Rows of the target that hold NaN have no say.
    """
    known = ~np.isnan(target_m).any(axis=1)
    ours_m, theirs_m = position_m[known].mean(axis=0), target_m[known].mean(axis=0)
    left, _, right = np.linalg.svd((position_m[known] - ours_m).T @ (target_m[known] - theirs_m))
    return (position_m - ours_m) @ left @ right + theirs_m


def framed(
    position_m: np.ndarray, guess_m: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, str]:
    """The layout in the frame of the guesses, as far as they give one, and how it was chosen."""
    known = np.flatnonzero(~np.isnan(guess_m).any(axis=1))
    least_m = _OFF_A_LINE * np.ptp(position_m, axis=0).max()
    origin = known[0] if known.size else 0
    ahead_m = np.linalg.norm(position_m - position_m[origin], axis=1)
    ahead = int(np.argmax(ahead_m > least_m))
    if known.size and np.ptp(guess_m[known], axis=0).max() > least_m:
        said = "the best fit to the rough positions"
        centred_m = guess_m[known] - guess_m[known].mean(axis=0)
        along, *_, across = np.linalg.svd(centred_m)[2]
        if (
            np.ptp(centred_m @ across) > min(least_m, flatness(position_m).thickness_m / 2)
            or len(along) == 3
        ):
            return aligned(position_m, guess_m), f"{said}, mirror image included"
        position_m, along = aligned(position_m, guess_m), np.copysign(1, along @ (1, 1e-3)) * along
    else:
        target_m, along = np.full_like(position_m, np.nan), np.array([1.0, 0.0])
        target_m[origin] = np.nan_to_num(guess_m[origin])
        target_m[ahead] = target_m[origin] + ahead_m[ahead] * along
        position_m = aligned(position_m, target_m)
        at = "its rough position" if known.size else "the origin"
        said = f"{quoted([names[origin]])} is at {at}, and x points to {quoted([names[ahead]])}"
    left = np.array([-along[1], along[0]])
    off_m = (position_m - position_m[origin]) @ left
    witness = int(np.argmax(np.abs(off_m) > np.abs(off_m).max() / 2))
    if off_m[witness] < 0:
        position_m = position_m - 2 * np.outer(off_m, left)
    return position_m, (
        f"{said}. Ranges cannot tell a layout from its mirror image, so {quoted([names[witness]])} "
        "was put on the left of that line. To choose, give three anchors rough positions"
    )


def rigid_motions(position_m: np.ndarray) -> np.ndarray:
    """Orthonormal columns (A * D, 3 or 6) that span a layout's small shifts and turns."""
    n, d = position_m.shape
    centred_m, axes = position_m - position_m.mean(axis=0), np.eye(d)
    motions = [np.tile(axis, n) for axis in axes]
    for i, j in zip(*np.triu_indices(d, 1), strict=True):
        motions.append((centred_m[:, [i]] * axes[j] - centred_m[:, [j]] * axes[i]).ravel())
    return np.linalg.qr(np.transpose(motions))[0]


def check_guesses(position_m: np.ndarray, guess_m: np.ndarray, names: Sequence[str]) -> None:
    """Refuse guesses that are too far from the framed layout to be a frame for it."""
    off_m = np.nan_to_num(np.linalg.norm(position_m - guess_m, axis=1))
    known = ~np.isnan(guess_m).any(axis=1)
    if off_m.max() > max(_WILD_GUESS * np.ptp(position_m, axis=0).max(), 1.0):
        ours_m, theirs_m = (np.ptp(each[known], axis=0).max() for each in (position_m, guess_m))
        raise ValueError(
            f"the rough positions do not fit the ranges: they span {theirs_m:.3g} m against "
            f"{ours_m:.3g} m, and that of {quoted([names[off_m.argmax()]])} is {off_m.max():.3g} m "
            "off. Give them in metres, leave unknown ones empty, and check `unit`"
        )
