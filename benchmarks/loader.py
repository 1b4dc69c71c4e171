"""Random 5 s windows of 4 channels, beside seeking in the WAVs. Both read from the page cache."""

import numpy as np
import soundfile

import sixdof_data
from benchmarks.data import make_raw
from benchmarks.measure import remove, seconds, show

CHANNELS = [0, 4, 8, 12]


def from_wavs(paths, picks):
    for pick in picks:
        sound, _ = soundfile.read(paths[pick // 12], 240_000, pick % 12 * 240_000, dtype="int16")
        sound[:, CHANNELS].T.astype(np.float32) / 32768


def from_shards(windows, picks):
    for pick in picks:
        windows[pick]


def run(folder):
    for takes in 2, 16:
        make_raw(folder / "raw", takes, 60)
        sixdof_data.build_labels(folder / "raw", folder / "out")
        windows = sixdof_data.load(folder / "out").windows(5, CHANNELS)
        picks = np.random.default_rng(0).integers(len(windows), size=400)
        peer_s = seconds(from_wavs, sorted(folder.glob("raw/*/*/audio.wav")), picks, repeats=3)
        ours_s = seconds(from_shards, windows, picks, repeats=3)
        show(f"{takes} min", soundfile_ms=peer_s / 0.4, sixdof_ms=ours_s / 0.4, ratio=peer_s / ours_s)
        remove(folder / "raw")
