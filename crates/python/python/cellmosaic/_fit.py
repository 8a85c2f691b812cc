"""A result, and its place in an AnnData."""

from __future__ import annotations

import html
import json
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from . import _core
from ._calls import Call

if TYPE_CHECKING:
    from ._inputs import Path


def frame(table: _core._Table, spots: pd.Index[Any] | None = None) -> pd.DataFrame:
    values, rows, columns = table
    index = spots if rows is None else pd.Index(rows)
    return pd.DataFrame(np.frombuffer(values).reshape(len(columns), -1).T, index=index, columns=columns, copy=False)


def categorical(groups: _core._Groups) -> pd.Categorical:
    return pd.Categorical.from_codes(np.frombuffer(groups[0], np.int32), pd.Index(groups[1]))


class Fit:
    """The result of `deconvolve` or `annotate`. Tables have a row for each spot, with zeros if it was not fitted."""

    def __init__(self, result: _core.Fit) -> None:
        self._result = result

    @cached_property
    def _spots(self) -> pd.Index[Any]:
        return pd.Index(self._result.spots())

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {name: frame(table, self._spots) for name, table in self._result.tables().items()}

    @property
    def proportions(self) -> pd.DataFrame:
        """Each type's proportion of the spot's cells; after `annotate`, the probability of each type."""
        return self._tables["proportions"]

    @property
    def rna_shares(self) -> pd.DataFrame:
        """Each type's proportion of the spot's RNA."""
        return self._tables["rna_shares"]

    @property
    def abundance(self) -> pd.DataFrame | None:
        """The number of cells of each type in each spot, if the method estimates it."""
        return self._tables.get("abundance")

    @property
    def intervals(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The lower and upper limits of a 90% interval for each proportion, if the method gives one."""
        return (self._tables["lower"], self._tables["upper"]) if "lower" in self._tables else None

    @cached_property
    def obs(self) -> pd.DataFrame:
        """Each spot's `status`, `slide` and `dominant_type`."""
        columns = {
            "status": categorical(self._result.status()),
            "slide": categorical(self._result.slides()),
            "dominant_type": categorical(self._result.dominant_types()),
        }
        return pd.DataFrame(columns, index=self._spots)

    @cached_property
    def extras(self) -> dict[str, Any]:
        """The method's own results, which `record["extras"]` describes."""

        def convert(value: Any) -> object:
            if isinstance(value, float):
                return value
            return frame(value, self._spots) if len(value) == 3 else pd.Series(categorical(value), index=self._spots)

        return {name: convert(value) for name, value in self._result.extras().items()}

    @cached_property
    def record(self) -> dict[str, Any]:
        """The contents of `run.json`: the settings, the notes, and whether the fit converged."""
        return dict(json.loads(self._result.record()))

    @property
    def verdict(self) -> Literal["sound", "doubtful", "mismatch"]:
        """The verdict of the checks on whether the reference matches the slide; `reasons` explains it."""
        verdict: Literal["sound", "doubtful", "mismatch"] = self.record["verdict"]
        return verdict

    @property
    def reasons(self) -> list[str]:
        """The reasons for the verdict."""
        return list(self.record["reasons"])

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Diagnostics for each type, as in `checks.csv`.

        `reliability` is the probability that the type's proportions correlate with the truth by more than 0.6.
        """
        rows = self.record["checks"]
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        columns["confused_with"] = ["; ".join(others) for others in columns["confused_with"]]
        columns["markers"] = ["; ".join(genes) for genes in columns.pop("markers")]
        columns["reference_cells"] = [np.nan if cells is None else cells for cells in columns["reference_cells"]]
        types = pd.Index(columns.pop("name"), name="type")
        return pd.DataFrame(columns, index=types)

    def save(self, folder: Path) -> None:
        """Writes the same folder as `cellmosaic deconvolve` does, with `result.h5ad` and `report.html`."""
        with Call() as call:
            self._result.save(folder, call)

    def _add_to(self, data: AnnData, rows: slice | list[int], key: str) -> None:
        """`rows` are those of the result, one for each spot of `data`; -1 for a spot that was filtered out."""

        def part(table: pd.DataFrame, missing: object = 0) -> pd.DataFrame:
            own = table.iloc[rows] if isinstance(rows, slice) else table.reset_index(drop=True).reindex(rows)
            own = own if isinstance(rows, slice) or missing is None else own.fillna(0)
            own.index = data.obs_names
            return own

        def is_by_spot(value: object) -> bool:
            return isinstance(value, pd.DataFrame) and value.index is self._spots

        # What an earlier fit left under this key would read as part of this one.
        earlier = data.uns.get(key)
        for place, names in earlier.get("keys", {}).items() if isinstance(earlier, dict) else ():
            for name in set(names) & set(getattr(data, place)):
                del getattr(data, place)[name]

        obsm = {f"{key}_{name}": table for name, table in self._tables.items() if name != "proportions"}
        obsm[key] = self.proportions
        obs = {f"{key}_{name}": self.obs[name] for name in ("status", "dominant_type")}
        uns = {"run": self._result.record(), "verdict": self.verdict, "checks": self.checks}
        for name, value in self.extras.items():
            if isinstance(value, pd.Series):
                obs[f"{key}_{name}"] = value
            elif not is_by_spot(value):
                uns[name] = value
            elif value.shape[1] == 1:
                obs[f"{key}_{name}"] = value.iloc[:, 0]
            else:
                obsm[f"{key}_{name}"] = value
        for name, table in obsm.items():
            data.obsm[name] = part(table)
        for name, column in part(pd.DataFrame(obs), missing=None).items():
            data.obs[name] = column.array
        data.uns[key] = {**uns, "keys": {"obs": list(obs), "obsm": list(obsm)}}

    def _summary(self) -> str:
        spots, types = self.proportions.shape
        return f"{self.record['method']} on {spots} spots and {types} cell types"

    def __repr__(self) -> str:
        return f"Fit of {self._summary()}: {self.verdict}; {'; '.join(self.reasons)}"

    def _repr_html_(self) -> str:
        heading = (
            f"<p>{html.escape(self._summary())}: <b>{self.verdict}</b>; {html.escape('; '.join(self.reasons))}.</p>"
        )
        style = "width:100%;height:40em;border:0;background:white"
        return (
            f'{heading}<iframe title="Report" style="{style}" srcdoc="{html.escape(self._result.report())}"></iframe>'
        )
