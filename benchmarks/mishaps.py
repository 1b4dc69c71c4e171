"""Every writing command killed at random moments and starved of disk, and every kind of input damaged.

tests/bad_days.py says what must hold after each. The first trial that fails stops the run.
"""

import os
from itertools import cycle, islice

import numpy as np

from bad_days import OPEN, SEALED, WRITING, Workshop
from benchmarks.measure import show

SEED = int(os.environ.get("SIXDOF_BENCHMARK_SEED", 500))


def run(folder):
    workshop, rng = Workshop(folder), np.random.default_rng(SEED)
    for case, trial, count in ("kills", workshop.kill, 207), ("full disks", workshop.fill_disk, 46):
        for command in islice(cycle(WRITING.values()), count):
            trial(command, rng)
        show(case, commands=len(WRITING), survived=count)
    for case, patterns in ("damage to sealed files", SEALED), ("damage to files that people edit", OPEN):
        refused = [workshop.damage(pattern, rng) for pattern in patterns for _ in range(30)]
        show(case, kinds=len(patterns), trials=len(refused), refused=sum(refused))
