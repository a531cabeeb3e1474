"""Moving a finished run into the results folder.

Afterwards the folder holds only what this request gives or would give. Whatever else an earlier
run left is moved to ``previous/``, and files that no run wrote are never lost.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from filelock import FileLock

from uwbkit.experiments import claims
from uwbkit.io.output import replacing, write_table
from uwbkit.resources import NOTEBOOKS
from uwbkit.runner.record import NotebookRecord, read_record, write_record


def earlier_records(out: Path) -> dict[str, NotebookRecord]:
    """What `out` holds. Raises ValueError if results must not be written there."""
    if (out / "notebooks").resolve() == NOTEBOOKS:
        raise ValueError(
            f"results in {out} would replace the source notebooks: choose another --out"
        )
    return read_record(out / "run.json") if (out / "run.json").exists() else {}


def publish(
    out: Path,
    staging: Path,
    finished: dict[str, NotebookRecord],
    is_current: Callable[[str, NotebookRecord], bool],
) -> list[str]:
    """Publish the notebooks `finished` under `staging`. Returns those set aside as out of date."""
    with FileLock(out / ".lock"):
        earlier = earlier_records(out)
        kept = {
            name: record
            for name, record in earlier.items()
            if name not in finished
            and all((out / file).exists() for file in record.files)
            and is_current(name, record)
        }
        for name, record in earlier.items():
            if name not in kept:
                _set_aside(out, name, record)
        for name, record in finished.items():
            for file in record.files:
                if (out / file).exists():
                    _move(out / file, out / "previous" / "unrecorded" / file)
                _move(staging / name / file, out / file)
        current = {**kept, **finished}
        if not earlier and (out / "claims.csv").exists():
            _move(out / "claims.csv", out / "previous" / "unrecorded" / "claims.csv")
        write_table(_ledger(out, current), out / "claims.csv")
        with replacing(out / "run.json") as scratch:
            write_record(current, scratch)
    return sorted(set(earlier) - set(current))


def _set_aside(out: Path, name: str, record: NotebookRecord) -> None:
    # One folder for each combination of source and parameters, so only a rerun replaces one.
    identity = json.dumps([record.source, record.parameters], sort_keys=True)
    folder = out / "previous" / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    write_record({name: record}, folder / "run.json")
    for file in record.files:
        if (out / file).exists():
            _move(out / file, folder / file)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _ledger(out: Path, records: dict[str, NotebookRecord]) -> pd.DataFrame:
    """Every listed claim: judged if its notebook ran, and ``not run`` otherwise."""
    listed = claims.load_claims()
    parts = []
    for name in sorted({claim.notebook for claim in listed}):
        file = f"tables/claims_{name}.csv"
        if name in records and file in records[name].files:
            parts.append(pd.read_csv(out / file, dtype={"published": str}))
        else:
            parts.append(claims.judge([c for c in listed if c.notebook == name], {}, {}))
    return pd.concat(parts, ignore_index=True)
