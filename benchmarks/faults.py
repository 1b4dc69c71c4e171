"""How often `check` names a fault, and nothing else, and how often it finds one that is not there.

The sound goes through heads that are no spheres, and `check` is told only of a sphere. The takes last 30 s
and cover every subset, SNR and T60. SIXDOF_BENCHMARK_HEADS lists SOFA files of measured heads, as PATH lists
folders; without it the heads are made up. SIXDOF_BENCHMARK_CLIPS names a folder of real clips.
"""

import os
import shutil
import tomllib
from pathlib import Path

import numpy as np

import sixdof_data
from benchmarks.measure import show
from sixdof_data.core.parallel import default_workers, run_jobs
from support import sabotage
from support.lumpy_sessions import write_head

SEED = int(os.environ.get("SIXDOF_BENCHMARK_SEED", 500))
TAKES_A_HEAD = 14
TRIALS = 40
SECONDS = 30
STATED_RADIUS_M = 0.085
FAULTS = [
    *(fault for fault in sabotage.FAULTS if fault is not sabotage.tilt),
    sabotage.yaw,
    sabotage.slipped_band,
]
NEED_MOTION = sabotage.lag, sabotage.slipped_band
NEED_THE_RESPONSE = (sabotage.yaw,)  # a sphere is too rough a model to show a small fixed tilt


def simulate(raw, head, seed):
    """A session that knows only a sphere. `measured.toml` is its session.toml with the true response."""
    options = {"seconds": SECONDS, "subjects": 1, "clips": os.environ.get("SIXDOF_BENCHMARK_CLIPS")}
    (session,) = sixdof_data.simulate(
        raw, TAKES_A_HEAD * SECONDS / 60, seed, response=head, **options
    ).sessions
    shutil.copyfile(session / "session.toml", session / "measured.toml")
    with sabotage.editing(session / "session.toml") as settings:
        settings["rig"] = {key: value for key, value in settings["rig"].items() if "response" not in key}
        settings["rig"]["head_radius_m"] = STATED_RADIUS_M


def trial(job):
    fault, take, session, seed = job
    copy = sabotage.copy_take(take, session)
    if fault in NEED_THE_RESPONSE:
        shutil.copyfile(take.parent / "measured.toml", session / "session.toml")
        for response in take.parent.glob("*.sofa"):
            (session / response.name).symlink_to(response)
    expected = fault(copy, np.random.default_rng(seed))
    verdict = sixdof_data.check(copy).verdicts[0]
    shutil.rmtree(session)
    right = sabotage.is_rightly_named(verdict, *expected)
    if not right:
        found = [one.cause for one in verdict.faults]
        print(f"  missed {expected} in {take.parent.name}/{take.name}: {found}", flush=True)
    return right


def moves(take):
    return tomllib.loads((take / "take.toml").read_text())["subset"] != "stat"


def run(folder):
    heads = [Path(path) for path in os.environ.get("SIXDOF_BENCHMARK_HEADS", "").split(os.pathsep) if path]
    heads = heads or [write_head(folder / f"head{one}.sofa", SEED + one, roughness=one) for one in (1, 2)]
    for number, head in enumerate(heads):
        simulate(folder / "raw", head, SEED + number)

    verdicts = sixdof_data.check(folder / "raw").verdicts
    for verdict in verdicts:
        if verdict.faults or verdict.unverified:
            print(f"  {verdict.name}: {[one.cause for one in verdict.faults] or verdict.unverified}")
    show(
        "clean",
        takes=len(verdicts),
        false_alarms=sum(bool(one.faults) for one in verdicts),
        unverified=sum(bool(one.unverified) for one in verdicts),
    )

    takes = sorted(folder.glob("raw/*/take-*"))
    for number, fault in enumerate(FAULTS):
        fit = [take for take in takes if fault not in NEED_MOTION or moves(take)]
        chosen = np.resize(np.random.default_rng(number).permutation(len(fit)), TRIALS)
        jobs = [
            (fault, fit[at], folder / f"trial{count}", (SEED, number, count))
            for count, at in enumerate(chosen)
        ]
        named = sum(right for _, right in run_jobs(trial, jobs, default_workers()))
        show(fault.__name__, trials=len(jobs), named=named)
