import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellmosaic

TYPES = ["A", "B", "C"]
GENES = [f"g{number}" for number in range(90)]
PROFILES = np.where(np.arange(90) % 3 == np.arange(3)[:, None], 4.0, 0.5)


def slide(seed, is_treated):
    """Treatment doubles the A cells, and triples `g1` in B cells."""
    rng = np.random.default_rng(seed)
    cells = rng.multinomial(8, rng.dirichlet([2 if is_treated else 1, 1, 1], 144))
    profiles = PROFILES.copy()
    profiles[1, 1] *= 3 if is_treated else 1
    obs = pd.DataFrame({"condition": "treated" if is_treated else "control"}, index=[f"s{i}" for i in range(144)])
    places = np.stack(np.divmod(np.arange(144.0), 12), axis=1)
    counts = rng.poisson(cells @ profiles).astype(np.int32)
    return ad.AnnData(counts, obs, pd.DataFrame(index=GENES), obsm={"spatial": places})


@pytest.fixture
def study():
    spots = ad.concat({f"p{seed}": slide(seed, seed >= 3) for seed in range(6)}, label="sample", index_unique="-")
    cellmosaic.deconvolve(spots, pd.DataFrame(PROFILES.T, GENES, TYPES), method="nnls")
    return spots


def test_a_changed_share_and_gene_are_found_and_saved(study, tmp_path):
    found = cellmosaic.compare(study, "condition", counts=study)
    share = found.composition.set_index("type").loc["A"]
    assert (share["group"], share["versus"]) == ("treated", "control")
    assert share["lower"] < np.log2(1.5) < share["upper"] and share["q"] < 0.01
    best = found.expression.iloc[0]
    assert (best["type"], best["gene"]) == ("B", "g1") and abs(best["log2_fold_change"] - np.log2(3)) < 0.3
    assert len(found.expression) + len(found.left_out) == 270

    found.save(tmp_path / "findings")
    written = pd.read_csv(tmp_path / "findings/expression.csv")
    np.testing.assert_allclose(written["log2_fold_change"], found.expression["log2_fold_change"], rtol=1e-6)
    assert "g1" in found._repr_html_()


def test_a_folder_gives_what_its_anndata_does(study, tmp_path):
    cellmosaic.deconvolve(study, pd.DataFrame(PROFILES.T, GENES, TYPES), method="nnls").save(tmp_path / "result")
    stored, held = (
        cellmosaic.compare(result, "condition", versus="treated") for result in (tmp_path / "result", study)
    )
    assert stored.expression is None and set(stored.composition["group"]) == {"control"}
    np.testing.assert_allclose(stored.composition["log2_ratio"], held.composition["log2_ratio"], rtol=1e-4)


def test_bad_requests_name_their_cause(study):
    with pytest.raises(ValueError, match="no replication"):
        cellmosaic.compare(study[study.obs["sample"].isin(["p0", "p5"])].copy(), "condition")
    with pytest.raises(KeyError, match="`by`"):
        cellmosaic.compare(study, "colour")
    with pytest.raises(KeyError, match="`key`"):
        cellmosaic.compare(study, "condition", key="absent")


def test_niches_go_into_obs_and_get_no_circular_test(study):
    found = cellmosaic.niches(study, count=3)
    assert list(study.obs["niche"].cat.categories) == ["niche_1", "niche_2", "niche_3"]
    assert found.by_slide.shape == (6, 3) and list(found.autocorrelation.index) == TYPES
    assert cellmosaic.compare(study, "niche").composition["p"].isna().all()


def test_markers_stand_in_for_a_reference(tmp_path):
    spots = slide(0, False)
    table = pd.DataFrame({name: GENES[index::3] for index, name in enumerate(TYPES)})
    table.to_csv(tmp_path / "markers.csv", index=False)
    free = cellmosaic.deconvolve(spots, markers=tmp_path / "markers.csv").proportions
    guided = cellmosaic.deconvolve(spots, pd.DataFrame(PROFILES.T, GENES, TYPES), method="nnls").proportions
    assert free.corrwith(guided).min() > 0.9
