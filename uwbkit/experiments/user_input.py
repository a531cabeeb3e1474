"""For notebooks that take a user's files: finding them, and refusing them in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

from pydantic import AfterValidator, ValidationError

from uwbkit.resources import NOTEBOOKS

_RUN_AGAIN = "Check the parameters cell, and run again from there"
_NO_RESULT = f"The input was refused, or a cell above has not run on it. {_RUN_AGAIN}."


def _found(path: Path) -> Path:
    """JupyterLab runs in the notebooks' folder, but the docs give paths from the one above."""
    folders = [Path(), NOTEBOOKS.parent] if Path.cwd() == NOTEBOOKS else [Path()]
    for folder in folders:
        if (found := folder / path.expanduser()).is_file():
            return found
    raise ValueError(f"there is no file {path.expanduser().absolute()}")


InputFile = Annotated[Path, AfterValidator(_found)]


class Refusal(ValueError):
    """What is wrong with the user's input. Jupyter shows it as one line."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


@contextmanager
def short_messages(advice: str = _RUN_AGAIN) -> Iterator[None]:
    """Turn bad input into a `Refusal` that ends with `advice`."""
    try:
        yield
    except (ValueError, OSError) as error:
        problem = str(error).replace("`anchors`", "`anchors_file`")
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            where = f"`{first['loc'][0]}`: " if first["loc"] else ""
            problem = where + first["msg"].removeprefix("Value error, ")
        raise Refusal(f"{problem}. {advice}.") from None


class Missing:
    """Takes the place of an earlier input's results, so that no cell can show them as new.

    A notebook's variables outlive a cell that fails. Any use of this object is a `Refusal`.
    """

    def __getitem__(self, _key: object) -> NoReturn:
        raise Refusal(_NO_RESULT)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Python and Jupyter probe objects for such names
            raise AttributeError(name)
        raise Refusal(_NO_RESULT)
