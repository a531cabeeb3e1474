import errno
import io

import pandas as pd
import pytest
from matplotlib.figure import Figure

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


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_an_existing_file_keeps_its_mode_and_its_successor_is_never_more_open(mode, tmp_path):
    (path := tmp_path / "track.csv").write_text("old")
    path.chmod(mode)
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert scratch.stat().st_mode & 0o077 & ~mode == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "plain").touch()
    write_table(pd.DataFrame({"x_m": [1]}), tmp_path / "track.csv")
    assert (tmp_path / "track.csv").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_disk_that_fills_in_the_middle_of_a_pdf_gives_the_systems_error(tmp_path, rng):
    class Filling(io.BytesIO):
        def __init__(self, room_bytes):
            self.room_bytes = room_bytes

        def write(self, content):
            if self.tell() + len(content) > self.room_bytes:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    figure = Figure()
    figure.subplots().plot(rng.random(5000))
    figure.savefig(whole := io.BytesIO(), format="pdf")
    for room_bytes in range(0, whole.tell(), whole.tell() // 8 + 1):
        with pytest.raises(OSError, match="No space"), replacing(tmp_path / "track.pdf"):
            figure.savefig(Filling(room_bytes), format="pdf")
