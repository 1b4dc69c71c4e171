"""`python -m benchmarks.plot_sphere KEMAR.sofa` draws docs/sphere.png from MIT's KEMAR measurements."""

import sys
from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.simulated_sound import RATE, RIG, impulse, listen, moving, on_a_sphere

DISTANCE_M = 1.4
RADIUS_M = 0.09
HERTZ = np.arange(100, 8001, 50.0)


def spectra(responses, rate):
    return responses @ np.exp(-2j * np.pi / rate * np.outer(np.arange(responses.shape[-1]), HERTZ))


with h5py.File(sys.argv[1]) as sofa:
    place = sofa["SourcePosition"][:]
    level = np.flatnonzero((place[:, 1] == 0) & (place[:, 0] <= 180))
    azimuth_deg = place[level, 0]
    measured = spectra(sofa["Data.IR"][level], sofa["Data.SamplingRate"][0])
ears = RIG.model_copy(update={"microphones": [(0, RADIUS_M, 0), (0, -RADIUS_M, 0)]})
heard = [
    listen(ears, moving(yaw_deg=-angle), [DISTANCE_M, 0, 1.6], impulse(2048))[0] for angle in azimuth_deg
]
sines = np.sin(np.radians(azimuth_deg))
series = np.array(
    [[on_a_sphere(HERTZ, side * sine, RADIUS_M, DISTANCE_M) for side in (1, -1)] for sine in sines]
)

figure = Figure((12, 3.2), layout="constrained")
timing, *levels = figure.subplots(1, 4)
for name, both, style in (
    ("KEMAR", measured, "C1"),
    ("Series", series, "k"),
    ("sixdof", spectra(np.array(heard), RATE), "C0."),
):
    ratio = both[:, 0] / both[:, 1]
    timing.plot(azimuth_deg, np.angle(ratio[:, HERTZ == 500]) / (2 * np.pi * 500) * 1e6, style, label=name)
    for axes, hertz in zip(levels, (1000, 4000, 8000), strict=True):
        axes.plot(azimuth_deg, 20 * np.log10(np.abs(ratio[:, hertz == HERTZ])), style)
        axes.set(title=f"Level difference at {hertz // 1000} kHz (dB)")
timing.set(title="Time difference at 500 Hz (µs)")
timing.legend()
for axes in figure.axes:
    axes.set(xlabel="azimuth (°)", xticks=range(0, 181, 45))
figure.savefig(Path(__file__).parents[1] / "docs/sphere.png", dpi=80)
