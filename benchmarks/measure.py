"""Timing, memory, and the limits that the disk and the FFT set."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import scipy.fft


def seconds(call, *arguments, repeats=1, **options):
    """The shortest of some runs."""
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        call(*arguments, **options)
        times_s.append(time.perf_counter() - started_s)
    return min(times_s)


def command(*arguments, statuses=(0,)):
    """Run `sixdof`. Gives its seconds, and the peak MiB of its largest process."""
    started_s, peaks, ended = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(
        [sys.executable, "-m", "sixdof_data", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )

    def watch():
        family = [process]
        while not ended.wait(0.02):
            with suppress(psutil.Error):
                family = [process, *process.children()] if len(peaks) % 10 == 0 else family
            for one in family:
                with suppress(psutil.Error):
                    peaks[-1] = max(peaks[-1], one.memory_info().rss)
            peaks.append(0)

    threading.Thread(target=watch).start()
    said = process.communicate()[1]
    ended.set()
    if process.returncode not in statuses:
        raise RuntimeError(f"sixdof {arguments} failed: {said[-2000:]}")
    return time.perf_counter() - started_s, max(peaks) / 2**20


def plain_copy_s(source, destination):
    os.sync()
    taken_s = seconds(lambda: (shutil.copytree(source, destination), os.sync()))
    remove(destination)
    return taken_s


def plain_read_s(folder):
    started_s, block = time.perf_counter(), bytearray(1 << 20)
    for path in folder.rglob("*.*"):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                while file.readinto(block):
                    pass
    return time.perf_counter() - started_s


def bare_fft_s(frames, size):
    """Of that many float32 frames, from the processor's cache, on every core."""
    block = np.ones((64, size), np.float32)
    return seconds(scipy.fft.rfft, block, repeats=50) / len(block) * frames / os.cpu_count()


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    os.sync()


def show(case, **figures):
    print(f"{case:44}", *(f"{name} {value:.4g} " for name, value in figures.items()), flush=True)
