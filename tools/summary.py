"""The pages of findings, claims and departures, and two pictures, taken from the notebooks.

nbval checks the notebooks' outputs against a fresh run, and a test checks these files against the
outputs, so no figure here can go stale.
"""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from xml.etree import ElementTree

import nbformat

from uwbkit.experiments import claims
from uwbkit.experiments.charts import axis_label
from uwbkit.experiments.tables import OUTCOMES, outcome
from uwbkit.plots.looks import LOOKS
from uwbkit.tasks.toa import THRESHOLDS

ROOT = Path(__file__).parents[1]
_GENERATED = "<!-- Written by `make refresh` from the notebooks. Edit those, not this. -->"
_HEADLINES = re.compile(r"(?<=<!-- headlines -->\n).*(?=<!-- end -->)", re.DOTALL)
_VERDICTS = (claims.REPRODUCED, claims.INCONCLUSIVE, claims.NOT_REPRODUCED)
_PAPERS = {
    "Yin 2015": ("Yin, Cui, Wu and Yin (2015)", "10.3390/s150511701"),
    "MIBC 2018": ("the MIBC paper (2018)", "10.1155/2018/1580147"),
    "Zeng 2014": ("Zeng, Liu, Li and Zeng (2014)", "10.1155/2014/403927"),
}
_OUTDOOR_RUNS = ("LOS A1", "LOS B3", "NLOS A1", "NLOS B3")


class Row(dict[str, str]):
    """A row of a shown table, whose cells are also found by their columns' names in the code."""

    def __missing__(self, column: str) -> str:
        return dict(self)[axis_label(column)]


class Notebook:
    """A committed notebook's prose and outputs."""

    def __init__(self, number: str) -> None:
        (self.path,) = ROOT.glob(f"notebooks/{number}_*.ipynb")
        cells = nbformat.read(self.path, 4).cells
        self.prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        self.outputs = [out.get("data", {}) for cell in cells for out in cell.get("outputs", [])]
        self.title = self.prose.partition("\n")[0].removeprefix("# ")

    def rows(self, column: str, *labels: str) -> list[Row]:
        """The rows of all tables with this column that, with their header, hold the `labels`."""
        found = []
        for output in self.outputs:
            table = ElementTree.fromstring(output.get("text/html", "<table/>"))
            cells = [[cell.text or "" for cell in row] for row in table.iter("tr")]
            found += [
                Row(zip(cells[0], row, strict=True))
                for row in cells[1:]
                if axis_label(column) in cells[0] and set(labels) <= {*row, *cells[0]}
            ]
        if not found:
            raise LookupError(f"{self.path.name} has no table with {column!r} for {labels}")
        return found

    def by_method(self, column: str, *labels: str) -> dict[str, Row]:
        """The first of those `rows` for each method, by its label and by its name in the code."""
        rows = reversed(self.rows(column, *labels))
        found = {row.get("method") or row.get("stage", ""): row for row in rows}
        labels_of = {name: look.get("label") for name, look in LOOKS.items()}
        return {name: found[label] for name, label in labels_of.items() if label in found} | found

    def picture(self, name: str) -> bytes:
        """The PNG of one figure."""
        (output,) = (out for out in self.outputs if out.get("text/plain") == f"<Figure: {name}>")
        return base64.b64decode(output["image/png"])

    @property
    def ledger(self) -> str:
        """The table of claims."""
        texts = (output.get("text/markdown", "") for output in self.outputs)
        return next(text for text in texts if text.startswith("| Claim |"))

    @property
    def departures(self) -> str:
        """The section on where we depart from the paper."""
        return re.findall(r"^#+ Where we depart.*?\n(.*?)^#", self.prose, re.S | re.M)[0].strip()


def verdict_counts() -> list[str]:
    """The table of verdicts, which leaves out the checks."""
    counts: dict[tuple[str, str], Counter[str]] = {}
    for paper, name in dict.fromkeys((c.paper, c.notebook) for c in claims.load_claims()):
        _, _, *lines = (line.split("|")[1:-1] for line in Notebook(name[:2]).ledger.split("\n"))
        has_repair = any(claim.repair for claim in claims.load_claims() if claim.paper == paper)
        for listed, cells in zip(claims.load_claims(name), lines, strict=True):
            found = {"as printed": cells[1]} | ({"corrected": cells[-1]} if has_repair else {})
            for pipeline, cell in found.items() if listed.kind == "claim" else ():
                counts.setdefault((paper, pipeline), Counter())[cell.split("**")[1]] += 1
    return _table(
        ["Paper", *(name.capitalize() for name in _VERDICTS)],
        ([", ".join(key), *(str(count[v]) for v in _VERDICTS)] for key, count in counts.items()),
    )


