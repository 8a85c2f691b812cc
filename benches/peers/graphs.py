"""The peers of the graphs and their statistics."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph
from scipy.spatial import cKDTree
from timing import Floats, Timing, main, read_values, seconds, warm_seconds


def tree(points: Floats) -> cKDTree:
    """Unbalanced, which was the faster on every input tried."""
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def nearest_graph(points: Floats, count: int = 6) -> sp.csr_matrix:
    others = tree(points).query(points, count + 1)[1][:, 1:].ravel()
    return sp.csr_matrix((np.ones(len(others), "float32"), others, np.arange(len(points) + 1) * count))


def radius_graph(points: Floats, radius: float) -> sp.csr_matrix:
    """With the distances, as ours has."""
    pairs = tree(points).query_pairs(radius, output_type="ndarray").T
    distances = np.hypot(*(axis[pairs[0]] - axis[pairs[1]] for axis in points.T))
    half = sp.csr_matrix((distances, pairs), (len(points), len(points)))
    return half + half.T


def symmetric_graph() -> sp.csr_matrix:
    graph = nearest_graph(read_values("plane.csv"))
    return graph.maximum(graph.T)


def nearest() -> Timing:
    return Timing("SciPy", seconds(partial(nearest_graph, read_values("plane.csv"))))


def nearest_3d() -> Timing:
    return Timing("SciPy", seconds(partial(nearest_graph, read_values("space.csv"))))


def within() -> Timing:
    return Timing("SciPy", seconds(partial(radius_graph, read_values("plane.csv"), 1.6)))


def lattice() -> Timing:
    """As squidpy finds a lattice: the nearest, less those beyond the usual step."""
    points = read_values("lattice.csv")

    def find() -> object:
        distances, others = (found[:, 1:] for found in tree(points).query(points, 5))
        near = distances < 1.3 * np.median(distances)
        return sp.csr_matrix((np.ones(near.sum(), "float32"), others[near], np.r_[0, near.sum(axis=1).cumsum()]))

    return Timing("SciPy", seconds(find))


def symmetric() -> Timing:
    graph = nearest_graph(read_values("plane.csv")).sorted_indices()
    return Timing("SciPy", seconds(lambda: graph.maximum(graph.T)))


def laplacian() -> Timing:
    graph = symmetric_graph()
    return Timing("SciPy", seconds(lambda: csgraph.laplacian(graph, normed=True).tocsr()))


def hops() -> Timing:
    graph = symmetric_graph()
    return Timing("SciPy", seconds(lambda: (graph @ graph + graph).sorted_indices()))


def shared_neighbours() -> Timing:
    graph = nearest_graph(read_values("plane.csv"))

    def overlap() -> object:
        closed = graph + sp.identity(graph.shape[0], "float32", "csr")
        shared = (closed @ closed.T).multiply(graph)
        shared.data /= 14 - shared.data
        return shared.maximum(shared.T)

    return Timing("SciPy", seconds(overlap))


def components() -> Timing:
    return Timing("SciPy", seconds(partial(csgraph.connected_components, symmetric_graph(), directed=False)))


def leiden() -> Timing:
    import igraph

    edges = sp.triu(symmetric_graph(), format="coo")
    graph = igraph.Graph(edges.shape[0], np.column_stack([edges.row, edges.col]))
    return Timing("igraph", seconds(partial(graph.community_leiden, "modularity", n_iterations=2)))


def autocorrelation() -> Timing:
    """The two statistics, without their tests."""
    from scanpy import metrics

    graph, values = symmetric_graph(), np.ascontiguousarray(read_values("estimate.csv").T)
    return Timing("scanpy", warm_seconds(lambda: (metrics.morans_i(graph, values), metrics.gearys_c(graph, values))))


def enrichment() -> Timing:
    edges, shares, random = symmetric_graph().tocoo(), read_values("estimate.csv"), np.random.default_rng(0)
    labels, size = shares.argmax(axis=1), shares.shape[1]

    def count() -> object:
        shuffled = random.permutation(labels)
        return np.bincount(shuffled[edges.row] * size + shuffled[edges.col], minlength=size * size)

    return Timing("NumPy", 100 * seconds(count), scaled=True)


def in_expression() -> Timing:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=15, algorithm="brute").fit(read_values("features.csv"))
    return Timing("scikit-learn", seconds(search.kneighbors_graph))


def across_samples() -> Timing:
    from sklearn.neighbors import NearestNeighbors

    points, search = read_values("features.csv"), NearestNeighbors(n_neighbors=15, algorithm="brute")
    halves = [np.ascontiguousarray(points[first::2]) for first in (0, 1)]
    return Timing("scikit-learn", seconds(lambda: [search.fit(halves[n]).kneighbors(halves[1 - n]) for n in (0, 1)]))


def layer(name: str, **options: object) -> Timing:
    """Forward and backward, to the weights and the inputs."""
    import torch
    from torch_geometric import nn

    edges, values = nearest_graph(read_values("plane.csv"), 8).tocoo(), read_values("features.csv")
    index = torch.from_numpy(np.stack([edges.col, edges.row]).astype("int64"))
    inputs, module = torch.tensor(values, dtype=torch.float32, requires_grad=True), getattr(nn, name)
    network = module(values.shape[1], 64, **options)
    return Timing("torch-geometric", warm_seconds(lambda: network(inputs, index).square().sum().backward()))


LAYERS = {
    "layer-gcn": partial(layer, "GCNConv", cached=True),
    "layer-sgc": partial(layer, "SGConv", K=2),
    "layer-gatv2": partial(layer, "GATv2Conv", heads=4),
}

if __name__ == "__main__":
    SEARCHES = (nearest, nearest_3d, within, lattice, in_expression, across_samples)
    ALGEBRA = (symmetric, laplacian, hops, shared_neighbours, components)
    main(*SEARCHES, *ALGEBRA, leiden, autocorrelation, enrichment, others=LAYERS)
