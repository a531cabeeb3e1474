"""The runner, with real kernels on small stand-ins for the notebooks."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time

import nbformat
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from uwbkit.cli import main
from uwbkit.experiments.runner.plan import Request, notebook_names, plan, plan_one
from uwbkit.resources import NOTEBOOKS

CHAPTER = """
import pandas as pd
from uwbkit.experiments.chapter import Chapter
from uwbkit.experiments.{topic} import Settings
from uwbkit.metrics import Estimate
from uwbkit.plots.style import new_figure
chapter = Chapter(Settings, globals())

chapter.figure(f"{topic}_{{seed}}", new_figure()[0], table=pd.DataFrame({{"n_trials": [n_trials]}}))
chapter.claims({{"{claim}": Estimate(2.1, 2, 2.2)}})
"""
CLAIMS = {"01_channel_model": "yin-pulse-centre", "02_entropy_toa": "yin-best-factor"}


@pytest.fixture
def write_notebook(tmp_path, monkeypatch):
    folder = tmp_path / "sources"
    folder.mkdir()
    monkeypatch.setattr("uwbkit.experiments.runner.plan.NOTEBOOKS", folder)

    def write(name, *more):
        real = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
        cells = [cell for cell in real.cells if "parameters" in cell.metadata.get("tags", [])]
        sources = [*CHAPTER.format(topic=name[3:], claim=CLAIMS.get(name)).split("\n\n"), *more]
        notebook = new_notebook(cells=cells + list(map(new_code_cell, sources)))
        notebook.metadata = real.metadata
        nbformat.write(notebook, folder / f"{name}.ipynb")

    for name in CLAIMS:
        write(name)
    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my {seed} results"


def reproduce(out, *words):
    return main(["reproduce", *map(str, words), "--out", str(out)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def verdicts(out):
    return (
        pd.read_csv(out / "claims.csv").set_index("id")["verdict"][list(CLAIMS.values())].tolist()
    )


def test_a_folder_holds_only_what_its_record_describes_and_loses_nothing(write_notebook, out):
    (out / "figures").mkdir(parents=True)
    (out / "figures" / "mine.txt").write_text("mine")
    assert reproduce(out, "01") == 0
    assert verdicts(out) == ["reproduced", "not run"]
    assert reproduce(out, "2") == 0
    assert verdicts(out) == ["reproduced", "reproduced"]

    assert reproduce(out, "01", "-p", "seed", "7") == 0
    assert verdicts(out) == ["reproduced", "not run"]
    figures = {path.name for path in (out / "figures").iterdir()}
    assert figures == {"channel_model_7.png", "channel_model_7.pdf", "mine.txt"}
    record = json.loads((out / "run.json").read_text())
    assert (record["seed"], list(record["notebooks"])) == (7, ["01_channel_model"])

    assert reproduce(out, "01", "-p", "seed", "7") == 0
    set_aside = {path.name for path in out.glob("previous/*/figures/*.png")}
    assert set_aside == {"channel_model_0.png", "entropy_toa_0.png"}


def test_one_figure_runs_its_cells_alone_and_joins_current_results(write_notebook, out, tmp_path):
    ran = tmp_path / "ran"
    more = [
        f"open({str(ran)!r}, 'w').close()",
        "table = pd.DataFrame({'n_trials': [n_trials]})\n"
        "chapter.figure('other', new_figure()[0], table=table)",
        "chapter.figure('wanted', new_figure()[0], table=table)",
    ]
    write_notebook("02_entropy_toa", *more)

    def recorded():
        (record,) = json.loads((out / "run.json").read_text())["notebooks"].values()
        present = [*out.glob("figures/*"), *out.glob("tables/*"), *out.glob("notebooks/*")]
        assert {out / file for file in record["files"]} == set(present)
        return record["files"]

    assert reproduce(out, "--figure", "wanted", "-p", "n_trials", "7") == 0
    assert recorded() == ["figures/wanted.pdf", "figures/wanted.png", "tables/wanted.csv"]
    assert (out / "tables/wanted.csv").read_text() == "n_trials\n7\n"
    assert not ran.exists()

    assert reproduce(out, "02") == 0
    whole = contents(out)
    assert reproduce(out, "--figure", "wanted") == 0
    assert contents(out) == whole

    assert reproduce(out, "--figure", "wanted", "-p", "seed", "7") == 0
    assert len(recorded()) == 3
    assert verdicts(out) == ["not run", "not run"]
    assert set(whole.values()) <= set(contents(out).values())


def test_a_study_gets_no_verdicts_and_its_record_repeats_it(write_notebook, out, tmp_path):
    (tmp_path / "study.yaml").write_text("n_trials: 7\nsample_rate_hz: 1e10\nmodels: CM2\n")
    assert (
        reproduce(out, "--params", tmp_path / "study.yaml", "-p", "frequency_dependent", "false")
        == 0
    )
    assert verdicts(out) == ["not run", "not run"]
    ran = json.loads((out / "run.json").read_text())["notebooks"]
    assert ran["01_channel_model"]["departures"] == ["n_trials"]
    assert ran["02_entropy_toa"]["parameters"]["models"] == ["CM2"]
    assert ran["02_entropy_toa"]["parameters"]["sample_rate_hz"] == 1e10
    assert (out / "tables/entropy_toa_0.csv").read_text() == "n_trials\n7\n"

    assert reproduce(tmp_path / "again", "--repeat", out / "run.json") == 0
    for file in ["claims.csv", *ran["02_entropy_toa"]["files"]]:
        assert (tmp_path / "again" / file).read_bytes() == (out / file).read_bytes(), file


def test_a_failure_names_the_cell_and_leaves_earlier_results_whole(write_notebook, out, capsys):
    assert reproduce(out, "01", "--quick") == 0
    assert verdicts(out) == ["not run", "not run"]
    before = contents(out)
    write_notebook("02_entropy_toa", "share = 1 / 0")
    assert reproduce(out) == 1
    assert "02_entropy_toa failed in cell In [4] (share = 1 / 0)" in capsys.readouterr().err
    assert contents(out) == before


def test_no_event_loop_is_left_open(write_notebook, out, monkeypatch):
    loops = []

    def new_event_loop(new=asyncio.new_event_loop):
        loops.append(new())
        return loops[-1]

    monkeypatch.setattr(asyncio, "new_event_loop", new_event_loop)
    assert reproduce(out, "01") == 0
    assert {loop.is_closed() for loop in loops} == {True}


def test_a_number_names_one_notebook(write_notebook, tmp_path):
    (tmp_path / "sources/11_more.ipynb").touch()
    assert notebook_names(["1"]) == ["01_channel_model"]
    assert notebook_names(["11"]) == ["11_more"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("range_m=Range (m)", ["range_m=Range (m)"]),
        ("range_m=d [m], anchor=Bob's id", ["range_m=d [m]", "anchor=Bob's id"]),
        ('["range_m=Range, m", time_s=t]', ["range_m=Range, m", "time_s=t"]),
        ("", []),
    ],
)
def test_a_list_is_split_at_commas_alone(text, items):
    job = plan_one("08_your_own_log", Request(overrides={"columns": text}))
    assert job.parameters["columns"] == items


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["01", "-p", "trials", "5"], "'trials'; valid names: example_distance_m"),
        (["01", "-p", "n_frames", "50"], "no chosen notebook has the parameter 'n_frames'"),
        (["01", "-p", "n_trials", "many"], "n_trials = 'many'"),
        (["01", "-p", "n_trials", "2.5"], "valid names: seed, n_trials"),
        (["02", "-p", "n_trials", "1000000000"], "less than or equal to 100000"),
        (["02", "-p", "models", "CM1,CM12"], "'CM1', 'CM2'"),
        (["02", "-p", "models", "[CM1"], "not a list"),
        (["02", "-p", "snr_min_db", "nan"], "finite"),
        (["02", "-p", "snr_min_db", "30"], "must not be above snr_max_db"),
        (["03", "-p", "n_trials", "5000"], "training rows"),
        (["01", "-p", "example_model", "__import__('os')"], "example_model"),
        (["02", "-p", "snr_min_db", "-1e3"], "snr_min_db = '-1e3'"),
        (["--figure", "yin_fig6_rmse_vs_snr"], "nearest are yin_fig06_rmse_vs_snr"),
        (["--figure", "yin_fig06_rmse_vs_snr", "-p", "dataset", "5"], "no chosen notebook"),
        (["99"], "no notebook '99'; there are 00_primer, 01_channel_model"),
        (["--jobs", "0"], "--jobs"),
        (["--params", __file__], "YAML"),
        (["--repeat", __file__], "not a run.json"),
    ],
)
def test_bad_requests_are_refused_before_anything_starts(words, message, out, capsys):
    assert reproduce(out, *words) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not out.exists()


def test_results_never_replace_the_sources_or_another_programs_record(tmp_path, capsys):
    assert reproduce(NOTEBOOKS.parent, "01") == 2
    assert "would replace the source notebooks" in capsys.readouterr().err
    (tmp_path / "run.json").write_text("{}")
    assert reproduce(tmp_path, "01") == 2
    assert (tmp_path / "run.json").read_text() == "{}"


def test_absent_data_leaves_a_notebook_out_unless_it_was_asked_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UWBKIT_DATA", str(tmp_path))
    names = [job.name[:2] for job in plan([], Request())]
    assert names == ["00", "01", "02", "03", "04", "05", "08", "09", "10", "11"]
    assert "06_measured_links: left out" in capsys.readouterr().out
    for words, overrides in ((["06"], {}), ([], {"dataset": "apartment"})):
        with pytest.raises(ValueError, match="make data"):
            plan(words, Request(overrides=overrides))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_kernel_and_its_workers(stop, out):
    script = (
        "import signal, sys; from uwbkit.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    words = ["reproduce", "01", "-p", "n_trials", "100000", "--jobs", "2", "--out", out]
    with subprocess.Popen([sys.executable, "-c", script, *words], stderr=subprocess.PIPE) as run:
        family = []
        while sum("popen_loky" in " ".join(process.cmdline()) for process in family) < 2:
            assert run.poll() is None
            time.sleep(0.5)
            family = [p for p in psutil.Process(run.pid).children(recursive=True) if is_alive(p)]
        os.kill(run.pid, stop)
        assert run.communicate(timeout=60)[1].decode().strip().endswith("uwbkit: interrupted")
    assert run.returncode == 130
    assert not any(map(is_alive, family))
    assert list(out.iterdir()) == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "uwbkit", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in run.stdout for name in ("reproduce", "track", "data", "cache"))
    assert not any(name in run.stderr for name in ("numba", "cvxpy", "matplotlib", "pandas"))
