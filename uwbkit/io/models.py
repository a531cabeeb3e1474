"""Saving fitted models with skops, which restores data and runs no code from the file."""

from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import skops.io

import uwbkit
from uwbkit.output import replacing

FORMAT = "uwbkit model"
FORMAT_VERSION = 1  # raise it, and convert in `load_model`, when a model's saved state changes
MAX_UNPACKED_BYTES = 2**30  # hundreds of times any model here

# On top of what skops trusts: plain values, NumPy arrays and most scikit-learn estimators.
TRUSTED_TYPES = (
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "uwbkit.error_law.ErrorLaw",
    "uwbkit.identification.baselines.LSSVM",
    "uwbkit.identification.baselines.SVDD",
    "uwbkit.identification.mibc.MIBC",
    "uwbkit.identification.moments.Moments",
    "uwbkit.identification.probability.CheckedBoosting",
    "uwbkit.identification.probability.CheckedLogistic",
    "uwbkit.identification.probability.NlosProbability",
    "uwbkit.mitigation.paper.RepeatableSVR",
    "uwbkit.mitigation.regressor.RangeErrorRegressor",
    "uwbkit.positioning.svr.SVRPositioner",
)


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a model, or a list or dictionary of models, to `path`.

    A model that `load_model` would refuse is refused now. An existing file is replaced only if
    it is a saved model, and only once the new one is whole.
    """
    if isinstance(model, str | PathLike):
        raise ValueError("the model comes first and the path second: save_model(model, path)")
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the folder {target.parent} does not exist: create it first")
    if target.exists() and target.stat().st_size and not _is_skops_file(target):
        raise FileExistsError(f"{target} exists and is not a saved model: choose another name")
    contents = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "uwbkit_version": uwbkit.__version__,
        "model": model,
    }
    with replacing(target) as scratch:
        try:
            skops.io.dump(contents, scratch, compression=ZIP_DEFLATED)
        except (TypeError, skops.io.exceptions.UnsupportedTypeException) as error:
            raise ValueError(f"this model cannot be saved: {error}") from error
        _check_archive(scratch, "the model")


def load_model(path: str | PathLike[str]) -> Any:
    """What `save_model` wrote. A file with any type outside the trusted ones is refused."""
    source = Path(path).expanduser()
    if not _is_skops_file(source):
        raise ValueError(f"{source} is cut short or was not written by save_model")
    try:
        _check_archive(source, str(source))
        contents = skops.io.load(source, trusted=list(TRUSTED_TYPES))
    except _RefusedError:
        raise
    except Exception as error:  # damage surfaces as whatever zlib, json or NumPy happens to raise
        raise ValueError(f"{source} is damaged, or needs a newer skops: {error}") from error
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise ValueError(f"{source} is a skops file that was not written by save_model")
    if contents["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"{source} has model format {contents['format_version']} and this release reads "
            f"format {FORMAT_VERSION}: install uwbkit {contents['uwbkit_version']} or later"
        )
    return contents["model"]


class _RefusedError(ValueError):
    """A sound archive that is too large, or holds a type that is not trusted."""


def _is_skops_file(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return "schema.json" in archive.namelist()
    except BadZipFile:
        return False


def _check_archive(path: Path, subject: str) -> None:
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _RefusedError(f"{subject} is over the limit of {MAX_UNPACKED_BYTES:,} bytes")
    if unknown := sorted(set(skops.io.get_untrusted_types(file=path)) - set(TRUSTED_TYPES)):
        raise _RefusedError(
            f"{subject} holds types that this release does not trust ({', '.join(unknown)}): "
            "use uwbkit's models, or skops itself for others"
        )
