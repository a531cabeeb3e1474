from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from uwbkit.output import replacing, write_table, writing_into
from uwbkit.plots.style import save_figure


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


def write(folder, text, names=("a.csv", "b.csv"), stale=()):
    with writing_into(folder, names, stale) as new:
        for path in new.values():
            path.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_a_rerun_replaces_its_own_files_and_leaves_those_of_another_command(tmp_path):
    write(tmp_path, "first")
    write(tmp_path, "other", ["c.csv"])
    write(tmp_path, "second", ["a.csv"], stale=["b.csv"])
    assert contents(tmp_path) == {"a.csv": "second", "c.csv": "other"}
    write(tmp_path, "again", ["c.csv"])
    assert contents(tmp_path) == {"a.csv": "second", "c.csv": "again"}


@pytest.mark.parametrize("how", ["edited", "no checksums", "damaged checksums", "link"])
def test_the_users_file_is_neither_replaced_nor_deleted(how, tmp_path):
    write(tmp_path, "first")
    if how == "edited":
        (tmp_path / "b.csv").write_text("First")
    elif how == "no checksums":
        (tmp_path / ".uwbkit.sha256").unlink()
    elif how == "damaged checksums":
        (tmp_path / ".uwbkit.sha256").write_bytes(b"\xff\x00")
    else:
        (tmp_path / "b.csv").symlink_to((tmp_path / "b.csv").rename(tmp_path / "archived.csv"))
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"will not replace .*b\.csv"):
        write(tmp_path, "second")
    assert contents(tmp_path) == before
    write(tmp_path, "second", ["c.csv"], stale=["b.csv"])
    assert contents(tmp_path) == before | {"c.csv": "second"}


def test_a_failed_run_replaces_no_file_and_can_be_repeated(tmp_path):
    write(tmp_path, "first")
    with pytest.raises(OSError, match="full"), writing_into(tmp_path, ["a.csv"], ["b.csv"]) as new:
        new["a.csv"].write_text("half")
        raise OSError("disk full")
    assert contents(tmp_path) == {"a.csv": "first", "b.csv": "first"}
    write(tmp_path, "second")
    assert contents(tmp_path) == {"a.csv": "second", "b.csv": "second"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_disk_that_fills_under_a_pdf_gives_the_systems_error(tmp_path):
    (tmp_path / "track.pdf").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        save_figure(Figure(), tmp_path / "track.pdf")
