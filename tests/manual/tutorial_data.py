"""Lays out the real inputs of docs/tutorial.md in the working folder, from the files in $CELLMOSAIC_DATA."""

import os
import runpy
import shutil
from pathlib import Path

data = Path(os.environ["CELLMOSAIC_DATA"])
tasks = runpy.run_path(str(data / "make_tasks.py"))
tasks["space_ranger"](Path("outs"))
shutil.copyfile(data / "sequenced/brain.h5ad", "brain.h5ad")
layers = tasks["cells"]("slide-dlpfc").obs["region"].rename("layer")
layers.rename(lambda name: name.split(":")[1]).to_csv("layers.csv", index_label="barcode")
