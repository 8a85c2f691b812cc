"""Write the inputs of `everything`, independently of cellmosaic, and print what they are.

Usage: inputs.py KIND FOLDER SCALE SEED
The seed sets the values and, within 15%, the numbers of genes and types. SCALE multiplies only the spots or the like.
"""

import gzip
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.io
import scipy.sparse as sp
from numpy.random import Generator
from pyarrow import csv
from timing import Floats


def about(random: Generator, size: int) -> int:
    return round(size * random.uniform(0.85, 1.15))


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(count)]


def barcodes(count: int) -> list[str]:
    return ["".join("ACGT"[index >> 2 * place & 3] for place in range(16)) + "-1" for index in range(count)]


def lattice(count: int) -> Floats:
    return np.stack(np.divmod(np.arange(count), int(count**0.5)), axis=1).astype(np.float64)


def create(path: str) -> str:
    Path(path).parent.mkdir(exist_ok=True)
    return path


def write_csv(path: str, keys: dict[str, Any], values: Any, columns: Iterable[str]) -> None:
    table = pa.table(keys | dict(zip(columns, np.ascontiguousarray(values.T))))
    with pa.output_stream(create(path)) as file:  # compressed if the name says so
        csv.write_csv(table, file, csv.WriteOptions(quoting_style="none"))


def annotated(counts: Any, rows: list[str]) -> ad.AnnData:
    genes = pd.DataFrame(index=names("Gene", counts.shape[1]))
    return ad.AnnData(sp.csr_matrix(counts, dtype="float32"), pd.DataFrame(index=rows), genes)


def profiles(random: Generator, genes: int, types: int, depth: float) -> Floats:
    """Types x genes mean counts. A tenth of the genes are raised in each type."""
    raised = np.where(random.random((types, genes)) < 0.1, 6.0, 1.0)
    means = random.lognormal(0, 1.3, genes) * random.lognormal(0, 0.5, (types, genes)) * raised
    return np.asarray(means * depth / means.sum(axis=1).mean())


def draw(random: Generator, weights: Any, means: Floats) -> sp.csr_matrix:
    """Overdispersed counts around `weights @ means`."""
    blocks = (weights[first : first + 2000] @ means for first in range(0, len(weights), 2000))
    return sp.vstack([sp.csr_matrix(random.poisson(block * random.gamma(8, 1 / 8, block.shape))) for block in blocks])


def write_cells(random: Generator, means: Floats, count: int) -> None:
    labels = np.arange(count) % len(means)
    cells = annotated(draw(random, np.eye(len(means))[labels], means), names("cell", count))
    cells.obs["cell_type"] = pd.Categorical.from_codes(labels, names("type", len(means)))
    cells.obsm["spatial"] = random.random((count, 2)) * count**0.5
    cells.write_h5ad("reference.h5ad")
    write_csv("signatures.csv", {"gene": cells.var_names}, means.T, names("type", len(means)))


def tissue(random: Generator, spots: int) -> str:
    genes, types = about(random, 600), about(random, 14)
    means = profiles(random, genes, types, 700)
    write_cells(random, means, 60 * types)
    on_platform = means * random.lognormal(0, 0.4, genes) * 0.3
    for prefix in ("", "labelled_"):
        places, rows = lattice(spots), names(f"{prefix}spot", spots)
        waves = np.sin(places @ random.normal(0, 8 / spots**0.5, (2, types)) + random.uniform(0, 7, types))
        weights = np.exp(2 * waves)
        truth = random.multinomial(1 + random.poisson(7, spots), weights / weights.sum(axis=1, keepdims=True))
        data = annotated(draw(random, truth, on_platform), rows)
        data.obsm["spatial"] = places
        data.write_h5ad(f"{prefix}spots.h5ad")
        write_csv(f"{prefix}truth.csv", {"spot": rows}, truth, names("type", types))
    return f"{spots:,} spots × {genes} genes × {types} types, with {60 * types} reference cells"


def cells(random: Generator, count: int) -> str:
    genes, types = about(random, 1100), about(random, 17)
    write_cells(random, profiles(random, genes, types, 300), count)
    return f"{count:,} cells × {genes:,} genes × {types} types"


def samples(random: Generator, count: int) -> str:
    genes = about(random, 1800)
    logs = 8 + random.uniform(0.2, 1.2, (genes, 1)) * random.normal(size=(genes, count))
    write_csv("expression.csv", {"gene": names("Gene", genes)}, np.exp2(logs).round(2), names("sample", count))
    return f"{count:,} samples × {genes:,} genes"


