"""Features for the loader: computed as they are read, or kept beside the shards.

A cached file's name has the settings, the channels and its shard's checksum, so it cannot be stale.
It is a .npy file, followed by the checksum of its values.
"""

import io
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import PARTIAL_SUFFIX, atomic_output
from sixdof_data.core.errors import SixdofError, resumable
from sixdof_data.core.parallel import Progress, Workers, run_jobs, workers_for
from sixdof_data.core.paths import plain_name
from sixdof_data.dataset.index import read_table
from sixdof_data.dataset.reading import RecordingLocation, digest_of, open_shard, read_audio, read_into
from sixdof_data.features.files import npy_header
from sixdof_data.features.kinds import VERSION, Features, as_features
from sixdof_data.features.stream import Stream
from sixdof_schemas.built import INDEX_FILE, IndexRow

FEATURES_FOLDER = "features"
_SUFFIX = ".features.npy"
_DIGEST_BYTES = 16  # XXH3-64 in hexadecimal
_FLOAT32_BYTES = 4
_HOP_ROUNDING = 1e-6  # of a hop: what floating point may add to a whole number of them
_MIN_DEVIATION = 1e-6  # a band that varies less is constant but for rounding, and is left unscaled
_BYTES_A_SAMPLE = 2  # as in 16-bit audio; only for judging how many workers a job is worth
_FITTED_RECORDINGS = 200  # over three hours of full ones; more would change nothing

Job = tuple[RecordingLocation, Sequence[int]]  # a recording, and its channels


@dataclass(frozen=True, slots=True, eq=False)
class Normalisation:
    """Brings each plane and band to zero mean and unit variance. Both arrays are (planes, 1, bands)."""

    mean: Floats
    scale: Floats

    def __call__(self, features: Floats) -> Floats:
        return (features - self.mean) * self.scale


@lru_cache(64)
def _folder_name(features: Features, channels: tuple[int, ...]) -> str:
    settings = {name: float(value) for name, value in asdict(features).items()}
    digest = xxhash.xxh3_64_hexdigest(repr((VERSION, settings, channels)).encode())
    return f"{type(features).__name__}-{digest}"


@lru_cache(1 << 16)
def _file_name(recording: str, shard_xxh128: str) -> str:
    digest = xxhash.xxh3_64_hexdigest(f"{recording} {shard_xxh128}".encode())
    return f"{plain_name(recording)}-{digest}{_SUFFIX}"


