"""``run.json``: what was run, in enough detail to repeat it. Also parameter files."""

import json
import platform
import re
from pathlib import Path
from typing import Any

import pydantic
import yaml

import uwbkit
from uwbkit.montecarlo.fingerprint import library_versions

FORMAT = 1
_RESULT_FILE = re.compile(r"(notebooks|figures|tables)/\w[\w.-]*")


class NotebookRecord(pydantic.BaseModel):
    """One notebook's run."""

    parameters: dict[str, Any]
    departures: list[str]
    source: str
    finished: str
    duration_s: float
    files: list[str]

    @pydantic.field_validator("files")
    @classmethod
    def _stay_inside_the_folder(cls, files: list[str]) -> list[str]:
        if not all(_RESULT_FILE.fullmatch(name) for name in files):
            raise ValueError("a listed file is not a notebook, figure or table")
        return files


def write_record(notebooks: dict[str, NotebookRecord], path: Path) -> None:
    """Write ``run.json``. Its seed is null if the notebooks used different ones."""
    seeds = {record.parameters.get("seed") for record in notebooks.values()} - {None}
    content = {
        "format": FORMAT,
        "versions": {
            "uwbkit": uwbkit.__version__,
            "python": platform.python_version(),
            **library_versions(),
        },
        "seed": seeds.pop() if len(seeds) == 1 else None,
        "notebooks": {name: notebooks[name].model_dump() for name in sorted(notebooks)},
    }
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_record(path: Path) -> dict[str, NotebookRecord]:
    """The notebooks that a ``run.json`` lists."""
    try:
        content = json.loads(path.read_bytes())
        version, listed = content["format"], content["notebooks"]
        if version == FORMAT and all(re.fullmatch(r"\d\d_\w+", name) for name in listed):
            return pydantic.TypeAdapter(dict[str, NotebookRecord]).validate_python(listed)
    except (ValueError, KeyError, TypeError):
        pass
    raise ValueError(f"{path} is not a run.json of format {FORMAT}, which this version reads")


def read_parameter_file(path: Path) -> dict[str, Any]:
    """Names and values from a YAML or JSON file."""
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not YAML or JSON: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold lines such as 'n_trials: 500'")
    return {str(name): value for name, value in content.items()}
