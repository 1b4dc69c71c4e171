"""Every writing command killed at random moments and starved of disk, and every kind of input damaged.

tests/bad_days.py says what must hold after each.
"""

import os
import traceback
from collections import Counter
from functools import partial

import numpy as np

from benchmarks.measure import show
from sixdof_data.core.parallel import default_workers, run_jobs
from support.bad_days import OPEN, SEALED, WRITING, Workshop

SEED = int(os.environ.get("SIXDOF_BENCHMARK_SEED", 500))
TRIALS = [
    *(("kill", command, 9) for command in WRITING.values()),
    *(("fill_disk", command, 2) for command in WRITING.values()),
    *(("damage", pattern, 30) for pattern in SEALED | OPEN),
]


def run_share(folder, shares, share):
    (folder / str(share)).mkdir()
    workshop, counts = Workshop(folder / str(share)), Counter()
    for number, (kind, subject, count) in list(enumerate(TRIALS))[share::shares]:
        for repeat in range(count):
            try:
                getattr(workshop, kind)(subject, np.random.default_rng([SEED, number, repeat]))
                counts[kind, "passed"] += 1
            except Exception:
                print(kind, subject, repeat, traceback.format_exc(), flush=True)
                counts[kind, "failed"] += 1
    return counts


def run(folder):
    shares = default_workers()
    results = run_jobs(partial(run_share, folder, shares), range(shares), shares)
    counts = sum((own for _, own in results), Counter())
    for kind in "kill", "fill_disk", "damage":
        show(kind, passed=counts[kind, "passed"], failed=counts[kind, "failed"])
