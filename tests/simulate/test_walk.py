"""From a site file to a log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from uwbkit.channel import Rays
from uwbkit.cli import main
from uwbkit.io import read_cirs
from uwbkit.plots.site import plot_site
from uwbkit.simulate.floor_plan import EXAMPLE_SITE, FloorPlan, Walk, Wall, read_floor_plan
from uwbkit.simulate.stages import Stages
from uwbkit.simulate.walk import simulate_walk
from uwbkit.simulate.walls import trace
from uwbkit.units import SPEED_OF_LIGHT_M_S as C_M_S

EXAMPLE = EXAMPLE_SITE.read_text(encoding="utf-8")
ACROSS = ((2, -50), (2, 50))
WAVELENGTH_M = C_M_S / 6489.6e6


def site_with(*walls, at=(5, 0), **keys):
    keys = {"jitter_m": 0, "offset_sd_m": 0} | keys
    return FloorPlan({"A": (0, 0, 1.2)}, Walk((at,), duration_s=3), walls, **keys)


def link(site, tag_m=(5, 0, 1.2)):
    return trace(site, np.array([tag_m], float), site.anchor_m)[0]


def errors_m(site, seed=0, stages=None):
    links = simulate_walk(site, np.random.default_rng(seed), stages).links
    return links.range_m - links.true_range_m


def test_open_space_follows_friis():
    paths = link(site_with(), (3, 0, 5.2))
    assert (C_M_S * paths.delay_s, paths.is_nlos) == (pytest.approx([5]), False)
    assert abs(paths.gain[0]) == pytest.approx(WAVELENGTH_M / (4 * np.pi * 5))


def test_a_wall_met_squarely_has_the_textbook_delay_and_loss():
    # So thick that the waves which bounce inside it die out.
    paths, index = link(site_with(Wall("brick", 0.8, ACROSS))), np.sqrt(3.91)
    assert C_M_S * paths.delay_s[0] - 5 == pytest.approx(0.8 * (index - 1), rel=1e-3)
    absorbed_db = 0.8 * 1636 * 0.0238 * 6.4896**0.16 / index
    faces_db = -20 * np.log10(4 * index / (1 + index) ** 2)
    assert -20 * np.log10(paths.through) == pytest.approx(absorbed_db + faces_db, rel=0.01)


def test_a_slanting_path_takes_fermats_least_time():
    def optical_m(y_m):
        inside_m = np.sqrt(3.91) * np.hypot(0.1, y_m[1] - y_m[0])
        return np.hypot(1.95, y_m[0]) + inside_m + np.hypot(2.95, 6 - y_m[1])

    paths = link(site_with(Wall("brick", 0.1, ACROSS)), (5, 6, 1.2))
    assert C_M_S * paths.delay_s[0] == pytest.approx(
        optimize.minimize(optical_m, [2, 2.1]).fun, abs=2e-3
    )


def test_an_echo_comes_from_the_mirror_image_unless_it_misses_its_wall():
    paths = link(site_with(Wall("metal", 0.01, ((0, 6), (4, 6), (9, 6)))))
    assert C_M_S * paths.delay_s[1] == pytest.approx(13)
    assert abs(paths.gain[1:]) == pytest.approx([WAVELENGTH_M / (4 * np.pi * 13), 0], rel=1e-3)


def test_paths_are_the_same_both_ways_and_never_shorter_than_the_distance(rng):
    one_m, other_m = rng.uniform(-1, [13, 9, 3], (2, 300, 3))
    there, back = trace(read_floor_plan(), one_m, other_m), trace(read_floor_plan(), other_m, one_m)
    np.testing.assert_allclose(there.gain, back.gain, atol=1e-10)
    assert (C_M_S * there.delay_s >= there.distance_m[:, None] - 1e-9).all()
    assert 0.3 < there.is_nlos.mean() < 0.9


@pytest.mark.parametrize("building", ["home", "office"])
def test_the_walls_delay_reaches_the_log(building):
    site = site_with(Wall("brick", 0.25, ACROSS), building=building, rate_hz=1)
    late_m = np.concatenate([errors_m(site, seed) for seed in range(6)])
    assert np.median(late_m) == pytest.approx(0.25 * (np.sqrt(3.91) - 1), abs=0.03)


def test_behind_metal_the_echo_is_timed():
    screen, mirror = Wall("metal", 0.01, ((2, -1), (2, 1))), Wall("metal", 0.01, ((0, 6), (5, 6)))
    site = site_with(screen, mirror)
    traced = Stages(channel=lambda site, paths, place: Rays(paths.delay_s, paths.gain))
    assert errors_m(site, stages=traced).to_numpy() == pytest.approx(13 - 5, abs=0.02)


def test_diffuse_rays_go_round_metal_and_so_come_late():
    site = site_with(Wall("metal", 0.05, ACROSS))
    assert errors_m(site).min() > 0.9


def test_a_tag_that_stands_still_keeps_its_channel_and_its_bias():
    gains = set()

    def watched(site, paths, place):
        rays = Stages().channel(site, paths, place)
        gains.add(rays.gain.tobytes())
        return rays

    site = replace(read_floor_plan(), path=Walk(((9.5, 6.5),), duration_s=3), offset_sd_m=0)
    by_anchor = errors_m(site, stages=Stages(channel=watched)).to_numpy().reshape(2, 15, 6)
    early_m, late_m = np.median(by_anchor, axis=1)
    assert len(gains) == 6
    assert np.ptp(early_m) > 10 * np.abs(late_m - early_m).max()


def test_the_path_goes_to_and_fro():
    position_m = Walk(((0, 0), (4, 0), (4, 3)), speed_m_s=2).position_m(np.array([1, 2.75, 6, 8]))
    np.testing.assert_allclose(position_m[:, :2], [[2, 0], [4, 1.5], [2, 0], [2, 0]], atol=1e-9)


@pytest.mark.parametrize("stage", ["geometry", "channel", "cir", "first_path", "ranging", "log"])
def test_each_stage_can_be_replaced_and_leaves_the_others_draws(stage):
    one_metre_more = {
        "geometry": lambda paths: replace(paths, delay_s=paths.delay_s + 1 / C_M_S),
        "channel": lambda rays: replace(rays, delay_s=rays.delay_s + 1 / C_M_S),
        "cir": lambda cir: np.fft.ifft(np.fft.fft(cir) * np.exp(-20.925j * np.fft.fftfreq(400))),
        "first_path": lambda toa_s: toa_s + 1 / C_M_S,
        "ranging": lambda range_m: range_m + 1,
        "log": lambda log: log.assign(range_m=log.range_m + 1),
    }[stage]
    usual, site = getattr(Stages(), stage), site_with(jitter_m=0.3, offset_sd_m=0.3)
    stages = Stages(**{stage: lambda *given, **named: one_metre_more(usual(*given, **named))})
    before, after = (
        simulate_walk(site, np.random.default_rng(0), s).run.log for s in (None, stages)
    )
    assert (after.range_m - before.range_m).to_numpy() == pytest.approx(1, abs=0.08)


def simulate(folder, text, *options):
    (folder / "site.toml").write_text(text, encoding="utf-8")
    return main(["simulate", str(folder / "site.toml"), "--out", str(folder / "out"), *options])


def test_the_command_writes_files_that_the_readers_take(tmp_path):
    short = EXAMPLE.replace("duration_s = 60", "duration_s = 1").replace("A1 =", '"=007" =')
    assert simulate(tmp_path, short, "--captures") == 0
    log, truth = (pd.read_csv(tmp_path / "out" / name) for name in ("log.csv", "truth.csv"))
    assert list(truth) == ["time_s", "x_m", "y_m", "z_m"]
    assert log.anchor[0] == "'=007"
    captures = read_cirs(tmp_path / "out/captures.csv")
    np.testing.assert_allclose(captures.range_m, log.range_m)
    assert captures.is_nlos[:4].tolist() == [False, False, True, True]
    rising = captures.cir[0, round(captures.first_path_tap[0]) + np.array([-2, 1])]
    assert rising[1] > 3 * rising[0]
    for seed, same in (("0", True), ("1", False)):
        simulate(tmp_path, short, "--seed", seed)
        assert pd.read_csv(tmp_path / "out/log.csv").equals(log) == same


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate_hz", "rate", "rate: there is no such key"),
        ("thickness_m = 0.15", "thick = 0.15", "walls[2].thick: there is no such key"),
        ("thickness_m = 0.15", "thickness_m = 150", "walls[2].thickness_m"),
        ('"concrete"', '"cheese"', "walls[2].material: Input should be 'concrete', 'brick'"),
        ("[[7, 3.5], [7, 6]]", "[[7, 6], [7, 6]]", "walls[2]: points_m has the same point"),
        ("[0.3, 0.3, 2.4]", "[0.3, 0.3]", "anchors.A1[3]: it is missing"),
        ("[0.3, 0.3, 2.4]", "[0.3, nan, 2.4]", "anchors.A1[2]"),
        ("[0.3, 0.3, 2.4]", "[7, 1, 2.4]", "anchors.A1 is on the centre line of walls[3]"),
        ("[0.3, 0.3, 2.4]", "[0, 0, 2.4]", "anchors.A1 is on the centre line of walls[1]"),
        ("speed_m_s = 0.8", "speed_m_s = true", "path.speed_m_s"),
        ("hrp-5", "yin", "radio"),
        ("duration_s = 60", "duration_s = 1e300", "path.duration_s, rate_hz and anchors make"),
        ("[[7, 3.5], [7, 6]]", str([[7, y] for y in range(300)]), "walls may have 200"),
        ("[path]", "[path", "is not TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_site_file_gets_one_line_that_names_the_key(old, new, message, tmp_path, capsys):
    assert simulate(tmp_path, EXAMPLE.replace(old, new)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_a_site_in_millimetres_is_refused(tmp_path, capsys):
    text = "[anchors]\nA = [0, 0, 2400]\n[path]\npoints_m = [[9000, 4000]]\nduration_s = 1"
    assert simulate(tmp_path, text) == 2
    assert "in metres" in capsys.readouterr().err


SHORT = EXAMPLE.replace("duration_s = 60", "duration_s = 0.2")


def test_a_rerun_leaves_no_stale_captures(tmp_path):
    assert simulate(tmp_path, SHORT, "--captures") == simulate(tmp_path, SHORT, "--seed", "1") == 0
    assert {path.stem for path in tmp_path.glob("out/*.csv")} == {"log", "anchors", "truth"}


@pytest.mark.parametrize("simulated_first", [False, True])
def test_a_measured_log_is_refused_before_the_work(simulated_first, tmp_path, capsys, monkeypatch):
    (out := tmp_path / "out").mkdir()
    if simulated_first:
        simulate(tmp_path, SHORT, "--captures")
    (out / "log.csv").write_text("measured")
    before = {path: path.read_bytes() for path in out.iterdir()}
    monkeypatch.setattr("uwbkit.simulate.walk.simulate_walk", None)
    assert simulate(tmp_path, SHORT) == 2
    assert "will not replace log.csv in" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_the_plan_shows_each_material_each_name_and_the_path():
    site = read_floor_plan()
    (axes,) = plot_site(site).axes
    lines = {line.get_label(): line for line in axes.lines}
    assert len({lines[name].get_color() for name in ("brick", "concrete", "metal")}) == 3
    np.testing.assert_array_equal(lines["concrete"].get_xydata(), [[7, 3.5], [7, 6]])
    np.testing.assert_array_equal(lines["path"].get_xydata(), site.path.points_m)
    assert {t.get_text(): t.xy for t in axes.texts} == {n: at[:2] for n, at in site.anchors.items()}


def test_the_plan_may_go_into_the_new_folder_but_not_over_the_site_file(tmp_path):
    assert simulate(tmp_path, SHORT, "--plot", str(tmp_path / "out/plan.png")) == 0
    assert (tmp_path / "out/plan.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "link.svg").symlink_to(tmp_path / "site.toml")
    assert simulate(tmp_path, SHORT, "--plot", str(tmp_path / "link.svg")) == 2
    assert (tmp_path / "site.toml").read_text() == SHORT
