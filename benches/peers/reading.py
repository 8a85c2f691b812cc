"""Make the inputs of the reading benchmark, and time anndata and scanpy on them.

python reading.py make SIM_HD_SPOTS.h5ad FOLDER   writes the same counts in other formats, and an atlas
python reading.py time PATH                        prints the seconds that the peer takes to read PATH
"""

import gzip
import sys
import time
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.io
import scipy.sparse as sp

MTX_SPOTS = 120_000
CSV_SPOTS = 2_000
ATLAS_CELLS = 1_000_000
ATLAS_VALUES_A_CELL = 400


def make_formats(spots: Path, out: Path) -> None:
    data = ad.read_h5ad(spots)
    data.write_h5ad(out / "gzip.h5ad", compression="gzip")

    part = data[:MTX_SPOTS]
    (out / "mtx").mkdir(exist_ok=True)
    with gzip.open(out / "mtx/matrix.mtx.gz", "wb", compresslevel=4) as file:
        scipy.io.mmwrite(file, sp.csr_matrix(part.X).T)
    pd.Series(part.obs_names).to_csv(out / "mtx/barcodes.tsv.gz", header=False, index=False)
    features = pd.DataFrame({"id": part.var_names, "name": part.var_names, "type": "Gene Expression"})
    features.to_csv(out / "mtx/features.tsv.gz", sep="\t", header=False, index=False)

    data[:CSV_SPOTS].to_df().T.to_csv(out / "counts.csv.gz", compression={"method": "gzip", "compresslevel": 4})


def make_atlas(path: Path) -> None:
    """A file laid out as CELLxGENE's are, with logarithms in X and counts in raw/X."""
    random, cells, genes, step = np.random.default_rng(0), ATLAS_CELLS, 30_000, 20_000
    types = [f"type {number}" for number in range(59)] + ["unknown"]
    obs = pd.DataFrame(index=[f"AAACCTGAGAAACCAT-{cell}" for cell in range(cells)])
    obs["cell_type"] = pd.Categorical.from_codes(np.minimum(random.geometric(0.07, cells) - 1, 59), types)
    obs["assay"] = pd.Categorical.from_codes(random.binomial(1, 0.2, cells), ["10x 3' v3", "Smart-seq2"])
    obs["donor_id"] = pd.Categorical(np.arange(cells) // 10_000)
    obs["observation_joinid"] = [f"{cell:010x}" for cell in range(cells)]
    for number in range(30):
        obs[f"annotation_{number}"] = obs["donor_id"] if number % 3 else random.random(cells)
    var = pd.DataFrame({"feature_name": [f"G{gene}" for gene in range(genes)]})
    var.index = pd.Index([f"ENSG{gene:011}" for gene in range(genes)])
    ad.AnnData(obs=obs, var=var).write_h5ad(path)

    gaps = random.integers(1, genes // ATLAS_VALUES_A_CELL, (step, ATLAS_VALUES_A_CELL))
    indices, counts = gaps.cumsum(axis=1).ravel(), random.geometric(0.4, gaps.size).astype("float32")
    with h5py.File(path, "a") as file:
        file.pop("raw", None)
        ad.io.write_elem(file.create_group("raw"), "var", var)
        for name, values in [("X", np.log1p(3.7 * counts)), ("raw/X", counts)]:
            group = file.create_group(name)
            group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [cells, genes]})
            group["indptr"] = np.arange(cells + 1) * ATLAS_VALUES_A_CELL
            for child, block in [("data", values), ("indices", indices.astype("int32"))]:
                stored = group.create_dataset(child, (cells * ATLAS_VALUES_A_CELL,), block.dtype, chunks=(1 << 16,))
                for start in range(0, len(stored), len(block)):
                    stored[start : start + len(block)] = block


def time_peer(path: Path) -> None:
    start = time.perf_counter()
    if path.is_dir():
        data = sc.read_10x_mtx(path)
    elif path.suffix == ".h5ad":
        data = ad.read_h5ad(path)
    else:
        data = sc.read_csv(path)
    print(f"{path.name}: {data.n_obs} x {data.n_vars} in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", spots, folder]:
            Path(folder).mkdir(parents=True, exist_ok=True)
            make_formats(Path(spots), Path(folder))
            make_atlas(Path(folder) / "atlas.h5ad")
        case ["time", *paths]:
            for argument in paths:
                time_peer(Path(argument))
        case _:
            sys.exit(__doc__)
