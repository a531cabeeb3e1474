"""Rerun the notebooks named on the command line, or all, and keep their outputs."""

import shutil
import sys
import tempfile
from pathlib import Path

from tools import leaderboard
from tools.summary import generated_files
from uwbkit.cli import main
from uwbkit.experiments.runner.plan import notebook_names
from uwbkit.resources import NOTEBOOKS


def refresh(words: list[str]) -> int:
    """Replace the committed notebooks with executed copies, and rewrite what quotes them."""
    with tempfile.TemporaryDirectory() as out:
        # Names alone are passed on, since committed outputs must be at the default parameters.
        if status := main(["reproduce", *(notebook_names(words) if words else []), "--out", out]):
            return status
        shutil.copytree(Path(out, "notebooks"), NOTEBOOKS, dirs_exist_ok=True)
    for path, content in generated_files().items():
        path.write_bytes(content)
    if "09_your_own_method" in notebook_names(words):
        leaderboard.rewrite()  # last, since the notebooks leave most of its trials in the cache
    return 0


if __name__ == "__main__":
    sys.exit(refresh(sys.argv[1:]))
