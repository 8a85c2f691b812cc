"""The peers of the deconvolution methods that need no labelled spots."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import Timing, main, outside_script, scaled_seconds, seconds, warm_seconds

QUIET = {"enable_progress_bar": False, "enable_model_summary": False}


def load() -> Any:
    return outside_script("peers.py")["load"](Path(), None)


def published(name: str) -> "partial[object]":
    return partial(outside_script("peers.py")[name](), load())


def auto() -> Timing:
    return Timing("FlashDeconv", warm_seconds(published("flashdeconv")))


def nnls() -> Timing:
    return Timing("SciPy", seconds(published("nnls")))


def rctd() -> Timing:
    return Timing("rctd-py", seconds(published("rctd")))


def ols() -> Timing:
    task = load()

    def fit() -> object:
        weights = np.maximum(task.spots.X @ np.linalg.pinv(task.signatures.to_numpy()).T, 0)
        return weights / weights.sum(axis=1, keepdims=True)

    return Timing("SciPy, sparse", seconds(fit))


def nmfreg() -> Timing:
    """The original's steps: scikit-learn's NMF of the scaled cells, then SciPy's NNLS of each spot."""
    from scipy import optimize
    from sklearn.decomposition import NMF
    from sklearn.preprocessing import StandardScaler, normalize

    task = load()

    def fit() -> object:
        cells, spots = (normalize(data.X.toarray(), "l1") for data in (task.cells, task.spots))
        scaler = StandardScaler(with_mean=False).fit(cells)
        factors = NMF(30, init="random", random_state=0).fit(scaler.transform(cells)).components_.T.astype(float)
        return [optimize.nnls(factors, spot)[0] for spot in scaler.transform(spots)]

    return Timing("scikit-learn, SciPy", seconds(fit))


def cell2location() -> Timing:
    from cell2location.models import Cell2location

    task = load()
    Cell2location.setup_anndata(task.spots)
    model = Cell2location(task.spots, task.signatures, N_cells_per_location=8, detection_alpha=20)
    train = partial(model.train, batch_size=None, train_size=1, **QUIET)
    return Timing("cell2location", scaled_seconds(train, 15, 30_000), scaled=True)


def stereoscope() -> Timing:
    from scvi.external import RNAStereoscope, SpatialStereoscope

    task = load()
    RNAStereoscope.setup_anndata(task.cells, labels_key="cell_type")
    SpatialStereoscope.setup_anndata(task.spots)
    cells = RNAStereoscope(task.cells)
    total = scaled_seconds(partial(cells.train, **QUIET), 6, 400)
    total += scaled_seconds(partial(SpatialStereoscope.from_rna_model(task.spots, cells).train, **QUIET), 6, 400)
    return Timing("scvi-tools", total, scaled=True)


def regression() -> Timing:
    import anndata as ad
    from cell2location.models import RegressionModel

    cells = ad.read_h5ad("reference.h5ad")
    RegressionModel.setup_anndata(cells, labels_key="cell_type")
    return Timing("cell2location", scaled_seconds(partial(RegressionModel(cells).train, **QUIET), 1, 250), scaled=True)


if __name__ == "__main__":
    main(auto, nnls, rctd, ols, nmfreg, cell2location, stereoscope, regression, others={"auto-signatures": auto})
