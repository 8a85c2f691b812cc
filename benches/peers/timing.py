"""What the peers' scripts share. `everything` runs each as `SCRIPT time JOB FOLDER`, and reads one line of JSON."""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass
class Timing:
    peer: str
    seconds: float
    scaled: bool = False  # whether a few steps or spots stood for all


def once(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def seconds(work: Callable[[], object]) -> float:
    """The least processor time of up to five runs, which stop after half a second, as on our side."""
    times = [once(work)]
    while len(times) < 5 and sum(times) < 0.5:
        times.append(once(work))
    return min(times)


def warm_seconds(work: Callable[[], object]) -> float:
    """As `seconds`, after a run that compiles or imports."""
    work()
    return seconds(work)


def scaled_seconds(train: Callable[[int], object], timed_steps: int, steps: int) -> float:
    """The time of `train(steps)`, from the difference between two short runs."""
    train(1)
    short, longer = (once(partial(train, count)) for count in (1, 1 + timed_steps))
    return short + (longer - short) * (steps - 1) / timed_steps


def read_values(name: str) -> Floats:
    """The numbers of a CSV whose first column names the rows."""
    from pyarrow import csv

    return np.column_stack([column.to_numpy() for column in csv.read_csv(name).columns[1:]]).astype(np.float64)


def outside_script(name: str) -> dict[str, Any]:
    """The definitions of a script in $CELLMOSAIC_DATA, which holds the published peers' documented settings."""
    return runpy.run_path(str(Path(os.environ["CELLMOSAIC_DATA"], name)))


def main(*functions: Callable[[], Timing], others: Mapping[str, Callable[[], Timing]] | None = None) -> None:
    jobs = {function.__name__.replace("_", "-"): function for function in functions} | dict(others or {})
    match sys.argv[1:]:
        case ["time", job, folder] if job in jobs:
            os.chdir(folder)
            print(json.dumps(asdict(jobs[job]())))
        case _:
            sys.exit(f"usage: {sys.argv[0]} time JOB FOLDER, where JOB is one of {', '.join(jobs)}")
