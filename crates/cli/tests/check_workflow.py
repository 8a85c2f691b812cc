"""Run the Snakemake workflow on simulated slides, with the local executor.

    python crates/cli/tests/check_workflow.py target/release/cellmosaic

It needs the packages snakemake and snakemake-executor-plugin-slurm, and a Unix.
"""

import argparse
import contextlib
import csv
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Each would do harm, or break a command, if it reached the shell or a wildcard as it stands.
NAMES = ["Müller's tonsil #1", "$(touch harm); `touch harm` {slide} ../..", "-rf", "plain"]
PATIENCE_SECONDS = 300

# Stands in for the binary. It records each job, and holds the third slide's for as long as the file `hold` is there.
WRAPPER = """#!/bin/sh
case "$1" in prepare | deconvolve | merge) echo "$1" >> jobs ;; esac
if [ "$1" = deconvolve ] && [ -e hold ] && [ "$(grep -c deconvolve jobs)" = 3 ]; then
    echo $$ > held.new && mv held.new held
    exec sleep 600
fi
exec "$REAL_CELLMOSAIC" "$@"
"""


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


class Study:
    """A folder with the workflow and four slides."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.environment = {**os.environ, "REAL_CELLMOSAIC": str(binary), "XDG_CACHE_HOME": str(folder / "cache")}
        folder.mkdir()
        self.cellmosaic("workflow --out .")
        self.cellmosaic("simulate --slides 4 --spots 144 --genes 300 --types 6 --visium --out .")
        self.paths = [f"run {number} {{it's}} $HOME" for number in range(1, 5)]
        for number, path in enumerate(self.paths, start=1):
            (folder / f"slide{number}").rename(folder / path)
        self.write_sheet(list(zip(NAMES, self.paths, strict=True)))
        (folder / "the binary").write_text(WRAPPER)
        (folder / "the binary").chmod(0o755)

    def cellmosaic(self, arguments: str) -> None:
        subprocess.run([self.binary, "--quiet", *arguments.split()], cwd=self.folder, check=True)

    def write_sheet(self, rows: list[tuple[str, str]]) -> None:
        with (self.folder / "samples.csv").open("w", newline="", encoding="utf-8") as sheet:
            csv.writer(sheet).writerows([("sample", "path"), *rows])

    def start(self, *flags: str) -> subprocess.Popen[str]:
        (self.folder / "jobs").write_text("")
        command = [sys.executable, "-m", "snakemake", *(flags or ("--cores", "1", "--scheduler", "greedy"))]
        with (self.folder / "snakemake.log").open("w") as log:
            return subprocess.Popen(
                [*command, "--config", "cellmosaic=./the binary", "out=the results"],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )

    def run(self, *flags: str, succeeds: bool = True) -> list[str]:
        """Gives the jobs that ran."""
        if (self.start(*flags).wait(PATIENCE_SECONDS) == 0) != succeeds:
            sys.exit(f"FAILED: Snakemake should have {'succeeded' if succeeds else 'failed'}:\n{self.log()}")
        return (self.folder / "jobs").read_text().split()

    def log(self) -> str:
        return (self.folder / "snakemake.log").read_text(encoding="utf-8")

    def finished(self) -> dict[str, int]:
        """When each finished slide's result was written, by its name."""
        records = (self.folder / "the results/slides").glob("*/run.json")
        return {json.loads(path.read_bytes())["inputs"]["slide-name"]: path.stat().st_mtime_ns for path in records}

    def proportions(self, result: str) -> dict[str, list[float]]:
        with (self.folder / result / "proportions.csv").open(newline="", encoding="utf-8") as table:
            return {name: [float(value) for value in values] for name, *values in list(csv.reader(table))[1:]}

    def agrees_with_a_joint_run(self) -> bool:
        self.cellmosaic("deconvolve --samples samples.csv --reference reference.h5ad --out joint")
        joint, merged = self.proportions("joint"), self.proportions("the results/merged")
        values = [[value for row in table.values() for value in row] for table in (joint, merged)]
        return list(joint) == list(merged) and statistics.correlation(*values) > 0.99


