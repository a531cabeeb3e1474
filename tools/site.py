"""Build the README, the docs, the executed notebooks and an API reference into site/."""

import base64
import hashlib
import html
import importlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from sphinx.cmd.build import build_main

from tools.links import broken_links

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
viewcode_follow_imported_members = False  # or a source page links back to anchors that are absent
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"
apidoc_modules = [{{"path": {package!r}, "destination": "api", "exclude_patterns": {hidden!r}}}]
autodoc_default_options = {{
    "exclude-members": "set_fit_request, set_partial_fit_request, set_score_request"
}}
apidoc_separate_modules = True
apidoc_module_first = True
apidoc_max_depth = 1
apidoc_automodule_options = {{"members", "ignore-module-all"}}


def keep_colons(app, what, name, item, options, lines):
    # Napoleon reads "words: more words" on an attribute as a type and a description.
    if what in ("attribute", "data", "property") and lines and lines[0]:
        lines[0] = ": " + lines[0]


def setup(app):
    app.connect("autodoc-process-docstring", keep_colons, priority=0)
"""
STYLE = """
/* As wide as the code needs, if the two sidebars leave the room. */
@media (min-width: 82em) { .content { width: clamp(46em, 100vw - 37em, 58em) } }
.output.text_html { overflow-x: auto }
div.cell_output table.dataframe :is(td, th) { padding: .3em .7em; text-align: right }
div.cell_output table.dataframe td { white-space: nowrap }
article img { height: auto }
@media (max-width: 46em) {  /* so that the ledger's verdicts stay on a phone's screen */
    table.docutils { font-size: .8em }
    table.docutils :is(td, th) { padding: 0 .2em }
    table.docutils td code span.pre { white-space: normal; overflow-wrap: anywhere }
}
"""
_SOURCE_LINK = re.compile(r"\]\(((?:\.\./)?)(uwbkit/[\w/]*?)(?:/__init__\.py|\.py|/)?\)")
_FUNCTION_LINK = re.compile(r"\[`(\w+)`\]\((?:\.\./)?(uwbkit/[\w/]+)\.py\)")
_NOTEBOOK_HEADING = re.compile(r"(\.ipynb|\]\()#[\w-]+")
_OUTPUT_IMAGE = re.compile(r'<img alt="[^"]*" src="(\.\./_images/(\w+)\.png)" />')
_PICTURE = re.compile(r'<img alt="[^"]*" src="((?:\.\./)?_images/[^"]+)" />')


def table_of_contents(caption: str, pages: list[str]) -> str:
    """A sidebar section."""
    return "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```\n"])


def to_function(link: re.Match[str]) -> str:
    """A link that names something which its module defines goes to that entry."""
    name, module = link[1], link[2].replace("/", ".")
    found = getattr(importlib.import_module(module), name, None)
    is_defined_there = getattr(found, "__module__", None) == module
    return f"[`{name}`](#{module}.{name})" if is_defined_there else link[0]


def internal_files(pages: str) -> list[str]:
    """The source files that get no API page.

    A module has one if its package exports a name from it, or if the `pages` of the manual and the
    notebooks import it or link to it.
    """
    public = {name.replace("/", ".") for name in re.findall(r"uwbkit(?:[./]\w+)+", pages)}
    for package, names in re.findall(r"from (uwbkit[\w.]*) import ([\w, ]+)", pages):
        public |= {f"{package}.{name}" for name in re.findall(r"\w+", names)}
    for path in ROOT.glob("uwbkit/*/__init__.py"):
        package = importlib.import_module(f"uwbkit.{path.parent.name}")
        exported = (getattr(package, name) for name in getattr(package, "__all__", ()))
        public |= {getattr(item, "__module__", "") for item in exported}
    public = {name.removesuffix(".py") for name in public}
    return [
        str(path)
        for path in ROOT.glob("uwbkit/**/[!_]*.py")
        if ".".join(path.relative_to(ROOT).with_suffix("").parts) not in public
    ]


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
    pages = [*source.rglob("*.md"), *source.rglob("*.ipynb")]
    hidden = internal_files("\n".join(page.read_text(encoding="utf-8") for page in pages))
    for page in pages:
        text = _SOURCE_LINK.sub(
            lambda link: f"]({link[1]}api/{link[2].replace('/', '.')}.rst)",
            _FUNCTION_LINK.sub(to_function, page.read_text(encoding="utf-8")),
        )
        text = _NOTEBOOK_HEADING.sub(lambda link: link[0].lower(), text)  # Jupyter keeps capitals
        page.write_text(text.replace("../README.md", "../index.md"), encoding="utf-8")
    (source / "static").mkdir()
    (source / "static/wide.css").write_text(STYLE, encoding="utf-8")
    configuration = CONFIGURATION.format(package=str(ROOT / "uwbkit"), hidden=hidden)
    (source / "conf.py").write_text(configuration, encoding="utf-8")


def describe_figures(site: Path) -> None:
    """Give each notebook figure its description, and a link that opens it at full size."""
    about = {
        hashlib.sha256(base64.b64decode(output.data["image/png"])).hexdigest(): (
            output.metadata.get("image/png", {}).get("alt") or output.data["text/plain"].strip("<>")
        )
        for path in ROOT.glob("notebooks/*.ipynb")
        for cell in nbformat.read(path, 4).cells
        for output in cell.get("outputs", [])
        if "image/png" in output.get("data", {})
    }

    def linked(image: re.Match[str]) -> str:
        source, text = image[1], html.escape(about[image[2]])
        return f'<a href="{source}"><img alt="{text}" src="{source}" /></a>'

    for page in site.glob("notebooks/*.html"):
        page.write_text(_OUTPUT_IMAGE.sub(linked, page.read_text(encoding="utf-8")), "utf-8")


def link_pictures(site: Path) -> None:
    """Let a picture of the README or the docs open at full size too, which a phone needs."""
    for page in [site / "index.html", *site.glob("docs/*.html")]:
        linked = _PICTURE.sub(r'<a href="\1">\g<0></a>', page.read_text(encoding="utf-8"))
        page.write_text(linked, "utf-8")


def build(site: Path) -> int:
    """Build into `site`. A dead link or anchor, or a malformed page fails the build."""
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "html")
        stage(source)
        status = build_main(["-q", "-W", "-d", f"{scratch}/trees", str(source), str(built)])
        shutil.rmtree(site, ignore_errors=True)
        shutil.move(built, site)
    describe_figures(site)
    link_pictures(site)
    if broken := broken_links(site):
        print("Links that lead nowhere:", *broken, sep="\n  ", file=sys.stderr)
    print(f"Open {site / 'index.html'}")
    return status or int(bool(broken))


if __name__ == "__main__":
    sys.exit(build(ROOT / "site"))
