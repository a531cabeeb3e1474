"""A small study, defined as a notebook would define it, and a way to run more such cells."""


def notebook(*cells, namespace=None):
    """The globals that these cells leave."""
    namespace = {"__name__": "__main__"} if namespace is None else namespace
    for cell in cells:
        exec(cell, namespace)
    return namespace


_STUDY = notebook("""
import multiprocessing
import threading
from dataclasses import dataclass

import numpy as np

@dataclass(frozen=True)
class Cell:
    scale: float
    log: str = ""
    pause_s: float = 0.0

def trial(cell, rng):
    if cell.log:
        with open(cell.log, "a") as log:
            print(multiprocessing.current_process().pid, file=log)
    threading.Event().wait(cell.pause_s)
    matrix = rng.normal(size=(150, 150))
    return {"value": cell.scale * np.linalg.norm(matrix @ matrix.T)}
""")
Cell, trial = _STUDY["Cell"], _STUDY["trial"]


def calls(log):
    return log.read_text().split() if log.exists() else []
