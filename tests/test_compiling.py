import os
import shutil
import subprocess
import sys
from pathlib import Path

import uwbkit

PROGRAM = """
import numpy as np, uwbkit.logtrack, uwbkit.toa
from uwbkit.geometry import on_side
print(uwbkit.__file__, on_side(np.array([[1.0, -2.0]]), np.array([[0.0, 0], [0, 1]]))[0, 1])
"""


def test_kernels_run_where_no_cache_folder_can_be_made(tmp_path):
    # A file in each folder's place stops even the administrator, whom permissions do not.
    package = tmp_path / "uwbkit"
    shutil.copytree(Path(uwbkit.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=kept | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert (done.stderr, done.stdout.strip()) == ("", f"{package / '__init__.py'} 2.0")


def test_a_kernel_is_compiled_again_when_a_constant_in_another_file_changes(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from constants import GAIN\nfrom uwbkit.compiling import compiled\n"
        "@compiled\ndef amplify(x): return GAIN * x"
    )
    command = [sys.executable, "-B", "-c", "import kernel; print(kernel.amplify(1.0))"]
    for gain in 2.0, 3.0:
        (tmp_path / "constants.py").write_text(f"GAIN = {gain}")
        assert float(subprocess.check_output(command, cwd=tmp_path)) == gain
