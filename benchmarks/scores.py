"""Scoring generated labels of 13 classes at 10 fps, in files of one minute."""

import numpy as np

import sixdof_data
from benchmarks.measure import command, seconds, show


def write_labels(folder, files):
    rng = np.random.default_rng(0)
    for side in "reference/dev", "predictions":
        (folder / side).mkdir(parents=True)
    for number in range(files):
        events = []
        for track in range(30):
            start = rng.integers(560)
            frame = np.arange(start, start + rng.integers(10, 40))
            place = [
                rng.integers(13),
                track,
                rng.integers(-180, 140),
                rng.integers(-40, 40),
                rng.integers(100, 400),
            ]
            events.append(np.column_stack([frame, place + np.outer(frame - start, [0, 0, 1, 0, 0])]))
        truth = np.concatenate(events)
        truth = truth[np.argsort(truth[:, 0], kind="stable")]
        rows = truth[rng.random(len(truth)) < 0.85] * 1.0
        rows[:, 1] = np.where(rows[:, 2] % 8 == 0, (rows[:, 1] + 1) % 13, rows[:, 1])
        azimuth, elevation = np.radians(rows[:, 3:5] + rng.normal(0, 12, (len(rows), 2))).T
        vectors = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
        guesses = np.column_stack(
            [rows[:, :2], 0 * azimuth, *vectors, rows[:, 5] / 100 * rng.uniform(0.5, 2.2, len(rows))]
        )
        np.savetxt(folder / f"reference/dev/fold4_room1_mix{number:03d}.csv", truth, "%d", ",")
        np.savetxt(
            folder / f"predictions/fold4_room1_mix{number:03d}.csv", guesses, "%d,%d,%d,%.4f,%.4f,%.4f,%.3f"
        )
    return folder / "reference", folder / "predictions"


def run(folder):
    for files in 30, 120, 1200:
        pair = write_labels(folder / str(files), files)
        for metrics in "dcase2023", "dcase2024":
            figures = {
                "python_s": seconds(sixdof_data.evaluate, *pair, metrics=metrics, repeats=3),
                "with_intervals_s": seconds(
                    sixdof_data.evaluate, *pair, metrics=metrics, intervals=True, repeats=3
                ),
                "command_s": min(command("evaluate", *pair, "--metrics", metrics)[0] for _ in range(2)),
            }
            show(f"{files} files, {metrics}", **figures)
