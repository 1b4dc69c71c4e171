"""Label errors after `calibrate`, from one minute of walking at 6 dB SNR and T60 0.41 s.

Each figure is the worst of five seeds. The trackers lag by 80 ms, and the headband is turned by 15 degrees.
The wrong model has each microphone 3 mm from its place, and a radius that is 15% too small or too large.
SIXDOF_BENCHMARK_CLIPS names a folder of real clips.
"""

import os

import numpy as np
from scipy.spatial.transform import Rotation

import sixdof_data
from benchmarks.measure import remove, show
from support.sabotage import editing
from support.truth import errors_deg

HARD = {"seconds": 60, "subset": "6DoF", "snr_db": 6, "t60_s": 0.41, "latency_s": 0.08}


def run(folder):
    raw, out, clips = folder / "raw", folder / "out", os.environ.get("SIXDOF_BENCHMARK_CLIPS")
    for case, radius_m in ("open array", 0), ("sphere", 0.09), ("wrong model", 0.09):
        figures = []
        for seed in range(20, 25):
            rng = np.random.default_rng(seed)
            turn = Rotation.from_rotvec(Rotation.random(rng=rng).apply([15, 0, 0]), degrees=True)
            options = {
                "clips": clips,
                "head_radius_m": radius_m,
                "mounting_deg": turn.as_euler("ZYX", degrees=True).tolist(),
            }
            (session,) = sixdof_data.simulate(raw, 1, seed, **HARD, **options).sessions
            if case == "wrong model":
                with editing(session / "session.toml") as settings:
                    rig = settings["rig"]
                    rig["microphones"] = (
                        rig["microphones"] + Rotation.random(18, rng=rng).apply([0.003, 0, 0])
                    ).tolist()
                    rig["head_radius_m"] *= 0.85 if seed % 2 else 1.15
            lag_s = sixdof_data.calibrate(session).calibration.tracker_latency_s
            sixdof_data.build_labels(raw, out)
            figures.append([np.quantile(errors_deg(raw, out), 0.99), abs(lag_s - 0.08) * 1000])
            remove(raw), remove(out)
        show(case, **dict(zip(["p99_deg", "lag_error_ms"], np.max(figures, axis=0), strict=True)))
