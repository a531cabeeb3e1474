import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.io.capture_files import FAILED_RECEPTION, as_log, as_table, made_up_captures
from uwbkit.features import cir_features
from uwbkit.io import Captures, SkippedCapturesWarning, cir_table, decaranging, read_cirs


@pytest.fixture
def read(tmp_path):
    def read_content(content, **csv_options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, **csv_options)
        path = tmp_path / "captures.txt"
        path.write_bytes(content.encode())
        return read_cirs(str(path))

    return read_content


@pytest.fixture
def captures(rng):
    return made_up_captures(rng)


@pytest.fixture
def short(rng):
    return made_up_captures(rng, n=3, n_taps=24, first_tap=8)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_log_is_read_exactly(read, captures, line_end):
    captures.range_m[1] = np.nan
    found = read(as_log(captures).replace("\n", line_end))
    for name in ("cir", "first_path_tap", "preamble_count", "range_m"):
        np.testing.assert_array_equal(getattr(found, name), getattr(captures, name))
    assert (found.n_skipped, found.is_nlos, found.group) == (0, None, None)


def test_16_bit_samples_do_not_overflow(read, captures):
    captures.cir[0, :2] = -1095 + 1761j, -32768 - 32768j
    assert read(as_log(captures)).magnitude[0, :2] == pytest.approx([2073.68, 46340.95], abs=0.005)


@pytest.mark.filterwarnings("ignore::uwbkit.io.SkippedCapturesWarning")
def test_a_log_cut_anywhere_yields_its_whole_frames(read, short):
    text = as_log(short)
    begun, whole = text.rindex("Rx time =") + len("Rx time ="), text.rindex("\nAnchor")
    for end in range(len(as_log(short[:2])), len(text)):
        found = read(text[:end])
        n_whole = 3 if end >= whole else 2
        np.testing.assert_array_equal(found.cir, short.cir[:n_whole])
        assert found.n_skipped == (begun <= end < whole)
        assert found.range_m[-1] == short.range_m[n_whole - 1] or np.isnan(found.range_m[2])


def test_failed_and_damaged_frames_are_counted_and_lend_no_range(read, short):
    short.range_m[0] = np.nan
    first, second, third = (as_log(short[[row]]) for row in range(3))
    text = first + FAILED_RECEPTION + "Anchor ToF: 1 ns Dist: 5.0 m\n"
    with pytest.warns(SkippedCapturesWarning, match="2 of 4"):
        found = read(text + second.replace(", ", ", --", 9).replace(" --", " ", 4) + third)
    np.testing.assert_array_equal(found.range_m, short.range_m[[0, 2]])


@pytest.mark.parametrize(
    "respell",
    [
        lambda table: table,
        lambda table: table.sample(frac=1, axis=1, random_state=0),
        lambda table: table.rename(columns=str.lower),
        lambda table: table.rename(columns={"FP_IDX": "FP_INDEX", "RANGE": "Distance"}),
        lambda table: table.assign(FP_IDX=table["FP_IDX"] * 64),
        lambda table: table.assign(FP_IDX=table["FP_IDX"] * [1, 64, 1, 64]),
    ],
    ids=["plain", "shuffled columns", "lower case", "other names", "64ths", "both units"],
)
def test_a_table_gives_the_features_of_the_log(read, captures, respell):
    found = read(respell(as_table(captures)))
    np.testing.assert_allclose(cir_features(found), cir_features(read(as_log(captures))), 1e-12)
    np.testing.assert_array_equal(found.first_path_tap, captures.first_path_tap)
    np.testing.assert_allclose(found.range_m, captures.range_m)


def test_a_table_with_decimal_commas(read, captures):
    found = read(as_table(captures), sep=";", decimal=",")
    np.testing.assert_allclose(found.magnitude, captures.magnitude, rtol=1e-12)


def test_an_index_in_64ths_keeps_its_fraction(read, captures):
    assert read(as_table(captures).assign(FP_IDX=47776)).first_path_tap.tolist() == [746.5] * 4


