"""How often `check` names a fault, and nothing else, and how often it finds one that is not there.

100 simulated takes of 20 s cover every subset, SNR and T60, with a sphere and without.
Each fault goes into 40 of them, and the two hardest into all; lag only where the wearer moves.
SIXDOF_BENCHMARK_CLIPS names a folder of real clips for half of the takes.
"""

import os
import shutil

import numpy as np

import sixdof_data
from benchmarks.measure import show
from sixdof_data.core.parallel import default_workers, run_jobs
from support import sabotage

HARDEST = sabotage.swapped_channels, sabotage.unheard_event
SEED = int(os.environ.get("SIXDOF_BENCHMARK_SEED", 500))


def trial(job):
    fault, take, session, seed = job
    expected = fault(copy := sabotage.copy_take(take, session), np.random.default_rng(seed))
    verdict = sixdof_data.check(copy).verdicts[0]
    shutil.rmtree(session)
    if not (right := sabotage.is_rightly_named(verdict, *expected)):
        print(f"  missed {expected} in {take.parent.name}/{take.name}: {verdict}", flush=True)
    return right


def run(folder):
    clips = os.environ.get("SIXDOF_BENCHMARK_CLIPS")
    for number, options in enumerate(
        [{}, {"head_radius_m": 0}, {"clips": clips}, {"clips": clips, "head_radius_m": 0}]
    ):
        sixdof_data.simulate(folder / "raw", 25 / 3, SEED + number, seconds=20, subjects=1, **options)
    verdicts = sixdof_data.check(folder / "raw").verdicts
    print(*(f"  {one.name}: {one}\n" for one in verdicts if one.faults or one.unverified), end="")
    alarms, unverified = (
        sum(bool(one.faults) for one in verdicts),
        sum(bool(one.unverified) for one in verdicts),
    )
    show("clean", takes=len(verdicts), false_alarms=alarms, unverified=unverified)
    takes = sorted(folder.glob("raw/*/take-*"))
    for number, fault in enumerate(sabotage.FAULTS):
        fit = [
            take
            for take in takes
            if fault is not sabotage.lag or "stat" not in (take / "take.toml").read_text()
        ]
        chosen = np.random.default_rng(number).choice(
            len(fit), 100 if fault in HARDEST else 40, replace=False
        )
        jobs = [(fault, fit[at], folder / f"trial{at}", (SEED, number, at)) for at in chosen]
        show(
            fault.__name__,
            trials=len(jobs),
            named=sum(right for _, right in run_jobs(trial, jobs, default_workers())),
        )
