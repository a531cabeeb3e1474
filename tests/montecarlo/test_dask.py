import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.benchmark.small import TOA
from tests.montecarlo.study import Cell, calls, trial
from uwbkit import benchmark
from uwbkit.cli import main
from uwbkit.experiments.entropy_toa import ADDED, Settings, sample_trials
from uwbkit.montecarlo import cache, run_trials
from uwbkit.montecarlo.workers import connect

ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback."""
    contact = tmp_path / "scheduler.json"
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    with ExitStack() as stack:

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", contact]
            process = subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        with connect(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


def test_a_cluster_gives_the_same_bytes_even_when_a_worker_dies(cluster, tmp_path, monkeypatch):
    log = tmp_path / "calls"

    def tables():
        slow = run_trials(trial, [Cell(1, str(log), 0.05)], n_trials=80, seed=0, chunk_size=2)
        grid = sample_trials(Settings(snr_step_db=15).links, ADDED, n_trials=3, seed=0)
        return slow.to_csv(), grid.to_csv()

    local = tables()
    cache.shrink(0)
    log.unlink()

    def kill_a_busy_worker():
        while len(set(calls(log))) < 2:
            time.sleep(0.01)
        os.kill(int(calls(log)[-1]), signal.SIGKILL)

    killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
    killer.start()
    monkeypatch.setenv("UWBKIT_SCHEDULER", cluster)
    assert tables() == local
    assert not killer.is_alive()
    assert str(os.getpid()) not in calls(log)
    with connect(cluster) as client:
        assert len(client.nthreads()) == 1

    def where(frames, **receiver):
        raise RuntimeError(psutil.Process().parents()[1].pid)  # past the method's host

    trials = benchmark.run("toa-yin", {"where": where}, built_in="max-energy", **TOA).trials
    problem = trials["problem"][0]
    assert problem.startswith("RuntimeError") and problem.split()[1] in calls(log)

    monkeypatch.setattr("uwbkit.montecarlo.tasks.running_source_hash", lambda: "other")
    with pytest.raises(ValueError, match="worker has other source"):
        run_trials(trial, [Cell(1)], n_trials=1, seed=0)


def test_an_unreachable_scheduler_is_refused_before_any_notebook(tmp_path, capsys):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound and not listening, so connections are refused
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert (
            main(["reproduce", "01", "--out", str(tmp_path / "out"), "--scheduler", address]) == 2
        )
    assert f"no Dask scheduler answers at {address}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
