"""Cell-type deconvolution for spatial transcriptomics. Start with `deconvolve`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import VERSION as __version__

if TYPE_CHECKING:
    from ._calls import CellmosaicWarning
    from ._findings import Comparison, Niches, compare, niches
    from ._fit import Fit
    from ._fitting import annotate, deconvolve, methods, settings
    from ._tools import GeNorm, Simulation, genorm, read, score, signatures, simulate

__all__ = [
    "CellmosaicWarning",
    "Comparison",
    "Fit",
    "GeNorm",
    "Niches",
    "Simulation",
    "__version__",
    "annotate",
    "compare",
    "deconvolve",
    "genorm",
    "methods",
    "niches",
    "read",
    "score",
    "settings",
    "signatures",
    "simulate",
]


def __getattr__(name: str) -> object:
    # The command imports this package too, and must not wait for anndata.
    for module in ("_fitting", "_tools", "_findings", "_calls") if name in __all__ else ():
        if hasattr(found := import_module(f".{module}", __name__), name):
            return globals().setdefault(name, getattr(found, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
