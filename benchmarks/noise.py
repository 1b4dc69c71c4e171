"""Label errors and the share kept as tracker noise grows. It also draws docs/noise.png."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measure import show
from support.lab import Take
from support.tracker_faults import QUATERNION, add_noise, distort, grade

SEEDS = range(200, 205)
LEVELS = list(zip(np.geomspace(1e-4, 5e-3, 9), np.geomspace(0.01, 1, 9), strict=True))  # metres, degrees
KINDS = {"white": (0, []), "slow (0.3 s)": (0.3, []), "white, positions only": (0, QUATERNION)}
CASES = {
    "white noise, 2.5 mm and 0.4 degrees": (lambda take: add_noise(take, 0.0025, 0.4), []),
    "slow noise, 1.3 mm and 0.5 degrees": (lambda take: add_noise(take, 0.0013, 0.5, 0.3), []),
    "distortion, 5 mm": (lambda take: distort(take, 0.005), []),
    "one tracker steps by 2 cm": (lambda take: take.shift("left", 10, 99, [0.02, 0, 0]), []),
    "positions only, 2 mm": (lambda take: add_noise(take, 0.002, 0), QUATERNION),
    "loudspeakers wander by 1 cm": (lambda take: add_noise(take, 0.01, 0, 2, "A B"), []),
}


def measure(folder, spoil, drop):
    grades = []
    for seed in SEEDS:
        take = Take(60, seed, noise=0.2, drift=1e-4)
        spoil(take)
        grades.append(grade(take, folder / "s", drop=drop))
    error_deg = np.concatenate([one.error_deg for one in grades])
    uncertainty_deg = np.concatenate([one.uncertainty_deg for one in grades])
    return {
        "kept": np.mean([one.kept for one in grades]),
        "p99_deg": np.quantile(error_deg, 0.99),
        "max_deg": error_deg.max(),
        "within": np.mean(error_deg <= uncertainty_deg),
        "uncertainty_over_error": np.median(uncertainty_deg) / np.median(error_deg),
    }


def run(folder):
    for case, (spoil, drop) in CASES.items():
        show(case, **measure(folder, spoil, drop))
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = dict(zip(["p99_deg", "kept", "within"], figure.subplots(1, 3), strict=True))
    for kind, (slow_s, drop) in KINDS.items():
        rows = []
        for metres, degrees in LEVELS:
            noise = metres, degrees, slow_s
            rows.append(measure(folder, lambda take, noise=noise: add_noise(take, *noise), drop))
            show(f"{kind}, {metres * 1000:.2g} mm and {degrees:.2g} degrees", **rows[-1])
        for name, panel in panels.items():
            scale = 1 if name == "p99_deg" else 100
            panel.plot(
                [1000 * metres for metres, _ in LEVELS], [scale * row[name] for row in rows], "o-", label=kind
            )
    titles = [
        "Label error, 99th percentile (°)",
        "Share of the take kept (%)",
        "Labels within their uncertainty (%)",
    ]
    for panel, title in zip(panels.values(), titles, strict=True):
        panel.set(title=title, xscale="log", xlabel="Noise on each axis of each tracker")
        panel.set_xticks(
            [1000 * metres for metres, _ in LEVELS[::4]],
            [f"{1000 * m:.1g} mm\n{d:.1g}°" for m, d in LEVELS[::4]],
        )
        panel.grid(alpha=0.3)
    panels["p99_deg"].set(yscale="log")
    panels["kept"].legend(frameon=False, loc="center")
    panels["kept"].set(ylim=(0, 105))
    panels["within"].set(ylim=(80, 101))
    figure.savefig(Path(__file__).parents[1] / "docs/noise.png", dpi=90)
