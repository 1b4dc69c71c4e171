"""Timing, memory, and the plain copy that the disk-bound commands are compared with."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def seconds(call, *arguments, repeats=1, **options):
    """The shortest of some runs."""
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        call(*arguments, **options)
        times_s.append(time.perf_counter() - started_s)
    return min(times_s)


def command(*arguments):
    """Run `sixdof`. Gives its seconds, and the peak MiB of its largest process."""
    started_s, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "sixdof_data", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while True:
        with suppress(psutil.Error):
            peak = max(peak, *(one.memory_info().rss for one in [process, *process.children()]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.05):
                raise RuntimeError(f"sixdof {arguments} failed")
            return time.perf_counter() - started_s, peak / 2**20


def plain_copy_s(source, destination):
    os.sync()
    taken_s = seconds(lambda: (shutil.copytree(source, destination), os.sync()))
    remove(destination)
    return taken_s


def remove(folder):
    shutil.rmtree(folder)
    os.sync()


def show(case, **figures):
    print(f"{case:44}", *(f"{name} {value:.4g} " for name, value in figures.items()), flush=True)
