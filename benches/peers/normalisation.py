#!/usr/bin/env python3
"""Time vectorised NumPy versions of geNorm and of negative binomial cell typing.

Usage: normalisation.py genorm | typing CELLS
The inputs have the size and distribution of those of `benches/src/bin/normalisation.rs`.
Set OMP_NUM_THREADS to choose the threads of the matrix product.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import gammaln, softmax

Floats = NDArray[np.float64]
Ranking = Callable[[Floats], list[int]]


def rank_by_slicing(variation: Floats) -> list[int]:
    """Recompute M on the genes that are left, as the definition reads."""
    left, removed = np.arange(len(variation)), []
    while len(left) > 2:
        worst = int(variation[np.ix_(left, left)].sum(axis=1).argmax())
        removed.append(int(left[worst]))
        left = np.delete(left, worst)
    return [*map(int, left), *reversed(removed)]


def rank_by_running_sums(variation: Floats) -> list[int]:
    """Take each removed gene out of the sums, as cellmosaic does."""
    sums, removed = variation.sum(axis=1), []
    for _ in range(len(variation)):
        worst = int(sums.argmax())
        removed.append(worst)
        sums -= variation[worst]
        sums[worst] = -np.inf
    return removed[::-1]


def genorm(expression: Floats, rank: Ranking) -> tuple[list[int], Floats]:
    """The ranking and the V(n/n+1) curve of genes x samples values."""
    logs = np.log2(expression)
    covariance = np.cov(logs)
    own = np.diag(covariance)
    order = rank(np.sqrt(np.maximum(own[:, None] + own - 2 * covariance, 0)))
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


def time_genorm() -> None:
    spread = 0.2 + np.arange(2000)[:, None] / 2000
    expression = np.exp2(8 + spread * np.random.default_rng(0).normal(size=(2000, 1000)))
    for rank, repeats in ((rank_by_running_sums, 5), (rank_by_slicing, 1)):
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            genorm(expression, rank)
            seconds.append(time.perf_counter() - start)
        print(f"geNorm, {rank.__name__}, best of {repeats}: {min(seconds):.3f} s", flush=True)


def time_typing(n_cells: int) -> None:
    random = np.random.default_rng(0)
    shares = random.exponential(size=(20, 1000)) ** 2
    shares /= shares.sum(axis=1, keepdims=True)
    each = n_cells // len(shares)
    counts = sp.vstack([sp.csr_matrix(random.multinomial(200, share, each), dtype=float) for share in shares]).tocsr()
    start = time.perf_counter()
    calls = type_cells(counts, shares, 0.02).argmax(axis=1)
    seconds = time.perf_counter() - start
    print(f"typing, {len(calls)} cells: {seconds:.2f} s, {(calls == np.arange(len(calls)) // each).sum()} right")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["genorm"]:
            time_genorm()
        case ["typing", cells]:
            time_typing(int(cells))
        case _:
            sys.exit(__doc__)
