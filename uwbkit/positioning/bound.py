"""How well a layout of anchors could place a tag, before any is mounted."""

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.positioning.layout import coordinates, in_anchor_order

_SINGULAR = 1e-12  # of all the ranges' information: rounding, where a direction is not seen at all


def position_bound_m(
    anchor_m: ArrayLike,
    position_m: ArrayLike,
    sd_m: ArrayLike,
    *,
    height_m: float | None = None,
    tdoa: bool = False,
) -> np.ndarray:
    """The least RMS error of an unbiased fix from one range to each anchor (Cramer-Rao).

    Parameters
    ----------
    anchor_m
        Shape (n_anchors, 2) or (n_anchors, 3), or the table that `uwbkit.io.read_anchors` returns.
    position_m
        Where the tag is, (..., 2) or (..., 3). The result has the shape (...), and is infinite
        where the anchors leave a direction open.
    sd_m
        Of the ranges' independent Gaussian errors: one number, (n_anchors,) or (..., n_anchors).
        Infinity leaves an anchor out.
    height_m
        The tag's known height, if positions have two coordinates and anchors three.
    tdoa
        Whether only the differences between the ranges are known. `sd_m` is then that of one
        arrival time, in metres, so a difference of two has the sd ``sqrt(2) * sd_m``. The bound is
        the same for every choice of reference anchor.
    """
    anchor_m, sd_m = coordinates(anchor_m), in_anchor_order(sd_m, anchor_m, "sd_m")
    anchors_m, tag_m, sds_m = (np.asarray(each, float) for each in (anchor_m, position_m, sd_m))
    n_solved = tag_m.shape[-1] if tag_m.ndim else 0
    if height_m is not None and n_solved:
        tag_m = np.insert(tag_m, n_solved, height_m, axis=-1)
    if anchors_m.ndim != 2 or n_solved < 2 or tag_m.shape[-1] != anchors_m.shape[1]:
        raise ValueError(
            "`position_m` needs as many coordinates as `anchor_m`, or one fewer and `height_m`"
        )
    if not (np.isfinite(anchors_m).all() and np.isfinite(tag_m).all()):
        raise ValueError("`anchor_m`, `position_m` and `height_m` must be finite")
    if not (sds_m > 0).all() or sds_m.shape[-1:] not in ((), (1,), anchors_m.shape[:1]):
        raise ValueError("`sd_m` must be positive: one number, or one for each anchor")
    offset_m = tag_m[..., None, :] - anchors_m
    distance_m = np.linalg.norm(offset_m, axis=-1).clip(1e-9)
    slope = offset_m[..., :n_solved] / (distance_m * sds_m)[..., None]
    most = (slope**2).sum(axis=(-1, -2))[..., None]
    if tdoa:
        # Differences are ranges with an unknown common offset. Its slope is 1 / sd in each range,
        # and the part of the position's slopes that it can mimic tells nothing.
        common = np.broadcast_to(1 / sds_m, slope.shape[:-1])[..., None]
        size = (common**2).sum(axis=-2, keepdims=True).clip(1e-300)
        slope = slope - common * (common * slope).sum(axis=-2, keepdims=True) / size
    information = np.linalg.eigvalsh(slope.swapaxes(-1, -2) @ slope)
    seen = information > _SINGULAR * most
    variance_m2 = np.divide(1, information, out=np.full_like(information, np.inf), where=seen)
    return np.sqrt(variance_m2.sum(axis=-1))
