"""Training beside the bare forward and backward pass, and an hour of streaming on one core."""

import time

import numpy as np
import psutil
import torch

import sixdof_data
from benchmarks.measure import seconds, show
from lab import Take
from sixdof_data.models.listening import Listener
from sixdof_data.models.network import adpit_loss
from sixdof_data.models.runs import Model
from sixdof_data.takes.trackers import Readings
from sixdof_data.tracking.headband import learn_headband
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_schemas.geometry import Transform


def time_training(folder):
    sixdof_data.simulate(folder / "raw", 7, seconds=20, subjects=1, channels=[0, 4, 8, 12])
    sixdof_data.build_labels(folder / "raw", folder / "out")
    sixdof_data.split(folder / "out")
    steps, ends = [], []
    report = {
        "progress": lambda *_: steps.append(time.perf_counter()),
        "announce": lambda _: ends.append(time.perf_counter()),
    }
    sixdof_data.train(folder / "out", folder / "run", epochs=9, **report)
    network, train_s = (
        Model.load(folder / "run").network.train(),
        sixdof_data.load(folder / "out", split="train").index.duration_s.sum(),
    )
    batch = torch.randn(16, 7, 100, 64), torch.randn(16, 50, 6)
    bare_s = np.median(
        [
            seconds(lambda: adpit_loss(network(*batch), torch.zeros(16, 50, 3, 3, 12)).backward())
            for _ in range(30)
        ]
    )
    step_s = np.median(np.diff(np.reshape(steps, (9, -1))[4:, :-1]))  # once the mirror images are cached too
    figures = {"bare": 40 / bare_s, "steps": 40 / step_s, "share": bare_s / step_s}
    show(
        "training, times real time",
        **figures,
        with_validation_and_saving=train_s / np.median(np.diff(ends)[4:]),
    )


def time_streaming(folder):
    torch.set_num_threads(1)
    log = Take(8, rate_hz=120, noise=1).log
    trackers = [
        Readings(rows.time_s.to_numpy(), rows.loc[:, "x":"qw"].to_numpy())
        for rows in (log[log.tracker == name] for name in ("top", "left", "right"))
    ]
    headband, identity = learn_headband([trackers], 0.02, True), Transform.from_euler([0, 0, 0], [0, 0, 0])
    listener, audio = (
        Listener(Model.load(folder / "run"), carry=True),
        np.random.default_rng(0).normal(0, 0.05, (100, 4, 2400)).astype(np.float32),
    )

    def step(frame):
        end_s = np.array([2 + frame % 100 / 20])
        recent = [readings.between(end_s[0] - HISTORY_S, end_s[0]) for readings in trackers]
        listener.push(
            audio[frame % 100], estimate_motion(recent, headband, identity, end_s - 0.025, end_s).velocity
        )

    step(0)
    for part in range(6):
        times_ms = 1000 * np.array([seconds(step, frame) for frame in range(12_000)])
        figures = {
            "median_ms": np.median(times_ms),
            "p99_ms": np.quantile(times_ms, 0.99),
            "mib": psutil.Process().memory_info().rss / 2**20,
        }
        show(f"streaming with motion, minutes {10 * part} to {10 * part + 10}", **figures)


def run(folder):
    time_training(folder)
    time_streaming(folder)
