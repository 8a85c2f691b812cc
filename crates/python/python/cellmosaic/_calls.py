"""What every call into Rust shares: its seed, threads, progress bar, settings and notes."""

from __future__ import annotations

import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

logger = logging.getLogger("cellmosaic")

# A call that is over sooner needs no bar.
_SECONDS_BEFORE_BAR = 0.5


class CellmosaicWarning(UserWarning):
    """A warning about the inputs or the reliability of a result."""


def whole(name: str, value: object, limit: int) -> int:
    """The argument `name`, if it is a whole number from 0 to `limit`."""
    if not isinstance(value, Integral) or not 0 <= int(value) <= limit:
        raise ValueError(f"`{name}` is {value!r}; give a whole number from 0 to {limit}")
    return int(value)


class Call:
    """As a context, it clears its bar away."""

    def __init__(self, seed: int = 0, threads: int | None = None, progress: bool | None = None) -> None:
        self.seed, self.threads = whole("seed", seed, 2**64 - 1), whole("threads", threads or 0, 1024)
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_shown = is_watched if progress is None else progress
        self._first_showing = time.monotonic() + (_SECONDS_BEFORE_BAR if progress is None else 0)
        self._bar: Any = None
        self._stage = ""

    def progress(self, stage: str, done: int, total: int) -> None:
        if not self._is_shown or time.monotonic() < self._first_showing:
            return
        if stage != self._stage:
            from tqdm import tqdm

            self.__exit__()
            self._bar, self._stage = tqdm(desc=stage, total=total, initial=done, leave=False), stage
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def changes(settings: Mapping[str, object], prefix: str = "") -> list[str]:
    """Settings as `key=value`. A dictionary changes only the nested settings that it names."""

    def plain(value: Any) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()

    found = []
    for key, value in settings.items():
        if isinstance(value, Mapping) and value and key not in ("neighbours", "detection_alpha_by_batch"):
            found += changes(value, f"{prefix}{key}.")
        else:
            try:
                found.append(f"{prefix}{key}={json.dumps(value, default=plain)}")
            except AttributeError:
                raise TypeError(f"`{key}` is a {type(value).__name__}; give a number, text or list") from None
    return found


def tell(notes: Iterable[tuple[bool, str]]) -> None:
    """Logs the notes, and raises the warnings at the line that called the package."""
    for is_warning, text in notes:
        if is_warning:
            warnings.warn(text, CellmosaicWarning, stacklevel=3)
        else:
            logger.info(text)
