"""Time SciPy's cKDTree and torch-geometric's GATv2 on the problems of `src/bin/graphs.rs`.

Usage: graphs.py [THREADS]
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from torch_geometric.nn import GATv2Conv

Points = NDArray[np.float64]


def median_seconds(repeats: int, work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def search(points: Points, threads: int, tuned: bool) -> object:
    """Only the lists, with no sparse matrix made from them. The seventh is the point itself."""
    tree = cKDTree(points, balanced_tree=not tuned, compact_nodes=not tuned)
    return tree.query(points, k=7, workers=threads)


def attention_step(inputs: int, rng: np.random.Generator) -> float:
    points = rng.random((5000, 2))
    # Each node is its own nearest, so the self-loops are made once and not in every step.
    sources = cKDTree(points).query(points, k=9)[1].ravel()
    edges = torch.from_numpy(np.stack([sources, np.repeat(np.arange(5000), 9)]))
    layer = GATv2Conv(inputs, 64, heads=4, add_self_loops=False)
    features, upstream = torch.rand(5000, inputs, requires_grad=True), torch.rand(5000, 256)
    return median_seconds(7, lambda: (layer(features, edges) * upstream).sum().backward())


def main() -> None:
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    torch.set_num_threads(threads)
    rng = np.random.default_rng(0)
    lattice = np.stack(np.divmod(np.arange(1_000_000), 1000), axis=1).astype(np.float64)
    layouts = {"uniform": rng.random((1_000_000, 2)), "lattice": lattice, "uniform 3D": rng.random((1_000_000, 3))}
    for name, points in layouts.items():
        default, tuned = (median_seconds(1, partial(search, points, threads, tuned)) for tuned in (False, True))
        print(f"cKDTree, {name}: {default:.3f} s; unbalanced: {tuned:.3f} s")
    for inputs in (64, 256):
        print(f"GATv2 step, {inputs} inputs: {1000 * attention_step(inputs, rng):.1f} ms")


if __name__ == "__main__":
    main()
