"""The scripts that a researcher would write in place of each command. They do its bulk work only."""

import hashlib
import tarfile

import h5py
import numpy as np
import scipy.signal
import soundfile

from benchmarks.features import torch_salsa_lite

FOUR, MINUTE = [0, 4, 8, 12], 60 * 48_000


def _minutes(folder, dtype):
    for path in sorted(folder.rglob("*.wav")):
        if "clips" not in path.parts:
            yield from soundfile.blocks(path, MINUTE, dtype=dtype)


def wavs_to_hdf5(source, destination):
    for number, sound in enumerate(_minutes(source, "int16")):
        with h5py.File(destination / f"{number}.h5", "w") as shard:
            shard["audio"] = sound.T


def hdf5_to_wavs(source, destination):
    for path in source.rglob("*.h5"):
        with h5py.File(path) as shard:
            for name, group in shard.items():
                soundfile.write(destination / f"{name}.wav", group["audio"][:].T, 48_000)


def resample_four(source, destination):
    for number, sound in enumerate(_minutes(source, "float32")):
        soundfile.write(
            destination / f"{number}.wav", scipy.signal.resample_poly(sound[:, FOUR], 1, 2), 24_000
        )


def torch_features(source, destination):
    for number, sound in enumerate(_minutes(source, "float32")):
        np.save(destination / f"{number}.npy", torch_salsa_lite(sound.T[FOUR]))


def sha256(source, _):
    for path in source.rglob("*.*"):
        if path.is_file():
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")


def tar_and_sha256(source, destination):
    with tarfile.open(destination / "all.tar", "w") as archive:
        archive.add(source / "shards")
    sha256(destination, None)
