"""The peers of normalisation, markers and cell typing: scanpy, or vectorised NumPy where it has none."""

from functools import partial

import anndata as ad
import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, softmax
from timing import Floats, Timing, main, read_values, seconds, warm_seconds


def rank_by_running_sums(variation: Floats) -> list[int]:
    """Take each removed gene out of the sums, as cellmosaic does."""
    sums, removed = variation.sum(axis=1), []
    for _ in range(len(variation)):
        worst = int(sums.argmax())
        removed.append(worst)
        sums -= variation[worst]
        sums[worst] = -np.inf
    return removed[::-1]


def rank_genes(expression: Floats) -> tuple[list[int], Floats]:
    """The ranking and the V(n/n+1) curve of genes x samples values."""
    logs = np.log2(expression)
    covariance = np.cov(logs)
    own = np.diag(covariance)
    order = rank_by_running_sums(np.sqrt(np.maximum(own[:, None] + own - 2 * covariance, 0)))
    factors = logs[order].cumsum(axis=0) / np.arange(1, len(order) + 1)[:, None]
    return order, np.diff(factors[1:], axis=0).std(axis=1, ddof=1)


def type_cells(counts: sp.csr_matrix, shares: Floats, background: float, size: float = 10.0) -> Floats:
    """Cells x types probabilities. Cells go in cache-sized blocks, and only non-zeros meet a log-gamma."""
    scores = np.empty((counts.shape[0], shares.shape[0]))
    for first in range(0, counts.shape[0], 128):
        block = counts[first : first + 128]
        cell, seen = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr)), block.data
        signal = np.bincount(cell, np.maximum(seen - background, 0), block.shape[0])
        constant = np.bincount(cell, gammaln(seen + size) - gammaln(size) - gammaln(seen + 1), block.shape[0])
        for column, share in enumerate(shares):
            zeros = -size * np.log(np.outer(signal / size, share) + (1 + background / size)).sum(axis=1)
            mean = background + signal[cell] * share[block.indices]
            counted = np.bincount(cell, seen * np.log(mean / (mean + size)), block.shape[0])
            scores[first : first + 128, column] = zeros + counted + constant
    prior = np.bincount(scores.argmax(axis=1), minlength=len(shares)) / len(scores) + 1e-4
    return np.asarray(softmax(scores + np.log(prior), axis=1))


def genorm() -> Timing:
    return Timing("NumPy", seconds(partial(rank_genes, read_values("expression.csv"))))


def size_factors() -> Timing:
    expression = read_values("expression.csv")
    return Timing("NumPy", seconds(lambda: expression / np.quantile(expression, 0.75, axis=0)))


def typing() -> Timing:
    counts, means = ad.read_h5ad("reference.h5ad").X, read_values("signatures.csv").T
    work = partial(type_cells, counts[:1500].astype(float), means / means.sum(axis=1, keepdims=True), 0.02)
    return Timing("NumPy", seconds(work) * counts.shape[0] / 1500, scaled=True)


def log_scaled(cells: ad.AnnData) -> ad.AnnData:
    import scanpy as sc

    logs = sc.pp.normalize_total(cells, target_sum=1e4, copy=True)
    sc.pp.log1p(logs)
    return logs


def log_total() -> Timing:
    return Timing("scanpy", warm_seconds(partial(log_scaled, ad.read_h5ad("reference.h5ad"))))


def variable_genes() -> Timing:
    import scanpy as sc

    cells = ad.read_h5ad("reference.h5ad")
    return Timing("scanpy", warm_seconds(lambda: sc.pp.highly_variable_genes(log_scaled(cells), n_top_genes=300)))


def rank_sum() -> Timing:
    import scanpy as sc

    cells = log_scaled(ad.read_h5ad("reference.h5ad"))
    sc.tl.rank_genes_groups(cells[:300].copy(), "cell_type", method="wilcoxon")
    return Timing("scanpy", seconds(partial(sc.tl.rank_genes_groups, cells, "cell_type", method="wilcoxon")))


def signatures() -> Timing:
    import scanpy as sc

    return Timing(
        "scanpy", warm_seconds(partial(sc.get.aggregate, ad.read_h5ad("reference.h5ad"), "cell_type", "mean"))
    )


def colocation() -> Timing:
    """The factorisation that the cell2location package calls, with the settings that it passes, from five starts."""
    from sklearn.decomposition import NMF

    abundance = read_values("truth.csv")
    settings = {"init": "random", "tol": 1e-5, "max_iter": 20_000, "alpha_W": 0.01, "l1_ratio": 0.5}
    models = [NMF(5, random_state=seed, **settings) for seed in range(5)]
    return Timing("scikit-learn", seconds(lambda: [model.fit_transform(abundance) for model in models]))


if __name__ == "__main__":
    main(genorm, size_factors, typing, log_total, variable_genes, rank_sum, signatures, colocation)
