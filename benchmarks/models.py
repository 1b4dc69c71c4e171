"""Training beside the bare forward and backward pass, and an hour of streaming on one core."""

import time

import numpy as np
import psutil
import torch

import sixdof_data
from benchmarks.measure import seconds, show
from sixdof_data.core.geometry import IDENTITY
from sixdof_data.models.losses import adpit_loss
from sixdof_data.models.online import Listener
from sixdof_data.models.runs import Model, best_device
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_data.tracking.snapshots import headband_of
from support.lab import Take


def time_training(folder, minutes=14, **options):
    """Each epoch is followed by as many bare passes as it had steps, so both see the machine alike."""
    sixdof_data.simulate(folder / "raw", minutes, seconds=20, subjects=1, channels=[0, 4, 8, 12])
    sixdof_data.build_labels(folder / "raw", folder / "out")
    sixdof_data.split(folder / "out")
    sixdof_data.train(folder / "out", folder / "run", epochs=1, **options)
    model, device = Model.load(folder / "run"), best_device()
    network, settings = model.network.train().to(device), model.run.training
    sixdof_data.load(folder / "out").cache_features(model.features, mirror=True)
    windows, frames = settings.batch, round(settings.seconds * 20)
    shapes = (windows, 7, 2 * frames, 64), (windows, frames, 6), (windows, frames, 3, 3, 12)
    features, motion, target = (torch.randn(shape, device=device) for shape in shapes)
    steps, epochs = [], []

    def now_s():
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    def after_epoch(_):
        ended_s = now_s()
        for _ in steps[2:]:
            adpit_loss(network(features, motion), target).backward()
        step_s = (steps[-2] - steps[0]) / len(steps[2:])  # the last batch is a smaller one
        epochs.append((step_s, (now_s() - ended_s) / len(steps[2:]), ended_s - steps[0] + step_s))
        steps.clear()

    report = {"progress": lambda *_: steps.append(time.perf_counter()), "announce": after_epoch}
    sixdof_data.train(folder / "out", folder / "timed", epochs=9, **report, **options)
    (step_s, bare_s, epoch_s), batch_s = np.transpose(epochs), windows * settings.seconds
    train_s = sixdof_data.load(folder / "out", split="train").index.duration_s.sum()
    show(
        f"training on {device.type}, times real time",
        bare=batch_s / np.median(bare_s),
        steps=batch_s / np.median(step_s),
        share=np.median(bare_s / step_s),
        with_validation_and_saving=train_s / np.median(epoch_s),
    )


def time_streaming(folder):
    torch.set_num_threads(1)
    log = Take(8, rate_hz=120, noise=1).log
    trackers = [
        Readings(rows.time_s.to_numpy(), rows.loc[:, "x":"qw"].to_numpy())
        for rows in (log[log.tracker == name] for name in ("top", "left", "right"))
    ]
    headband, identity = headband_of(trackers), IDENTITY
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