def sparse_counts(random: Generator, rows: int, genes: int, depth: int) -> sp.csr_matrix:
    levels = random.lognormal(0, 1.5, genes)
    table = np.repeat(np.arange(genes, dtype="int32"), np.ceil(levels * 1e6 / levels.sum()).astype(int))
    starts = np.concatenate([[0], random.poisson(depth, rows).cumsum()])
    molecules = table[random.integers(len(table), size=starts[-1], dtype="int32")]
    counts = sp.csr_matrix((np.ones(len(molecules), "int32"), molecules, starts), (rows, genes))
    counts.sum_duplicates()
    return counts


def write_tenx(path: str, data: ad.AnnData) -> None:
    with h5py.File(create(path), "w") as file:
        matrix = file.create_group("matrix")
        arrays = {
            "data": data.X.data.astype("int32"),
            "indices": data.X.indices.astype("int64"),
            "indptr": data.X.indptr,
        }
        for name, values in arrays.items():
            matrix.create_dataset(name, data=values, chunks=(min(len(values), 80_000),), compression=1, shuffle=True)
        matrix["shape"], matrix["barcodes"] = data.shape[::-1], data.obs_names.to_numpy("S")
        matrix["features/id"] = matrix["features/name"] = data.var_names.to_numpy("S")
        matrix["features/feature_type"] = np.full(data.n_vars, b"Gene Expression")
        matrix["features/genome"] = np.full(data.n_vars, b"made")


def bins(random: Generator, count: int) -> str:
    genes = about(random, 14_000)
    data = annotated(sparse_counts(random, count, genes, 130), barcodes(count))
    data.obsm["spatial"] = places = lattice(count)
    data.obs["cell_type"] = pd.Categorical.from_codes(random.integers(20, size=count), names("type", 20))
    data.write_h5ad("plain.h5ad")
    data.write_h5ad("gzip.h5ad", compression="gzip")
    data.write_zarr("counts.zarr")
    write_tenx("tenx/counts.h5", data)
    spots = pd.DataFrame({"barcode": data.obs_names, "in_tissue": 1, "array_row": 0, "array_col": 0})
    spots[["pxl_row_in_fullres", "pxl_col_in_fullres"]] = places
    for folder, matrix in [
        ("visium", "filtered_feature_bc"),
        ("hd", "filtered_feature_bc"),
        ("xenium", "cell_feature"),
    ]:
        Path(create(f"{folder}/{matrix}_matrix.h5")).hardlink_to("tenx/counts.h5")
    spots.to_csv(create("visium/spatial/tissue_positions.csv"), index=False)
    spots.to_parquet(create("hd/spatial/tissue_positions.parquet"))
    write_csv("xenium/cells.csv.gz", {"cell_id": data.obs_names}, places, ["x_centroid", "y_centroid"])
    return f"{count:,} bins × {genes:,} genes, {data.X.nnz / 1e6:.1f} million non-zeros"


