"""A whole run: plan, execute, publish."""

from collections.abc import Sequence
from pathlib import Path

from uwbkit.experiments.runner.lanes import run_jobs
from uwbkit.experiments.runner.plan import Job, Request, notebook_names, plan, plan_one
from uwbkit.experiments.runner.publish import check_folder, publish
from uwbkit.experiments.runner.record import NotebookRecord
from uwbkit.experiments.runner.staging import staging_folder
from uwbkit.montecarlo import workers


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


def reproduce(
    jobs: Sequence[Job],
    request: Request,
    out: Path,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Run the jobs. `out` changes only if all of them succeed."""
    check_folder(out, [job.name for job in jobs])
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
        finished = run_jobs(jobs, staging, n_jobs, scheduler)
        notes = publish(out, staging, finished, is_current)
    for note in notes:
        print(note)
    n_figures = sum(file.endswith(".png") for record in finished.values() for file in record.files)
    print(f"{n_figures} figures, their tables and claims.csv are in {out}")
