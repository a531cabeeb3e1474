from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orthogonal_procrustes

from tests.logtrack import room
from uwbkit.anchors import aligned, find_anchors
from uwbkit.datasets.isas import load_isas
from uwbkit.logtrack import track_log
from uwbkit.simulate.scenes import Scene, simulate_run

PLAN_M = np.array([[0, 0], [9, 1], [11, 8], [4, 11], [-2, 6], [5, 4.0]])
HEIGHTS = room.anchors()[["anchor", "z_m"]]
AXES = ["x_m", "y_m"]


def links(position_m=PLAN_M, pairs=None, noise_m=0.01, seed=0):
    first, second = np.transpose(pairs or list(combinations(range(len(position_m)), 2)))
    range_m = np.linalg.norm(position_m[first] - position_m[second], axis=1)
    range_m += np.random.default_rng(seed).normal(0, noise_m, len(first))
    names = room.anchors(position_m).anchor.to_numpy()
    return pd.DataFrame({"anchor": names[first], "other_anchor": names[second], "range_m": range_m})


def errors_m(found, true, axes=AXES):
    found_m = found.anchors[axes].to_numpy()
    return found_m - aligned(
        true.set_index("anchor").loc[found.anchors.anchor, axes].to_numpy(), found_m
    )


def test_alignment_is_scipys_procrustes(rng):
    ours_m, theirs_m = (m - m.mean(axis=0) for m in rng.normal(size=(2, 7, 3)))
    expected_m = ours_m @ orthogonal_procrustes(ours_m, theirs_m)[0] + 5
    np.testing.assert_allclose(aligned(ours_m - 2, theirs_m + 5), expected_m)


def test_a_triangle_comes_out_in_the_stated_frame():
    found = find_anchors(links(np.array([[1, 1], [1, 5], [4, 1.0]]), noise_m=0))
    np.testing.assert_allclose(found.anchors[AXES], [[0, 0], [4, 0], [0, 3]], atol=0.01)
    assert "'A' is at the origin, and x points to 'B'" in found.frame
    assert "'C' was put on the left" in str(found)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_guessed", [3, 6])
def test_the_users_frame_and_mirror_image_are_kept(n_guessed, sign, rng):
    true_m = PLAN_M * [1, sign] + [5e5, 6e6]
    guess_m = true_m + rng.normal(0, 0.2, true_m.shape)
    guess_m[n_guessed:] = np.nan
    found = find_anchors(links(), room.anchors(guess_m))
    np.testing.assert_allclose(found.anchors[AXES], true_m, atol=0.7)
    assert np.abs(errors_m(found, room.anchors(true_m))).max() < 0.05


@pytest.mark.parametrize("n_guessed", [1, 2])
def test_fewer_guesses_fix_what_they_can(n_guessed):
    guess_m = np.where(np.arange(6)[:, None] < n_guessed, PLAN_M + 20, np.nan)
    found = find_anchors(links(), room.anchors(guess_m))
    np.testing.assert_allclose(found.anchors[AXES][:n_guessed], guess_m[:n_guessed], atol=0.05)
    assert "mirror image, so" in found.frame


def test_known_heights_and_a_blocked_link(rng):
    true_m = np.c_[PLAN_M, rng.uniform(0, 4, 6)]
    table = links(true_m)
    table.loc[3, "range_m"] += 1.5
    true = room.anchors(true_m)
    found = find_anchors(
        table.assign(range_m=1000 * table.range_m), true[["anchor", "z_m"]], unit="mm"
    )
    assert np.abs(errors_m(found, true)).max() < 0.05
    assert found.anchors.z_m.tolist() == true.z_m.tolist()


def rambling(time_s):
    return np.c_[3 + 2.5 * np.sin(0.31 * time_s), 2.5 + 2 * np.sin(0.53 * time_s), 1 + 0 * time_s]


