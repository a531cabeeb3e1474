"""Notebook 09: a method of your own, beside the built-in ones."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator
from pydantic.dataclasses import dataclass

from uwbkit.experiments.user_input import InputFile
from uwbkit.tasks.parameters import CHECKED, Seed, TrialCount


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    n_trials: TrialCount = 10
    table_file: InputFile | None = None
    export_folder: Annotated[Path, AfterValidator(Path.expanduser)] | None = None


QUICK = {"n_trials": 2}
