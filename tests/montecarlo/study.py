"""A small study that worker processes can import."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Cell:
    scale: float
    log: str = ""
    pause_s: float = 0.0


def trial(cell, rng):
    if cell.log:
        with Path(cell.log).open("a") as log:
            print(os.getpid(), file=log)
    time.sleep(cell.pause_s)
    matrix = rng.normal(size=(150, 150))
    return {"value": cell.scale * np.linalg.norm(matrix @ matrix.T)}


def calls(log):
    return log.read_text().split() if log.exists() else []