def comparisons() -> list[str]:
    """The table of methods. Each rival is the best that its notebook shows."""
    links = Notebook("06")
    rows = (
        _first_path(),
        _measured_first_path(links),
        _nlos(),
        _scatter(),
        _factory(links),
        _outdoors(),
    )
    return _table(
        ["Task", "The paper's method, or the usual one", "Best simple rival", "Ours"], rows
    )


def _first_path() -> list[str]:
    toa = Notebook("02")
    found = toa.by_method("constant_cm")
    rival = _least(found, THRESHOLDS, "rmse_cm")
    cm = {name: row["rmse_cm"] for name, row in found.items()}
    # The pooled table leaves the printed rule out, so its span over the models is given.
    printed_cm = sorted(
        float(row["rmse_cm"])
        for row in toa.rows("rmse_cm", "model", LOOKS["entropy-printed"]["label"])
    )
    return [
        "Timing RMSE on Yin's simulated links, less each method's constant delay",
        f"{printed_cm[0]:.0f} to {printed_cm[-1]:.0f} cm as printed, by channel model and with its "
        "delay left in; "
        f"{cm['entropy']} cm corrected",
        f"{cm[rival]} cm with a {_threshold(rival)}",
        f"{cm['auto-no-pulse']} cm with `auto`: "
        f"{_outcome(_ends(found['auto-no-pulse']), _ends(found[rival]))}. "
        f"{cm['auto']} cm if given the pulse's shape",
    ]


def _measured_first_path(links: Notebook) -> list[str]:
    found = links.by_method("change_m")
    rival = _least(found, THRESHOLDS, "mae_m")
    return [
        "Mean absolute range error from repeated frames, measured apartment",
        f"{found['entropy-printed']['mae_m']} m as printed, {found['entropy']['mae_m']} m "
        f"corrected; the chip has {found['chip']['mae_m']} m",
        f"{found[rival]['mae_m']} m with a {_threshold(rival)}, tuned on the other links",
        f"{found['auto']['mae_m']} m with `auto`: "
        f"{_outcome(_ends(found['auto']), _ends(found[rival]))}",
    ]


def _nlos() -> list[str]:
    found = Notebook("04").by_method("lead", "AUC")
    rival, ours = found["weighted LS-SVM"], found["logistic"]
    return [
        "NLOS identification, trained on 30 blocked links, simulated; AUC, higher is better",
        f"{found['MIBC']['auc']}, MIBC, tuned",
        f"{rival['auc']}, weighted LS-SVM, tuned",
        # A higher AUC is the better one.
        f"{ours['auc']}, logistic regression, untuned: {_outcome(_ends(rival), _ends(ours))}",
    ]


def _scatter() -> list[str]:
    column = "error at alpha 1.5, m"
    shown = {name: row[column] for name, row in Notebook("05").by_method(column).items()}
    mean = {name: [float(part) for part in text.split(" ± ")] for name, text in shown.items()}
    ends = {name: (value - margin, value + margin) for name, (value, margin) in mean.items()}
    rival = min(
        ("clipped filter", "Kalman on ranges", "unbiased + Kalman"), key=lambda name: mean[name]
    )
    return [
        "Mean tracking error at Zeng's mildest scatter (alpha 1.5), with equal training data",
        f"{mean['SVRM + printed game'][0]} m as printed, "
        f"{mean['SVRM + corrected game'][0]} m corrected",
        f"{mean[rival][0]} m, {rival}, tuned",
        f"{mean['particle filter'][0]} m, particle filter: "
        f"{_outcome(ends['particle filter'], ends[rival])}. "
        f"{mean['turn-rate particle filter'][0]} m with a turn rate in its state, tuned",
    ]


def _factory(links: Notebook) -> list[str]:
    error_m = {name: row["error_m"] for name, row in links.by_method("error_m", "all").items()}
    (lead,) = links.rows("lead_m", "all")
    return [
        "Mean position error, measured factory, all anchors",
        f"{error_m['least squares']} m, least squares",
        f"{error_m['Cauchy loss']} m, Cauchy loss, with no survey",
        f"{error_m['error distribution with NLOS probability']} m, with a survey and the chip's "
        f"diagnostics: {_outcome((0, 0), _ends(lead))}",
    ]


