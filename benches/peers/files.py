"""The peers of the readers and writers: anndata, scanpy, and pandas as squidpy uses it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import anndata as ad
import pandas as pd
import scipy.sparse as sp
from timing import Timing, main, seconds

PLAIN_TABLES = {
    "cosmx": ("s_exprMat_file.csv", "s_metadata_file.csv", [0, 1]),
    "merscope": ("cell_by_gene.csv", "cell_metadata.csv", [0]),
    "spatialctd": ("spot_gene_expression.csv", "spot_location.csv", [0, 1, 2]),
    "slideseq": ("MappedDGEForR.csv", "BeadLocationsForR.csv", [0]),
}


def reading(peer: str, read: Callable[..., object], *arguments: Any, **options: Any) -> Callable[[], Timing]:
    return lambda: Timing(peer, seconds(partial(read, *arguments, **options)))


def tenx(path: str, read_positions: Callable[[], pd.DataFrame] | None = None) -> Timing:
    import scanpy as sc

    def read() -> object:
        data = sc.read_10x_mtx(path) if path == "mtx" else sc.read_10x_h5(path)
        return read_positions and data.obs.join(read_positions())

    return Timing("scanpy", seconds(read))


def parquet_positions() -> pd.DataFrame:
    return pd.read_parquet("hd/spatial/tissue_positions.parquet").set_index("barcode")


def plain_tables(folder: str) -> object:
    counts, positions, keys = PLAIN_TABLES[folder]
    table, places = (pd.read_csv(f"{folder}/{name}", index_col=keys) for name in (counts, positions))
    table = table.T if folder == "slideseq" else table
    return sp.csr_matrix(table.to_numpy()), places.reindex(table.index)


def reference() -> object:
    cells = ad.read_h5ad("plain.h5ad")
    member = sp.csr_matrix(pd.get_dummies(cells.obs["cell_type"], dtype="float32").T)
    return (member @ cells.X) / member.sum(axis=1)


def write_h5ad() -> Timing:
    return Timing("anndata", seconds(partial(ad.read_h5ad("plain.h5ad").write_h5ad, "written.h5ad")))


def write_table() -> Timing:
    table = pd.read_csv("estimate.csv", index_col=0).astype("float32")
    return Timing("pandas", seconds(partial(table.to_csv, "written.csv")))


def csv_positions(path: str) -> Callable[[], pd.DataFrame]:
    return partial(pd.read_csv, path, index_col=0)


READERS: dict[str, Callable[[], Timing]] = {
    "h5ad": reading("anndata", ad.read_h5ad, "plain.h5ad"),
    "h5ad-gzip": reading("anndata", ad.read_h5ad, "gzip.h5ad"),
    "zarr": reading("anndata", ad.read_zarr, "counts.zarr"),
    "reference": reading("anndata, SciPy", reference),
    "10x-h5": partial(tenx, "tenx/counts.h5"),
    "visium": partial(tenx, "tenx/counts.h5", csv_positions("visium/spatial/tissue_positions.csv")),
    "visium-hd": partial(tenx, "tenx/counts.h5", parquet_positions),
    "xenium": partial(tenx, "tenx/counts.h5", csv_positions("xenium/cells.csv.gz")),
    "10x-mtx": partial(tenx, "mtx"),
    "csv-gzip": reading("pandas", pd.read_csv, "csv/counts.csv.gz", index_col=0),
    "geomx": reading("pandas", pd.read_excel, "geomx/export.xlsx", index_col=0),
    "table": reading("pandas", pd.read_csv, "estimate.csv", index_col=0),
    **{folder: reading("pandas", plain_tables, folder) for folder in PLAIN_TABLES},
}

if __name__ == "__main__":
    main(write_h5ad, write_table, others={f"read-{name}": job for name, job in READERS.items()})