@dataclass(frozen=True, slots=True, eq=False)
class FeatureStore:
    """One kind of features for a dataset's recordings. They are always (planes, frames, bands)."""

    folder: Path
    features: Features
    cache: bool
    normalisation: Normalisation | None

    @staticmethod
    def of(
        folder: Path, features: Features | str, cache: bool, normalisation: Normalisation | None = None
    ) -> "FeatureStore":
        return FeatureStore(folder, as_features(features), cache, normalisation)

    def require_whole_hops(self, *spans_s: float) -> None:
        for span_s in spans_s:
            hops = span_s / self.features.hop_s
            if abs(hops - round(hops)) > _HOP_ROUNDING:
                raise SixdofError(
                    f"{span_s:g} s is no whole number of the features' hops of {self.features.hop_s:g} s; "
                    "choose one that is."
                )

    def read(
        self,
        file: io.FileIO,
        location: RecordingLocation,
        channels: Sequence[int],
        start_s: float,
        seconds: float,
    ) -> Floats:
        """Part of the whole recording's features, so a window's first frame hears what came before it."""
        first = round(start_s / self.features.hop_s)
        frames = int(seconds / self.features.hop_s + _HOP_ROUNDING)
        if self.cache:
            values = self._read_cached(location, channels, first, frames)
            if values is None:
                values = self._write_cached(file, location, channels)[:, first : first + frames].copy()
        else:
            values = self._compute(file, location, channels, first, frames)
        return self.normalisation(values) if self.normalisation else values

    def _compute(
        self, file: io.FileIO, location: RecordingLocation, channels: Sequence[int], first: int, frames: int
    ) -> Floats:
        """Resume the stream at feature frame `first`, with the earlier audio that its window reaches."""
        stream = Stream(self.features, location.sample_rate, len(channels))
        start, stop = stream.ends(np.array([first - 1, first + frames - 1])).tolist()
        past = min(self.features.sizes(location.sample_rate)[0], start)
        samples = past + stop - start
        if frames >= self._frames(location):  # read to its very end, so that it is verified
            samples = max(samples, location.samples)
        audio = read_audio(file, location, channels, start - past, samples)
        stream.resume(first, audio[:, :past])
        return stream.push(audio[:, past : past + stop - start])

    def _frames(self, location: RecordingLocation) -> int:
        """Of features. A recording may be a sample short, where label frames are not whole samples."""
        return int((location.samples + 1) / location.sample_rate / self.features.hop_s)

    def _path(self, location: RecordingLocation, channels: Sequence[int]) -> str:
        folder_name = _folder_name(self.features, tuple(channels))
        file_name = _file_name(location.recording, location.shard_xxh128)
        return os.sep.join([str(self.folder), FEATURES_FOLDER, folder_name, file_name])  # noqa: PTH118 (for speed)

    def _read_cached(
        self, location: RecordingLocation, channels: Sequence[int], first: int, frames: int
    ) -> Floats | None:
        """None if the file is missing or damaged. Its checksum is compared when it is read whole.

        np.load would parse the header and map the file anew, which takes longer than the read.
        """
        planes = self.features.planes(len(channels))
        bands = self.features.bands
        all_frames = self._frames(location)
        header = npy_header((planes, all_frames, bands))
        frame_bytes = _FLOAT32_BYTES * bands
        file_bytes = len(header) + planes * all_frames * frame_bytes + _DIGEST_BYTES
        with suppress(FileNotFoundError), io.FileIO(self._path(location, channels)) as cached:
            if cached.read(len(header)) != header or cached.seek(0, os.SEEK_END) != file_bytes:
                return None
            values = np.empty((planes, min(frames, all_frames - first), bands), np.float32)
            for number, plane in enumerate(values):
                read_into(cached, len(header) + (number * all_frames + first) * frame_bytes, plane)
            if frames < all_frames or cached.read() == digest_of(values).encode():
                return values
        return None

    def _write_cached(self, file: io.FileIO, location: RecordingLocation, channels: Sequence[int]) -> Floats:
        """Compute a whole recording's features, store them, and give them."""
        path = Path(self._path(location, channels))
        path.unlink(missing_ok=True)
        whole = self._compute(file, location, channels, 0, self._frames(location))
        with (
            suppress(FileNotFoundError),  # another process tidied the cache meanwhile
            atomic_output(path, contested=True) as partial,
            partial.open("wb") as out,
        ):
            out.writelines([npy_header(whole.shape), whole.data, digest_of(whole).encode()])
        return whole

    def _read_whole(self, location: RecordingLocation, channels: Sequence[int]) -> Floats:
        with open_shard(self.folder, location) as file:
            return self.read(file, location, channels, 0, location.samples / location.sample_rate)

    def _renew(self, job: Job) -> bool:
        """Whether its file had to be written."""
        location, channels = job
        if self._read_cached(location, channels, 0, self._frames(location)) is not None:
            return False
        with open_shard(self.folder, location) as file:
            self._write_cached(file, location, channels)
        return True

    def fill(
        self,
        locations: Sequence[RecordingLocation],
        channel_sets: Sequence[Sequence[int] | None],
        workers: Workers | None,
        progress: Progress | None,
    ) -> int:
        """Cache what is missing or damaged, and give how many files that was."""
        jobs = [
            (location, channels or range(location.channels))
            for location in locations
            for channels in channel_sets
        ]
        missing = [job for job in jobs if not Path(self._path(*job)).exists()]
        missing_samples = sum(location.samples * len(channels) for location, channels in missing)
        workers = workers or workers_for(_BYTES_A_SAMPLE * missing_samples)
        with resumable(f"Caching the features of {self.folder}"):
            self._tidy()  # first, since the disk may need the room
            renewed = sum(result for _, result in run_jobs(self._renew, jobs, workers, progress))
        if renewed:
            self._tidy()
        return renewed

    def _tidy(self) -> None:
        """Drop what belongs to no recording any more, and what killed workers left."""
        index = read_table(self.folder / INDEX_FILE, IndexRow, ["recording", "shard_xxh128"]).to_pydict()
        current = set(map(_file_name, index["recording"], index["shard_xxh128"]))
        for path in self.folder.glob(f"{FEATURES_FOLDER}/*/*"):
            if path.name.endswith((_SUFFIX, PARTIAL_SUFFIX)) and path.name not in current:
                with suppress(OSError):
                    path.unlink()

    def fit(self, locations: Sequence[RecordingLocation], channels: Sequence[int] | None) -> Normalisation:
        """The mean and deviation of each plane and band, over an even sample of the recordings."""
        if not locations:
            raise SixdofError(
                f"{self.folder} has no training recording to fit the normalisation on; add takes."
            )
        frames = 0
        sums = np.zeros(1)  # becomes (planes, bands)
        sums_of_squares = np.zeros(1)
        step = math.ceil(len(locations) / _FITTED_RECORDINGS)
        for location in locations[::step]:
            values = self._read_whole(location, channels or range(location.channels))
            frames += values.shape[1]
            sums = sums + values.sum(axis=1, dtype=float)
            sums_of_squares = sums_of_squares + np.square(values).sum(axis=1, dtype=float)
        mean = sums[:, None] / frames
        variance = sums_of_squares[:, None] / frames - mean**2
        deviation = np.sqrt(np.maximum(variance, 0))
        scale = 1 / np.where(deviation > _MIN_DEVIATION, deviation, 1)
        return Normalisation(mean.astype(np.float32), scale.astype(np.float32))
