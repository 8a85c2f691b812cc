import subprocess
import sys

import pytest

import cellmosaic


@pytest.fixture(scope="session")
def task():
    return cellmosaic.simulate(spots=64, genes=120, types=4, cells_per_type=60, platform_effect=0.1, seed=2)


@pytest.fixture
def spots(task):
    return task.spots.copy()


@pytest.fixture(scope="session")
def command():
    def run(*arguments):
        line = [sys.executable, "-m", "cellmosaic", *map(str, arguments)]
        return subprocess.run(line, check=False, capture_output=True, text=True)

    return run
