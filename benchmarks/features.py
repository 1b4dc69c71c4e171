"""The paper's features beside the same computation with a float32 `torch.stft`, and DCASE's beside librosa.

The librosa peer is the tests' plain computation. Figures are times real time, on every core.
"""

import numpy as np
import soundfile
import torch

from benchmarks.measure import command, seconds, show
from sixdof_data.features import mel_gcc, salsa_lite
from support.librosa_features import librosa_mel_gcc


def torch_salsa_lite(audio):
    padded = torch.nn.functional.pad(torch.from_numpy(audio), (848, 0))
    spectra = torch.stft(
        padded, 2048, 1200, window=torch.hann_window(2048), center=False, return_complex=True
    )
    spectra = spectra[:, 3:387].transpose(1, 2).unflatten(2, (64, 6))
    level = 10 * (spectra.real**2 + spectra.imag**2).mean(3).clamp(min=1e-10).log10()
    lead = (
        (spectra[1:] * spectra[0].conj()).mean(3).angle()
        * 343
        / (2 * np.pi * 23.4375 * (5.5 + 6 * torch.arange(64)))
    )
    return torch.cat([level, lead]).numpy()


def compare(name, ours, peer_name, peer, audio, rate, peer_repeats=None):
    length_s = audio.shape[1] // rate
    repeats = 3 + 200 // length_s
    ours_s = seconds(ours, audio, rate, repeats=repeats)
    peer_s = seconds(peer, audio, repeats=peer_repeats or repeats)
    figures = {"sixdof": length_s / ours_s, peer_name: length_s / peer_s, "ratio": peer_s / ours_s}
    show(f"{name}, {length_s} s", **figures)


def run(folder):
    rng = np.random.default_rng(0)
    for length_s in 5, 60, 600:
        audio = rng.standard_normal((4, length_s * 48_000), np.float32)
        second = audio[:, :48_000]
        assert np.allclose(torch_salsa_lite(second)[:4], salsa_lite(second, 48_000)[:4], atol=1e-2)
        compare("salsa_lite", salsa_lite, "torch", torch_salsa_lite, audio, 48_000)
        librosa_repeats = 2 if length_s < 100 else 1
        audio = audio[:, : length_s * 24_000]
        compare("mel_gcc", mel_gcc, "librosa", librosa_mel_gcc, audio, 24_000, librosa_repeats)
    minute = rng.integers(-3000, 3000, (60 * 48_000, 4), np.int16)
    for minutes in 1, 60:
        with soundfile.SoundFile(folder / "a.wav", "w", 48_000, 4) as file:
            for _ in range(minutes):
                file.write(minute)
        command_s, peak_mib = command("features", folder / "a.wav", folder / "a.npy")
        show(f"command, {minutes} min", command_s=command_s, peak_mib=peak_mib)
