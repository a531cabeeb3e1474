"""Running one notebook in its own kernel."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from uwbkit.experiments.runner import OUTPUT_VARIABLE
from uwbkit.experiments.runner.plan import Job

_KERNEL_ARGUMENTS = [
    "--IPKernelApp.log_level=CRITICAL",
    f"--IPKernelApp.code_to_run=import {__package__} as _runner; _runner.collect_less()",
]


class NotebookError(RuntimeError):
    """A notebook stopped before its end."""


def execute(
    job: Job, folder: Path, variables: Mapping[str, str], on_cell_start: Callable[..., None]
) -> None:
    """Run `job`, leaving its figures, tables and executed copy under the new `folder`.

    `on_cell_start` is called with the keywords ``cell`` and ``cell_index``.
    """
    (folder / "notebooks").mkdir(parents=True)
    environment = {**os.environ, **variables, OUTPUT_VARIABLE: str(folder)}

    class Manager(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # With no folders to search, "python3" is this interpreter, not one the user registered.
            self.kernel_spec_manager.kernel_dirs = []
            await super().start_kernel(**options, env=environment)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures come back as exceptions
    try:
        with closing(ensure_event_loop()):  # papermill would leave this thread's loop open
            executed = papermill.execute_notebook(
                job.notebook,
                None,
                job.injected,
                kernel_name="python3",
                progress_bar=False,
                on_cell_start=on_cell_start,
                kernel_manager_class=Manager,
                config=Config(KernelManager={"transport_encryption": "auto"}),
                extra_arguments=_KERNEL_ARGUMENTS.copy(),
            )
    except papermill.PapermillExecutionError as error:
        first_line = error.source.strip().partition("\n")[0]
        raise NotebookError(
            f"{job.name} failed in cell In [{error.exec_count}] ({first_line}): "
            f"{error.ename}: {error.evalue}"
        ) from None
    except DeadKernelError:
        raise NotebookError(f"{job.name}: the kernel died, perhaps for lack of memory") from None
    nbformat.write(_without_run_details(executed), folder / "notebooks" / f"{job.name}.ipynb")


def kill_kernels(under: Path) -> None:
    """Kill the kernels that write under this folder, and the workers that they started."""
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if Path(child.environ().get(OUTPUT_VARIABLE, "")).is_relative_to(under):
                child.suspend()  # so that it starts no worker while we list them
                for process in [*child.children(recursive=True), child]:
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
