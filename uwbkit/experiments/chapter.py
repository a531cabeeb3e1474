"""What a notebook uses to show its figures, tables and claims, and to hand them to the runner."""

import dataclasses
import io
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import ipywidgets
import matplotlib as mpl
import numpy as np
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure
from PIL import Image

from uwbkit.experiments import claims as ledger
from uwbkit.experiments.claims import departures
from uwbkit.experiments.controls import Panel
from uwbkit.experiments.runner import OUTPUT_VARIABLE
from uwbkit.io.output import write_table
from uwbkit.montecarlo import cached
from uwbkit.plots.style import plain_log_labels, styled

_DOTS_PER_INCH = 110

Settings = TypeVar("Settings")


class Chapter(Generic[Settings]):
    """One run of one notebook.

    Files are written only under ``uwbkit reproduce``. A notebook that you rerun by hand shows
    its results and leaves ``results/`` alone, so that folder always matches its ``run.json``.
    """

    def __init__(self, settings_type: type[Settings], namespace: Mapping[str, Any]) -> None:
        names = [field.name for field in dataclasses.fields(settings_type)]  # type: ignore[arg-type]
        self.settings = settings_type(**{name: namespace[name] for name in names})
        self._topic = settings_type.__module__.rpartition(".")[2]  # its folder's name
        self._folder = Path(path) if (path := os.environ.get(OUTPUT_VARIABLE)) else None
        if changed := departures(self.settings):
            self.say(
                f"**This run changes {', '.join(f'`{name}`' for name in changed)}.** Its figures "
                "and numbers follow, but the prose was written for the default values."
            )

    def figure(self, name: str, figure: Figure, table: pd.DataFrame, about: str = "") -> None:
        """Show a figure, and save it with the table behind it. `about` is its alt text."""
        self._publish(name, _pictures(figure, with_pdf=bool(self._folder)), table, about)

    def draw(
        self, name: str, plot: Callable[..., Figure], *data: Any, table: pd.DataFrame | None = None
    ) -> None:
        """The same for ``plot(*data)``, through the cache. The table is by default the first."""
        pictures = _drawn(plot, data, bool(self._folder))
        self._publish(name, pictures, data[0] if table is None else table, _about(plot))

    def table(self, table: pd.DataFrame, digits: int | Mapping[str, int] = 2) -> None:
        """Show every row of a small table, rounded to `digits` decimals."""
        shown = table.copy()
        for name in table.select_dtypes(np.floating).columns:
            places = digits if isinstance(digits, int) else digits.get(name, 2)
            shown[name] = [_number(value, places) for value in table[name]]
        with pd.option_context("display.max_colwidth", None):
            html = shown.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore")
            # Jupyter looks for mathematics in HTML output; a span keeps a dollar sign as text.
            html = html.replace("$", "<span>$</span>")
            display({"text/html": html, "text/plain": shown.to_string(index=False)}, raw=True)

    def say(self, markdown: str) -> None:
        """Show prose that holds computed numbers."""
        display(Markdown(markdown))

    def claims(self, evidence: ledger.Evidence, repaired: ledger.Evidence | None = None) -> None:
        """Judge this notebook's claims, show them and pass them on to the ledger."""
        listed, repaired = ledger.load_claims(f"??_{self._topic}"), repaired or {}
        if not listed:
            raise ValueError(f"data/claims has no list of claims for {self._topic}")
        changed = departures(self.settings)
        rows = ledger.judge(listed, evidence, repaired, as_published=not changed)
        if self._folder:
            write_table(rows, self._path("tables", f"claims_{listed[0].notebook}.csv"))
        if changed:
            names = ", ".join(f"`{name}`" for name in changed)
            self.say(f"**No verdicts:** this run departs from the paper's settings in {names}.")
        self.say(ledger.markdown(listed, evidence, repaired, as_published=not changed))

    def preview(self, panel: Panel) -> None:
        """Show a panel's figure as a plain image, which a saved notebook can keep."""
        pictures = _drawn(partial(panel.draw, **panel.defaults), (), with_pdf=False)
        _show(pictures["shown"], "the panel at its starting values", _about(panel.draw))

    @staticmethod
    def sliders(panel: Panel) -> None:
        """Show a panel's live controls. They need no other cell to have run."""
        if os.environ.get(OUTPUT_VARIABLE):
            return  # nobody is there to move them

        def redraw(**values: Any) -> None:
            _show(_pictures(styled(panel.draw)(**values), with_pdf=False)["shown"], "the panel")

        widgets = {name: control.widget() for name, control in panel.controls.items()}
        display(ipywidgets.interactive(redraw, **widgets))

    def _publish(
        self, name: str, pictures: dict[str, bytes], table: pd.DataFrame, about: str
    ) -> None:
        _show(pictures["shown"], name, about)
        if self._folder:
            for kind in ("png", "pdf"):
                self._path("figures", f"{name}.{kind}").write_bytes(pictures[kind])
            write_table(table, self._path("tables", f"{name}.csv"))

    def _path(self, kind: str, name: str) -> Path:
        assert self._folder
        (self._folder / kind).mkdir(exist_ok=True)
        return self._folder / kind / name


def _drawn(plot: Callable[..., Figure], data: tuple[Any, ...], with_pdf: bool) -> dict[str, bytes]:
    """Drawing is most of a rerun's work, so pictures are cached like trials."""
    settings = {name: value for name, value in dict.items(mpl.rcParams) if name != "backend"}
    return cached(_draw, plot, data, with_pdf, repr((mpl.__version__, settings)))


def _draw(
    plot: Callable[..., Figure], data: tuple[Any, ...], with_pdf: bool, _matplotlib: str
) -> dict[str, bytes]:
    return _pictures(styled(plot)(*data), with_pdf)


def _pictures(figure: Figure, with_pdf: bool) -> dict[str, bytes]:
    plain_log_labels(figure)
    files = {kind: io.BytesIO() for kind in ("shown", "png", "pdf")}
    figure.savefig(files["png"], format="png", dpi=_DOTS_PER_INCH)
    # A palette image is a third of the size, which keeps notebooks light enough for GitHub.
    palette = Image.open(files["png"]).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    palette.save(files["shown"], format="png")
    if with_pdf:
        figure.set_layout_engine("none")  # already laid out
        figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
    return {kind: file.getvalue() for kind, file in files.items()}


def _about(plot: Callable[..., Figure]) -> str:
    return (plot.__doc__ or "").partition("\n")[0]


def _show(png: bytes, name: str, about: str = "") -> None:
    metadata = {"image/png": {"alt": about or name.replace("_", " ")}}
    display({"image/png": png, "text/plain": f"<Figure: {name}>"}, metadata=metadata, raw=True)


def _number(value: float, digits: int) -> str:
    return "" if pd.isna(value) else f"{value:z.{digits}f}"
