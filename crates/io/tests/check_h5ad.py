"""Open .h5ad files written by cellmosaic with anndata, taking every warning as an error.

Usage: python check_h5ad.py FILE...

A result is also checked against the proportions.csv beside it, if there is one.
"""

import json
import re
import sys
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

STATUSES = {"fitted", "not_converged", "no_counts", "off_tissue", "unexplained"}


def unescape(name: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^'(?='*[=+\-@])", "", name)


def check_result(data: ad.AnnData, path: Path) -> None:
    proportions = data.obsm["proportions"]
    assert isinstance(proportions, pd.DataFrame), "the proportions are not a data frame"
    assert list(proportions.index) == list(data.obs_names)
    np.testing.assert_array_equal(proportions.to_numpy(), data.X)
    assert set(data.obs["status"]) <= STATUSES
    assert isinstance(json.loads(data.uns["cellmosaic"]["run"]), dict)

    beside = path.with_name("proportions.csv")
    if beside.exists():
        table = pd.read_csv(beside, index_col=0, converters={0: str})
        assert [unescape(name) for name in table.index] == list(data.obs_names)
        assert [unescape(name) for name in table.columns] == list(data.var_names)
        np.testing.assert_allclose(table.to_numpy(), proportions.to_numpy(), atol=1e-7)


def check(path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = ad.read_h5ad(path)
    if "spatial" in data.obsm:
        assert np.asarray(data.obsm["spatial"]).shape in {(data.n_obs, 2), (data.n_obs, 3)}
    if "cellmosaic" in data.uns:
        check_result(data, path)
    print(f"{path}: {data.n_obs} x {data.n_vars}, opened with no warning")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for argument in sys.argv[1:]:
        check(Path(argument))
