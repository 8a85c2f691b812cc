"""Time reading R objects, against R's own readRDS.

    cargo build --release --package cellmosaic-formats --features rds --example read_counts
    python benches/rds/compare.py target/release/examples/read_counts counts-only.rds normalised.rds

Each figure is the least of several runs, taken in turn. R's times leave out its start, and it loads no package.
"""

import argparse
import os
import subprocess
import time

READ_RDS = "t <- system.time(x <- readRDS(commandArgs(TRUE))); cat(t[[3]], t[[1]] + t[[2]])"


def measure(command: list[str], times_itself: bool) -> tuple[float, float, float]:
    """Seconds of wall time and of CPU time, and the peak memory in MB."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        _, status, used = os.wait4(process.pid, 0)
        wall, cpu = time.monotonic() - start, used.ru_utime + used.ru_stime
        if status or process.stdout is None:
            raise SystemExit(f"{command[0]} failed")
        if times_itself:
            wall, cpu = map(float, process.stdout.read().split())
    return wall, cpu, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    for file in arguments.files:
        commands = {"readRDS": [arguments.rscript, "-e", READ_RDS, file], "cellmosaic": [arguments.reader, file]}
        runs = [{name: measure(c, name == "readRDS") for name, c in commands.items()} for _ in range(arguments.runs)]
        for name in commands:
            wall, cpu, memory = map(min, zip(*(run[name] for run in runs), strict=True))
            print(f"{file}  {name:10}  wall {wall:5.2f} s  CPU {cpu:5.2f} s  peak {memory:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
