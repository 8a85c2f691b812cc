"""Usage: annotate.py BINARY DATA. How right and how well calibrated `annotate` is, beside `deconvolve`'s dominant type."""

import subprocess
import sys
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

PANELS = [
    "merfish-mpoa",
    "merfish-mpoa-scrna",
    "starmap-visp-scrna",
    "seqfish-cortex-scrna",
    "seqfish-embryo",
    "osmfish-cortex",
]
STUDIES = [
    ("pbmc-3k", "pbmc-control"),
    ("pbmc-stimulated", "pbmc-3k"),
    ("pancreas-indrop", "pancreas-smartseq"),
    ("pancreas-smartseq", "pancreas-indrop"),
]


def judge(command: list[object], table: str, truth: pd.Series) -> tuple[float, float]:
    """The accuracy and the calibration error, on the cells whose type the reference has."""
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*map(str, command), "--out", out], check=True, capture_output=True)
        found = pd.read_csv(Path(out, table), index_col=0).set_axis(truth.index)
    found = found[truth.isin(found.columns) & (found.sum(axis=1) > 0)]
    right, sure = found.idxmax(axis=1) == truth[found.index], found.max(axis=1)
    gaps = (right - sure).groupby(np.minimum(sure * 10, 9).astype(int)).sum()
    return float(right.mean()), float(gaps.abs().sum() / len(found))


def main(binary: Path, data: Path) -> None:
    pairs = {name: [data / "data" / name / f"{side}.h5ad" for side in ("cells", "reference")] for name in PANELS}
    pairs |= {" with ".join(names): [data / "sequenced" / f"{name}.h5ad" for name in names] for names in STUDIES}
    print("| Cells | Right: dominant type | `--no-adapt` | `annotate` | Calibration error: `--no-adapt` | `annotate` |")
    for name, (cells, reference) in pairs.items():
        truth, given = ad.read_h5ad(cells).obs["cell_type"].astype(str), [cells, "--reference", reference]
        dominant, _ = judge([binary, "deconvolve", *given], "proportions.csv", truth)
        plain = judge([binary, "annotate", "--no-adapt", *given], "probabilities.csv", truth)
        adapted = judge([binary, "annotate", *given], "probabilities.csv", truth)
        print(f"| {name} | {dominant:.3f} | {plain[0]:.3f} | {adapted[0]:.3f} | {plain[1]:.3f} | {adapted[1]:.3f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
