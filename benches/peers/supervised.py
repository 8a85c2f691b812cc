#!/usr/bin/env python3
"""Time GNNDeconvolver's network in torch-geometric, on one thread.

Usage: supervised.py time gnn-deconvolver|original TASK_DIR

`gnn-deconvolver` does the work of cellmosaic's defaults, and `original` 200 epochs of Venegas's (2024) network, as
`spatialctd speed` does. Features and graph are timed whole. A few epochs are timed and scaled, with the graph both as
an edge list and as a sparse matrix, and the faster counts. The last line is JSON, in processor seconds.
"""

import json
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import numpy.typing as npt
import pandas as pd
import scipy.sparse as sp
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from torch_geometric.nn import GCNConv
from torch_geometric.utils import from_scipy_sparse_matrix, to_torch_csr_tensor

NEIGHBOURS = 5
EPOCHS_IN_A_ROUND = 5
TIMED_ROUNDS = 4

Floats = npt.NDArray[np.float32]
Indices = npt.NDArray[np.intp]


@dataclass(frozen=True)
class Job:
    is_original: bool
    width: int
    edge_share: float
    epochs: int


JOBS = {
    # Three edge shares and a refit, of 150 epochs each.
    "gnn-deconvolver": Job(is_original=False, width=128, edge_share=0.1, epochs=600),
    "original": Job(is_original=True, width=256, edge_share=1.0, epochs=200),
}


def nearest(points: Floats, queries: Indices, targets: Indices, metric: str) -> sp.csr_matrix:
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric=metric).fit(points[targets])
    found = search.kneighbors(None if queries is targets else points[queries], return_distance=False)
    ends = (np.repeat(queries, NEIGHBOURS), targets[found].ravel())
    return sp.csr_matrix((np.ones(found.size), ends), shape=(len(points), len(points)))


def smoothing(scores: Floats, positions: Floats, samples: list[Indices], share: float) -> sp.csr_matrix:
    """(1 - s) I + s Â."""
    kinds = [
        (0.3, [nearest(positions, own, own, "euclidean") for own in samples]),
        (0.7, [nearest(scores, own, own, "cosine") for own in samples]),
        (1.0, [nearest(scores, own, other, "cosine") for own in samples for other in samples if other is not own]),
    ]
    identity = looped = sp.eye(len(scores), format="csr")
    for weight, parts in kinds:
        directed = sum(parts[1:], parts[0])
        looped = looped + weight * directed.maximum(directed.T)
    scales = sp.diags(np.asarray(looped.sum(axis=1)).ravel() ** -0.5)
    return (1 - share) * identity + share * scales @ looped @ scales


def sparsemax(values: torch.Tensor) -> torch.Tensor:
    ordered = values.sort(dim=1, descending=True).values
    shift = ((ordered.cumsum(dim=1) - 1) / torch.arange(1, values.shape[1] + 1)).amax(dim=1, keepdim=True)
    return (values - shift).clamp(min=0)


def seconds_an_epoch(job: Job, features: torch.Tensor, graph: tuple[torch.Tensor, ...], truth: torch.Tensor) -> float:
    hidden = GCNConv(features.shape[1], job.width, normalize=False)
    output = GCNConv(job.width, truth.shape[1], normalize=False)
    optimizer = torch.optim.Adam([*hidden.parameters(), *output.parameters()], lr=0.001, weight_decay=0.001, fused=True)

    def forward() -> torch.Tensor:
        outputs: torch.Tensor = output(hidden(features, *graph).relu(), *graph)
        return outputs[: len(truth)]

    def one_round() -> None:
        for _ in range(EPOCHS_IN_A_ROUND):
            optimizer.zero_grad()
            outputs = forward()
            if job.is_original:
                loss = torch.nn.functional.cross_entropy(outputs, truth)
            else:
                loss = ((sparsemax(outputs.detach() / 10) - truth) * outputs).sum() / len(truth)
            torch.autograd.backward(loss)
            optimizer.step()
        with torch.no_grad():
            forward()

    one_round()
    start = time.process_time()
    for _ in range(TIMED_ROUNDS):
        one_round()
    return (time.process_time() - start) / (TIMED_ROUNDS * EPOCHS_IN_A_ROUND)


def main(job: Job, task: Path) -> None:
    torch.set_num_threads(1)
    sets = [ad.read_h5ad(task / name) for name in ("labelled_spots.h5ad", "spots.h5ad")]
    cells = pd.read_csv(task / "labelled_truth.csv", index_col=0).to_numpy(np.float32)
    truth = torch.from_numpy(cells / np.maximum(cells.sum(axis=1, keepdims=True), 1e-6))
    genes = sets[0].var_names.intersection(sets[1].var_names)
    names = [f"{side} {name}" for side, spots in enumerate(sets) for name in spots.obs.get("sample", [""] * len(spots))]

    start = time.process_time()
    counts = sp.vstack([spots[:, genes].X for spots in sets]).toarray().astype(np.float32)
    total = 1e4 if job.is_original else len(genes) / 3
    logs = np.log1p(total * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    scores = PCA(50 if job.is_original else 100, random_state=0).fit_transform(logs)
    samples = [np.flatnonzero(np.array(names) == name) for name in dict.fromkeys(names)]
    positions = np.vstack([spots.obsm["spatial"] for spots in sets])
    edges, weights = from_scipy_sparse_matrix(smoothing(scores[:, :50], positions, samples, job.edge_share))
    features = torch.from_numpy(np.ascontiguousarray(logs if job.is_original else scores / scores.std()))
    preparation = time.process_time() - start

    graphs = {"edge list": (edges, weights.float()), "sparse matrix": (to_torch_csr_tensor(edges, weights.float()),)}
    epochs = {form: seconds_an_epoch(job, features, graph, truth) for form, graph in graphs.items()}
    print(f"features and graph: {preparation:.2f} s")
    for form, seconds in epochs.items():
        print(f"{form}: {1000 * seconds:.1f} ms an epoch")
    seconds = preparation + job.epochs * min(epochs.values())
    print(json.dumps({"peer": "torch-geometric", "seconds": seconds, "scaled": True}))


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] != "time" or sys.argv[2] not in JOBS:
        sys.exit(__doc__)
    warnings.filterwarnings("ignore", message="Sparse")
    main(JOBS[sys.argv[2]], Path(sys.argv[3]))
