import numpy as np
import pandas as pd
import pytest

from uwbkit.io import tables
from uwbkit.io.tables import read_header, read_table

CLEAN = "time_s,anchor,range_m\n0.5,0090,2.915\n1.0,1E10,1204.5\n1.5,NA,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "aligned with spaces": "# " + CLEAN.replace(",", "   "),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "names in words": CLEAN.replace("time_s,anchor,range_m", "Time (s), ANCHOR ,Range [m]"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": 'The "anchor range_m time_s log, run 3\nanchor,four of them,\n\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("5\n", "5,,\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "thousands commas": CLEAN.replace("1204.5", '"1,204.5"'),
    "thousands points": SEMICOLONS.replace("1204,5", "1.204,5"),
    "thousands spaces": SEMICOLONS.replace("1204,5", "1\u202f204,5"),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "other order": "range_m,x,anchor,time_s\n2.915,a,0090,.5\n1204.5,,1E10,1\n-.25,,NA,1.5\n",
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = {"times": ["time_s"], "text": ["anchor"], "numbers": ["range_m"]}
        return read_table(path, **(columns | options))

    return read_text


@pytest.fixture(params=[8, 1_000_000], ids=["many chunks", "one chunk"])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(tables, "_CELLS_PER_CHUNK", request.param)


def log_at(*times):
    return "time_s;anchor;range_m\n" + "".join(f"{time};A;1\n" for time in times)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_values(read, any_chunks, spelling):
    table = read(SPELLINGS[spelling])
    assert table.to_dict("list") == {
        "time_s": [0.5, 1.0, 1.5],
        "anchor": ["0090", "1E10", "NA"],
        "range_m": [2.915, 1204.5, -0.25],
    }
    assert table.dtypes.astype(str).tolist() == ["float64", "category", "float64"]


def test_the_index_is_the_line_number(read, any_chunks):
    assert read("title\n\n" + CLEAN.replace("1.5,", "\n1.5,")).index.tolist() == [4, 5, 7]


@pytest.mark.parametrize("suffix", ["", ".0"])
def test_epoch_nanoseconds_keep_every_digit_beside_gaps(read, any_chunks, suffix):
    first = 1_700_000_000_000_000_001
    times = read(log_at(f"{first}{suffix}", "", f"{first + 2}{suffix}") + "\n")["time_s"]
    assert times.dropna().tolist() == [first, first + 2]
    assert times.isna().tolist() == [False, True, False]


def test_whole_times_may_turn_fractional_later(read, any_chunks):
    times = read(log_at(1, 2, 3, 4.5))["time_s"]
    assert times.dtype == float
    assert times.tolist() == [1, 2, 3, 4.5]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31 13:00:{}",
        "2024-01-31T13:00:{}",
        "2024/01/31 13:00:{}",
        "31/01/2024 13:00:{}",
        "1/31/2024 13:00:{}",
        "1/31/24 1:00:{} PM",
        "31.01.2024 13:00:{}",
        "31 Jan 2024 13:00:{}",
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_dates(read, spelling, mark):
    times = read(log_at(spelling.format(f"01{mark}25"), spelling.format("02")))["time_s"]
    assert times.tolist() == [
        pd.Timestamp("2024-01-31 13:00:01.25"),
        pd.Timestamp("2024-01-31 13:00:02"),
    ]


def test_zones_are_brought_to_utc_with_their_nanoseconds(read):
    times = read(log_at("2024-03-31T01:59:59.000000001+01:00", "2024-03-31T03:00:00+02:00"))
    assert times["time_s"].diff().iloc[1] == pd.Timedelta(999_999_999, "ns")


@pytest.mark.parametrize(
    "spelling",
    [
        "1/31/2024 1:00:00 PM +01:00",
        "Wed Jan 31 2024 13:00:00 GMT+0100",
        "Wed Jan 31 2024 07:00:00 GMT-0500 (Eastern Standard Time)",
        "2024-01-31 13:00:00 UTC+1",
        "2024-01-31 17:30:00 UTC+05:30",
        "2024-01-31 12:00 PM Z",
        "Wed, 31 Jan 2024 12:00:00 GMT",
    ],
)
def test_zones_in_other_spellings(read, spelling):
    assert read(log_at(spelling))["time_s"].tolist() == [pd.Timestamp("2024-01-31 12:00Z")]


def test_a_short_year_is_last_unless_the_dates_speak_against_it(read):
    times = read(log_at("31/12/23 23:59:59.5", "01/01/24 00:00:00.5"))["time_s"]
    assert times.diff().iloc[1] == pd.Timedelta(seconds=1)
    with pytest.raises(ValueError, match="ambiguous"):
        read(log_at("24/03/14 23:59:59.5", "24/03/15 00:00:00.5"))


