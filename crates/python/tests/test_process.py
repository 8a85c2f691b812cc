"""The package among threads, signals and other processes."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading

import pytest

import cellmosaic

ENDLESS = {"method": "cell2location", "schedule": {"stop_early": False, "max_steps": 10**9}}


def test_other_threads_run_and_ctrl_c_stops_a_fit(task, spots, capsys):
    # A job in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        cellmosaic.deconvolve(spots, task.reference, progress=True, **ENDLESS)
    assert "proportions" not in spots.obsm
    assert "fitting" in capsys.readouterr().err


def verdict(seed):
    task = cellmosaic.simulate(spots=100, genes=120, types=4, seed=seed)
    return cellmosaic.deconvolve(task.spots, task.signatures, threads=2).verdict


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_fit():
    expected = verdict(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(verdict, [1]).get(60) == expected


def test_importing_does_not_load_anndata():
    subprocess.run([sys.executable, "-c", "import cellmosaic, sys; assert 'anndata' not in sys.modules"], check=True)


def test_the_command_keeps_its_exit_codes(command, tmp_path):
    assert command("--version").stdout.split() == ["cellmosaic", cellmosaic.__version__]
    assert command("deconvolve").returncode == 2
    assert command("inspect", tmp_path / "absent.h5ad").returncode == 1