def text(random: Generator, count: int) -> str:
    genes = names("Gene", about(random, 1000))
    counts, rows, places = sparse_counts(random, count, len(genes), 250), barcodes(count), lattice(count)
    with gzip.open(create("mtx/matrix.mtx.gz"), "wb", compresslevel=4) as file:
        scipy.io.mmwrite(file, counts.T)
    pd.Series(rows).to_csv("mtx/barcodes.tsv.gz", header=False, index=False)
    features = pd.DataFrame({"id": genes, "name": genes, "type": "Gene Expression"})
    features.to_csv("mtx/features.tsv.gz", sep="\t", header=False, index=False)
    dense, fields, ids = counts.toarray(), 1 + np.arange(count) // 100, 1 + np.arange(count) % 100
    write_csv("csv/counts.csv.gz", {"gene": genes}, dense.T, rows)
    write_csv("slideseq/MappedDGEForR.csv", {"gene": genes}, dense.T, rows)
    write_csv("slideseq/BeadLocationsForR.csv", {"barcodes": rows}, places, ["xcoord", "ycoord"])
    cosmx, ctd = {"fov": fields, "cell_ID": ids}, {"": np.arange(count), "fov": fields, "spot_id": ids}
    write_csv("cosmx/s_exprMat_file.csv", cosmx, dense, genes)
    write_csv("cosmx/s_metadata_file.csv", cosmx, places, ["CenterX_global_px", "CenterY_global_px"])
    write_csv("merscope/cell_by_gene.csv", {"cell": np.arange(count)}, dense, genes)
    write_csv("merscope/cell_metadata.csv", {"EntityID": np.arange(count)}, places, ["center_x", "center_y"])
    write_csv("spatialctd/spot_gene_expression.csv", ctd, dense, genes)
    write_csv("spatialctd/spot_location.csv", ctd, places, ["x", "y"])
    segments = pd.DataFrame(dense[: count // 50].T + 1, pd.Index(genes, name="TargetName"), names("roi", count // 50))
    segments.to_excel(create("geomx/export.xlsx"), sheet_name="TargetCountMatrix")
    return f"{count:,} cells (for GeoMx, {count // 50} segments) × {len(genes):,} genes"


def points(random: Generator, count: int) -> str:
    rows, types = {"spot": names("spot", count)}, names("type", about(random, 12))
    write_csv("plane.csv", rows, random.random((count, 2)) * count**0.5, "xy")
    write_csv("space.csv", rows, random.random((count, 3)), "xyz")
    write_csv("lattice.csv", rows, lattice(count), "xy")
    truth = random.multinomial(6, random.dirichlet(np.full(len(types), 3)), count)
    estimate = random.gamma(truth + 0.3)
    write_csv("truth.csv", rows, truth, types)
    write_csv("estimate.csv", rows, (estimate / estimate.sum(axis=1, keepdims=True)).astype("float32"), types)
    return f"{count:,} points × {len(types)} types"


def features(random: Generator, count: int) -> str:
    rows, width = {"spot": names("spot", count)}, about(random, 40)
    values = random.normal(size=(10, width))[random.integers(10, size=count)] + random.normal(size=(count, width))
    write_csv("features.csv", rows, values, names("component", width))
    write_csv("plane.csv", rows, random.random((count, 2)), "xy")
    return f"{count:,} points × {width} features"


def write_fasta(random: Generator, path: str, ids: list[str], length: int) -> None:
    bases = np.frombuffer(b"ACGT", "uint8")[random.integers(4, size=(len(ids), length), dtype="uint8")]
    Path(path).write_bytes(b"".join(b">%s\n%s\n" % (name.encode(), row.tobytes()) for name, row in zip(ids, bases)))


def write_motifs(random: Generator, path: str, count: int) -> None:
    lines = ["MEME version 4\n\nALPHABET= ACGT\n"]
    for name in names("motif", count):
        rows = random.dirichlet(np.full(4, 0.4), random.integers(6, 20))
        lines += [f"MOTIF {name}\nletter-probability matrix: alength= 4 w= {len(rows)} nsites= 50 E= 0"]
        lines += [" ".join(f"{share:.6f}" for share in row) for row in rows] + [""]
    Path(path).write_text("\n".join(lines) + "\n")


def dna(random: Generator, count: int) -> str:
    length, tasks, ids = about(random, 600), names("task", about(random, 30)), names("gene", count + 8)
    write_fasta(random, "sequences.fa", ids, length)
    write_csv("labels.csv", {"id": ids}, random.binomial(1, 0.3, (len(ids), len(tasks))), tasks)
    write_csv("split.csv", {"id": ids}, np.array([["train"]] * count + [["valid"], ["test"]] * 4), ["split"])
    write_motifs(random, "queries.meme", count // 5)
    write_motifs(random, "targets.meme", 600)
    write_fasta(random, "genome.fa", names("chr", count // 10), 500_000)
    gene = "chr0\tmade\tgene\t{0}\t{1}\t.\t+\t.\tID=gene{0};biotype=protein_coding\n"
    Path("genes.gff3").write_text(
        "##gff-version 3\n" + "".join(gene.format(n + 1, n + 900) for n in range(100 * count))
    )
    return f"{count} sequences × {length} bases × {len(tasks)} tasks; {count // 5} motifs against 600"


KINDS: dict[str, tuple[Callable[[Generator, int], str], int]] = {
    "section": (tissue, 200),
    "slide": (tissue, 2000),
    "cells": (cells, 3000),
    "samples": (samples, 100),
    "bins": (bins, 15_000),
    "text": (text, 1000),
    "points": (points, 25_000),
    "features": (features, 1500),
    "dna": (dna, 50),
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case [kind, folder, scale, seed] if kind in KINDS:
            write, size = KINDS[kind]
            os.chdir(folder)
            print(write(np.random.default_rng(int(seed)), size * int(scale)))
        case _:
            sys.exit(__doc__)
