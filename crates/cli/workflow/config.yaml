# Paths start from the folder in which Snakemake runs. `snakemake --config KEY=VALUE` overrides any of these.

# A row for each slide, with the columns sample and path. `cellmosaic samples --help` says more.
samples: samples.csv

# Labelled single cells, or else a table of signatures. If both are set, the signatures are used.
reference: reference.h5ad
signatures: null

# One of `cellmosaic methods`, and changes to its settings, such as {detection_alpha: 200}.
method: auto
settings: {}
seed: 0

# The mean number of cells in a spot, or the column that holds each spot's.
cells_per_spot: null

# Leave this as cpu. No method that can fit slides apart uses a GPU, so no job asks the cluster for one.
device: cpu

# Further flags for each step, such as [--label-key, subclass, --keep, tissue=lung].
prepare_flags: []
deconvolve_flags: []
merge_flags: []

out: results

# The most threads of one job.
threads: 8

# The binary, if it is not on the PATH.
cellmosaic: cellmosaic
