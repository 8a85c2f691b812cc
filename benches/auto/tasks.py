"""Write the tasks of the benchmark of `auto`, with an index of them.

Usage: tasks.py DATA OUT

DATA is the folder of outside data. Its own tasks are listed as `given`; the others are made here from the same cells.
"""

import runpy
import subprocess
import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter

pd.set_option("future.infer_string", False)
FEWEST_CELLS = 5
PANELS = {
    "lung": ["ctd-lung", "ctd-lung5"],
    "kidney": ["ctd-kidney"],
    "liver": ["ctd-liver", "ctd-liver-scrna"],
    "hypothalamus": ["merfish-mpoa", "merfish-mpoa-scrna"],
    "brain": ["seqfish-cortex", "seqfish-cortex-scrna", "starmap-visp-scrna", "osmfish-cortex"],
    "embryo": ["seqfish-embryo"],
}
SLIDES = {"slide-her2": "breast", "slide-dlpfc": "brain", "slide-pdac": "pdac"}
Source: TypeAlias = ad.AnnData | pd.DataFrame


@dataclass(frozen=True)
class Layout:
    """A square slide. `dominant` makes up most of it, and `spill` of each spot's RNA goes to the spots around."""

    side: int = 20
    cells: float = 8
    depth: int = 6000
    dominant: str | None = None
    spill: float = 0


SPOTS, BINS, DENSE = Layout(), Layout(40, 1.6, 250), Layout(cells=25, depth=10_000, spill=0.15)


@dataclass
class Index:
    out: Path
    rows: list[tuple[str, str, str, str, Path]] = field(default_factory=list)

    def add(self, name: str, family: str, tissue: str, kind: str, folder: Path | None = None) -> Path:
        folder = folder or self.out / name
        folder.mkdir(parents=True, exist_ok=True)
        self.rows.append((name, family, tissue, kind, folder.resolve()))
        return folder


def generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def labels(cells: ad.AnnData) -> pd.Series:
    return cells.obs["cell_type"].astype(str)


def with_enough_cells(cells: ad.AnnData) -> ad.AnnData:
    return cells[labels(cells).map(labels(cells).value_counts()).to_numpy() >= FEWEST_CELLS].copy()


def means(cells: ad.AnnData) -> pd.DataFrame:
    columns = {
        name: np.asarray(cells.X[rows].mean(axis=0)).ravel()
        for name, rows in cells.obs.groupby(labels(cells)).indices.items()
    }
    return pd.DataFrame(columns, cells.var_names)


def renamed(cells: ad.AnnData, names: Mapping[str, str]) -> ad.AnnData:
    """The cells whose type starts with a key of `names`, under its value."""
    new = labels(cells).map(lambda old: next((name for start, name in names.items() if old.startswith(start)), ""))
    kept = cells[(new != "").to_numpy()].copy()
    kept.obs["cell_type"] = new[new != ""].to_numpy()
    return kept


def write(
    folder: Path, counts: sp.csr_matrix, genes: pd.Index, places: np.ndarray, truth: pd.DataFrame, source: Source
) -> None:
    """A third column of `places` says which slide a spot is on."""
    signatures = source if isinstance(source, pd.DataFrame) else means(source)
    if isinstance(source, ad.AnnData):
        source.write_h5ad(folder / "reference.h5ad")
    signatures.to_csv(folder / "signatures.csv", index_label="gene", float_format="%.5g")
    names = pd.Index([f"s{spot}" for spot in range(counts.shape[0])])
    counts.eliminate_zeros()
    spots = ad.AnnData(counts.astype("int32").sorted_indices(), pd.DataFrame(index=names), pd.DataFrame(index=genes))
    spots.obsm["spatial"] = places[:, :2].astype(float)
    if places.shape[1] > 2:
        spots.obs["sample"] = [f"slide{slide}" for slide in places[:, 2]]
    spots.write_h5ad(folder / "spots.h5ad")
    truth.set_axis(names).reindex(columns=signatures.columns, fill_value=0).to_csv(
        folder / "truth.csv", index_label="spot"
    )


def thinned(counts: sp.csr_matrix, kept: np.ndarray, rng: np.random.Generator) -> sp.csr_matrix:
    counts = sp.csr_matrix(counts, dtype="int64", copy=True)
    counts.data = rng.binomial(counts.data, np.repeat(kept.clip(max=1), np.diff(counts.indptr)))
    return counts


