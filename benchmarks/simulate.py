"""18 channels at T60 0.30 s, beside pyroomacoustics computing 20 responses for each second of each event.

The peer traces every reflection to an open array, and its time covers the responses alone: no convolution,
noise or files. sixdof traces first-order reflections around a rigid sphere, adds a diffuse tail and noise,
and writes whole takes. Both use every core.

The last rows compare a measured response of 2,000 directions and 256 taps with the sphere, and sources
that all walk with ones that stand still, on one worker.
"""

import numpy as np
import pandas as pd
import pyroomacoustics

import sixdof_data
from benchmarks.measure import command, remove, seconds, show
from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.direction_mesh import even_directions
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.sofa import write_sofa


def one_response():
    absorption, order = pyroomacoustics.inverse_sabine(0.3, [6, 5, 3])
    room = pyroomacoustics.ShoeBox(
        [6, 5, 3], 48_000, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    room.add_source([4.4, 3.1, 1.2]).add_microphone_array(
        np.add(default_lab().rig.microphones, [2.9, 2.6, 1.6]).T
    )
    room.compute_rir()


def write_response(path):
    """The paper's rig on its sphere, with a faint tail so that every tap counts."""
    sphere = resolve_rig(default_lab().rig).array
    directions = even_directions(2000)
    spectra = sphere.spectra(np.fft.rfftfreq(256, 1 / 48_000), directions, 2)
    responses = np.roll(np.fft.irfft(spectra), 40, axis=-1)
    responses += np.random.default_rng(0).normal(0, 0.002, responses.shape)
    write_sofa(path, directions, responses, 48_000, np.array(sphere.offsets_m), 2)


def beside_the_sphere(folder, lengths_minutes=(5, 20)):
    response = folder / "head.sofa"
    raw = folder / "raw"
    write_response(response)
    command("simulate", folder / "warm", "--minutes", 0.05, "--response", response)
    for minutes in lengths_minutes:
        options = ["--minutes", minutes, "--t60", 0.3, "--workers", 1]
        sphere_s, _ = command("simulate", raw, *options)
        remove(raw)
        response_s, peak_mib = command("simulate", raw, *options, "--response", response)
        remove(raw)
        figures = {"sphere_s": sphere_s, "response_s": response_s, "peak_mib": peak_mib}
        show(f"{minutes} min, measured response", **figures, speed_ratio=sphere_s / response_s)


def beside_still_sources(folder, lengths_minutes=(5, 20)):
    """Each run is one take, so that the memory shows whether it grows with a walk's length."""
    raw = folder / "raw"
    for minutes in lengths_minutes:
        options = ["--minutes", minutes, "--seconds", 60 * minutes, "--t60", 0.3, "--workers", 1]
        still_s, still_mib = command("simulate", raw, *options)
        remove(raw)
        walking_s, walking_mib = command("simulate", raw, *options, "--walking", 1)
        remove(raw)
        figures = {
            "still_s": still_s,
            "walking_s": walking_s,
            "still_mib": still_mib,
            "walking_mib": walking_mib,
        }
        show(f"{minutes} min, walking sources", **figures, speed_ratio=still_s / walking_s)


def run(folder):
    response_s = seconds(one_response, repeats=5)
    raw = folder / "raw"
    command("simulate", folder / "warm", "--minutes", 0.05)  # compiles and caches the kernels
    for minutes in 1, 30:
        command_s, peak_mib = command("simulate", raw, "--minutes", minutes, "--t60", 0.3, "--seed", 7)
        events = pd.concat(map(pd.read_csv, raw.glob("*/*/playback.csv")))
        peer_s = 20 * (events.offset_s - events.onset_s).sum() * response_s
        remove(raw)
        python_s = seconds(sixdof_data.simulate, raw, minutes, 7, t60_s=0.3)
        remove(raw)
        figures = {
            "command_s": command_s,
            "python_s": python_s,
            "peak_mib": peak_mib,
            "ratio": peer_s / command_s,
        }
        show(
            f"{minutes} min",
            response_s=response_s,
            peer_s=peer_s,
            real_time=60 * minutes / command_s,
            **figures,
        )
    beside_the_sphere(folder)
    beside_still_sources(folder)
