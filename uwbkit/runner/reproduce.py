"""A whole run: plan, execute, publish."""

import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from uwbkit.runner.execute import execute
from uwbkit.runner.plan import Job, Request, notebook_names, plan, plan_one
from uwbkit.runner.publish import earlier_records, publish
from uwbkit.runner.record import NotebookRecord


def runnable_jobs(words: Sequence[str], request: Request) -> list[Job]:
    """The jobs for the notebooks that `words` name, or for all that have their data."""
    jobs = []
    for job in plan(notebook_names(words), request):
        # Without measured data a notebook is optional, unless the user's words led to it.
        asked_for = words or plan_one(job.name, Request()).absent_data != job.absent_data
        lack = (
            f"measured data ({', '.join(job.absent_data)}); `make data` or `uwbkit data` brings it"
        )
        if not job.absent_data:
            jobs.append(job)
        elif asked_for:
            raise ValueError(f"{job.name} needs {lack}")
        else:
            print(f"{job.name}: left out, since it needs {lack}")
    return jobs


def reproduce(jobs: Sequence[Job], request: Request, out: Path) -> None:
    """Run the jobs. `out` changes only if all of them succeed."""
    earlier_records(out)  # refuse an unusable folder now, not after the work
    out.mkdir(parents=True, exist_ok=True)

    def is_current(name: str, record: NotebookRecord) -> bool:
        try:
            job = plan_one(notebook_names([name])[0], request)
        except ValueError:
            return False
        return (job.source, job.parameters) == (record.source, record.parameters)

    with tempfile.TemporaryDirectory(prefix=".running-", dir=out.resolve()) as staging:
        finished = {job.name: _run(job, Path(staging, job.name)) for job in jobs}
        outdated = publish(out, Path(staging), finished, is_current)
    for name in outdated:
        print(f"{name}: made from other parameters or source, so moved to {out / 'previous'}")
    n_figures = sum(file.endswith(".png") for record in finished.values() for file in record.files)
    print(f"{n_figures} figures, their tables and claims.csv are in {out}")


def _run(job: Job, folder: Path) -> NotebookRecord:
    print(f"{job.name}: running", flush=True)
    start_s = time.perf_counter()
    execute(job, folder)
    duration_s = round(time.perf_counter() - start_s, 1)
    print(f"{job.name}: done in {duration_s:.0f} s", flush=True)
    return NotebookRecord(
        parameters=job.parameters,
        departures=job.departures,
        source=job.source,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        duration_s=duration_s,
        files=sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*")),
    )
