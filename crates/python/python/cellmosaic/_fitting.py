"""Fitting slides and typing cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from . import _core
from ._calls import Call, changes, tell, whole
from ._fit import Fit
from ._inputs import Data, Inputs, Options, Path, Slides, listed, texts


def methods() -> pd.DataFrame:
    """Every method of `deconvolve`, with a summary and the work to cite."""
    return pd.DataFrame(_core.methods(), columns=["method", "summary", "citation"]).set_index("method")


def settings(method: str) -> pd.DataFrame:
    """The default and meaning of each setting of a method, of "annotate" or of "simulate".

    Pass a setting as a keyword argument. For a nested one, such as `schedule.rate`, write `schedule={"rate": 0.05}`.
    """
    return pd.DataFrame(_core.settings(method), columns=["setting", "default", "meaning"]).set_index("setting")


def deconvolve(
    spots: Slides,
    reference: Data | pd.DataFrame | None = None,
    *,
    signatures: pd.DataFrame | Path | None = None,
    markers: Path | None = None,
    label_key: str = "cell_type",
    labels: Path | None = None,
    method: str = "auto",
    layer: str | None = None,
    reference_layer: str | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    covariates: Iterable[str] = (),
    cells_per_spot: float | str | None = None,
    keep: Iterable[str] = (),
    drop_genes: Iterable[str] = (),
    min_counts: int | None = None,
    bin_size: int | None = None,
    region: Sequence[float] | None = None,
    labelled: tuple[Data, pd.DataFrame | Path] | None = None,
    signature_settings: Mapping[str, object] | None = None,
    colocation: int | None = None,
    key_added: str | None = "proportions",
    copy: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Fit | Any:
    """Estimates the proportion of each cell type in each spot.

    Parameters
    ----------
    spots
        An AnnData, or the path of any file or folder that the command reads. A list or dictionary of them is fitted as
        one study.
    reference
        Labelled single cells, as an AnnData or a path. A DataFrame is taken as `signatures`.
    signatures
        In place of a reference: mean counts per cell, genes × types.
    markers
        In place of both: the path of a table of marker genes, with the columns type and gene. The method is then
        CARD-free, whose settings are those of "card".
    label_key, labels
        The reference's column of cell types, and the path of a table that holds it if the reference does not.
    method
        One of `methods()`.
    layer, reference_layer
        The layer with the raw counts, or "X" or "raw". By default it is the matrix that holds whole numbers.
    library_key
        The column that says which slide a spot is on. By default slides are detected as the command line does.
    batch_key, covariates
        The columns of batches and of other technical covariates. Their effects in the reference are regressed out of
        the signatures.
    cells_per_spot
        The mean number of cells in a spot, or the column that holds each spot's number, such as a nuclei count.
    keep
        Filters such as "tissue=lung" or "cell_type!=Doublet", on the reference, or on the spots if only they have the
        column.
    drop_genes, min_counts
        Genes or patterns such as "RP[LS]*" to leave out, and the minimum total count that a spot needs to be fitted.
    bin_size, region
        The size of Visium HD bins in µm, and a rectangle (x0, y0, x1, y1) outside which no spots are read.
    labelled
        A pair of other spots and their known composition, as training data for the methods that use them.
    signature_settings
        The settings with which signatures are estimated from the reference, such as `{"filter_genes": True}`.
    colocation
        Also finds this many groups of co-located cell types, by NMF as in cell2location.
    key_added
        The proportions go to `obsm[key_added]`. Other results go to `obsm` and `obs` under `{key_added}_{name}`, and
        the record of the run to `uns[key_added]`. `None` leaves the AnnData unchanged.
    copy
        Returns a copy of `spots` with the results in it, in place of the `Fit`.
    seed, threads, progress
        The random seed, the number of threads (by default one for each core), and whether to show a progress bar (by
        default in a terminal or notebook). A given seed gives the same result on any number of threads.
    **settings
        The method's settings, as listed by `settings(method)`.
    """
    if markers is not None and (reference is not None or signatures is not None or method != "auto"):
        raise ValueError("give `markers` without `reference`, `signatures` or `method`")
    options = Options(
        markers=markers,
        labels=labels,
        label_key=label_key,
        layer=layer,
        reference_layer=reference_layer,
        library_key=library_key,
        batch_key=batch_key,
        covariates=texts(covariates),
        cells_per_spot=None if cells_per_spot is None else str(cells_per_spot),
        keep=texts(keep),
        drop_genes=texts(drop_genes),
        min_counts=None if min_counts is None else whole("min_counts", min_counts, 2**63),
        bin_size=None if bin_size is None else whole("bin_size", bin_size, 2**31),
        region=None if region is None else ",".join(map(str, region)),
    )
    inputs = _gather(options, spots, "spots", reference, signatures, copy)
    if labelled is not None:
        options.labelled, options.truth = (
            inputs.data(labelled[0], "labelled[0]"),
            inputs.table(labelled[1], "labelled[1]"),
        )
    with Call(seed, threads, progress) as call:
        result = _core.deconvolve(
            inputs, method, [changes(settings), changes(signature_settings or {})], colocation, call
        )
    tell(result.notes())
    return _deliver(Fit(result), spots, key_added, copy)


def annotate(
    cells: Slides,
    reference: Data | pd.DataFrame | None = None,
    *,
    signatures: pd.DataFrame | Path | None = None,
    label_key: str = "cell_type",
    layer: str | None = None,
    reference_layer: str | None = None,
    library_key: str | None = None,
    cohort_key: str | None = None,
    keep: Iterable[str] = (),
    adapt: bool = True,
    key_added: str | None = "annotation",
    copy: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Fit | Any:
    """Annotates each single cell with its most probable type, in `obs[f"{key_added}_labels"]`.

    The probabilities are the `Fit`'s proportions, and go to `obsm[key_added]`. `cohort_key` is a column that groups
    cells by other evidence, and each group gets its own prior over the types. With `adapt=False` the reference is not
    adapted to the platform, as in Insitutype. The other arguments are those of `deconvolve`, and the settings that
    `settings("annotate")` lists.
    """
    options = Options(
        label_key=label_key, layer=layer, reference_layer=reference_layer, library_key=library_key, keep=texts(keep)
    )
    inputs = _gather(options, cells, "cells", reference, signatures, copy)
    with Call(seed, threads, progress) as call:
        result = _core.annotate(inputs, adapt, cohort_key, changes(settings), call)
    tell(result.notes())
    return _deliver(Fit(result), cells, key_added, copy)


def _gather(
    options: Options,
    spots: Slides,
    argument: str,
    reference: Data | pd.DataFrame | None,
    signatures: pd.DataFrame | Path | None,
    copy: bool,
) -> Inputs:
    inputs = Inputs(options)
    inputs.add_slides(spots, argument)
    if copy and not all(isinstance(slide, AnnData) for _, slide in listed(spots) or [(None, spots)]):
        raise ValueError(f"`copy` needs an AnnData as `{argument}`, not a path")
    inputs.add_cell_types(reference, signatures)
    return inputs


def _deliver(fit: Fit, spots: Slides, key: str | None, copy: bool) -> Any:
    """Puts each slide's rows into its AnnData, or into a copy."""
    several = listed(spots)
    slides: list[Any] = [slide for _, slide in several] if several else [spots]
    if copy:
        slides = [slide.to_memory(copy=True) if slide.isbacked else slide.copy() for slide in slides]
    names = [f"{slide['name']}_" for slide in fit.record["inputs"]["slides"]] if several else [""]
    is_whole = all(isinstance(slide, AnnData) for slide in slides) and sum(map(len, slides)) == len(fit.proportions)
    first = 0
    for name, slide in zip(names, slides, strict=True):
        if key is not None and isinstance(slide, AnnData):
            by_place = slice(first, first := first + len(slide))
            rows = by_place if is_whole else list(fit.proportions.index.get_indexer(name + slide.obs_names))
            fit._add_to(slide, rows, key)
    if not copy:
        return fit
    return dict(zip(spots, slides, strict=True)) if isinstance(spots, Mapping) else slides if several else slides[0]
