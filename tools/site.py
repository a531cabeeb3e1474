"""Build the README, the docs, the executed notebooks and an API reference into site/."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

ROOT = Path(__file__).parents[1]
CONFIGURATION = """
project = "uwbkit"
html_title = "uwbkit"
html_theme = "furo"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["wide.css"]
extensions = [
    "myst_nb",
    "sphinx.ext.apidoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx-mathjax-offline",
]
exclude_patterns = ["data/**", "api/modules.rst"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
default_role = "code"
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"
apidoc_modules = [{{"path": {package!r}, "destination": "api"}}]
autodoc_default_options = {{
    "exclude-members": "set_fit_request, set_partial_fit_request, set_score_request"
}}
apidoc_separate_modules = True
apidoc_module_first = True
apidoc_max_depth = 1
apidoc_automodule_options = {{"members", "ignore-module-all"}}
"""
STYLE = """
@media (min-width: 82em) { .content { width: 58em } }  /* fits the code */
.output.text_html { overflow-x: auto }
"""
_SOURCE_LINK = re.compile(r"\]\(((?:\.\./)?)(uwbkit/[\w/]*?)(?:/__init__\.py|\.py|/)?\)")


def table_of_contents(caption: str, pages: list[str]) -> str:
    """A sidebar section."""
    return "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```\n"])


def stage(source: Path) -> None:
    """Copy the pages, keeping their relative places, and point links to code at its API page."""
    for folder in ("docs", "notebooks", "data"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns(".*"))
    for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE", "environment.yml"):
        shutil.copy(ROOT / name, source)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    notebooks = sorted(f"notebooks/{path.stem}" for path in ROOT.glob("notebooks/*.ipynb"))
    docs = list(dict.fromkeys(re.findall(r"\((docs/[\w-]+)\.md", readme)))
    (source / "index.md").write_text(
        readme
        + table_of_contents("Notebooks", notebooks)
        + table_of_contents("Manual", [*docs, "CHANGELOG"])
        + table_of_contents("Reference", ["API <api/uwbkit>"]),
        encoding="utf-8",
    )
    for page in [*source.rglob("*.md"), *source.rglob("*.ipynb")]:
        text = _SOURCE_LINK.sub(
            lambda link: f"]({link[1]}api/{link[2].replace('/', '.')}.rst)",
            page.read_text(encoding="utf-8"),
        )
        page.write_text(text.replace("../README.md", "../index.md"), encoding="utf-8")
    (source / "static").mkdir()
    (source / "static/wide.css").write_text(STYLE, encoding="utf-8")
    configuration = CONFIGURATION.format(package=str(ROOT / "uwbkit"))
    (source / "conf.py").write_text(configuration, encoding="utf-8")


def build(site: Path) -> int:
    """Build into `site`. A broken link or a malformed page fails the build."""
    with tempfile.TemporaryDirectory() as scratch:
        source, html = Path(scratch, "source"), Path(scratch, "html")
        stage(source)
        status = build_main(["-q", "-W", "-d", f"{scratch}/trees", str(source), str(html)])
        shutil.rmtree(site, ignore_errors=True)
        shutil.move(html, site)
    print(f"Open {site / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(build(ROOT / "site"))
