"""From proportions to a finding: comparisons and niches."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from . import _core
from ._calls import Call, tell, whole
from ._fit import categorical, frame
from ._inputs import Data, Inputs, Options, Path, texts


@dataclass
class Opening:
    result: Path
    tables: tuple[Path, Path] | None = None
    record: str | None = None
    annotations: Path | None = None


def _opening(result: Data, key: str, inputs: Inputs) -> Opening:
    if not isinstance(result, AnnData):
        return Opening(inputs.data(result, "result"))
    if key not in result.obsm:
        raise KeyError(f"`key`: `obsm` has no {key!r}; run `deconvolve` first, or name one of {list(result.obsm)}")
    shares = result.obsm.get(f"{key}_rna_shares", result.obsm[key])
    tables = inputs.table(result.obsm[key], f"obsm[{key!r}]"), inputs.table(shares, "rna_shares")
    # The readers find the positions and slides. They need counts, which this AnnData may no longer have.
    outline = AnnData(np.ones((len(result), 1), np.int32), obs=pd.DataFrame(result.obs), obsm=dict(result.obsm))
    record = result.uns.get(key)
    return Opening(inputs.data(outline, "result"), tables, record.get("run") if isinstance(record, dict) else None)


def _sheet(columns: _core._Sheet) -> pd.DataFrame:
    return pd.DataFrame(
        {
            heading: np.frombuffer(cells) if isinstance(cells, bytearray) else categorical(cells)
            for heading, cells in columns.items()
        }
    )


class _Finding:
    def __init__(self, result: _core.Comparison | _core.Niches) -> None:
        self._result = result

    def save(self, folder: Path) -> None:
        """Writes the same folder as the command line does, with `report.html`."""
        with Call() as call:
            self._result.save(folder, call)

    def _repr_html_(self) -> str:
        style = "width:100%;height:40em;border:0;background:white"
        return f'<iframe title="Report" style="{style}" srcdoc="{html.escape(self._result.report())}"></iframe>'


class Comparison(_Finding):
    """The result of `compare`. Ratios are those of the column `group` to the column `versus`."""

    composition: pd.DataFrame
    """Differential abundance: each type's mean proportions, `log2_ratio` with its 95% interval, `p` and `q` (FDR)."""
    expression: pd.DataFrame | None
    """Each `type` and `gene` with `log2_fold_change`, `standard_error`, `p` and `q`; `None` without `counts`."""
    left_out: pd.DataFrame | None
    """The pairs of type and gene that could not be tested, with the `reason`; `None` without `counts`."""

    def __init__(self, result: _core.Comparison) -> None:
        super().__init__(result)
        sheets = {name: _sheet(columns) for name, columns in result.sheets().items()}
        self.composition = sheets["composition"]
        self.expression = sheets.get("expression")
        self.left_out = sheets.get("left_out")

    def __repr__(self) -> str:
        genes = "" if self.expression is None else f", and {(self.expression['q'] < 0.05).sum()} in expression"
        return f"Comparison with {(self.composition['q'] < 0.05).sum()} changes in proportion{genes} at q < 0.05"


class Niches(_Finding):
    """The result of `niches`."""

    labels: pd.Series[str]
    """Each spot's niche; missing where it was not fitted."""
    composition: pd.DataFrame
    """Niches × types: the mean proportions."""
    by_slide: pd.DataFrame
    """Slides × niches: the fraction of each slide's fitted spots that is in each niche."""
    autocorrelation: pd.DataFrame
    """Moran's I and Geary's C of each type. If the method smoothed, only spots with no common neighbour are used."""
    enrichment: pd.DataFrame
    """Types × types: the neighbourhood enrichment z-scores of the dominant types, on the same spots."""

    def __init__(self, result: _core.Niches) -> None:
        super().__init__(result)
        spots, groups = result.labels()
        tables = result.tables()
        self.labels = pd.Series(categorical(groups), index=pd.Index(spots), name="niche")
        self.composition = frame(tables["composition"])
        self.by_slide = frame(tables["by_slide"])
        self.enrichment = frame(tables["enrichment"])
        self.autocorrelation = _sheet(result.autocorrelation()).set_index("type")

    def __repr__(self) -> str:
        return f"Niches: {len(self.composition)} on {self.labels.count()} spots"


def compare(
    result: Data,
    by: str,
    *,
    unit: str | None = None,
    group: str | Iterable[str] = (),
    versus: str | Iterable[str] = (),
    counts: Data | Sequence[Path] | None = None,
    layer: str | None = None,
    key: str = "proportions",
    library_key: str | None = None,
    annotations: Path | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Tests for differential abundance between groups of spots, and with `counts` for differential expression by type.

    Parameters
    ----------
    result
        An AnnData with any method's proportions as a DataFrame in `obsm[key]`, or the path of a result's folder.
    by
        The column of groups, such as a region or a condition.
    unit
        The column of biological replicates. By default it is a column such as `patient` or `donor`, or else the slides.
        On a single slide the tests allow for spatial correlation.
    group, versus
        The labels of the group to test, and those of the baseline. By default, with two groups the baseline is the
        first in alphabetical order; with more, each group is compared with all the rest.
    counts, layer
        The spots that were fitted (the same AnnData, their paths, or a sample sheet), and the layer with their counts.
    key, library_key
        The key of the proportions in `obsm`, and the column of slides. By default slides are found as for the fit.
    annotations
        The path of a table of further columns, joined by the spots' names.
    seed, threads, progress
        As for `deconvolve`.
    """
    inputs = Inputs(Options(layer=layer, library_key=library_key))
    opening = _opening(result, key, inputs)
    opening.annotations = annotations
    slides = [counts] if isinstance(counts, (AnnData, str, os.PathLike)) else counts or []
    if len(slides) > 1 and any(isinstance(slide, AnnData) for slide in slides):
        raise TypeError("`counts` is a list of AnnData objects; join them with `anndata.concat`")
    inputs.options.slides = [(None, inputs.data(slide, "counts")) for slide in slides]
    with Call(seed, threads, progress) as call:
        found = _core.compare(inputs, opening, by, unit, [texts(group), texts(versus)], call)
    tell(found.notes())
    return Comparison(found)


def niches(
    result: Data,
    *,
    count: int | None = None,
    neighbours: int = 18,
    key: str = "proportions",
    library_key: str | None = None,
    key_added: str | None = "niche",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Niches:
    """Finds niches of similar composition, with one set of labels for all slides, and puts them in `obs[key_added]`.

    `count` is the number of niches, by default the fewest that explain 90% of the variance that 20 explain.
    `neighbours` is the number of nearest spots in a neighbourhood. The other arguments are those of `compare`.
    """
    inputs = Inputs(Options(library_key=library_key))
    opening = _opening(result, key, inputs)
    count = None if count is None else whole("count", count, 2**31)
    with Call(seed, threads, progress) as call:
        found = _core.niches(inputs, opening, count, whole("neighbours", neighbours, 2**31), call)
    tell(found.notes())
    niches = Niches(found)
    if key_added is not None and isinstance(result, AnnData):
        result.obs[key_added] = niches.labels.array
    return niches
