"""The README's headlines, the ledger page and the departures page, taken from the notebooks.

nbval checks the notebooks' outputs against a fresh run, and a test checks these files against the
outputs, so no figure here can go stale.
"""

import base64
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import nbformat

from uwbkit.experiments import claims

ROOT = Path(__file__).parents[1]
PICTURE = "toa_disturbances"
_GENERATED = "<!-- Written by `make refresh` from the notebooks. Edit those, not this. -->"
_HEADLINES = re.compile(r"(?<=<!-- headlines -->\n).*(?=<!-- end -->)", re.DOTALL)
_VERDICTS = (claims.REPRODUCED, claims.REPAIRED, claims.NOT_REPRODUCED)


class Notebook:
    """A committed notebook's prose and outputs."""

    def __init__(self, number: str) -> None:
        (self.path,) = ROOT.glob(f"notebooks/{number}_*.ipynb")
        cells = nbformat.read(self.path, 4).cells
        self.prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        self.outputs = [out.get("data", {}) for cell in cells for out in cell.get("outputs", [])]
        self.title = self.prose.partition("\n")[0].removeprefix("# ")

    def value(self, column: str, *labels: str) -> str:
        """`column` in the first table row that, with its header, holds all the `labels`."""
        for output in self.outputs:
            table = ElementTree.fromstring(output.get("text/html", "<table/>"))
            rows = [[cell.text for cell in row] for row in table.iter("tr")]
            for row in rows[1:]:
                if column in rows[0] and set(labels) <= {*row, *rows[0]}:
                    return row[rows[0].index(column)]
        raise LookupError(f"{self.path.name} has no table with {column!r} for {labels}")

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


def headlines() -> str:
    """The README's two tables."""
    counts: dict[str, Counter[str]] = {}
    for paper, name in dict.fromkeys((c.paper, c.notebook) for c in claims.load_claims()):
        found = re.findall(r"\*\*([a-z ]+)\*\* \|$", Notebook(name[:2]).ledger, re.MULTILINE)
        counts.setdefault(paper, Counter()).update(found)
    lines = ["| Paper | Reproduced | With a repair | Not reproduced |", "|---|--:|--:|--:|"]
    for paper, count in counts.items():
        lines.append(f"| {paper} | {' | '.join(str(count[name]) for name in _VERDICTS)} |")

    toa, mibc, zeng, links, tracks = map(Notebook, ("02", "04", "05", "06", "07"))
    error = "error at alpha 1.5, m"
    rows = [
        (
            "Range RMSE, simulated office without line of sight",
            f"{toa.value('rmse_cm', 'CM4', 'entropy-printed')} cm as printed, "
            f"{toa.value('rmse_cm', 'CM4', 'entropy')} cm repaired",
            f"{toa.value('rmse_cm', 'CM4', 'auto')} cm with `auto`",
        ),
        (
            "NLOS identification from 30 blocked links, AUC, simulated",
            f"{mibc.value('auc', 'lead', 'MIBC')} with MIBC",
            f"{mibc.value('auc', 'lead', 'weighted LS-SVM')} with a weighted LS-SVM",
        ),
        (
            "Mean tracking error in Zeng's scatter model",
            f"{zeng.value(error, 'SVRM + printed game')} m as printed, "
            f"{zeng.value(error, 'SVRM + usable game')} m repaired",
            f"{zeng.value(error, 'particle filter')} m with a learned likelihood",
        ),
        (
            "Mean position error in a measured factory, all anchors",
            f"{links.value('error_m', 'all', 'least squares')} m by least squares",
            f"{links.value('error_m', 'all', 'error law with NLOS probability')} m with the whole "
            "chain",
        ),
        (
            "Track RMSE on a measured outdoor run (NLOS A1)",
            f"{tracks.value('NLOS A1', 'best published')} m, the best published",
            f"{tracks.value('NLOS A1', 'online')} m online, "
            f"{tracks.value('NLOS A1', 'smoother')} m smoothed",
        ),
    ]
    lines += ["", "| Task | The paper's method, or the usual one | Ours |", "|---|---|---|"]
    return "\n".join([*lines, *(f"| {' | '.join(row)} |" for row in rows)]) + "\n"


def page(title: str, introduction: str, numbers: list[str], part: str) -> str:
    """A page with one section from each of these notebooks."""
    sections = [
        f"## {notebook.title}\n\nFrom [the notebook](../notebooks/{notebook.path.name}).\n\n"
        + getattr(notebook, part)
        for notebook in map(Notebook, numbers)
    ]
    return "\n\n".join([f"# {title}", _GENERATED, introduction, *sections]) + "\n"


def generated_files() -> dict[Path, bytes]:
    """What each file should hold."""
    with_claims = sorted({claim.notebook[:2] for claim in claims.load_claims()})
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    texts = {
        "README.md": _HEADLINES.sub(lambda _: headlines(), readme),
        "docs/claims.md": page(
            "The claims ledger",
            "Each testable claim of the three papers, at their own scale and with seed 0. The "
            "[verdicts](running.md#verdicts) are computed, and are findings about "
            "[our reading](departures.md) of each paper, not about its authors' code or data. "
            "`make reproduce` writes the same rows to `results/claims.csv`.",
            with_claims,
            "ledger",
        ),
        "docs/departures.md": page(
            "Departures from the papers",
            "Where a paper is silent, ambiguous or misprinted, we had to choose. "
            "These are the choices.",
            [*with_claims, "06"],
            "departures",
        ),
    }
    files = {ROOT / name: text.encode() for name, text in texts.items()}
    return files | {ROOT / "docs/headline.png": Notebook("02").picture(PICTURE)}
