"""A whole run: execute the planned notebooks, and publish what they leave."""

import shutil
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path

from uwbkit.experiments.runner.execute import NotebookError, execute, kill_kernels
from uwbkit.experiments.runner.plan import Job, Request, notebook_names, plan_one
from uwbkit.experiments.runner.results import NotebookRecord, check_folder, publish, staging_folder
from uwbkit.montecarlo import workers
from uwbkit.progress import STATUS_FILE_VARIABLE, waiting

_POLL_S = 0.1
_REUSES_TRIALS_OF = {"03_svr_mitigation": "02_entropy_toa"}
# They go last, so that neither lane waits long for the other.
_SHORT = ("01_channel_model", "08_your_own_log", "10_todays_radio")


def reproduce(
    jobs: Sequence[Job],
    request: Request,
    out: Path,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Run the jobs. `out` changes only if all of them succeed."""
    check_folder(out, [job.name for job in jobs if not job.figure])
    with workers.chosen(n_jobs, scheduler):
        n_jobs, scheduler = workers.default_n_jobs(), workers.scheduler_address()
    out.mkdir(parents=True, exist_ok=True)

    def is_current(name: str, record: NotebookRecord) -> bool:
        try:
            job = plan_one(notebook_names([name])[0], request)
        except ValueError:
            return False
        return (job.source, job.parameters) == (record.source, record.parameters)

    with staging_folder(out) as staging:
        finished = _run_jobs(jobs, staging, n_jobs, scheduler)
        aside = publish(out, staging, finished, is_current)
    if aside:
        print(f"The earlier results are in {aside}")
    if jobs and jobs[0].figure:
        print(*(out / file for file in finished[jobs[0].name].files), sep="\n")
    else:
        files = [file for record in finished.values() for file in record.files]
        n_figures = sum(file.endswith(".png") for file in files)
        print(f"{n_figures} figures, their tables and claims.csv are in {out}")


def _run_jobs(
    jobs: Sequence[Job], staging: Path, n_jobs: int, scheduler: str | None
) -> dict[str, NotebookRecord]:
    """Run each job into its own folder under `staging`. A failure or Ctrl-C stops them all.

    Two notebooks run at a time, each in a lane, so that one computes while the other draws.
    """
    chains: dict[str, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.name in _SHORT):
        chains.setdefault(_REUSES_TRIALS_OF.get(job.name, job.name), []).append(job)
    n_lanes = min(2, n_jobs, len(chains))
    unstarted = {job.name for job in jobs}
    finished: dict[str, NotebookRecord] = {}
    stopping = threading.Event()
    cell_of: dict[Job, int] = {}  # where each running notebook is

    def status() -> str:
        return "; ".join(_status(job, cell, staging) for job, cell in cell_of.copy().items())

    def run_chain(chain: list[Job]) -> None:
        for job in chain:
            if stopping.is_set():
                return
            unstarted.discard(job.name)
            # The other lane falls idle during the last notebook, which so takes every core.
            variables = {
                workers.JOBS_VARIABLE: str(n_jobs // n_lanes if unstarted else n_jobs),
                workers.SCHEDULER_VARIABLE: scheduler or "",
                STATUS_FILE_VARIABLE: str(staging / f"{job.name}.status"),
            }
            finished[job.name] = _run(job, staging / job.name, variables, cell_of)

    # In threads, papermill also leaves Ctrl-C to us. Its own handler waits for the running cell.
    with ThreadPoolExecutor(n_lanes) as lanes, waiting(status):
        running = {lanes.submit(run_chain, chain) for chain in chains.values()}
        try:
            while running:
                done, running = wait(running, _POLL_S, FIRST_EXCEPTION)
                for lane in done:
                    lane.result()
        finally:
            stopping.set()
            while running:
                kill_kernels(staging)
                _, running = wait(running, _POLL_S)
    return finished


def _status(job: Job, cell: int, staging: Path) -> str:
    """Such as ``02: cell 12 of 40, whole frames, 3 of 16 done``."""
    file = staging / f"{job.name}.status"
    doing = file.read_text("utf-8", "ignore").rpartition(" (")[0] if file.exists() else ""
    n_cells = len(job.notebook.cells) + bool(job.injected)
    return f"{job.name[:2]}: cell {cell + 1} of {n_cells}, {doing}".removesuffix(", ")


def _say(line: str) -> None:
    """Print a line at once. In a terminal, it covers the status."""
    print(line.ljust(sys.stdout.isatty() * shutil.get_terminal_size().columns - 1), flush=True)


def _run(
    job: Job, folder: Path, variables: dict[str, str], cell_of: dict[Job, int]
) -> NotebookRecord:
    _say(f"{job.name}: running")
    start_s, cell_of[job] = time.perf_counter(), 0
    execute(job, folder, variables, lambda cell_index, **_: cell_of.update({job: cell_index}))
    del cell_of[job]
    duration_s = round(time.perf_counter() - start_s, 1)
    _say(f"{job.name}: done in {duration_s:.0f} s")
    # The cells that one figure needs may draw others on the way.
    files = [path for path in folder.glob("*/*") if job.figure in (None, path.stem)]
    if not files:
        raise NotebookError(f"{job.name} does not draw {job.figure} with these parameters")
    return NotebookRecord(
        parameters=job.parameters,
        departures=job.departures,
        source=job.source,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        duration_s=duration_s,
        files=sorted(path.relative_to(folder).as_posix() for path in files),
    )
