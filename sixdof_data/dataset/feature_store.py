"""Features for the loader: computed as they are read, or kept beside the shards.

A cached file's name has the settings, the channels and its shard's checksum, so it cannot be stale.
"""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from sixdof_data.dataset.index import read_table
from sixdof_data.dataset.reading import Place, open_shard, read_audio
from sixdof_data.features.kinds import VERSION, Features, as_features
from sixdof_data.features.stream import Stream
from sixdof_data.parallel import Progress, run_jobs, workers_for
from sixdof_schemas.arrays import Floats
from sixdof_schemas.atomic import atomic_output
from sixdof_schemas.built import INDEX_FILE
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.names import plain_name

FEATURES_FOLDER = "features"
_SUFFIX = ".features.npy"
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
        if self.cache:
            values = np.array(self._cached(file, place, channels)[:, first : first + frames])
        else:
            values = self._compute(file, place, channels, first, frames)
        return self.normalisation(values) if self.normalisation else values

    def _compute(
        self, file: io.FileIO, place: Place, channels: Sequence[int], first: int, frames: int
    ) -> Floats:
        stream = Stream(self.features, place.sample_rate, len(channels))
        start, stop = stream.ends(np.array([first - 1, first + frames - 1])).tolist()
        past = min(self.features.sizes(place.sample_rate)[0], start)
        audio = read_audio(file, place, channels, start - past, past + stop - start)
        stream.resume(first, audio[:, :past])
        return stream.push(audio[:, past:])

    def _path(self, place: Place, channels: Sequence[int]) -> Path:
        return Path(
            self.folder,
            FEATURES_FOLDER,
            _key(self.features, tuple(channels)),
            _file_name(place.recording, place.shard_xxh128),
        )

    def _cached(self, file: io.FileIO, place: Place, channels: Sequence[int]) -> Floats:
        path, frames = (
            self._path(place, channels),
            int((place.samples + 1) / place.sample_rate / self.features.hop_s),
        )
        try:
            values: Floats = np.load(path, "r")
            if values.shape == (self.features.planes(len(channels)), frames, self.features.bands):
                return values
        except (FileNotFoundError, ValueError, EOFError):  # not there yet, or cut short by a copy
            pass
        values = self._compute(file, place, channels, 0, frames)
        with atomic_output(path, contested=True) as partial, partial.open("wb") as out:
            np.save(out, values)
        return values

    def _whole(self, job: tuple[Place, Sequence[int]]) -> Floats:
        with open_shard(self.folder, job[0]) as file:
            return self.read(file, *job, 0, job[0].samples / job[0].sample_rate)

    def _keep(self, job: tuple[Place, Sequence[int]]) -> None:
        self._whole(job)

    def fill(
        self,
        places: Sequence[Place],
        sides: Sequence[Sequence[int] | None],
        workers: int | None,
        progress: Progress | None,
    ) -> int:
        """Cache what is missing, and drop what belongs to no recording any more."""
        index = read_table(self.folder / INDEX_FILE, ["recording", "shard_xxh128"]).to_pydict()
        current = set(map(_file_name, index["recording"], index["shard_xxh128"]))
        for path in self.folder.glob(f"{FEATURES_FOLDER}/*/*{_SUFFIX}"):
            if path.name not in current:
                path.unlink(missing_ok=True)
        jobs = [(place, channels or range(place.channels)) for place in places for channels in sides]
        jobs = [job for job in jobs if not self._path(*job).exists()]
        list(
            run_jobs(
                self._keep,
                jobs,
                workers or workers_for(sum(2 * place.samples * len(own) for place, own in jobs)),
                progress,
            )
        )
        return len(jobs)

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