def check_killed_run(study: Study) -> None:
    (study.folder / "hold").touch()
    snakemake, held, deadline = study.start(), study.folder / "held", time.monotonic() + PATIENCE_SECONDS
    try:
        while not held.exists() and snakemake.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(snakemake.pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            os.kill(int(held.read_text()), signal.SIGKILL)
    if snakemake.wait() != -signal.SIGKILL or not held.exists():
        sys.exit(f"FAILED: the third slide's job never started:\n{study.log()}")
    (study.folder / "hold").unlink()
    before = study.finished()
    require(len(before) == 2, "the run was killed with two of four slides done")

    study.run("--unlock")
    require(study.run() == ["deconvolve", "deconvolve", "merge"], "it resumes with the other two and the merge")
    require(before.items() < study.finished().items(), "the finished slides' files are untouched")
    require(sorted(study.finished()) == sorted(NAMES), "awkward names come through unchanged")
    require(not list(study.folder.parent.rglob("harm")), "and the shell ran none of them")
    require(study.agrees_with_a_joint_run(), "the proportions correlate above 0.99 with one joint run's")


def check_bad_slides(study: Study) -> None:
    matrix = study.folder / study.paths[0] / "outs/filtered_feature_bc_matrix/matrix.mtx"
    whole = matrix.read_bytes()
    matrix.write_bytes(whole[: len(whole) // 2])
    good = list(zip(NAMES, study.paths, strict=True))
    study.write_sheet([*good, ("lost", "nowhere")])
    shutil.rmtree(study.folder / "the results")

    jobs = study.run(succeeds=False)
    before = study.finished()
    require(sorted(before) == sorted(NAMES[1:]), "a truncated slide and a missing one stop no other")
    require("merge" not in jobs, "no study is merged with slides missing")
    require(all(f"slide {name!r}: error" in study.log() for name in (NAMES[0], "lost")), "each is named with its cause")

    study.write_sheet(good[1:])
    require(study.run() == ["merge"], "with them off the sheet, only the merge runs")
    require(study.agrees_with_a_joint_run(), "and they have left no trace in the others' proportions")

    matrix.write_bytes(whole)
    study.write_sheet(good)
    require(study.run() == ["deconvolve", "merge"], "a mended slide is fitted alone")
    require("was not among those prepared" in study.log(), "with a warning that it had no part in the preparation")

    shutil.copytree(study.folder / study.paths[3], study.folder / "new")
    study.write_sheet([*good[:1], ("new", "new")])
    require(study.run() == ["prepare", "deconvolve", "deconvolve", "merge"], "a new slide has the study prepared again")


def check_files_found_by_the_reader(study: Study) -> None:
    spatial = study.folder / "new/outs/spatial"
    spatial.rename(study.folder / "linked")
    spatial.symlink_to(study.folder / "linked")
    matrix = study.folder / study.paths[0] / "outs/filtered_feature_bc_matrix/matrix.mtx"
    study.write_sheet([(NAMES[0], str(matrix)), ("new", "new")])
    study.cellmosaic("annotate reference.h5ad --signatures signatures.csv --out types")
    config = study.folder / "config.yaml"
    config.write_text(config.read_text().replace("prepare_flags: []", "prepare_flags: [--labels, types/labels.csv]"))
    study.run()
    require(study.run() == [], "with nothing changed, nothing runs")

    for file, jobs, what in [
        (matrix.parent.parent / "spatial/tissue_positions.csv", ["deconvolve"], "the positions beside a named matrix"),
        (study.folder / "linked/tissue_positions.csv", ["deconvolve"], "a linked folder of positions"),
        (study.folder / "types/labels.csv", ["prepare", "deconvolve", "deconvolve"], "the table of labels"),
    ]:
        heading, *rows = file.read_text().splitlines(keepends=True)
        file.write_text("".join([heading, *reversed(rows)]))
        require(study.run() == [*jobs, "merge"], f"a change to {what} runs the jobs that read it")
    require(study.run() == [], "and then nothing runs")


def check_slurm_profile(study: Study) -> None:
    study.run("--profile", "profiles/slurm", "--dry-run", "--forceall")
    require("mem_mb=16000" in study.log(), "the Slurm executor accepts its profile in a dry run")
    jobs = study.run("--profile", "profiles/slurm", "--executor", "local", "--cores", "1", "--forcerun", "merge")
    require(jobs == ["merge"] and "mem_mb=400" in study.log(), "the merge's memory is worked out from its inputs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(binary, Path(scratch) / "a study")
        check_killed_run(study)
        check_bad_slides(study)
        check_files_found_by_the_reader(study)
        check_slurm_profile(study)


if __name__ == "__main__":
    main()