@pytest.mark.parametrize("seed", range(3))
def test_a_walk_with_an_antenna_delay_finds_anchors_that_serve_the_tracker(seed):
    log, truth = room.walk(rambling, duration_s=60, seed=seed)
    log["range_m"] += 0.4
    found = find_anchors(log, HEIGHTS, height_m=1)
    assert np.abs(errors_m(found, room.anchors())).max() < 0.12
    assert found.offset_m == pytest.approx(0.4, abs=0.12)
    np.testing.assert_allclose(found.walk, truth[AXES], atol=0.25)
    score = track_log(log, found.anchors, height_m=1, truth=truth).report.score
    assert score.rmse_m < 0.15


def test_a_wide_log_and_a_long_one_agree():
    log, _ = room.walk(rambling)
    wide = log.pivot(index="time_s", columns="anchor", values="range_m").reset_index()
    rough = pd.concat([HEIGHTS, pd.DataFrame({"anchor": ["spare"], "z_m": [2.0]})])
    long, other = (find_anchors(each, rough, height_m=1) for each in (log, wide.assign(volts=3.3)))
    pd.testing.assert_frame_equal(long.anchors, other.anchors)
    assert other.left_out == ["spare", "volts"]


def test_taped_distances_help_with_a_walks_scale():
    log, _ = room.walk(rambling, duration_s=60)
    log["range_m"] = 1.03 * log.range_m + 0.3
    alone, both = (
        np.abs(errors_m(find_anchors(logs, HEIGHTS, height_m=1), room.anchors())).max()
        for logs in (log, [log, links(room.CORNERS_M, noise_m=0.003)])
    )
    assert both < alone / 2


def test_in_space_all_three_coordinates_are_found(rng):
    run = simulate_run(Scene(n_anchors=8, space="3-D"), rng)[0]
    axes = [*AXES, "z_m"]
    rough = run.anchors.copy()
    rough[axes] += rng.choice([-0.3, 0.3], (8, 3))
    assert np.sqrt(np.mean(errors_m(find_anchors(run.log, rough), run.anchors, axes) ** 2)) < 0.06


@pytest.mark.parametrize("source", ["links", "walk"])
def test_the_uncertainty_holds_the_truth(source):
    scene, inside = Scene(offset_spread_m=0.04, local_bias_m=0.03), []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        offset_m = seed % 2 * rng.normal(0, 0.3)
        run = simulate_run(replace(scene, offset_m=offset_m), rng)[0]
        logs, height_m = run.log, run.height_m
        if source == "links":
            logs = links(run.anchors.iloc[:, 1:].to_numpy(), noise_m=0.03, seed=seed)
            own_m = dict(zip("ABCDEF", rng.normal(0, scene.offset_spread_m, 6), strict=True))
            logs["range_m"] += offset_m + logs.anchor.map(own_m) + logs.other_anchor.map(own_m)
            run = replace(run, anchors=run.anchors.assign(anchor=list("ABCDEF")))
        found = find_anchors(logs, run.anchors[["anchor", "z_m"]], height_m=height_m)
        sd_m = found.anchors[["sd_x_m", "sd_y_m"]].to_numpy()
        inside.append(np.abs(errors_m(found, run.anchors)) < 1.96 * sd_m)
    assert 0.85 <= np.mean(inside) <= 0.99


CORE = list(combinations(range(4), 2))
HINGED = [*CORE, *((a, b) for a, b in combinations([2, 3, 4, 5], 2) if (a, b) != (2, 3))]


