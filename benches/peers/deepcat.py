"""Times memelite's Tomtom on the motifs that `deepcat tomtom` uses.

Usage: CELLMOSAIC_DATA=DIR python benches/peers/deepcat.py [THREADS]
"""

import os
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

from memelite import tomtom
from memelite.io import read_meme


def main() -> None:
    folder = Path(os.environ["CELLMOSAIC_DATA"]) / "golden" / "tomtom"
    queries, targets = (
        list(read_meme(str(folder / f"{name}.meme")).values())
        for name in ("queries", "targets")
    )
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    for name, options in (
        ("exact", {"n_target_bins": None}),
        ("default, which merges similar columns", {}),
    ):
        timer = timeit.Timer(
            partial(tomtom, queries, targets, n_jobs=threads, **options)
        )
        timer.timeit(1)  # compiles
        print(
            f"{name}: {statistics.median(timer.repeat(9, 1)):.4f} s for {len(queries)} x {len(targets)} motifs"
        )


if __name__ == "__main__":
    main()
