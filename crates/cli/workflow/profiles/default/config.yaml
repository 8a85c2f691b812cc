# Snakemake reads this profile by itself, on a laptop or a cluster.

# A slide that fails does not stop the others.
keep-going: true
# A job that was killed is done again.
rerun-incomplete: true
