import numpy as np
import pandas as pd

import cellmosaic


def test_read_gives_counts_positions_and_annotations(tmp_path):
    (tmp_path / "counts.csv").write_text("spot,CD3E,MS4A1,donor,x,y\na,3,0,first,1.5,2\nb,1,7,second,4,5\n")
    spots = cellmosaic.read(tmp_path / "counts.csv")
    assert spots.to_df().to_dict("index") == {"a": {"CD3E": 3, "MS4A1": 0}, "b": {"CD3E": 1, "MS4A1": 7}}
    assert spots.obsm["spatial"].tolist() == [[1.5, 2], [4, 5]]
    assert list(spots.obs["donor"]) == ["first", "second"]


def test_signatures_are_the_means_of_the_cells(task):
    expected = task.reference.to_df().groupby(task.reference.obs["cell_type"], observed=True).mean().T
    np.testing.assert_allclose(cellmosaic.signatures(task.reference), expected, rtol=1e-5)


def test_annotate_labels_the_cells(task):
    cells = task.reference.copy()
    fit = cellmosaic.annotate(cells, task.signatures)
    assert (cells.obs["annotation_labels"].astype(str) == cells.obs["cell_type"].astype(str)).mean() > 0.9
    np.testing.assert_allclose(fit.proportions.sum(axis=1), 1)


def test_score_joins_by_name(task):
    shares = task.truth.div(task.truth.sum(axis=1), axis=0)
    scores = cellmosaic.score(task.truth, shares.iloc[::-1, ::-1])
    assert scores.loc["estimate", "rmse"] < 1e-12 < scores.loc["constant_guess", "rmse"]
    assert sorted(cellmosaic.score(task.truth, shares, by_type=True).index) == sorted(shares.columns)


def test_simulate_starts_from_cells_or_signatures(task):
    from_cells = cellmosaic.simulate(task.reference, spots=20, slides=2)
    assert (from_cells.spots.shape, from_cells.reference.n_obs) == ((40, 120), task.reference.n_obs // 2)
    assert cellmosaic.simulate(task.signatures, spots=20).reference is None


def test_genorm_finds_the_genes_that_follow_the_depth():
    random, depths = np.random.default_rng(0), np.array([1, 2, 4, 8, 3, 5])
    noise = random.lognormal(0, [0.5, 0.01, 0.5, 0.01, 0.5], (6, 5))
    found = cellmosaic.genorm(pd.DataFrame(100 * depths[:, None] * noise, columns=list("abcde")), best=2)
    assert set(found.ranking.index[:2]) == {"b", "d"}
    assert np.std(np.log(found.factors / depths)) < 0.02
    assert found.normalized.shape == (6, 5)