def scatter(folder: Path, query: ad.AnnData, source: Source, layout: Layout) -> None:
    """Drops the cells of `query` on a grid, each type in patches of its own, and sequences the grid."""
    rng, n_spots = generator(folder.name), layout.side**2
    source = source if isinstance(source, pd.DataFrame) else with_enough_cells(source)
    known = set(source.columns if isinstance(source, pd.DataFrame) else labels(source))
    query = with_enough_cells(query[labels(query).isin(known).to_numpy()])
    members = query.obs.groupby(labels(query)).indices
    patches = gaussian_filter(rng.normal(size=(layout.side, layout.side, len(members))), (1.7, 1.7, 0)).reshape(
        n_spots, -1
    )
    levels = np.array([len(rows) for rows in members.values()]) ** 0.4 * rng.lognormal(0, 0.9, len(members))
    if layout.dominant:
        levels[list(members).index(layout.dominant)] = 15 * levels.sum()
    odds = levels * np.exp(rng.uniform(0.6, 1.8, len(members)) * patches / patches.std(axis=0))
    truth = rng.multinomial(1 + rng.poisson(layout.cells - 1, n_spots), odds / odds.sum(axis=1, keepdims=True))
    chosen = np.concatenate([rng.choice(rows, number) for rows, number in zip(members.values(), truth.sum(axis=0))])
    spots = np.repeat(np.tile(np.arange(n_spots), len(members)), truth.T.ravel())
    counts = sp.csr_matrix((np.ones(len(spots), "int64"), (spots, chosen)), (n_spots, query.n_obs)) @ query.X
    counts = thinned(counts, min(0.7, layout.depth * n_spots / counts.sum()) * rng.lognormal(0, 0.3, n_spots), rng)
    places = np.column_stack(np.divmod(np.arange(n_spots), layout.side))
    if layout.spill:
        lost = thinned(counts, np.full(n_spots, layout.spill), rng).tocoo()
        rows, genes = np.repeat(lost.row, lost.data), np.repeat(lost.col, lost.data)
        landed = (places[rows] + rng.normal(0, 2, (len(rows), 2)).round().astype(int)) % layout.side
        counts = counts - lost + sp.csr_matrix((np.ones_like(rows), (landed @ [layout.side, 1], genes)), counts.shape)
    write(
        folder, sp.csr_matrix(counts), query.var_names, 100 * places, pd.DataFrame(truth, columns=list(members)), source
    )


def study(folder: Path, donors: ad.AnnData, source: ad.AnnData) -> None:
    """One slide from each donor."""
    slides, truths = [], []
    for donor, rows in donors.obs.groupby("batch", observed=True).indices.items():
        part = folder / f"{folder.name}-{donor}"
        part.mkdir(exist_ok=True)
        scatter(part, donors[rows], source, Layout(side=14))
        slides.append(ad.read_h5ad(part / "spots.h5ad"))
        truths.append(pd.read_csv(part / "truth.csv", index_col=0))
    places = np.vstack([np.insert(slide.obsm["spatial"], 2, number, axis=1) for number, slide in enumerate(slides)])
    counts = sp.vstack([slide.X for slide in slides], format="csr")
    write(folder, counts, donors.var_names, places.astype(int), pd.concat(truths), with_enough_cells(source))


