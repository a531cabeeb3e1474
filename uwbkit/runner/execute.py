"""Running one notebook in its own kernel."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import papermill
import psutil
from nbclient.exceptions import DeadKernelError
from tqdm import tqdm

from uwbkit.chapter import OUTPUT_VARIABLE
from uwbkit.montecarlo.progress import PROGRESS_FILE_VARIABLE
from uwbkit.runner.plan import Job

_POLL_S = 0.1
_KERNEL_NOTICE_S = 3  # papermill notices a dead kernel within a second


class NotebookError(RuntimeError):
    """A notebook stopped before its end."""


def execute(job: Job, folder: Path) -> None:
    """Run `job`, leaving its figures, tables and executed copy under the new `folder`."""
    (folder / "notebooks").mkdir(parents=True)
    progress_path = folder.with_suffix(".progress")
    progress_path.touch()
    variables = {
        OUTPUT_VARIABLE: str(folder),
        PROGRESS_FILE_VARIABLE: str(progress_path),
        "JUPYTER_PREFER_ENV_PATH": "1",  # this Python's kernel, not one the user registered
    }
    # In a thread, papermill leaves Ctrl-C to us. Its own handler waits for the running cell.
    outcome: Future[nbformat.NotebookNode] = Future()
    thread = threading.Thread(target=_run_papermill, args=(job, outcome), daemon=True)
    with environment(variables):
        try:
            thread.start()
            _draw_progress(progress_path, thread)
        except BaseException:
            _kill_descendants()
            thread.join(_KERNEL_NOTICE_S)
            raise
    try:
        executed = outcome.result()
    except papermill.PapermillExecutionError as error:
        first_line = error.source.strip().partition("\n")[0]
        raise NotebookError(
            f"{job.name} failed in cell In [{error.exec_count}] ({first_line}): "
            f"{error.ename}: {error.evalue}"
        ) from None
    except DeadKernelError:
        raise NotebookError(f"{job.name}: the kernel died, perhaps for lack of memory") from None
    nbformat.write(_without_run_details(executed), folder / "notebooks" / f"{job.name}.ipynb")


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the kernels that start inside the block."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _run_papermill(job: Job, outcome: Future[nbformat.NotebookNode]) -> None:
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        executed = papermill.execute_notebook(
            job.notebook, None, job.injected, kernel_name="python3", progress_bar=False
        )
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(executed)


def _draw_progress(path: Path, thread: threading.Thread) -> None:
    bar = tqdm(disable=True)
    try:
        with path.open(encoding="utf-8") as report:
            while thread.is_alive():
                thread.join(_POLL_S)
                for line in report.readlines():
                    label, done, total = json.loads(line)
                    if done == 0:
                        bar = tqdm(total=total, desc=label, unit="chunk", leave=False, disable=None)
                    bar.update(done - bar.n)
                    if done == total:
                        bar.close()
    finally:
        bar.close()


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _without_run_details(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Drop times and random ids, so that equal runs give equal files."""
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        if tags == ["injected-parameters"]:
            cell.id = "injected-parameters"
    return notebook