def _outdoors() -> list[str]:
    tracks = Notebook("07")
    (published,) = tracks.rows(_OUTDOOR_RUNS[0], "best published")
    rmse_m = tracks.by_method(_OUTDOOR_RUNS[0])

    def span(values_m: Iterable[str]) -> str:
        ordered = sorted(values_m, key=float)
        return f"{ordered[0]} to {ordered[-1]} m"

    theirs, ours = [], []
    for kind, own in ("online", "online"), ("smoothed", "smoother"):
        rows = [row for row in tracks.rows("outcome", own) if row["run"] in _OUTDOOR_RUNS]
        theirs.append(f"{span(rmse_m[row['best rival']][row['run']] for row in rows)} {kind}")
        counts = Counter(row["outcome"] for row in rows)
        tally = ", ".join(f"{word} on {counts[word]}" for word in OUTCOMES if counts[word])
        ours.append(f"{span(rmse_m[own][run] for run in _OUTDOOR_RUNS)} {kind}: **{tally}**")
    return [
        "Track RMSE on four measured outdoor runs",
        f"{span(published[run] for run in _OUTDOOR_RUNS)}, the best published, not given the "
        "tag's height",
        f"{', '.join(theirs)}: Kalman filters, given the height and tuned on each run's truth",
        f"{'. '.join(ours)}. Given the height, and not tuned to a run, but developed on these runs",
    ]


def _threshold(name: str) -> str:
    return LOOKS[name]["label"].replace(", ", " on the ")


def _least(found: dict[str, Row], names: Iterable[str], column: str) -> str:
    return min((name for name in names if name in found), key=lambda n: float(found[n][column]))


def _ends(row: Row) -> tuple[float, float]:
    low, high = row["95% interval"].split(" to ")
    return float(low), float(high)


def _outcome(ours: tuple[float, float], rival: tuple[float, float]) -> str:
    """From the intervals of two errors."""
    return f"**{outcome(ours[0] - rival[1], ours[1] - rival[0])}**"


def _table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def ledger_section(notebook: Notebook) -> str:
    """A notebook's claims, under the name of their paper and of our correction."""
    first = claims.load_claims(notebook.path.stem)[0]
    paper, doi = _PAPERS[first.paper]
    scope = f" {first.scope}." if first.scope else ""
    repair = (
        f" **Our correction:** {first.repair[0].lower()}{first.repair[1:]}." if first.repair else ""
    )
    return (
        f"The claims are from {paper}, [doi:{doi}](https://doi.org/{doi}).{scope}{repair}\n\n"
        + notebook.ledger
    )


def page(title: str, introduction: str, numbers: list[str], part: Callable[[Notebook], str]) -> str:
    """A page with one section from each of these notebooks."""
    sections = [
        f"## {notebook.title}\n\nFrom [the notebook](../notebooks/{notebook.path.name}).\n\n"
        + part(notebook)
        for notebook in map(Notebook, numbers)
    ]
    return "\n\n".join([f"# {title}", _GENERATED, introduction, *sections]) + "\n"


def generated_files() -> dict[Path, bytes]:
    """What each file should hold."""
    with_claims = sorted({claim.notebook[:2] for claim in claims.load_claims()})
    findings = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    texts = {
        "docs/findings.md": _HEADLINES.sub(
            lambda _: "\n".join([*verdict_counts(), "", *comparisons(), ""]), findings
        ),
        "docs/claims.md": page(
            "The claims ledger",
            "Each testable claim of the three papers, at their own scale and with seed 0. The "
            "[verdicts](running.md#verdicts) are computed, and are findings about "
            "[our reading](departures.md) of each paper, not about its authors' code or data. "
            "We had the papers' text without most figures, so a published curve is known only "
            "from its description. "
            "*As printed* is the paper's method, and *corrected* is our form of it. Brackets hold "
            "95% intervals. A *check* tests arithmetic or a theorem. A verdict in italics repeats "
            "the test with the change that it names. [Findings](findings.md) counts neither, and "
            "the [glossary](glossary.md) defines the terms. `make reproduce` writes the counted "
            "verdicts and the checks to `results/claims.csv`.",
            with_claims,
            ledger_section,
        ),
        "docs/departures.md": page(
            "Departures from the papers",
            "Where a paper is silent, ambiguous or misprinted, we had to choose. "
            "These are the choices.",
            [*with_claims, "06"],
            lambda notebook: notebook.departures,
        ),
    }
    files = {ROOT / name: text.encode() for name, text in texts.items()}
    return files | {
        ROOT / "docs/chain.png": Notebook("00").picture("primer_chain"),
        ROOT / "docs/headline.png": Notebook("02").picture("toa_disturbances"),
    }
