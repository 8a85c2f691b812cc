#!/usr/bin/env python3
"""Time Tangram and scvi-tools' DestVI on a few steps, and scale the times to whole fits.

Usage: from_cells.py time METHOD TASK_DIR
METHOD: tangram (the clusters mode) | tangram-cells | tangram-constrained
        destvi (networks and steps as in cellmosaic's defaults) | destvi-original (the package's own networks)
The last line is JSON, in processor seconds without imports and reading. Set OMP_NUM_THREADS=1 to use one core.

Only the packages' inner loops are timed: the forward pass, the backward pass and Adam. Their data loaders, logging and
Lightning are left out, which flatters them.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import scipy.sparse as sp
import torch

TANGRAM_STEPS = 1000
# Hidden units, states a type, and for each stage the batch and the steps.
DESTVI = {"destvi": (32, 1, 128, 400, 32, 300), "destvi-original": (128, 3, 128, 400, 128, 300)}


def load(folder: Path) -> tuple[Any, Any, Any]:
    """The spots' and the cells' dense counts on the shared genes, and each cell's type."""
    spots, cells = ad.read_h5ad(folder / "spots.h5ad"), ad.read_h5ad(folder / "reference.h5ad")
    genes = spots.var_names.intersection(cells.var_names[np.asarray(cells.X.sum(axis=0)).ravel() > 0])
    of_spots, of_cells = (sp.csr_matrix(side[:, genes].X, dtype="float32").toarray() for side in (spots, cells))
    return of_spots, of_cells, np.unique(cells.obs["cell_type"].astype(str), return_inverse=True)[1]


def seconds_a_step(steps: Callable[[int], object]) -> float:
    """The mean over about a second's worth of steps, and at least three, after a warm-up."""
    start = time.process_time()
    steps(2)
    count = int(np.clip(2 / (time.process_time() - start), 3, 300))
    start = time.process_time()
    steps(count)
    return (time.process_time() - start) / count


def tangram(method: str, spots: Any, cells: Any, types: Any) -> dict[str, Any]:
    from tangram.mapping_optimizer import Mapper, MapperConstrained

    density = spots.sum(axis=1) / spots.sum()
    if method == "tangram":
        sums = np.stack([cells[types == code].sum(axis=0) for code in range(types.max() + 1)])
        mapper = Mapper(sums, spots, density, np.bincount(types) / len(types), lambda_d=1)
    elif method == "tangram-cells":
        mapper = Mapper(cells, spots, density, lambda_d=1)
    else:
        mapper = MapperConstrained(cells, spots, density, lambda_g2=0, target_count=len(cells) // 2)
    step = seconds_a_step(lambda count: mapper.train(count, 0.1, print_each=None))
    return {"peer": "Tangram", "step_ms": 1000 * step, "seconds": TANGRAM_STEPS * step}


def stage(module: Any, counts: Any, types: Any, batch: int) -> float:
    optimizer = torch.optim.Adam([weight for weight in module.parameters() if weight.requires_grad], 0.003, eps=0.01)
    counts, types, batch = torch.tensor(counts), torch.tensor(types)[:, None], min(batch, len(counts))

    def steps(count: int) -> None:
        for _ in range(count):
            rows = torch.randperm(len(counts))[:batch]
            tensors = {"X": counts[rows], "labels": types[rows], "batch": 0 * types[rows], "ind_x": rows[:, None]}
            optimizer.zero_grad()
            module(tensors)[2].loss.backward()
            optimizer.step()

    return seconds_a_step(steps)


def destvi(method: str, spots: Any, cells: Any, types: Any) -> dict[str, Any]:
    from scvi.module import VAEC, MRDeconv

    hidden, states, reference_batch, reference_steps, spatial_batch, spatial_steps = DESTVI[method]
    n_types, n_genes = types.max() + 1, cells.shape[1]
    reference = VAEC(n_genes, n_batch=1, n_labels=n_types, n_hidden=hidden)
    first = stage(reference, cells, types, reference_batch)
    spatial = MRDeconv(
        *(len(spots), n_types, 1, hidden, 2, 5, n_genes),
        *(reference.decoder.state_dict(), reference.px_decoder.state_dict()),
        *(reference.px_r.detach(), reference.per_ct_bias.detach(), 0.05),
        n_states_per_label=states,
        mean_vprior=torch.randn(n_types, 15, 5),
        var_vprior=torch.ones(n_types, 15, 5),
        mp_vprior=torch.full((n_types, 15), 1 / 15),
    )
    second = stage(spatial, spots, np.zeros(len(spots), int), spatial_batch)
    return {
        "peer": "scvi-tools",
        "reference_step_ms": 1000 * first,
        "spatial_step_ms": 1000 * second,
        "seconds": reference_steps * first + spatial_steps * second,
    }


PEERS = dict.fromkeys(["tangram", "tangram-cells", "tangram-constrained"], tangram) | dict.fromkeys(DESTVI, destvi)

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] != "time" or sys.argv[2] not in PEERS:
        sys.exit(__doc__)
    print(json.dumps(PEERS[sys.argv[2]](sys.argv[2], *load(Path(sys.argv[3]))) | {"scaled": True}))
