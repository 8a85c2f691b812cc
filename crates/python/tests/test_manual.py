"""The Python blocks of the manual run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PACKAGE = Path(__file__).parents[1]
ROOT = PACKAGE.parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"


def run_page(page, **names):
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)  # noqa: S102
    return names


def shown_table(page, heading):
    """The table of a page that has this column, indexed by its first."""
    table = next(block for block in page.read_text().split("\n\n") if block.startswith("|") and heading in block)
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines())
    return pd.DataFrame(rows, columns=header).set_index(header[0]).astype(float)


@pytest.fixture
def real_slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "tests/manual/tutorial_data.py"], check=True)


def test_the_readme_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page(PACKAGE / "README.md")["fit"].verdict == "sound"
    assert (tmp_path / "result/report.html").exists()


def test_the_front_page_runs(task, spots):
    assert run_page(ROOT / "README.md", spots=spots, reference=task.reference)["fit"].verdict == "sound"


def test_the_tutorial_runs_on_stand_ins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = 'cellmosaic() { "$0" -m cellmosaic "$@"; }; source "$1"'
    subprocess.run(["bash", "-ec", script, sys.executable, ROOT / "tests/manual/tutorial_stand_ins.sh"], check=True)
    names = run_page(TUTORIAL)
    assert set(names["found"].composition["type"]) == set(names["cells"].obs["cell_type"])
    assert (tmp_path / "result-python/report.html").exists()


@pytest.mark.outside_data
def test_the_tutorial_shows_its_results_on_the_real_slide(real_slide):
    names = run_page(TUTORIAL)
    fit, found = names["fit"], names["found"]
    assert fit.verdict == "sound"
    assert found.expression["q"].min() > 0.05

    # The tolerances are twice the page's rounding, to allow for other instruction sets.
    shown = shown_table(TUTORIAL, "`reliability`")
    np.testing.assert_allclose(fit.checks.loc[shown.index, shown.columns], shown, atol=0.01)
    shown = shown_table(TUTORIAL, "`log2_ratio`")
    composition = found.composition.set_index("type").loc[shown.index]
    for columns, tolerance in (["mean_group", "mean_versus"], 0.01), (["log2_ratio", "lower", "upper"], 0.1):
        np.testing.assert_allclose(composition[columns], shown[columns], atol=tolerance)
    np.testing.assert_allclose(composition["q"], shown["q"], rtol=0.33)


@pytest.mark.outside_data
def test_the_python_page_maps_the_real_slide(real_slide, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = run_page(ROOT / "docs/python.md")
    spots = names["spots"]
    assert names["fit"].verdict != "mismatch"
    assert names["axes"].images, "the spots lie on the H&E image"
    scores = spots.uns["proportions_dominant_type_nhood_enrichment"]["zscore"]
    assert np.nanmax(np.diag(scores)) > 10
    myelin = np.ravel(spots[:, "MBP"].X.toarray() / spots.X.sum(axis=1).reshape(-1, 1))
    assert np.corrcoef(myelin, spots.obsm["proportions"]["Oligodendrocyte"])[0, 1] > 0.7
