"""What a run does to its results folder, with a stand-in for the kernels."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from uwbkit.cli import main
from uwbkit.experiments.runner.plan import Request, plan
from uwbkit.experiments.runner.reproduce import reproduce as reproduce_jobs
from uwbkit.resources import NOTEBOOKS

NOTEBOOK = "notebooks/01_channel_model.ipynb"
RELEASED_RECORD = Path(__file__).with_name("run_format_1.json")


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    def execute(job, folder, *_):
        for file in (f"notebooks/{job.name}.ipynb", f"figures/{job.name}.png"):
            (folder / file).parent.mkdir(parents=True)
            (folder / file).write_text(f"seed {job.parameters['seed']}")

    monkeypatch.setattr("uwbkit.experiments.runner.reproduce.execute", execute)


@pytest.fixture
def out(tmp_path):
    assert reproduce(tmp_path / "results", "01") == 0
    return tmp_path / "results"


def reproduce(out, *words):
    return main(["reproduce", *map(str, words), "--out", str(out)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def earlier_results(capsys):
    return Path(capsys.readouterr().out.partition("The earlier results are in ")[2].split("\n")[0])


@pytest.mark.parametrize(
    "file", [NOTEBOOK, "figures/01_channel_model.png", "claims.csv", "run.json"]
)
def test_every_edit_survives_reruns_and_its_place_is_told(file, out, capsys):
    places = {}
    for n_spaces in (1, 2):
        edited = (out / file).read_bytes() + b" " * n_spaces
        (out / file).write_bytes(edited)
        assert reproduce(out, "01") == 0
        places[earlier_results(capsys) / file] = edited
        assert reproduce(out, "01") == 0
    assert len(places) == 2
    assert {place: place.read_bytes() for place in places} == places


def test_current_results_stay_and_the_earlier_folder_is_kept_whole(out, capsys):
    (out / NOTEBOOK).write_text("my notes")
    (out / "figures/02_entropy_toa.png").write_text("no run wrote this")
    before = contents(out)
    assert reproduce(out, "02") == 0
    assert contents(earlier_results(capsys)) == before
    assert (out / NOTEBOOK).read_text() == "my notes"
    assert len(json.loads((out / "run.json").read_bytes())["notebooks"]) == 2

    assert reproduce(out, "02", "-p", "seed", "7") == 0
    assert (earlier_results(capsys) / NOTEBOOK).read_text() == "my notes"
    assert not (out / NOTEBOOK).exists()


def test_equal_results_are_kept_once_and_edits_under_previous_are_kept_too(out):
    def alternate():
        for seed in (7, 0):
            assert reproduce(out, "01", "-p", "seed", seed) == 0

    record = (out / "run.json").read_text()
    (out / "run.json").write_text(re.sub(r'"finished": "\d+', '"finished": "1999', record))
    assert reproduce(out, "01") == 0
    assert not (out / "previous").exists()
    alternate()
    alternate()
    folders = list((out / "previous").iterdir())
    assert len(folders) == 2
    for folder in folders:
        (folder / NOTEBOOK).write_text("my notes")
    alternate()
    notebooks = sorted(path.read_text() for path in out.glob(f"previous/*/{NOTEBOOK}"))
    assert notebooks == ["my notes", "my notes", "seed 0", "seed 7"]


def test_two_runs_at_once_give_one_record(tmp_path):
    def run(word):
        reproduce_jobs(plan([word], Request()), Request(), tmp_path)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, ["01", "02"]))
    records = json.loads((tmp_path / "run.json").read_bytes())["notebooks"]
    assert len(records) == 2
    assert all((tmp_path / file).exists() for each in records.values() for file in each["files"])


@pytest.mark.parametrize("end", [0, 1], ids=["leaving", "arriving"])
@pytest.mark.parametrize("held", [NOTEBOOK, "claims.csv", "run.json"])
def test_a_file_that_cannot_be_renamed_leaves_both_runs_whole(held, end, out, monkeypatch, capsys):
    def replace(*ends, replace=Path.replace):
        if ends[end] == out / held:
            raise PermissionError(13, "in use by another program", str(out / held))
        return replace(*ends)

    before = contents(out)
    monkeypatch.setattr(Path, "replace", replace)
    assert reproduce(out, "01", "-p", "seed", "7") == 2
    error = capsys.readouterr().err
    assert held in error
    assert str(out / "unpublished") in error

    new = contents(out / "unpublished")
    assert contents(out) == before | {f"unpublished/{file}": new[file] for file in new}
    record = json.loads(new["run.json"])
    assert set(new) == {"run.json", "claims.csv", *record["notebooks"]["01_channel_model"]["files"]}
    assert (record["seed"], new[NOTEBOOK]) == (7, b"seed 7")


def test_an_interrupt_while_files_move_puts_them_back(out, monkeypatch):
    def replace(source, target, replace=Path.replace):
        replace(source, target)
        if target == out / NOTEBOOK:
            raise KeyboardInterrupt

    before = contents(out)
    monkeypatch.setattr(Path, "replace", replace)
    assert reproduce(out, "01", "-p", "seed", "7") == 130
    assert contents(out) == before


@pytest.mark.parametrize("has_record", [False, True])
def test_another_clones_notebooks_are_not_taken_for_results(has_record, out, tmp_path, capsys):
    clone = tmp_path / "clone"
    (clone / "notebooks").mkdir(parents=True)
    shutil.copy(NOTEBOOKS.parent / NOTEBOOK, clone / NOTEBOOK)
    if has_record:
        shutil.copy(out / "run.json", clone)
        (clone / "uwbkit").mkdir()
        (clone / "uwbkit/__init__.py").touch()
    before = contents(clone)
    assert reproduce(clone, "01") == 2
    assert "would replace the source notebooks" in capsys.readouterr().err
    assert contents(clone) == before


def test_a_killed_runs_folder_is_deleted_and_a_live_runs_is_not(out):
    script = (
        "import pathlib, sys; from uwbkit.experiments.runner.results import staging_folder\n"
        "with staging_folder(pathlib.Path(sys.argv[1])) as folder:\n"
        "    print(folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, out], **pipes) as other:
        figure = Path(os.fsdecode(other.stdout.readline().strip()), "figure.png")
        figure.touch()
        assert reproduce(out, "01") == 0
        assert figure.exists()
        other.kill()
    assert reproduce(out, "01") == 0
    assert not list(out.glob(".running-*"))


def test_a_record_of_format_1_still_repeats_in_its_own_folder(tmp_path, monkeypatch):
    """Never rewrite the file: users have files like it."""
    monkeypatch.setattr("uwbkit.datasets.is_present", lambda name: True)
    shutil.copy(RELEASED_RECORD, tmp_path / "run.json")
    released = json.loads(RELEASED_RECORD.read_bytes())["notebooks"]
    for file in (file for record in released.values() for file in record["files"]):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("released")

    assert reproduce(tmp_path, "--repeat", tmp_path / "run.json") == 0
    repeated = json.loads((tmp_path / "run.json").read_bytes())["notebooks"]
    assert list(repeated) == list(released)
    for name, record in released.items():
        assert repeated[name]["parameters"].items() >= record["parameters"].items()
    (folder,) = tmp_path.glob("previous/*")
    files = {file: b"released" for record in released.values() for file in record["files"]}
    assert contents(folder) == files | {"run.json": RELEASED_RECORD.read_bytes()}
