"""A real Dask scheduler and workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.core import cluster
from sixdof_data.core.cluster import Cluster
from sixdof_data.core.parallel import run_jobs
from support.bad_days import digests
from support.lab import Take

pytestmark = pytest.mark.xdist_group("cluster")
TAKES = {"minutes": 0.4, "seconds": 2, "channels": [0, 4, 8, 12], "t60_s": 0.12}


class Dask:
    def __init__(self, folder):
        self._folder, self.processes, path = folder, [], folder / "scheduler.json"
        self._start(
            "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", path
        )
        while not (path.exists() and path.read_text().endswith("}")):
            assert self.processes[0].poll() is None
            time.sleep(0.05)
        self.address = json.loads(path.read_text())["address"]

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        self.processes.append(subprocess.Popen(command, cwd=self._folder, **quiet))
        return self.processes[-1]

    def add_worker(self):
        return self._start("worker", self.address, "--nthreads", "2", "--no-nanny")


@contextmanager
def running(folder):
    dask = Dask(folder)
    try:
        yield dask
    finally:
        for process in dask.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask")) as dask:
        dask.add_worker()
        yield dask


def test_killed_workers_change_nothing(dask, tmp_path, monkeypatch, sixdof):
    def chain(here, progress=lambda: None, **options):
        sixdof_data.simulate(f"{here}/raw", **TAKES, **options, progress=progress())
        sixdof_data.build_labels(f"{here}/raw", f"{here}/out", **options, progress=progress())
        sixdof_data.load(f"{here}/out").cache_features(**options, progress=progress())
        return sixdof_data.check(f"{here}/raw", **options, progress=progress()).verdicts

    def killing_a_worker():
        def progress(done, total):
            if done and victims:
                victims.pop().kill()
                shares.append(done / total)
                dask.add_worker()

        victims = [dask.processes[-1]]
        return progress

    shares = []
    assert chain("there", killing_a_worker, scheduler=dask.address) == chain("here")
    assert len(shares) == 4
    assert max(shares) < 0.5
    assert digests("there") == digests("here")
    assert not list(Path("there").rglob("*partial*"))
    on_dask = "--scheduler", dask.address
    assert "Nothing to repeat" in sixdof("check", "there/out", *on_dask).stdout
    assert "Cached 12" in sixdof("features", "there/out", "--kind", "mel_gcc", *on_dask).stdout
    sixdof("simulate", "one", "--minutes", 0.02, "--channels", 0, *on_dask)


def test_a_bad_take_is_named_as_it_is_locally(dask, sixdof):
    Take(2).write("raw/s01", "good")
    (Take(2).write("raw/s01", "bad") / "audio.wav").write_text("?")
    result = sixdof("build-labels", "raw", "out", "--scheduler", dask.address, status=1)
    assert "s01/bad not built" in result.stderr
    assert list(sixdof_data.load("out").index["take"]) == ["good"]


def test_unfit_workers_are_refused(dask, tmp_path, monkeypatch):
    with pytest.raises(SixdofError, match=r"cannot see .*elsewhere"):
        list(run_jobs(abs, [1], Cluster(dask.address, [tmp_path / "elsewhere"])))
    monkeypatch.setattr(cluster, "version", lambda _: "9.9")
    with pytest.raises(SixdofError, match=r"install 9\.9 there"):
        list(run_jobs(abs, [1], Cluster(dask.address, [])))


def test_a_job_that_kills_every_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with running(tmp_path) as dask:
        dask.add_worker()
        with pytest.raises(SixdofError, match="more memory"):
            list(run_jobs(os._exit, [1], Cluster(dask.address, [])))
        dask.add_worker()
        with pytest.raises(SixdofError, match=r"scheduler at .* stopped"):
            for _ in run_jobs(time.sleep, [0.1] * 99, Cluster(dask.address, [])):
                dask.processes[0].kill()


def test_no_scheduler(sixdof, monkeypatch):
    Take(2).write("raw/s01")
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for address in f"127.0.0.1:{silent.getsockname()[1]}", "carrier-pigeon://127.0.0.1":
            assert "No Dask scheduler" in sixdof("check", "raw", "--scheduler", address, status=1).stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert ".[dask]" in sixdof("check", "raw", "--scheduler", address, status=1).stderr
