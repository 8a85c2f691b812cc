#!/usr/bin/env python3
"""Compare `cellmosaic deconvolve --method nnls` with SciPy's NNLS, proportion by proportion.

Usage: solvers.py CELLMOSAIC TASK_DIR...
Prints, for each task, the seconds of our whole command, those of SciPy's fit alone, and the largest difference.
Set OMP_NUM_THREADS=1 and RAYON_NUM_THREADS=1 to compare one core with one.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import nnls


def ours(program: str, task: Path) -> tuple[pd.DataFrame, float]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result")
        inputs = [str(task / "spots.h5ad"), "--signatures", str(task / "signatures.csv")]
        start = time.perf_counter()
        subprocess.run(
            [program, "deconvolve", *inputs, "--method", "nnls", "--out", out], check=True, capture_output=True
        )
        seconds = time.perf_counter() - start
        return pd.read_csv(out / "proportions.csv", index_col=0, dtype={0: str}), seconds


def scipys(task: Path) -> tuple[pd.DataFrame, float]:
    spots = ad.read_h5ad(task / "spots.h5ad")
    signatures = pd.read_csv(task / "signatures.csv", index_col=0)
    genes = spots.var_names.intersection(signatures.index[signatures.sum(axis=1) > 0])
    counts, design = sp.csr_matrix(spots[:, genes].X, dtype=float), signatures.loc[genes].to_numpy()
    start = time.perf_counter()
    weights = np.array([nnls(design, row.toarray().ravel())[0] for row in counts])
    seconds = time.perf_counter() - start
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    return pd.DataFrame(shares, spots.obs_names, signatures.columns), seconds


def main(program: str, *tasks: str) -> None:
    for task in map(Path, tasks):
        (found, our_seconds), (expected, their_seconds) = ours(program, task), scipys(task)
        difference = np.abs(found.loc[expected.index, expected.columns].to_numpy() - expected.to_numpy()).max()
        print(f"{task.name}: ours {our_seconds:.3f} s, SciPy {their_seconds:.3f} s, difference {difference:.1e}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
