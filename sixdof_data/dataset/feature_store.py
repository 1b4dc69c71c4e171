"""Features for the loader: computed as they are read, or kept beside the shards.

A cached file's name has the settings, the channels and its shard's checksum, so it cannot be stale.
It is a .npy file, followed by the checksum of its values.
"""

import io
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
from sixdof_data.dataset.reading import Place, digest_of, open_shard, read_audio, read_into
from sixdof_data.features.files import npy_header
from sixdof_data.features.kinds import VERSION, Features, as_features
from sixdof_data.features.stream import Stream
from sixdof_schemas.built import INDEX_FILE, IndexRow

FEATURES_FOLDER = "features"
_SUFFIX = ".features.npy"
_DIGEST_BYTES = 16
_FITTED_RECORDINGS = 200  # over three hours of full ones; more would change nothing


@dataclass(frozen=True, slots=True, eq=False)
class Normalisation:
    """Each (planes, 1, bands)."""

    mean: Floats
    scale: Floats

    def __call__(self, features: Floats) -> Floats:
        return (features - self.mean) * self.scale


@lru_cache(64)
def _key(features: Features, channels: tuple[int, ...]) -> str:
    settings = {name: float(value) for name, value in asdict(features).items()}
    return (
        f"{type(features).__name__}-{xxhash.xxh3_64_hexdigest(repr((VERSION, settings, channels)).encode())}"
    )


@lru_cache(1 << 16)
def _file_name(recording: str, shard_xxh128: str) -> str:
    return (
        f"{plain_name(recording)}-{xxhash.xxh3_64_hexdigest(f'{recording} {shard_xxh128}'.encode())}{_SUFFIX}"
    )


@dataclass(frozen=True, slots=True, eq=False)
class FeatureStore:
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
            if abs((hops := span_s / self.features.hop_s) - round(hops)) > 1e-6:
                raise SixdofError(
                    f"{span_s:g} s is no whole number of the features' hops of {self.features.hop_s:g} s; "
                    "choose one that is."
                )

    def read(
        self, file: io.FileIO, place: Place, channels: Sequence[int], start_s: float, seconds: float
    ) -> Floats:
        """Part of the whole recording's features, so a window's first frame hears what came before it."""
        first, frames = round(start_s / self.features.hop_s), int(seconds / self.features.hop_s + 1e-6)
        if not self.cache:
            values = self._compute(file, place, channels, first, frames)
        elif (cached := self._cached(place, channels, first, frames)) is not None:
            values = cached
        else:
            values = self._keep(file, place, channels)[:, first : first + frames].copy()
        return self.normalisation(values) if self.normalisation else values

    def _compute(
        self, file: io.FileIO, place: Place, channels: Sequence[int], first: int, frames: int
    ) -> Floats:
        stream = Stream(self.features, place.sample_rate, len(channels))
        start, stop = stream.ends(np.array([first - 1, first + frames - 1])).tolist()
        past = min(self.features.sizes(place.sample_rate)[0], start)
        whole = frames >= self._frames(place)  # then read to its very end, so that it is verified
        audio = read_audio(
            file, place, channels, start - past, max(past + stop - start, whole * place.samples)
        )
        stream.resume(first, audio[:, :past])
        return stream.push(audio[:, past : past + stop - start])

    def _frames(self, place: Place) -> int:
        return int((place.samples + 1) / place.sample_rate / self.features.hop_s)

    def _path(self, place: Place, channels: Sequence[int]) -> str:
        names = _key(self.features, tuple(channels)), _file_name(place.recording, place.shard_xxh128)
        return os.sep.join([str(self.folder), FEATURES_FOLDER, *names])  # noqa: PTH118 (for speed)

    def _cached(self, place: Place, channels: Sequence[int], first: int, frames: int) -> Floats | None:
        """np.load would parse the header and map the file anew, which takes longer than the read."""
        path, planes, bands = (
            self._path(place, channels),
            self.features.planes(len(channels)),
            self.features.bands,
        )
        total = self._frames(place)
        header, row_bytes = npy_header((planes, total, bands)), 4 * bands
        with suppress(FileNotFoundError), io.FileIO(path) as cached:
            if (
                cached.read(len(header)) == header
                and cached.seek(0, 2) == len(header) + planes * total * row_bytes + _DIGEST_BYTES
            ):
                values = np.empty((planes, min(frames, total - first), bands), np.float32)
                for at, plane in enumerate(values):
                    read_into(cached, len(header) + (at * total + first) * row_bytes, plane)
                if frames < total or cached.read() == digest_of(values).encode():
                    return values
        return None

    def _keep(self, file: io.FileIO, place: Place, channels: Sequence[int]) -> Floats:
        (path := Path(self._path(place, channels))).unlink(missing_ok=True)
        whole = self._compute(file, place, channels, 0, self._frames(place))
        with (
            suppress(FileNotFoundError),  # another process tidied the cache meanwhile
            atomic_output(path, contested=True) as partial,
            partial.open("wb") as out,
        ):
            out.writelines([npy_header(whole.shape), whole.data, digest_of(whole).encode()])
        return whole

    def _whole(self, job: tuple[Place, Sequence[int]]) -> Floats:
        with open_shard(self.folder, job[0]) as file:
            return self.read(file, *job, 0, job[0].samples / job[0].sample_rate)

    def _renew(self, job: tuple[Place, Sequence[int]]) -> bool:
        if self._cached(*job, 0, self._frames(job[0])) is not None:
            return False
        with open_shard(self.folder, job[0]) as file:
            self._keep(file, *job)
        return True

    def fill(
        self,
        places: Sequence[Place],
        sides: Sequence[Sequence[int] | None],
        workers: Workers | None,
        progress: Progress | None,
    ) -> int:
        """Cache what is missing or damaged."""
        jobs = [(place, channels or range(place.channels)) for place in places for channels in sides]
        missing = [job for job in jobs if not Path(self._path(*job)).exists()]
        workers = workers or workers_for(sum(2 * place.samples * len(own) for place, own in missing))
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

    def fit(self, places: Sequence[Place], channels: Sequence[int] | None) -> Normalisation:
        if not places:
            raise SixdofError(
                f"{self.folder} has no training recording to fit the normalisation on; add takes."
            )
        count, sums = 0, np.zeros(1)
        for place in places[:: -(-len(places) // _FITTED_RECORDINGS)]:
            values = self._whole((place, channels or range(place.channels)))
            count, sums = (
                count + values.shape[1],
                sums + np.array([values.sum(1, float), np.square(values).sum(1, float)]),
            )
        mean, square = sums[:, :, None] / count
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        return Normalisation(
            mean.astype(np.float32), (1 / np.where(deviation > 1e-6, deviation, 1)).astype(np.float32)
        )
