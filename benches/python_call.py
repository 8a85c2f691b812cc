"""Usage: python_call.py DATA TASK [PEER ...]

Times `cellmosaic.deconvolve` on the task folder TASK, beside the Rust fit within the command, and beside the peers of
DATA/peers.py (flashdeconv, rctd) in the same process. Each time is the best of three, or one if that takes over 5 s.
"""

import json
import resource
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata as ad
import cellmosaic
import pandas as pd


def best(measure: Callable[[], float]) -> float:
    first = measure()
    return first if first > 5 else min(first, measure(), measure())


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_rust(task: Path, method: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        given = [task / "spots.h5ad", "--signatures", task / "signatures.csv", "--method", method, "--out", out]
        subprocess.run(
            [sys.executable, "-m", "cellmosaic", "deconvolve", *map(str, given)], check=True, capture_output=True
        )
        return float(json.loads(Path(out, "run.json").read_text())["stage_seconds"]["fitting"])


def main(data: Path, task: Path, peers: list[str]) -> None:
    warnings.simplefilter("ignore")
    print(f"import, after anndata's: {timed(lambda: cellmosaic.deconvolve):.3f} s")
    spots, signatures = ad.read_h5ad(task / "spots.h5ad"), pd.read_csv(task / "signatures.csv", index_col=0)
    for method in ["auto", *(["rctd"] if "rctd" in peers else [])]:
        rust, before = best(partial(in_rust, task, method)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        python = best(partial(timed, partial(cellmosaic.deconvolve, spots, signatures, method=method)))
        ours, command = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        print(f"{method}: Python {python:.3f} s, Rust {rust:.3f} s")
        print(f"  peak MB: {(ours - before) // 1024} more in Python, {command // 1024} in the command")
    script = runpy.run_path(str(data / "peers.py"))
    for peer in peers:
        print(f"{peer}: {best(partial(timed, partial(script[peer](), script['load'](task, None)))):.3f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
