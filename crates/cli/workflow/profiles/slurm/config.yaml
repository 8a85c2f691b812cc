# snakemake --profile profiles/slurm
# It needs snakemake-executor-plugin-slurm, and a file system that all nodes share.
executor: slurm
jobs: 100
latency-wait: 60
# A job that fails is tried once more, with twice the memory and time.
retries: 1

default-resources:
  # slurm_account: my-account
  # slurm_partition: my-partition
  mem_mb: 8000 * attempt
  runtime: 60 * attempt

set-resources:
  prepare:
    mem_mb: 16000 * attempt
    runtime: 180 * attempt
  merge:
    mem_mb: (4000 + 10 * input.size_mb) * attempt