def test_times_of_day_are_seconds_as_written(read, any_chunks):
    times = read(log_at("01:00:00.5", "23:59:59", "00:00:01"))["time_s"]
    assert times.tolist() == [3600.5, 86_399, 1]


@pytest.mark.parametrize("missing", ["", "NaN", "n/a", "-", " NULL ", "#N/A"])
def test_missing_numbers(read, missing):
    ranges = read(CLEAN.replace("1204.5", missing))["range_m"]
    np.testing.assert_array_equal(ranges, [2.915, np.nan, -0.25])


def test_semicolons_imply_decimal_commas(read):
    assert read("time_s;anchor;range_m\n1;A;2,915\n")["range_m"].tolist() == [2.915]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("range_m", "dist"), "no column 'range_m': line 1 has .*'dist'"),
        (CLEAN.replace("range_m", "range_m,range_m"), "two columns named 'range_m'"),
        (CLEAN.replace("1204.5", '"1,204"'), "line 3.*'1,204' may be 1204 or 1.204"),
        (SEMICOLONS.replace("1204,5", "1.204"), "line 3.*'1.204' may be 1204 or 1.204"),
        ("time_s\tanchor\trange_m\n1\tA\t2,915\n", "line 2.*may be 2915 or 2.915"),
        (CLEAN.replace("1204.5", "12 m"), "line 3, column 'range_m': '12 m' is not a number"),
        (CLEAN.replace("1204.5", "1_2"), "line 3.*not a number"),
        ("time_s,anchor,range_m\n1,A,True\n", "line 2.*not a number"),
        (CLEAN + "Total,,1207\n", "line 5, column 'time_s': 'Total'"),
        (CLEAN.replace("1204.5", "1204,5"), "line 3 has more fields"),
        (CLEAN.replace("NA", '"NA'), "line 4 opens a quotation"),
        (log_at("01/02/2024 10:00:00"), "line 2.*day or the month first"),
        (log_at("2024-01-31 10:00:00", "noon"), "line 3.*not a date"),
        (log_at("2024-01-31 10:00:00", "2024-01-31 10:00:01Z"), "time zone"),
        (log_at("2024-01-31 10:00:00Z", "2024-01-31 10:00:01"), "time zone"),
        (log_at(*["2024-01-31 10:00:00"] * 2, "9024-01-31 10:00:00"), "line 4"),
        (log_at("24-03-14 23:59:59.5", "24-03-15 00:00:00.5"), "line 2.*ambiguous"),
        (log_at("24-03-14 12:00:00"), "ambiguous, 2024-03-14 or 2014-03-24"),
        (log_at("2024-01-31 10:00:00Z", "2024-01-31 11:00:01 GMT+0100"), "line 3"),
        (log_at("2024-01-31 10:00:00 CET"), "line 2.*not a date"),
    ],
)
def test_faults_are_named_in_one_line(read, any_chunks, text, message):
    with pytest.raises(ValueError, match=f"^log.csv.*{message}") as error:
        read(text)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("extra", [",5", ",5,6,7"])
def test_a_long_row_is_found_far_below_the_header(read, monkeypatch, extra):
    monkeypatch.setattr(tables, "_SAMPLE_CHARACTERS", 40)
    with pytest.raises(ValueError, match="line 5 has more fields"):
        read(CLEAN + f"2.0,A,3{extra}\n")


def test_the_row_limit_is_met_before_any_parsing(read):
    assert len(read(CLEAN, max_rows=3)) == 3
    with pytest.raises(ValueError, match="over 3 rows"):
        read(CLEAN + "not,a,number\n", max_rows=3)


@pytest.mark.parametrize("n_columns", [tables.MAX_COLUMNS + 1, 200_000])
def test_the_column_limit_is_met_at_the_header(tmp_path, n_columns):
    path = tmp_path / "wide.csv"
    path.write_text("time_s" + "".join(f",A{k}" for k in range(n_columns - 1)) + "\n0,1\n")
    with pytest.raises(ValueError, match="over 10,000 columns"):
        read_header(path, ["time_s"])


def test_ids_in_another_encoding_stay_distinct(read):
    text = "time_s,anchor,range_m\n1,Küche,2\n2,Köche,3\n".encode("cp1252")
    assert read(text)["anchor"].nunique() == 2


def test_a_wide_header_keeps_ids_as_written(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("Hall 2\nTIME_S,0090,1E10,A-1,A1\n0,1,2,3,4\n")
    header = read_header(path, ["time_s"])
    assert header.columns == ["TIME_S", "0090", "1E10", "A-1", "A1"]
    table = read_table(header, numbers=header.columns[1:])
    assert table.loc[3].to_dict() == {"0090": 1, "1E10": 2, "A-1": 3, "A1": 4}
