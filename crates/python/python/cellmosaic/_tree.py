"""An AnnData object laid out as its file would be, so that Rust reads both by one set of rules. Nothing is copied."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse


@dataclass
class Leaf:
    kind: str
    shape: tuple[int, ...]
    read: Callable[[int, int], object]


def _number_type(dtype: np.dtype[Any]) -> str:
    """The type, of the five that Rust takes, that holds every value of `dtype`."""
    if dtype.kind == "f":
        return "float32" if dtype.itemsize <= 4 else "float64"
    if dtype.kind == "u" and dtype.itemsize == 8:
        return "uint64"
    return "int32" if np.can_cast(dtype, np.int32) else "int64"


@dataclass
class Tree:
    path: str
    groups: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    arrays: dict[str, Leaf] = field(default_factory=dict)

    @classmethod
    def of(cls, data: AnnData, path: str) -> Tree:
        tree = cls(path)
        tree._group("", "anndata", "0.1.0")
        tree._frame("obs", data.obs)
        tree._frame("var", data.var)
        tree._mapping("layers", data.layers)
        tree._mapping("obsm", data.obsm)
        if isinstance(spatial := data.uns.get("spatial"), Mapping):
            tree._mapping("uns", {"spatial": spatial})
        if (counts := data.X) is not None:
            tree._element("X", counts)
        if data.raw is not None:
            tree.groups["raw"] = {}
            tree._element("raw/X", data.raw.X)
            tree._frame("raw/var", data.raw.var)
        return tree

    def _group(self, name: str, encoding: str, version: str, attributes: Mapping[str, list[Any]] | None = None) -> None:
        self.groups[name] = {"encoding-type": [encoding], "encoding-version": [version], **(attributes or {})}

    def _mapping(self, name: str, entries: Mapping[Any, Any]) -> None:
        keys = [key for key in entries if key is not None]
        self._group(name, "dict", "0.2.0", {"dict:keys": [str(key) for key in keys]})
        for number, key in enumerate(keys):
            self._element(f"{name}/item_{number}", entries[key])

    def _element(self, name: str, value: Any) -> None:
        if isinstance(value, pd.DataFrame):
            self._frame(name, value)
        elif isinstance(value, Mapping):
            self._mapping(name, value)
        elif np.isscalar(value):
            self._array(name, np.atleast_1d(value))
        elif getattr(value, "format", None) in ("csr", "csc"):
            self._group(name, f"{value.format}_matrix", "0.1.0", {"shape": [int(size) for size in value.shape]})
            for part in ("data", "indices", "indptr"):
                self._array(f"{name}/{part}", getattr(value, part) if sparse.issparse(value) else value.group[part])
        elif sparse.issparse(value):
            self._element(name, value.tocsr())
        else:
            self._array(name, value)

    def _array(self, name: str, values: Any) -> None:
        dtype = getattr(values, "dtype", None)
        if not isinstance(dtype, np.dtype) or dtype.kind not in "biufOUT":
            self.arrays[name] = Leaf("other", (0, 0), lambda *_: None)
        elif dtype.kind in "OUT":
            self.arrays[name] = Leaf("text", values.shape, lambda *_: list(map(str, np.ravel(values).tolist())))
        else:
            wanted = _number_type(dtype)

            def read(first: int, end: int) -> object:
                return np.require(values[first:end], wanted, ("C", "A", "E")).reshape(-1)

            self.arrays[name] = Leaf("bool" if dtype.kind == "b" else wanted, values.shape, read)

    def _frame(self, name: str, frame: pd.DataFrame) -> None:
        headings = [*map(str, frame.columns), "_index"]
        self._group(name, "dataframe", "0.3.0", {"df:columns": headings, "df:index": [len(headings) - 1]})
        for number, (_, column) in enumerate(frame.items()):
            self._column(f"{name}/column_{number}", column)
        self._array(f"{name}/column_{len(headings) - 1}", frame.index.to_numpy(object))

    def _column(self, name: str, column: pd.Series[Any]) -> None:
        if isinstance(column.dtype, pd.CategoricalDtype):
            self._group(name, "categorical", "0.2.0", {"ordered": [int(bool(column.cat.ordered))]})
            self._array(f"{name}/codes", column.cat.codes.to_numpy())
            categories = column.cat.categories.to_numpy()
            self._array(f"{name}/categories", categories if categories.dtype.kind in "biuf" else categories.astype(str))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            self._array(name, column.to_numpy())
        else:
            dtype = getattr(column.dtype, "numpy_dtype", np.dtype(object))
            self.groups[name] = {}
            self._array(f"{name}/mask", column.isna().to_numpy())
            self._array(f"{name}/values", column.to_numpy(dtype, na_value=np.zeros(1, dtype)[0]))
