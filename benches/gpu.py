"""Time Tangram's mapping of single cells on the CPU and on a GPU, as whole commands, for the table of docs/gpu.md.

    python benches/gpu.py target/release/cellmosaic [--threads 4] [--spots 2500] [--modes cells constrained]

The binary needs the feature `gpu`. Times are wall-clock times.
"""

import argparse
import csv
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

MODES = {"cells": "--set mode=cells", "constrained": "--set mode=constrained --set target_cells=300"}
FIT = "deconvolve tissue/spots.h5ad --reference tissue/reference.h5ad --method tangram"


def numbers(path: Path) -> list[float]:
    with path.open() as file:
        return [float(cell) for row in list(csv.reader(file))[1:] for cell in row[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--spots", type=int, default=2500)
    parser.add_argument("--modes", nargs="+", choices=list(MODES), default=["cells"])
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:

        def seconds(line: str) -> float:
            words = [str(arguments.binary.resolve()), *line.split(), "--quiet", "--threads", str(arguments.threads)]
            start = time.perf_counter()
            subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - start

        seconds(f"simulate --spots {arguments.spots} --genes 1000 --types 12 --counts-per-spot 3000 --out tissue")
        print("| Model | CPU | GPU | Correlation of proportions |\n|---|---|---|---|")
        for mode in arguments.modes:
            cpu, gpu = (seconds(f"{FIT} {MODES[mode]} --device {on} --out {mode}-{on}") for on in ("cpu", "gpu"))
            on_cpu, on_gpu = (numbers(Path(folder, f"{mode}-{on}", "proportions.csv")) for on in ("cpu", "gpu"))
            correlation = statistics.correlation(on_cpu, on_gpu)
            print(f"| `tangram`, {mode} mode | {cpu:.1f} s | {gpu:.1f} s | {correlation:.4f} |", flush=True)


if __name__ == "__main__":
    main()
