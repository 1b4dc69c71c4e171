"""The DCASE baseline's features, computed plainly with librosa: nothing here comes from sixdof."""

from itertools import combinations

import librosa
import numpy as np


def librosa_mel_gcc(audio, rate=24_000):
    """From (channels, samples): (channels + pairs, frames, 64)."""
    frames = audio.shape[1] // 480
    spectra = librosa.stft(audio.astype(float), n_fft=1024, hop_length=480, win_length=960)[..., :frames]
    filters = librosa.filters.mel(sr=rate, n_fft=1024, n_mels=64)
    mel_db = librosa.power_to_db(filters @ np.abs(spectra) ** 2, top_db=None)
    lags = [np.fft.irfft(np.exp(1j * np.angle(a.conj() * b)), axis=0) for a, b in combinations(spectra, 2)]
    return np.concatenate([mel_db, np.roll(lags, 32, axis=1)[:, :64]]).swapaxes(1, 2)