def make_transcriptomes(data: Path, index: Index) -> None:
    def cells(name: str, *batches: str) -> ad.AnnData:
        found = ad.read_h5ad(data / "sequenced" / f"{name}.h5ad")
        return found[found.obs["batch"].isin(batches).to_numpy()].copy() if batches else found

    def profiles(name: str) -> pd.DataFrame:
        return pd.read_csv(data / "sequenced" / f"{name}-profiles.csv.gz", index_col=0)

    def add(
        tissue: str, kind: str, query: ad.AnnData, source: Source, layout: Layout = SPOTS, suffix: str = ""
    ) -> None:
        scatter(index.add(f"{tissue}-{kind}{suffix}", "transcriptome", tissue, kind), query, source, layout)

    islets, smartseq = cells("pancreas-indrop"), cells("pancreas-smartseq")
    early, late = cells("pancreas-indrop", "human1", "human2"), cells("pancreas-indrop", "human3", "human4")
    fresh, control, stimulated = cells("pbmc-3k"), cells("pbmc-control"), cells("pbmc-stimulated")
    healthy, patients = cells("marrow", "BM1", "BM2", "BM3"), cells("marrow", "AML419A", "AML707B", "AML328", "AML556")
    gut, other_gut = cells("intestine", "SmallIntestine_1"), cells("intestine", "SmallIntestine_2", "SmallIntestine_3")
    pdac, breast = cells("pdac"), cells("breast")

    add("pancreas", "swapped", early, late)
    add("pancreas", "swapped", smartseq, islets, suffix="-protocol")
    add("blood", "swapped", control, fresh)
    add("blood", "swapped", control, stimulated, suffix="-stimulated")
    add("marrow", "swapped", healthy, patients)
    add("intestine", "swapped", gut, other_gut)
    add("pdac", "swapped", pdac[1::2], pdac[::2])
    add("breast", "swapped", breast[1::2], breast[::2])

    add("lung", "reseeded", cells("lung"), profiles("lung"))
    add("liver", "reseeded", cells("liver"), profiles("liver"))
    add("blood", "reseeded", stimulated, profiles("blood"))
    add("pancreas", "reseeded", islets, means(smartseq))

    coarse = {"CD4": "T", "CD8": "T", "NK": "NK", "B": "B", "CD1": "Mono", "DC": "cDC", "pDC": "pDC"}
    add("blood", "organ", renamed(fresh, coarse), healthy)
    add(
        "pdac",
        "organ",
        renamed(
            pdac,
            {
                "Ductal": "ductal",
                "Acinar": "acinar",
                "Endoth": "endothelial",
                "Fibro": "stellate",
                "Macro": "macrophage",
                "Mast": "mast",
            },
        ),
        islets,
    )

    of_pdac = {
        "Cancer": "cancer",
        "Fibro": "fibroblast",
        "Endoth": "endothelial",
        "T cells": "T",
        "M": "myeloid",
        "mDC": "myeloid",
    }
    of_breast = {"Cancer": "cancer", "CAFs": "fibroblast", "Endoth": "endothelial", "T-": "T", "Myeloid": "myeloid"}
    tumours = renamed(pdac[(labels(pdac) != "Mast cells").to_numpy()], of_pdac), renamed(breast, of_breast)
    add("pdac", "tumour", *tumours)
    add("breast", "tumour", *tumours[::-1])
    others = {name: name for name in labels(pdac) if not name.startswith("Cancer")}
    add(
        "pdac",
        "tumour",
        renamed(pdac[::2], others | {"Cancer clone B": "cancer"}),
        renamed(pdac[1::2], others | {"Cancer clone A": "cancer"}),
        suffix="-clone",
    )
    add("marrow", "tumour", cells("marrow", "AML328", "AML419A"), cells("marrow", "AML707B", "AML556", "BM3"))

    add("pancreas", "dominant", late, early, Layout(dominant="beta"))
    add("blood", "dominant", fresh, control, Layout(dominant="CD4 T"))
    add("breast", "dominant", breast[::2], breast[1::2], Layout(dominant="Cancer Epithelial"))
    add("liver", "dominant", cells("liver"), profiles("liver"), Layout(dominant="Hepatocyte"))

    add("marrow", "bins", patients, healthy, BINS)
    add("intestine", "bins", other_gut, gut, BINS)
    add("lung", "bins", cells("lung"), profiles("lung"), BINS)

    add("pancreas", "dense", islets, smartseq, DENSE)
    add("blood", "dense", stimulated, fresh, DENSE)
    add("breast", "dense", breast[::2], breast[1::2], DENSE)

    study(index.add("marrow-study", "transcriptome", "marrow", "study"), patients, healthy)
    study(index.add("pancreas-study", "transcriptome", "pancreas", "study"), islets, smartseq)

    def atlas(*parts: ad.AnnData) -> ad.AnnData:
        tagged = [
            renamed(part, {name: f"{tag} {name}" for name in sorted(set(labels(part)), reverse=True)})
            for tag, part in enumerate(parts)
        ]
        return ad.concat(tagged, index_unique="-")

    add(
        "atlas",
        "fine",
        atlas(late, fresh, patients, pdac[::2], breast[::2]),
        atlas(early, control, healthy, pdac[1::2], breast[1::2]),
    )


