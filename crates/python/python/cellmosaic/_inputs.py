"""Gathering objects, paths and options for Rust."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from ._tree import Tree

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = AnnData | Path
Slides: TypeAlias = Data | Sequence[Data] | Mapping[str, Data]


@dataclass
class Options:
    spots: Path | None = None
    slides: list[tuple[str | None, Path]] = field(default_factory=list)
    reference: Path | None = None
    signatures: Path | None = None
    markers: Path | None = None
    truth: Path | None = None
    labelled: Path | None = None
    labels: Path | None = None
    label_key: str = "cell_type"
    layer: str | None = None
    reference_layer: str | None = None
    library_key: str | None = None
    batch_key: str | None = None
    covariates: list[str] = field(default_factory=list)
    cells_per_spot: str | None = None
    keep: list[str] = field(default_factory=list)
    drop_genes: list[str] = field(default_factory=list)
    min_counts: int | None = None
    bin_size: int | None = None
    region: str | None = None


def texts(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def listed(spots: Slides) -> list[tuple[str | None, Data]] | None:
    """Each slide with any name that it was given; `None` for a single input."""
    if isinstance(spots, Mapping):
        return [(str(name), slide) for name, slide in spots.items()]
    return [(None, slide) for slide in spots] if isinstance(spots, (list, tuple)) else None


@dataclass
class Inputs:
    options: Options
    trees: list[Tree] = field(default_factory=list)
    tables: dict[str, tuple[Any, list[str], list[str]]] = field(default_factory=dict)

    def data(self, value: object, argument: str) -> Path:
        """The path of `value`, which for an object is the name of its argument."""
        if isinstance(value, (str, os.PathLike)):
            return value
        if not isinstance(value, AnnData):
            raise TypeError(f"`{argument}` is a {type(value).__name__}; give an AnnData or a path")
        self.trees.append(Tree.of(value, f"<{argument}>"))
        return self.trees[-1].path

    def table(self, value: object, argument: str) -> Path:
        if isinstance(value, (str, os.PathLike)):
            return value
        if not isinstance(value, pd.DataFrame):
            raise TypeError(f"`{argument}` is a {type(value).__name__}; give a DataFrame or a path")
        try:
            values = value.to_numpy(np.float64, na_value=np.nan).ravel("F")
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{argument}` must hold only numbers, with its names as the index: {error}") from None
        self.tables[path := f"<{argument}>"] = (values, texts(value.index), texts(value.columns))
        return path

    def add_slides(self, spots: Slides, argument: str) -> None:
        slides = listed(spots)
        if slides is None:
            self.options.spots = self.data(spots, argument)
            return
        if not slides:
            raise ValueError(f"`{argument}` is empty; give at least one slide")
        has_objects = any(isinstance(slide, AnnData) for _, slide in slides)
        self.options.spots = f"<{argument}>"
        for number, (name, slide) in enumerate(slides):
            path = self.data(slide, f"{argument}[{number}]")
            self.options.slides.append((name or (f"slide{number + 1}" if has_objects else None), path))

    def add_cell_types(self, reference: Data | pd.DataFrame | None, signatures: pd.DataFrame | Path | None) -> None:
        if reference is not None and signatures is not None:
            raise ValueError("give `reference` or `signatures`, not both")
        if isinstance(reference, pd.DataFrame):
            self.options.signatures = self.table(reference, "reference")
        elif reference is not None:
            self.options.reference = self.data(reference, "reference")
        elif signatures is not None:
            self.options.signatures = self.table(signatures, "signatures")
