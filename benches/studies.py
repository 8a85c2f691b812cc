"""How far fitting a study slide by slide departs from one joint fit. It prints the table of docs/studies.md.

    python benches/studies.py target/release/cellmosaic [--methods auto rctd] [--tasks simulated]

Each task is cut along x into four slides, whose compositions therefore differ. Runs are kept under target/studies.
"""

import argparse
import os
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

SLIDES = ["a", "b", "c", "d"]
TASKS = ["simulated", "merfish-mpoa-scrna", "seqfish-embryo", "visium-lymph-node"]
METHODS = ["auto", "cell2location", "rctd", "stereoscope", "dwls", "spatial-dwls"]
SIMULATED_SPOTS = {"simulated": 1600, "simulated-large": 100_000}
SIMULATION = "--genes 600 --types 12 --counts-per-spot 2000 --cells-per-spot 8 --marker-fold 10"


class Study:
    def __init__(self, binary: Path, task: str, folder: Path) -> None:
        self.binary, self.folder = binary, folder / task
        self.folder.mkdir(parents=True, exist_ok=True)
        if task in SIMULATED_SPOTS:
            self.run(f"simulate --spots {SIMULATED_SPOTS[task]} {SIMULATION}", "task")
            source = self.folder / "task"
        else:
            source = Path(os.environ["CELLMOSAIC_DATA"]) / "data" / task
        spots = anndata.read_h5ad(source / "spots.h5ad")
        del spots.obs["sample"]
        strips = np.array_split(np.argsort(spots.obsm["spatial"][:, 0], kind="stable"), len(SLIDES))
        for slide, strip in zip(SLIDES, strips, strict=True):
            spots[strip].copy().write_h5ad(self.folder / f"{slide}.h5ad")
        (self.folder / "reference.h5ad").write_bytes((source / "reference.h5ad").read_bytes())
        self.n_spots: int = spots.n_obs

    def run(self, arguments: str, out: str) -> None:
        if not (self.folder / out).exists():
            command = [str(self.binary), *arguments.split(), "--out", out]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SystemExit(done.stderr)

    def apart(self, flags: str, name: str) -> None:
        for slide in SLIDES:
            self.run(f"deconvolve {slide}.h5ad {flags}", f"{name}-slides/{slide}")
        self.run("merge " + " ".join(f"{name}-slides/{slide}" for slide in SLIDES), name)

    def correlations(self, method: str) -> list[float]:
        """With the joint fit: prepared by default, prepared from a quarter, and not prepared."""
        flags, paths = f"--reference reference.h5ad --method {method}", " ".join(f"{slide}.h5ad" for slide in SLIDES)
        self.run(f"deconvolve {paths} {flags}", f"{method}/joint")
        ways = {"whole": "", "quarter": f"--sample-spots {self.n_spots // 4}"} if method in METHODS else {}
        for way, limit in ways.items():
            self.run(f"prepare {paths} {flags} {limit}", f"{method}/{way}.h5ad")
            self.apart(f"--prepared {method}/{way}.h5ad", f"{method}/{way}")
        self.apart(flags, f"{method}/alone")
        tables = [
            pd.read_csv(self.folder / method / way / "proportions.csv", index_col=0) for way in ["joint", *ways, "alone"]
        ]
        return [float(np.corrcoef(tables[0].to_numpy().ravel(), table.to_numpy().ravel())[0, 1]) for table in tables[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--folder", type=Path, default=Path("target/studies"))
    arguments = parser.parse_args()
    for task in arguments.tasks:
        study = Study(arguments.binary.resolve(), task, arguments.folder)
        for method in arguments.methods:
            figures = " | ".join(f"{correlation:.4f}" for correlation in study.correlations(method))
            print(f"| {task} | `{method}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
