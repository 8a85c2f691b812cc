"""Time every network on the CPU and on a GPU, as whole commands. It prints the table of docs/gpu.md.

    python benches/gpu.py target/release/cellmosaic [--threads 2] [--only scaden tangram]

The binary needs the feature `gpu`. Times are by the clock on the wall.
"""

import argparse
import csv
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

METHODS = ["mlp-c2l", "sgc-c2l", "gat-c2l", "gnn-deconvolver", "dstg", "scaden", "locnet", "destvi", "tangram"]
VARIANTS = {"tangram-cells": "tangram --set mode=cells"}
PRESETS = {"deepcat": "default", "deepcat-published": "published", "danq": "danq"}
INPUTS = [
    "simulate --spots 2500 --genes 1000 --types 12 --counts-per-spot 3000 --out tissue",
    "deepcat simulate --genes 1000 --out plant",
    "deepcat windows --genome plant/genome.fa --annotation plant/genes.gff3 --spacer 200 --out plant/windows.fa",
    "deepcat labels plant/log2fc.csv --out plant/labels.csv",
]


def command(name: str) -> str:
    if name in PRESETS:
        files = "--sequences plant/windows.fa --labels plant/labels.csv"
        return f"deepcat train {files} --preset {PRESETS[name]} --set training.epochs=2 --no-explain"
    return f"deconvolve tissue/spots.h5ad --reference tissue/reference.h5ad --method {VARIANTS.get(name, name)}"


def numbers(path: Path) -> list[float]:
    with path.open() as file:
        return [float(cell) for row in list(csv.reader(file))[1:] for cell in row[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[*METHODS, *VARIANTS, *PRESETS])
    parser.add_argument("--most-seconds", type=float, default=600, help="after which a command is stopped")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:

        def seconds(line: str) -> float | None:
            words = [str(arguments.binary.resolve()), *line.split(), "--quiet", "--threads", str(arguments.threads)]
            start = time.perf_counter()
            try:
                subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL, timeout=arguments.most_seconds)
            except subprocess.TimeoutExpired:
                return None
            return time.perf_counter() - start

        for line in INPUTS:
            seconds(line)
        print("| Model | CPU | GPU | Correlation |\n|---|---|---|---|")
        for name in arguments.only:
            times = {on: seconds(f"{command(name)} --device {on} --out {name}-{on}") for on in ("cpu", "gpu")}
            cells = [f"{taken:.1f} s" if taken else f"over {arguments.most_seconds:.0f} s" for taken in times.values()]
            table = "predictions.csv" if name in PRESETS else "proportions.csv"
            found = [numbers(Path(folder, f"{name}-{on}", table)) for on in times if times[on]]
            cells.append(f"{statistics.correlation(found[0], found[1]):.4f}" if len(found) == 2 else "")
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