def test_a_short_cir_takes_either_unit(read, short):
    for scale in (1, 64):
        found = read(as_table(short).assign(FP_IDX=short.first_path_tap * scale))
        np.testing.assert_array_equal(found.first_path_tap, short.first_path_tap)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 1],
        [0.0, 1.0, 1.0],
        ["0.0e+00", "1.0e+00", "1"],
        ["LOS", "nlos", " NLOS"],
        [False, True, True],
    ],
)
@pytest.mark.parametrize("name", ["NLOS", "Label"])
def test_labels_and_groups(read, short, name, labels):
    found = read(as_table(short).assign(**{name: labels}, Group=["01", "1", "NA"]))
    assert found.is_nlos.tolist() == [False, True, True]
    assert found.group.tolist() == ["01", "1", "NA"]


@pytest.mark.parametrize(
    ("column", "value"),
    [("RXPACC", 0), ("CIR3", np.nan), ("CIR3", np.inf), ("FP_IDX", 500), ("NLOS", np.nan)],
)
def test_an_unusable_row_is_counted_and_labels_stay_in_step(read, short, column, value):
    table = as_table(short).assign(NLOS=[1.0, 1.0, 0.0], group=list("abc"))
    table.loc[1, column] = value
    with pytest.warns(SkippedCapturesWarning, match="1 of 3"):
        found = read(table)
    assert (found.is_nlos.tolist(), found.group.tolist()) == ([True, False], ["a", "c"])
    np.testing.assert_allclose(found.magnitude, short.magnitude[[0, 2]])


def test_a_table_cut_short_yields_its_whole_rows(read, short):
    with pytest.warns(SkippedCapturesWarning):
        found = read(as_table(short).to_csv(index=False)[:-100])
    assert (len(found), found.n_skipped) == (2, 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="CIR5"), "no column 'CIR5'"),
        (lambda table: table.drop(columns="RXPACC"), "no column 'RXPACC'"),
        (lambda table: table.iloc[:, :4], "no column 'CIR0'"),
        (lambda table: table.assign(cir5=1), "two columns"),
        (lambda table: table.assign(CIR2=-80), "line 2, column 'CIR2'.*negative"),
        (lambda table: table.assign(NLOS=[0, 1, 2]), "line 4.*'2' is not a label"),
        (lambda table: table.assign(RXPACC=0), "3 of 3 captures"),
        (lambda table: table.assign(FP_IDX=47776), "does not fit a CIR of 24 taps"),
        (lambda table: table.assign(FP_IDX=1000), "does not fit a CIR of 24 taps"),
        (lambda table: "File: created by DecaRanging\n", "no whole CIR"),
    ],
)
def test_faults_are_named(read, short, spoil, message):
    with pytest.raises(ValueError, match=f"^captures.txt.*{message}"):
        read(spoil(as_table(short)))


def test_files_past_the_limits_are_refused(read, short, monkeypatch):
    monkeypatch.setattr(cir_table, "MAX_VALUES", 48)
    monkeypatch.setattr(decaranging, "MAX_LOG_BYTES", 100)
    for content in (as_table(short), as_log(short)):
        with pytest.raises(ValueError, match="split it"):
            read(content)


def test_captures_must_agree_in_shape(captures, short):
    assert len(Captures.join([short, short[:1]])) == 4
    with pytest.raises(ValueError, match="same number of taps"):
        Captures.join([captures, short])
    with pytest.raises(ValueError, match="preamble_count needs one value"):
        Captures(short.cir, short.first_path_tap, np.ones(2))


def test_importing_the_readers_loads_no_learner():
    code = "import sys, uwbkit.io; sys.exit(bool({'sklearn', 'skops'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("index", [0, 1020, 5000, 70_000])
def test_a_stray_index_is_not_taken_for_the_other_unit(read, captures, index):
    with pytest.warns(SkippedCapturesWarning, match="1 of 4"):
        assert len(read(as_table(captures).assign(FP_IDX=[745, index, 746, 747]))) == 3


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        (20, 1016),
        (100, 1016),
        (600, 1016),
        (720, 872),
        *((start, 836) for start in range(730, 747)),
    ],
)
def test_a_cut_cir_beside_the_chips_own_index_is_refused(read, captures, start, stop):
    cut = replace(captures, cir=captures.cir[:, start:stop])
    with pytest.raises(ValueError, match="count it from the column CIR0"):
        read(as_table(cut))


