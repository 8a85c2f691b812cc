"""The peers of the metrics."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist, jensenshannon
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score, roc_auc_score
from timing import Floats, Timing, main, read_values, seconds


def all_scores(cells: Floats, estimate: Floats) -> list[float]:
    truth, estimate = (values / values.sum(axis=1, keepdims=True) for values in (cells, estimate))
    errors, distances = np.abs(truth - estimate), jensenshannon(truth, estimate, axis=1)
    return [
        np.square(errors).mean(),
        errors.mean(),
        np.corrcoef(truth.ravel(), estimate.ravel())[0, 1],
        distances.mean(),
        np.square(distances).mean(),
        -(truth * np.log(np.maximum(estimate, 1e-12))).sum(axis=1).mean(),
        (errors.sum(axis=1) / (truth + estimate).sum(axis=1)).mean(),
        average_precision_score(cells > 0, estimate),
    ]


def score() -> Timing:
    work = partial(all_scores, read_values("truth.csv"), read_values("estimate.csv"))
    return Timing("SciPy, scikit-learn", seconds(work))


def score_proteins() -> Timing:
    pairs = list(zip(read_values("truth.csv").T.copy(), read_values("estimate.csv").T.copy()))
    return Timing("SciPy", seconds(lambda: [(pearsonr(*pair), spearmanr(*pair)) for pair in pairs]))


def ranked_bray_curtis() -> Timing:
    shares = read_values("estimate.csv")

    def curve() -> object:
        nearest = np.partition(cdist(shares[:100], shares, "braycurtis"), 100, axis=1)[:, :101]
        return np.median(np.sort(nearest, axis=1), axis=0)

    return Timing("SciPy", seconds(curve))


def area(measure: Callable[..., float]) -> Timing:
    work = partial(measure, read_values("truth.csv")[:, 0] > 0, read_values("estimate.csv")[:, 0].copy())
    return Timing("scikit-learn", seconds(work))


AREAS = {"roc-auc": partial(area, roc_auc_score), "average-precision": partial(area, average_precision_score)}

if __name__ == "__main__":
    main(score, score_proteins, ranked_bray_curtis, others=AREAS)