def make_exact(data: Path, index: Index) -> None:
    """Poisson counts of whole cells with no variation, in the manner of the inputs of the speed benchmark."""
    simulate = runpy.run_path(str(data / "simulate.py"))["write"]
    simulate(index.add("exact-spots", "simulation", "simulation", "exact"), 20, 12_080, 49, 9, 10_000, seed=5)
    simulate(index.add("exact-bins", "simulation", "simulation", "exact"), 50, 17_818, 36, 1.5, 200, seed=6)


def make_panels(data: Path, index: Index) -> None:
    for tissue, names in PANELS.items():
        for name in names:
            given = index.add(name, "panel", tissue, "given", data / "data" / name)
            has_cells = (given / "reference.h5ad").exists()
            source = (
                ad.read_h5ad(given / "reference.h5ad")
                if has_cells
                else pd.read_csv(given / "signatures.csv", index_col=0)
            )
            spots, truth = ad.read_h5ad(given / "spots.h5ad"), pd.read_csv(given / "truth.csv", index_col=0)
            if name in ("ctd-lung5", "ctd-liver-scrna", "merfish-mpoa-scrna", "seqfish-embryo"):
                counts = thinned(spots.X, np.full(spots.n_obs, 300 * spots.n_obs / spots.X.sum()), generator(name))
                write(
                    index.add(f"{name}-shallow", "panel", tissue, "shallow"),
                    counts,
                    spots.var_names,
                    spots.obsm["spatial"],
                    truth,
                    source,
                )
            if has_cells and (given / "labelled_spots.h5ad").exists():
                theirs, their_truth = (
                    ad.read_h5ad(given / "labelled_spots.h5ad"),
                    pd.read_csv(given / "labelled_truth.csv", index_col=0),
                )
                cells = with_enough_cells(ad.read_h5ad(given / "cells.h5ad"))
                kept = their_truth[sorted(set(labels(cells)) & set(their_truth))].sum(axis=1).to_numpy() > 0
                folder = index.add(f"{name}-swapped", "panel", tissue, "swapped")
                write(
                    folder,
                    sp.csr_matrix(theirs.X[kept]),
                    theirs.var_names,
                    theirs.obsm["spatial"][kept],
                    their_truth[kept],
                    cells,
                )
            if name in ("merfish-mpoa", "starmap-visp-scrna"):
                cells = ad.read_h5ad(given / "cells.h5ad")
                width = np.diff(np.unique(spots.obsm["spatial"][:, 0])).min() * 0.4
                places, squares = np.unique(cells.obsm["spatial"] // width, axis=0, return_inverse=True)
                member = sp.csr_matrix((np.ones(cells.n_obs, "int64"), (squares.ravel(), np.arange(cells.n_obs))))
                kinds = pd.get_dummies(labels(cells), dtype=int)
                small_truth = pd.DataFrame(member @ kinds.to_numpy(), columns=kinds.columns)
                write(
                    index.add(f"{name}-bins", "panel", tissue, "bins"),
                    member @ cells.X,
                    cells.var_names,
                    places * width,
                    small_truth,
                    source,
                )
    # The cortex's imaged cells, with the labels of the sequenced ones, make a second pairing across platforms.
    visual, somatosensory = (
        ad.read_h5ad(data / "data" / name / "cells.h5ad") for name in ("starmap-visp-scrna", "merfish-mpoa")
    )
    scatter(
        index.add("starmap-dominant", "panel", "brain", "dominant"),
        visual[::2],
        visual[1::2],
        Layout(dominant=labels(visual).mode()[0]),
    )
    sequenced = ad.read_h5ad(data / "data/merfish-mpoa-scrna/reference.h5ad")
    scatter(
        index.add("merfish-dominant", "panel", "hypothalamus", "dominant"),
        somatosensory,
        sequenced,
        Layout(dominant="Inhibitory"),
    )


def main(data: Path, out: Path) -> None:
    index = Index(out)
    subprocess.run([sys.executable, data / "make_tasks.py", out], check=True)
    for folder in sorted(out.glob("wt-*")):
        index.add(folder.name, "transcriptome", folder.name.split("-")[1], "given")
    for name, tissue in SLIDES.items():
        index.add(name, "slide", tissue, "given")
    make_transcriptomes(data, index)
    make_panels(data, index)
    make_exact(data, index)
    pd.DataFrame(index.rows, columns=["name", "family", "tissue", "kind", "folder"]).to_csv(
        out / "index.csv", index=False
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
