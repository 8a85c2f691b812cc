import json
import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellmosaic

# The networks that would train for seconds.
QUICK = {
    "gnn-deconvolver": {"mixtures": 400, "components": 30, "width": 32, "epochs": 60},
    "dstg": {"mixtures": 400},
    "scaden": {"mixtures": 1500, "width": 32, "training.epochs": 8},
    "destvi": {"hidden": 32, "reference_steps": 100, "spatial_steps": 150},
}


def nnls(spots, reference, **arguments):
    return cellmosaic.deconvolve(spots, reference, method="nnls", **arguments).proportions.to_numpy()


@pytest.mark.filterwarnings("ignore::cellmosaic.CellmosaicWarning")
@pytest.mark.parametrize("method", cellmosaic.methods().index)
def test_proportions_are_those_of_the_command(method, task, spots, command, tmp_path):
    spots.write_h5ad(tmp_path / "spots.h5ad")
    task.reference.write_h5ad(tmp_path / "cells.h5ad")
    settings = QUICK.get(method, {})
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    given = [tmp_path / "spots.h5ad", "--reference", tmp_path / "cells.h5ad", "--method", method, "--seed", 3, *flags]
    assert command("deconvolve", *given, "--out", tmp_path / "result").returncode == 0
    cellmosaic.deconvolve(spots, task.reference, method=method, seed=3, **settings)
    expected = pd.read_csv(tmp_path / "result/proportions.csv", index_col=0)
    pd.testing.assert_frame_equal(spots.obsm["proportions"], expected, check_names=False, atol=1e-7)


@pytest.mark.parametrize("method", [*cellmosaic.methods().index, "annotate", "simulate"])
def test_every_setting_is_explained(method):
    settings = cellmosaic.settings(method)
    assert list(settings.index[settings["meaning"] == ""]) == []


def test_results_go_into_the_anndata_and_survive_a_file(task, spots, tmp_path):
    fit = cellmosaic.deconvolve(spots, task.reference, key_added="cells")
    assert fit.verdict == "sound"
    assert list(fit.checks.index) == list(task.signatures.columns)
    lower, upper = fit.intervals
    assert (lower <= upper).all(axis=None)
    spots.write_h5ad(tmp_path / "spots.h5ad")
    saved = ad.read_h5ad(tmp_path / "spots.h5ad")
    np.testing.assert_array_equal(saved.obsm["cells_lower"], lower)
    assert list(saved.obs["cells_dominant_type"]) == list(fit.proportions.idxmax(axis=1))
    assert json.loads(saved.uns["cells"]["run"])["method"] == "auto"

    cellmosaic.deconvolve(saved, task.reference, key_added="cells", method="nnls")
    assert "cells_lower" not in saved.obsm
    assert "cells_unexplained" not in saved.obs


def test_a_copy_leaves_the_original_alone(task, spots):
    copy = cellmosaic.deconvolve(spots, task.signatures, copy=True)
    assert "proportions" in copy.obsm
    assert "proportions" not in spots.obsm


def test_a_saved_fit_is_a_result_folder(task, spots, command, tmp_path):
    fit = cellmosaic.deconvolve(spots, task.reference)
    fit.save(tmp_path / "result")
    np.testing.assert_allclose(ad.read_h5ad(tmp_path / "result/result.h5ad").X, fit.proportions, atol=1e-6)
    assert command("merge", tmp_path / "result", "--out", tmp_path / "merged").returncode == 0
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/proportions.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"proportions\.csv"):
        fit.save(tmp_path / "mine")


@pytest.mark.parametrize("dtype", ["uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"])
@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, np.ascontiguousarray, np.asfortranarray])
def test_any_layout_and_number_type(layout, dtype, task, spots):
    expected = nnls(spots, task.reference)
    spots.X = layout(spots.X.toarray().astype(dtype))
    np.testing.assert_array_equal(nnls(spots, task.reference), expected)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_backed_objects_and_paths(layout, task, spots, tmp_path):
    expected = nnls(task.spots.copy(), task.reference)
    spots.X = layout(spots.X.toarray())
    spots.write_h5ad(tmp_path / "spots.h5ad")
    task.reference.write_h5ad(tmp_path / "cells.h5ad")
    backed = [ad.read_h5ad(tmp_path / name, backed="r") for name in ("spots.h5ad", "cells.h5ad")]
    np.testing.assert_array_equal(nnls(*backed), expected)
    np.testing.assert_array_equal(nnls(tmp_path / "spots.h5ad", str(tmp_path / "cells.h5ad")), expected)


