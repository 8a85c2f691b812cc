"""The peers of DeepCAT: the published network in stock PyTorch, and memelite's Tomtom."""

from functools import partial
from pathlib import Path
from typing import Any

from timing import Timing, main, outside_script, read_values, warm_seconds

BATCH = 50


def first_batch() -> tuple[dict[str, Any], Any, Any, int]:
    """The peer's definitions, a batch of bases and labels, and the number of sequences."""
    import torch

    lines = Path("sequences.fa").read_text().split()[1::2]
    codes = torch.tensor([["ACGT".index(base) for base in line] for line in lines[:BATCH]])
    labels = torch.tensor(read_values("labels.csv")[:BATCH], dtype=torch.float32)
    return outside_script("peer_deepcat.py"), codes, labels, len(lines)


def deepcat_train() -> Timing:
    """One epoch, which has each training sequence on both strands."""
    import torch

    peer, codes, labels, _ = first_batch()
    model, steps = peer["DeepCat"](labels.shape[1]), 2 * Path("split.csv").read_text().count("train") / BATCH
    step = partial(peer["step"], model, torch.optim.Adam(model.parameters()), codes, labels)
    return Timing("PyTorch", steps * warm_seconds(step), scaled=True)


def deepcat_predict() -> Timing:
    """Both strands of each sequence."""
    import torch

    peer, codes, labels, count = first_batch()
    model = peer["DeepCat"](labels.shape[1]).eval()
    with torch.inference_mode():
        batch = warm_seconds(lambda: model(peer["one_hot"](codes)))
    return Timing("PyTorch", batch * 2 * count / BATCH, scaled=True)


def tomtom() -> Timing:
    """With its default, which merges similar columns and so is faster than exact."""
    import memelite

    queries, targets = (list(memelite.io.read_meme(f"{name}.meme").values()) for name in ("queries", "targets"))
    return Timing("memelite", warm_seconds(partial(memelite.tomtom, queries, targets, n_jobs=1)))


if __name__ == "__main__":
    main(deepcat_train, deepcat_predict, tomtom)