def test_a_cut_cir_with_a_small_index_in_64ths_is_read(read, captures):
    cut = replace(captures, cir=captures.cir[:, 734:900], first_path_tap=np.full(4, 12.5 * 64))
    assert read(as_table(cut))[0].first_path_tap.tolist() == [12.5]


def test_both_ranges_are_kept_and_converted_from_the_units_in_their_names(read, captures):
    table = as_table(captures).drop(columns="RANGE")
    found = read(table.assign(**{"Range (mm)": 3250, "true_range_cm": [300, 310, 320, 330]}))
    assert found.range_m.tolist() == [3.25] * 4
    assert found.true_range_m.tolist() == [3.0, 3.1, 3.2, 3.3]


@pytest.mark.parametrize("ranges", [[3250] * 4, [325.4] * 4, [48, 51, 50, 49]])
def test_ranges_that_look_like_a_smaller_unit_need_theirs_named(read, captures, ranges):
    table = as_table(captures).assign(RANGE=ranges)
    with pytest.raises(ValueError, match="look like mm or cm"):
        read(table)
    assert read(table.rename(columns={"RANGE": "Range (m)"})).range_m.tolist() == ranges


@pytest.mark.parametrize("n_bits", [16, 18, 32])
@pytest.mark.parametrize(("start", "stop"), [(0, 1016), (740, 804)])
def test_parts_read_as_unsigned_are_refused(read, captures, n_bits, start, stop):
    cir = captures.cir[:, start:stop]
    cut = replace(captures, cir=cir, first_path_tap=captures.first_path_tap - start)
    assert len(read(as_table(replace(cut, cir=100 * cir)))) == 4
    with pytest.raises(ValueError, match="unsigned"):
        read(as_table(replace(cut, cir=cir.real % 2**n_bits + 1j * (cir.imag % 2**n_bits))))


def test_magnitudes_in_decibels_are_refused(read, captures):
    with pytest.raises(ValueError, match="not decibels"):
        read(as_table(replace(captures, cir=20 * np.log10(captures.magnitude + 1))))


@pytest.mark.parametrize("spell", [str, lambda taps: " ".join(map(str, taps))])
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_cir_may_be_a_list_in_one_cell(read, captures, spell, separator):
    cells = [spell(taps) for taps in captures.magnitude.tolist()]
    cells[1] = cells[1][:-50]
    table = pd.DataFrame({"idx": captures.first_path_tap, "cir": cells})
    with pytest.warns(SkippedCapturesWarning, match="1 of 4"):
        found = read(table, sep=separator)
    whole = captures[[0, 2, 3]]
    np.testing.assert_array_equal(found.cir, whole.magnitude)
    np.testing.assert_array_equal(found.first_path_tap, whole.first_path_tap)
    assert found.preamble_count.tolist() == [1, 1, 1]
    assert read(table[:1].assign(RXPACC=120), sep=separator).preamble_count.tolist() == [120]
    with pytest.raises(ValueError, match=r"line 2.*not a list of numbers"):
        read(table.assign(cir="[1 2 ... 8 9]"), sep=separator)


@pytest.mark.parametrize("steps_per_tap", [1, 64])
def test_a_cut_window_is_read_when_told_its_lead(captures, steps_per_tap, tmp_path):
    table = as_table(replace(captures, cir=captures.cir[:, 736:886]))
    table["FP_IDX"] *= steps_per_tap
    table.to_csv(path := tmp_path / "windows.csv", index=False)
    found = read_cirs(path, lead_taps=10)
    np.testing.assert_array_equal(found.first_path_tap, captures.first_path_tap - 736)
    for lead_taps in (None, 1, 40, 150, -1, 9.5):
        with pytest.raises(ValueError, match="`lead_taps`"):
            read_cirs(path, lead_taps=lead_taps)