def test_counts_and_genes_are_found_as_in_a_file(task, spots, caplog):
    expected = nnls(spots, task.reference)
    spots.layers["raw/counts"] = spots.X.copy()
    spots.X = spots.X.log1p()
    spots.var["symbol"], spots.var_names = spots.var_names.to_numpy(), [f"ENSG{n:011d}" for n in range(spots.n_vars)]
    spots.obs["odd"] = pd.array([1, None] * 32, "Int64")
    spots.obs["note"] = ["a", None] * 32
    with caplog.at_level(logging.INFO, "cellmosaic"):
        np.testing.assert_array_equal(nnls(spots, task.reference), expected)
    assert "layers/raw/counts" in caplog.text
    with pytest.raises(ValueError, match="log"):
        nnls(spots, task.reference, layer="X")


def test_a_list_of_slides_is_one_study(task):
    whole, slides = task.spots.copy(), [task.spots[:40].copy(), task.spots[40:].copy()]
    whole.obs["section"] = ["a"] * 40 + ["b"] * 24
    joint = cellmosaic.deconvolve(whole, task.reference, library_key="section").proportions
    fit = cellmosaic.deconvolve(slides, task.reference)
    assert list(fit.obs["slide"].cat.categories) == ["slide1", "slide2"]
    np.testing.assert_allclose(pd.concat([slide.obsm["proportions"] for slide in slides]), joint, atol=1e-9)


def test_spots_that_a_filter_drops_keep_rows_of_zeros(task, spots):
    spots.obs["side"] = ["left", "right"] * 32
    cellmosaic.deconvolve(spots, task.reference, keep="side=left")
    np.testing.assert_allclose(spots.obsm["proportions"].sum(axis=1), [1, 0] * 32)


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"layer": "absent"}, ValueError, "`layer`"),
        ({"reference_layer": "absent"}, ValueError, "`reference_layer`"),
        ({"label_key": "absent"}, KeyError, "`label_key`"),
        ({"library_key": "absent"}, KeyError, "`library_key`"),
        ({"method": "absent"}, ValueError, "rctd"),
        ({"neighbors": 3}, ValueError, "neighbours"),
        ({"tolerance": -1}, ValueError, "tolerance"),
        ({"seed": -1}, ValueError, "`seed`"),
        ({"reference": None}, ValueError, "`reference`"),
        ({"reference": np.ones((2, 2))}, TypeError, "`reference`"),
        ({"reference": "absent.h5ad"}, FileNotFoundError, "absent.h5ad"),
    ],
)
def test_errors_name_the_argument(arguments, kind, words, task, spots):
    with pytest.raises(kind, match=words) as raised:
        cellmosaic.deconvolve(spots, **{"reference": task.reference, **arguments})
    assert "--" not in str(raised.value)
    assert "proportions" not in spots.obsm


def test_a_mismatch_is_a_warning_at_the_callers_line(task, spots):
    other = task.signatures.set_axis(task.signatures.index[np.arange(120) * 37 % 120])
    with pytest.warns(cellmosaic.CellmosaicWarning, match="mismatch") as caught:
        fit = cellmosaic.deconvolve(spots, signatures=other)
    assert (fit.verdict, caught[-1].filename) == ("mismatch", __file__)


def test_a_notebook_shows_the_verdict_and_maps_with_names_as_text(task, spots):
    shown = cellmosaic.deconvolve(spots, task.signatures.rename(columns={"type1": "<script>"}))._repr_html_()
    assert "<b>sound</b>" in shown
    assert "&lt;svg" in shown
    assert "<script>" not in shown
