"""Reading, signatures, scores, simulations and geNorm."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from . import _core
from ._calls import Call, changes, tell
from ._fit import Fit, categorical, frame
from ._inputs import Data, Inputs, Options, Path, texts


def signatures(
    reference: Data,
    *,
    label_key: str = "cell_type",
    layer: str | None = None,
    gene_key: str | None = None,
    batch_key: str | None = None,
    covariates: Iterable[str] = (),
    keep: Iterable[str] = (),
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Estimates cell-type signatures from labelled single cells: a genes × types table of mean counts per cell.

    With `batch_key` or `covariates` they come from cell2location's negative binomial regression. `gene_key` is the
    column of `var` that names the genes. Settings include `filter_genes=True` and `estimator`: "means", "regression" or
    "profiles".
    """
    options = Options(
        label_key=label_key, layer=layer, batch_key=batch_key, covariates=texts(covariates), keep=texts(keep)
    )
    inputs = Inputs(options)
    options.reference = inputs.data(reference, "reference")
    with Call(seed, threads, progress) as call:
        table, notes = _core.signatures(inputs, gene_key, changes(settings), call)
    tell(notes)
    return frame(table)


def score(
    truth: pd.DataFrame | Path,
    proportions: Fit | pd.DataFrame | Path,
    *,
    by_type: bool = False,
    present_above: float = 0,
) -> pd.DataFrame:
    """Scores estimated proportions against true cell numbers or proportions, matching spots and types by name.

    The rows are "estimate" and "constant_guess", which gives every spot the true mean composition; with `by_type` they
    are the types. For AUPRC, a type counts as present in a spot if its true value is above `present_above`.
    """
    inputs = Inputs(Options())
    inputs.options.truth = inputs.table(truth, "truth")
    estimate = proportions.proportions if isinstance(proportions, Fit) else proportions
    inputs.options.spots = inputs.table(estimate, "proportions")
    text, notes = _core.score(inputs, present_above, by_type)
    tell(notes)
    sheet = json.loads(text)
    if by_type:
        return pd.DataFrame(sheet["by_type"]).set_index("name").rename_axis("type")
    guess = sheet["constant_guess"]
    return pd.DataFrame([{metric: sheet[metric] for metric in guess}, guess], index=["estimate", "constant_guess"])


@dataclass
class Simulation:
    """A tissue whose composition is known."""

    spots: AnnData
    """The simulated counts, with positions in `obsm["spatial"]` and slides in `obs["sample"]`."""
    truth: pd.DataFrame
    """The true number of cells of each type in each spot."""
    signatures: pd.DataFrame
    """Mean counts per cell, genes × types."""
    reference: AnnData | None
    """The held-out cells, labelled in `obs["cell_type"]`; `None` if the tissue was simulated from signatures."""


def _anndata(counts: Any, **columns: _core._Groups) -> AnnData:
    values, indices, starts, rows, genes = counts
    parts = (np.frombuffer(values, np.float32), np.frombuffer(indices, np.int32), starts)
    obs = pd.DataFrame({name: categorical(groups) for name, groups in columns.items()}, index=rows)
    return AnnData(sparse.csr_matrix(parts, (len(rows), len(genes))), obs=obs, var=pd.DataFrame(index=genes))


def _spots(parts: dict[str, Any]) -> AnnData:
    spots = _anndata(parts["counts"], sample=parts["slides"])
    if "positions" in parts:
        spots.obsm["spatial"] = np.frombuffer(parts["positions"]).reshape(-1, spots.n_obs).T.copy()
    return spots


def read(path: Path, *, layer: str | None = None, bin_size: int | None = None) -> AnnData:
    """The counts, positions and annotations of any file or folder that the command reads, such as a Seurat object.

    Images and control probes are not read. Unless the input has that column, `obs["sample"]` holds the slides.
    """
    with Call() as call:
        parts = _core.read(Inputs(Options(spots=path, layer=layer, bin_size=bin_size)), call)
    tell(parts["notes"])
    spots = _spots(parts)
    for heading, values in parts["annotations"].items():
        spots.obs[heading] = values if isinstance(values[0], float) else pd.Categorical(values)
    return spots


def simulate(
    reference: Data | pd.DataFrame | None = None,
    *,
    signatures: pd.DataFrame | Path | None = None,
    label_key: str = "cell_type",
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Simulation:
    """Simulates a tissue from half of the cells of `reference`, from `signatures`, or else from synthetic cells.

    `settings("simulate")` lists the keyword arguments, such as `spots`, `slides`, `cells_per_spot`, `genes` and
    `types`.
    """
    inputs = Inputs(Options(label_key=label_key, layer=layer))
    inputs.add_cell_types(reference, signatures)
    of_cells = {name: settings.pop(name) for name, _, _ in _core.settings("cells") if name in settings}
    if of_cells and (reference is not None or signatures is not None):
        raise ValueError(f"`{next(iter(of_cells))}` describes made-up cells; leave it out, or the reference")
    with Call(seed, threads, progress) as call:
        parts = _core.simulate(inputs, [changes(settings), changes(of_cells)], call)
    tell(parts["notes"])
    cells = _anndata(parts["reference"][0], cell_type=parts["reference"][1]) if "reference" in parts else None
    return Simulation(_spots(parts), frame(parts["truth"]), frame(parts["signatures"]), cells)


@dataclass
class GeNorm:
    """The result of `genorm`."""

    ranking: pd.DataFrame
    """The genes, most stable first, with their stability measure M and the pairwise variation V."""
    factors: pd.Series[float]
    """The normalisation factor by which each sample is divided."""
    normalized: pd.DataFrame
    """The normalised values, samples × genes."""


def genorm(
    expression: pd.DataFrame | Data,
    *,
    best: int | None = None,
    candidates: int | None = None,
    zeros_as_ones: bool = False,
    cycle_efficiency: float | None = None,
    layer: str | None = None,
    **settings: Any,
) -> GeNorm:
    """Ranks the genes of a samples × genes table by geNorm (Vandesompele et al. 2002), and normalises the samples.

    The samples are divided by the geometric mean of the `best` most stable genes: by default the fewest with a pairwise
    variation V(n/n+1) under 0.15. `candidates` ranks only that many genes, those with the highest means. Give
    `cycle_efficiency`, usually 2, if the values are qPCR cycle numbers (Cq).
    """
    inputs = Inputs(Options(layer=layer))
    take = inputs.table if isinstance(expression, pd.DataFrame) else inputs.data
    inputs.options.spots = take(expression, "expression")
    with Call() as call:
        ranking = changes({"candidates": candidates, **settings})
        tables, notes = _core.genorm(inputs, best, zeros_as_ones, cycle_efficiency, ranking, call)
    tell(notes)
    return GeNorm(
        frame(tables["genorm.csv"]), frame(tables["factors.csv"]).iloc[:, 0], frame(tables["normalized.csv"]).T
    )