def line(time_s):
    return np.c_[1 + time_s / 10, 1.5 + 0 * time_s, 1 + 0 * time_s]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        (links(pairs=[*CORE, (4, 5)]), "no range joins 'E', 'F'"),
        (links(pairs=[*CORE, (3, 4)]), "can flex.*hold 'E': measure"),
        (links(pairs=[(0, 1), (1, 2), (2, 3), (0, 3)]), "can flex"),
        (links(pairs=[*CORE, (0, 4), (3, 4)]), "can fold.*for 'E' fits"),
        (links(pairs=HINGED), "can fold"),
        (room.walk(room.resting)[0], "can flex.*walk the tag"),
        (room.walk(line)[0], "can (flex|fold).*walk the tag"),
        (room.walk(lambda t: 2 * rambling(t) + [25, 0, -1])[0], "walk the tag"),
        (links(pairs=[(0, 1)]), "reach 2 anchors"),
        (links(pairs=[*CORE, (1, 1)]).assign(range_m=3), "'B' has a range to itself"),
        (links().assign(range_m=-1), "no usable range"),
        (links().assign(range_m="far"), "only numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_ranges_leave_open_is_refused(logs, message):
    with pytest.raises(ValueError, match=message):
        find_anchors(logs)


def test_rough_positions_settle_a_fold():
    found = find_anchors(links(pairs=HINGED), room.anchors(PLAN_M + 0.3))
    assert np.abs(errors_m(found, room.anchors(PLAN_M))).max() < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_rough_positions_keep_a_straight_walk_from_folding_the_layout(seed):
    found = find_anchors(room.walk(line, seed=seed)[0], room.anchors(), height_m=1)
    np.testing.assert_allclose(found.anchors[AXES], room.CORNERS_M[:, :2], atol=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_rough_positions_stand_although_a_fold_fits_the_noise_better(seed):
    """On the room's middle line, two corners can change places without changing any range."""
    middle_m = room.CORNERS_M[:, 1].mean()

    def to_and_fro(time_s):
        return np.c_[3 + 2.5 * np.sin(0.4 * time_s), middle_m + 0 * time_s, 1 + 0 * time_s]

    found = find_anchors(room.walk(to_and_fro, seed=seed)[0], room.anchors(), height_m=1)
    np.testing.assert_allclose(found.anchors[AXES], room.CORNERS_M[:, :2], atol=0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_corridors_frame_is_kept(sign):
    true_m = np.c_[8.0 * np.arange(6), 2 * sign * (np.arange(6) % 2)]
    found = find_anchors(links(true_m, noise_m=0.002), room.anchors(true_m))
    np.testing.assert_allclose(found.anchors[AXES], true_m, atol=0.2)


@pytest.mark.parametrize(
    ("factor", "guess_m"),
    [
        (100, np.nan * PLAN_M),
        (1, 100 * PLAN_M),
        (1, PLAN_M / 1e5 + 47),
        (1, np.r_[PLAN_M[:4] + 30, [[0, 0]] * 2]),
    ],
    ids=["ranges in cm", "guesses in cm", "degrees", "zeros for unknown"],
)
def test_units_and_guesses_that_cannot_be_right_are_refused(factor, guess_m):
    with pytest.raises(ValueError, match="`unit`"):
        find_anchors(links(factor * PLAN_M), room.anchors(guess_m))


def test_an_unused_slot_and_the_order_of_rows_do_not_change_the_frame():
    log, _ = room.walk(rambling)
    slot = log[log.anchor == "A"].assign(anchor="E", range_m=0.0)
    found = find_anchors(pd.concat([log[4:].drop(8), slot]).sort_values("time_s"))
    assert found.anchors.anchor.tolist() == room.NAMES


def test_heights_need_the_tags_and_all_the_anchors():
    log, _ = room.walk(rambling)
    with pytest.raises(ValueError, match="`height_m`"):
        find_anchors(log, HEIGHTS)
    with pytest.raises(ValueError, match="'D' has no z_m"):
        find_anchors(log, HEIGHTS[:3], height_m=1)


def test_a_row_of_totals_under_the_links_is_no_anchor():
    table = links()
    total = pd.DataFrame({"anchor": ["Total"], "range_m": table.range_m.sum()})
    found = find_anchors(pd.concat([table, total], ignore_index=True))
    pd.testing.assert_frame_equal(found.anchors, find_anchors(table).anchors)


def test_the_sd_of_heights_from_a_measured_walk_covers_their_errors(rng, need_data):
    need_data("isas")
    run, axes = load_isas(), [*AXES, "z_m"]
    true_m = run.anchors[axes].to_numpy()
    for _ in range(3):
        rough = run.anchors.copy()
        rough[axes] = rng.normal(true_m, 0.3)
        found = find_anchors(run.log, rough).anchors.set_index("anchor").loc[rough.anchor]
        error_m = (aligned(found[axes].to_numpy(), true_m) - true_m)[:, 2]
        assert np.sqrt(np.mean((error_m / found.sd_z_m) ** 2)) < 2
