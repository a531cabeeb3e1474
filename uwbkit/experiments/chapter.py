"""What a notebook uses to show its figures, tables and claims, and to hand them to the runner."""

import dataclasses
import gc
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
from uwbkit.experiments.charts import Chart, axis_label
from uwbkit.experiments.claims import departures
from uwbkit.experiments.controls import Panel
from uwbkit.experiments.runner import OUTPUT_VARIABLE
from uwbkit.montecarlo import cached
from uwbkit.output import write_table
from uwbkit.plots.style import lay_out, plain_log_labels, styled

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
        self._topic = settings_type.__module__.rpartition(".")[2]  # its helper module's name
        self._folder = Path(path) if (path := os.environ.get(OUTPUT_VARIABLE)) else None
        if changed := departures(self.settings):
            self.say(
                f"**This run changes {', '.join(f'`{name}`' for name in changed)}.** Its figures "
                "and numbers follow, but the prose was written for the default values."
            )

    def figure(
        self, name: str, chart: Chart | Figure, about: str = "", table: pd.DataFrame | None = None
    ) -> None:
        """Show a figure, and save it with the table behind it.

        `about` says in a sentence what it shows. The table is by default a chart's first argument.
        Give `name` as a literal text, by which ``uwbkit reproduce --figure`` finds the cell.
        """
        with_pdf = bool(self._folder)
        if isinstance(chart, Chart):
            files = cached(pictures, chart, with_pdf, _matplotlib_state())
            table = chart.arguments[0] if table is None else table
        else:
            files = pictures(chart, with_pdf)
        _show(files["shown"], name, about)
        if self._folder:
            for kind in ("png", "pdf"):
                self._path("figures", f"{name}.{kind}").write_bytes(files[kind])
            if isinstance(table, pd.DataFrame):
                write_table(table, self._path("tables", f"{name}.csv"))

    def table(
        self, table: pd.DataFrame, digits: int | Mapping[str, int] = 2, *, in_words: bool = True
    ) -> None:
        """Show every row of a small table, rounded to `digits` decimals.

        Headers are put into words: ``p90_cm`` becomes "90th percentile (cm)", and the columns
        ``low`` and ``high`` become one, the "95% interval" of the column before them.
        Set `in_words` to False where the columns' own names matter, as in a sample of a file.
        """
        shown = table.copy()
        for name in table.select_dtypes(np.floating).columns:
            places = digits if isinstance(digits, int) else digits.get(name, 2)
            shown[name] = [_number(value, places) for value in table[name]]
        if in_words and {"low", "high"} <= set(shown):
            interval = shown["low"].astype(str) + " to " + shown.pop("high").astype(str)
            shown["low"] = interval.mask(table["low"].isna().to_numpy(), "")
            shown = shown.rename(columns={"low": "95% interval"})
        if in_words:
            shown = shown.rename(columns=lambda name: axis_label(str(name)))
        with pd.option_context("display.max_colwidth", None):
            html = shown.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore")
            # Jupyter looks for mathematics in HTML output; a span keeps a dollar sign as text.
            html = html.replace("$", "<span>$</span>")
            display({"text/html": html, "text/plain": shown.to_string(index=False)}, raw=True)

    def say(self, markdown: str) -> None:
        """Show prose that holds computed numbers."""
        display(Markdown(markdown))

    def agreement(self, subject: str, agrees: bool | np.bool_) -> None:
        """Say whether a method as written on the page gives what the library's version gives."""
        verdict = "agrees with" if agrees else "**differs from**"
        self.say(f"{subject} on this page {verdict} the library's version.")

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
            self.say(f"**No verdicts:** this run departs from the default settings in {names}.")
        self.say(ledger.markdown(listed, evidence, repaired, as_published=not changed))

    def preview(self, panel: Panel) -> None:
        """Show a panel's figure as a plain image, which a saved notebook can keep."""
        draw = partial(panel.draw, **panel.defaults)
        about = (panel.draw.__doc__ or "").partition("\n")[0]
        picture = cached(pictures, draw, False, _matplotlib_state())["shown"]
        _show(picture, "the panel at its starting values", about)

    @staticmethod
    def sliders(panel: Panel) -> None:
        """Show a panel's live controls."""
        if os.environ.get(OUTPUT_VARIABLE):
            return  # nobody is there to move them
        # A search of the libraries' objects for garbage would double the time of some redraws.
        gc.collect()
        gc.freeze()

        def redraw(**values: Any) -> None:
            _show(pictures(partial(panel.draw, **values), with_pdf=False)["shown"], "the panel")

        display(ipywidgets.interactive(redraw, **panel.widgets()))

    def _path(self, kind: str, name: str) -> Path:
        assert self._folder
        (self._folder / kind).mkdir(exist_ok=True)
        return self._folder / kind / name


def _matplotlib_state() -> str:
    """All that decides a picture besides its chart. Drawing is most of a cached rerun's work."""
    settings = {name: value for name, value in dict.items(mpl.rcParams) if name != "backend"}
    return repr((mpl.__version__, settings))


def pictures(
    source: Chart | Figure | Callable[[], Any], with_pdf: bool, _cache_key: str = ""
) -> dict[str, bytes]:
    """A figure as the image that is "shown", as a "png" in full colour and perhaps as a "pdf"."""
    drawn = styled(source)() if callable(source) else source
    figure = drawn.draw() if isinstance(drawn, Chart) else drawn
    plain_log_labels(figure)
    lay_out(figure, _DOTS_PER_INCH)
    files = {kind: io.BytesIO() for kind in ("shown", "png", "pdf")}
    figure.savefig(files["png"], format="png", dpi=_DOTS_PER_INCH)
    # A palette image is a third of the size, which keeps notebooks light enough for GitHub.
    palette = Image.open(files["png"]).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    palette.save(files["shown"], format="png")
    if with_pdf:
        figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
    return {kind: file.getvalue() for kind, file in files.items()}


def _show(png: bytes, name: str, about: str = "") -> None:
    metadata = {"image/png": {"alt": about or name.replace("_", " ")}}
    display({"image/png": png, "text/plain": f"<Figure: {name}>"}, metadata=metadata, raw=True)


def _number(value: float, digits: int) -> str:
    return "" if pd.isna(value) else f"{value:z.{digits}f}"
