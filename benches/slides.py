"""Time whole commands on whole slides, beside FlashDeconv, on each number of cores.

SIMULATED is the folder that $CELLMOSAIC_DATA/simulate.py wrote. Results are saved there, so a stopped run resumes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd

METHODS = {
    "auto": [],
    "nnls": ["--method", "nnls"],
    "rctd": ["--method", "rctd"],
    "rctd-doublet": ["--method", "rctd", "--set", "mode=doublet"],
    "cell2location": ["--method", "cell2location"],
}
CELLS_PER_SPOT = {"sim-paper": "9", "sim-hd": "1.5"}
COPIES = 10
# The fastest of this many runs counts, but none starts after so long.
MOST_RUNS = 3
MOST_SECONDS = 30


def measure(command: Sequence[object], cores: int) -> dict[str, float]:
    """The wall time, processor time and peak memory of a process that may use this many cores."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
    threads = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"], str(cores))
    # A child's peak memory starts from its parent's, so GNU time stands between them.
    timed = ["taskset", "-c", allowed, "time", "-f", "%U %S %M", *map(str, command)]
    start = time.perf_counter()
    ended = subprocess.run(timed, env=os.environ | threads, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr)
    user, system, kibibytes = map(float, ended.stderr.splitlines()[-1].split())
    return {"wall": time.perf_counter() - start, "cpu": user + system, "GB": kibibytes * 1024 / 1e9}


def rmse(task: Path, proportions: Path) -> float:
    truth, found = (pd.read_csv(path, index_col=0, engine="pyarrow") for path in (task / "truth.csv", proportions))
    expected, estimated = (table.div(table.sum(axis=1), axis=0).fillna(0) for table in (truth, found))
    return float(np.sqrt(np.mean((expected - estimated).to_numpy() ** 2)))


def tile(source: Path, task: Path) -> None:
    """Write COPIES of a slide side by side as one, without holding them all."""
    task.mkdir(exist_ok=True)
    slide = ad.read_h5ad(source / "spots.h5ad")
    places, counts = slide.obsm["spatial"], slide.X
    tiled = ad.AnnData(obs=pd.DataFrame(index=[f"s{spot}" for spot in range(COPIES * slide.n_obs)]), var=slide.var)
    tiled.obsm["spatial"] = np.vstack([places + [copy * (places[:, 0].max() + 1), 0] for copy in range(COPIES)])
    tiled.write_h5ad(task / "spots.h5ad")
    with h5py.File(task / "spots.h5ad", "a") as file:
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": tiled.shape})
        matrix["indptr"] = np.concatenate([[0], np.tile(np.diff(counts.indptr), COPIES).cumsum()])
        for name, values in (("data", counts.data), ("indices", counts.indices)):
            stored = matrix.create_dataset(name, (COPIES * counts.nnz,), values.dtype)
            for copy in range(COPIES):
                stored[copy * counts.nnz : (copy + 1) * counts.nnz] = values
    shutil.copy(source / "signatures.csv", task)


def run(binary: Path, task: Path, method: str, cores: int) -> dict[str, float]:
    out = task / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    proportions = out / "proportions.csv"
    command: list[object]
    if method == "flashdeconv":
        command = [sys.executable, Path(os.environ["CELLMOSAIC_DATA"], "peers.py"), method, task, proportions]
    else:
        command = [binary, "deconvolve", task / "spots.h5ad", "--signatures", task / "signatures.csv", "--out", out]
        command += [*METHODS[method], "--threads", cores]
        if method == "cell2location":
            command += ["--cells-per-spot", CELLS_PER_SPOT[task.name]]
    measured = measure(command, cores)
    if (task / "truth.csv").exists():
        measured["RMSE"] = rmse(task, proportions)
    shutil.rmtree(out)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("simulated", type=Path)
    parser.add_argument("--inputs", nargs="+", default=["sim-paper", "sim-hd"], help="these, or sim-hd-tiled")
    parser.add_argument("--methods", nargs="+", default=["flashdeconv", *METHODS])
    parser.add_argument("--cores", nargs="+", type=int, default=range(1, len(os.sched_getaffinity(0)) + 1))
    options = parser.parse_args()
    print("| Input | Method | Cores | Wall | Processor | GB | RMSE |\n|---|---|---|---|---|---|---|")
    for name in options.inputs:
        task = options.simulated / name
        if name == "sim-hd-tiled" and not (task / "signatures.csv").exists():
            tile(options.simulated / "sim-hd", task)
        for method, cores in ((method, cores) for method in options.methods for cores in options.cores):
            saved = task / f"{method}-{cores}.json"
            if not saved.exists():
                runs: list[dict[str, float]] = []
                while len(runs) < MOST_RUNS and sum(done["wall"] for done in runs) < MOST_SECONDS:
                    runs.append(run(options.binary, task, method, cores))
                saved.write_text(json.dumps(min(runs, key=lambda done: done["wall"])))
            row = json.loads(saved.read_text())
            figures = f"{row['wall']:.1f} s | {row['cpu']:.1f} s | {row['GB']:.2f} | {row.get('RMSE', np.nan):.4f}"
            print(f"| `{name}` | `{method}` | {cores} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
