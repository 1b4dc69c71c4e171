"""Label errors on the tests' analytic motion (up to 300 degrees a second), the worst of ten seeds."""

import numpy as np
from scipy.spatial.transform import Rotation

import sixdof_data
from benchmarks.measure import show
from support.lab import Take, kept_s


def spikes(take):
    rows = take.rng.choice(take.log.index, len(take.log) // 100, replace=False)
    take.log.loc[rows, ["x", "y", "z"]] += Rotation.random(len(rows), rng=take.rng).apply([0.25, 0, 0])


NOISY = {"noise": 1, "drift": 1e-4}
CASES = {
    "exact trackers": ({}, lambda take: None),
    "noise and drift": (NOISY, lambda take: None),
    "two trackers hidden for 10 s": (NOISY, lambda take: take.hide("top left", 20, 30)),
    "two trackers frozen for 10 s": (NOISY, lambda take: take.freeze("top left", 20, 30)),
    "25 cm spikes in 1% of readings": (NOISY, spikes),
    "all three lost for 3 s": (NOISY, lambda take: take.hide("top left right", 20, 23)),
    "128 ms of audio lost": (NOISY | {"lost": [(20, 0.128)]}, lambda take: None),
}


def run(folder):
    for case, (options, damage) in CASES.items():
        figures = []
        for seed in range(100, 110):
            take = Take(60, seed, **options)
            damage(take)
            take.write(folder / case)
            sixdof_data.build_labels(folder / case, out := folder / f"{case} out", prune=True)
            errors_deg = take.errors_deg(out)
            figures.append([np.quantile(errors_deg, 0.99), errors_deg.max(), 60 - kept_s(out)])
        show(case, **dict(zip(["p99_deg", "max_deg", "cut_s"], np.max(figures, axis=0), strict=True)))
