import pandas as pd
import pytest

from uwbkit.io.output import replacing, write_table


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"anchor": ["=1+1", "@A", "A-1"], "=x": [-1.5, 2, 3]})
    write_table(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "anchor,'=x\n'=1+1,-1.5\n'@A,2.0\nA-1,3.0\n"
    assert table["anchor"][0] == "=1+1"


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (path := tmp_path / "track.csv").write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
