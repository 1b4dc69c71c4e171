"""Whether right labels stay right where the head is no sphere, and sixdof is told only of a sphere.

100 takes of 20 s of the paper's rig in full 3-D motion go through five made-up heads, which depart from
the sphere as much as measured dummy heads and glasses do.
SIXDOF_BENCHMARK_CLIPS names a folder of real clips.
"""

import os

import numpy as np

import sixdof_data
from benchmarks.measure import remove, show
from support.lumpy_sessions import simulate_unmeasured, write_head
from support.truth import errors_deg

SEED = int(os.environ.get("SIXDOF_BENCHMARK_SEED", 700))
ROUGHNESSES = (1, 2, 1, 2, 1.5)
TAKES_A_HEAD = 20
SECONDS = 20


def run(folder):
    raw = folder / "raw"
    out = folder / "out"
    minutes = TAKES_A_HEAD * SECONDS / 60
    for number, roughness in enumerate(ROUGHNESSES):
        head = write_head(folder / f"head{number}.sofa", SEED + number, roughness)
        clips = os.environ.get("SIXDOF_BENCHMARK_CLIPS")
        session = simulate_unmeasured(raw, head, minutes, SEED + number, seconds=SECONDS, clips=clips)
        verdicts = sixdof_data.check(session).verdicts
        for verdict in verdicts:
            for fault in verdict.faults:
                print(f"  {verdict.name}: {fault.cause}")
        sixdof_data.calibrate(session)
        sixdof_data.build_labels(raw, out)
        show(
            f"roughness {roughness}",
            takes=len(verdicts),
            false_alarms=sum(bool(one.faults) for one in verdicts),
            unverified=sum(bool(one.unverified) for one in verdicts),
            kept=sixdof_data.load(out).index["duration_s"].sum() / (60 * minutes),
            p99_deg=np.quantile(errors_deg(raw, out), 0.99),
        )
        remove(raw)
        remove(out)
