"""Reading a built dataset.

Arrays are read at the byte offsets in the index, and no file stays open between reads. So there is no
handle to break at a fork or to pickle for a spawn, and no limit on the number of shards.
"""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from sixdof_data.core.arrays import Floats
from sixdof_data.core.cluster import Cluster
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.core.wav import to_sample
from sixdof_data.dataset.index import clean_filters, read_index, require_known_values, select
from sixdof_data.dataset.mirror import mirror_channels, mirror_item, same_array
from sixdof_data.dataset.reading import (
    Place,
    open_shard,
    places_of,
    read_audio,
    read_labels,
    read_series,
    read_whole,
    stored_blocks,
)
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of
from sixdof_data.dataset.targets import TARGETS, padded_labels
from sixdof_data.labels.label_array import Labels, without_recording
from sixdof_schemas.built import INDEX_FILE, Description
from sixdof_schemas.names import suggest
from sixdof_schemas.raw import SPLITS

if TYPE_CHECKING:
    from sixdof_data.core.parallel import Progress
    from sixdof_data.dataset.feature_store import FeatureStore, Normalisation
    from sixdof_data.features import Features

Item = dict[str, Any]
Targets = Literal["multi_accdoa", "adpit"]


def load(
    dataset: PathLike = "out",
    *,
    split: str | Sequence[str] | None = None,
    scheme: str | None = None,
    **filters: Any,
) -> "Dataset":
    """The recordings that match. A filter is any column of the index, with one value or a list.

    The filter `channels` is how many channels a recording has, and takes one number.
    """
    folder = Path(dataset).absolute()
    index, description = read_index(folder)
    _require_one_channel_count(filters.get("channels"))
    chosen = clean_filters(filters)
    require_known_values(folder, index, chosen)
    slots = int(
        index["polyphony"].to_numpy().max(initial=1)
    )  # of the whole dataset, so that all splits match
    index = select(index, chosen)
    if split is not None or scheme is not None:
        index = index.assign(split=_splits(folder, index, scheme or DEFAULT_SCHEME))
    if split is not None:
        wanted = [name.lower() for name in ([split] if isinstance(split, str) else split)]
        for name in set(wanted) - set(SPLITS):
            raise SixdofError(f"There is no split {name!r}; {suggest(name, SPLITS)}")
        index = index[index["split"].isin(wanted)]
    return Dataset(folder, index.reset_index(drop=True), description, slots, scheme or DEFAULT_SCHEME)


def _require_one_channel_count(channels: Any) -> None:
    """Everywhere else, a list of channels says which ones to read."""
    if isinstance(channels, Iterable) and not isinstance(channels, str):
        listed = ", ".join(map(str, channels))
        raise SixdofError(
            f"load(channels=[{listed}]) does not choose channels; use load(...).windows(channels=[{listed}]) "
            f"or .recording(name, channels=[{listed}]). To keep the recordings that have a certain number "
            "of channels, give load that one number."
        )


def _splits(folder: Path, index: pd.DataFrame, name: str) -> "pd.Series[str]":
    schemes = read_schemes(folder)
    if not schemes and name == DEFAULT_SCHEME:
        raise SixdofError(f"{folder} has no splits yet; make them with `sixdof split`.")
    if name not in schemes:
        others = f" It has the scheme {', '.join(schemes)}." if schemes else ""
        remedy = "sixdof split" + f" --by {name}" * (name in ("subject", "session"))
        raise SixdofError(f"{folder} has no split scheme {name!r}; make one with `{remedy}`.{others}")
    splits = splits_of(index, schemes[name])
    if splits.isna().any():
        raise SixdofError(f"{folder} has takes with no split, as a build was interrupted; run it again.")
    return splits


@dataclass(frozen=True, slots=True, eq=False)
class _Reader:
    """Reads stretches of recordings. It holds plain values only, so it pickles."""

    folder: Path
    fps: int
    slots: int
    classes: int
    channels: list[int] | None
    targets: Targets | None
    features: "FeatureStore | None" = None
    mirrored: bool = False
    verified: set[str] = field(default_factory=set)  # recordings whose labels and series were read whole

    def read(self, place: Place, first: int, frames: int, samples: int) -> Item:
        channels = range(place.channels) if self.channels is None else self.channels
        with open_shard(self.folder, place) as file:
            if frames < place.frames and place.recording not in self.verified:
                read_whole(file, place)
                self.verified.add(place.recording)
            item, labels = read_series(file, place, first, frames), read_labels(file, place, first, frames)
            if self.features:
                item["features"] = self.features.read(
                    file, place, channels, first / self.fps, frames / self.fps
                )
            else:
                item["audio"] = read_audio(
                    file, place, channels, to_sample(first, place.sample_rate, self.fps), samples
                )
        if self.mirrored:
            mirror_item(item, labels)
        frame = labels["frame"] - first
        item["labels"] = padded_labels(labels, frame, frames, self.slots)
        if self.targets:
            item["target"] = TARGETS[self.targets](labels, frame, frames, self.classes)
        return {**item, "recording": place.recording, "start_s": first / self.fps}


class Dataset:
    """Whole recordings, by position or by name. `index` has one row for each."""

    def __init__(
        self, folder: Path, index: pd.DataFrame, description: Description, slots: int, scheme: str
    ) -> None:
        self.folder, self.index, self.scheme = folder, index, scheme
        self.fps, self.classes = description.fps, description.classes
        self._slots = slots
        self._places = places_of(folder, index)
        self._by_name = {place.recording: place for place in self._places}

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, recording: int | str) -> Item:
        return self.recording(recording)

    def __iter__(self) -> Iterator[Item]:
        return map(self.recording, range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<sixdof dataset {self.folder}: {len(self)} recordings, {self.index['duration_s'].sum():.0f} s>"
        )

    @cached_property
    def microphones_m(self) -> Floats | None:
        """(channels, 3) in the head frame; None if no session states them. Raises if sessions differ."""
        from sixdof_data.dataset.shards import read_microphones_m

        smallest = self.index.sort_values("shard_bytes").drop_duplicates("session")
        found = [
            read_microphones_m(self.folder / place.shard, place.shard_xxh128)
            for place in places_of(self.folder, smallest)
        ]
        for session, microphones_m in zip(smallest["session"], found, strict=True):
            if not same_array(microphones_m, found[0]):
                raise SixdofError(
                    f"{self.folder} holds more than one microphone array: {session}'s is not "
                    f"{smallest['session'].iloc[0]}'s. Build such sessions into datasets of their own, "
                    "or in Python choose with load(session=...)."
                )
        return found[0] if found else None

    @cached_property
    def ambisonic_recordings(self) -> set[str]:
        """The names of those whose channels are Ambisonics, not microphones."""
        from sixdof_data.dataset.ambisonic_recordings import ambisonic_recordings

        return ambisonic_recordings(self.folder, self.index)

    def recording(
        self,
        recording: int | str,
        channels: Sequence[int] | None = None,
        targets: Targets | None = None,
        *,
        features: "Features | str | None" = None,
        normalise: "bool | Normalisation" = False,
        cache: bool = False,
    ) -> Item:
        """One whole recording, with the keys of a window."""
        if isinstance(recording, str) and recording not in self._by_name:
            raise SixdofError(
                f"{self.folder} has no recording {recording!r} under these filters; see its index."
            )
        place = self._by_name[recording] if isinstance(recording, str) else self._places[recording]
        return self._reader([place], channels, targets, features, normalise, cache).read(
            place, 0, place.frames, place.samples
        )

    def windows(
        self,
        seconds: float = 5,
        channels: Sequence[int] | None = None,
        *,
        hop_s: float | None = None,
        targets: Targets | None = None,
        features: "Features | str | None" = None,
        normalise: "bool | Normalisation" = False,
        cache: bool = False,
        mirror: bool = False,
    ) -> "Windows":
        """Windows of one shape, `hop_s` apart (by default, end to end). None is padded or crosses a cut.

        With `features` a window has those in place of audio. `mirror` appends every window's mirror image.
        """
        readers = [self._reader(self._places, channels, targets, features, normalise, cache)]
        frames, hop = (
            self._frames("seconds", seconds),
            self._frames("hop_s", seconds if hop_s is None else hop_s),
        )
        for column in ["sample_rate"] + ["channels"] * (channels is None):
            if self.index[column].nunique() > 1:
                raise SixdofError(
                    f"Windows have one shape, but these recordings' {column} is "
                    f"{' or '.join(map(str, sorted(set(self.index[column]))))}; "
                    f"choose with load({column}=...)."
                )
        if self._places and (longest := max(place.frames for place in self._places)) < frames:
            raise SixdofError(
                f"No recording lasts {seconds:g} s; ask for at most {longest / self.fps:g} seconds."
            )
        samples = to_sample(frames, self._places[0].sample_rate, self.fps) if self._places else 0
        if store := readers[0].features:
            store.require_whole_hops(frames / self.fps, hop / self.fps)
        if mirror and self._places:
            readers.append(
                replace(readers[0], channels=mirror_channels(self.microphones_m, channels), mirrored=True)
            )
        return Windows(readers, self._places, frames, hop, samples)

    def labels_and_motion(self) -> Iterator[tuple[Labels, Floats]]:
        """Of each whole recording, without reading its audio."""
        for place in self._places:
            with open_shard(self.folder, place) as file:
                labels, series = read_whole(file, place)
            yield without_recording(labels), series["motion"]

    def verify(self, channels: Sequence[int] | None = None) -> None:
        """Raise if these channels are damaged anywhere. A window is too little of one to tell."""
        self._require_channels(self._places, channels)
        for place in self._places:
            with open_shard(self.folder, place) as file:
                for _ in stored_blocks(file, place, channels or range(place.channels)):
                    pass

    def cache_features(
        self,
        features: "Features | str" = "salsa_lite",
        channels: Sequence[int] | None = None,
        *,
        mirror: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: "Progress | None" = None,
    ) -> int:
        """Compute now, in parallel, what `cache=True` would on first use.

        Gives how many files were missing or damaged.
        """
        from sixdof_data.dataset.feature_store import FeatureStore

        self._require_channels(self._places, channels)
        self._require_microphones(self._places)
        sides = [channels, *([mirror_channels(self.microphones_m, channels)] if mirror and len(self) else [])]
        pool = Cluster.at(scheduler, self.folder / INDEX_FILE) or workers
        return FeatureStore.of(self.folder, features, True).fill(self._places, sides, pool, progress)

    def normalisation(
        self,
        features: "Features | str" = "salsa_lite",
        channels: Sequence[int] | None = None,
        *,
        cache: bool = False,
    ) -> "Normalisation":
        """Fitted on the whole training split of this scheme, whatever this selection holds."""
        from sixdof_data.dataset.feature_store import FeatureStore

        training = load(self.folder, split="train", scheme=self.scheme)
        self._require_channels(training._places, channels)
        training._require_microphones(training._places)
        return FeatureStore.of(self.folder, features, cache).fit(training._places, channels)

    def _reader(
        self,
        places: Sequence[Place],
        channels: Sequence[int] | None,
        targets: Targets | None,
        features: "Features | str | None",
        normalise: "bool | Normalisation",
        cache: bool,
    ) -> _Reader:
        if targets is not None and targets not in TARGETS:
            raise SixdofError(f"There are no targets {targets!r}; {suggest(str(targets), TARGETS)}")
        chosen, store = self._require_channels(places, channels), None
        if features:
            from sixdof_data.dataset.feature_store import FeatureStore

            self._require_microphones(places)
            fitted = (
                self.normalisation(features, chosen, cache=cache) if normalise is True else normalise or None
            )
            store = FeatureStore.of(self.folder, features, cache, fitted)
        elif normalise or cache:
            raise SixdofError("normalise and cache apply to features; add features='salsa_lite'.")
        return _Reader(self.folder, self.fps, self._slots, len(self.classes), chosen, targets, store)

    def _require_microphones(self, places: Sequence[Place]) -> None:
        from sixdof_data.dataset.ambisonic_recordings import ambisonics_error
        from sixdof_data.features.ambisonics import NO_FEATURES

        for place in places:
            if place.recording in self.ambisonic_recordings:
                raise ambisonics_error(self.folder, place.recording, NO_FEATURES)

    def _require_channels(self, places: Sequence[Place], channels: Sequence[int] | None) -> list[int] | None:
        if channels is None:
            return None
        chosen = [operator.index(channel) for channel in channels]
        fewest = min(places, key=lambda place: place.channels, default=None)
        if fewest and not (chosen and 0 <= min(chosen) <= max(chosen) < fewest.channels):
            raise SixdofError(
                f"channels is {chosen}, but {fewest.recording} has channels 0 to {fewest.channels - 1}; "
                "choose from those."
            )
        return chosen

    def _frames(self, name: str, seconds: float) -> int:
        frames = seconds * self.fps
        if not 0.5 < frames < 1e9 or abs(frames - round(frames)) > 1e-6:
            raise SixdofError(
                f"{name} is {seconds}; give a whole number of label frames of {1 / self.fps:g} s."
            )
        return round(frames)


class Windows:
    """A sequence of windows, which torch's DataLoader takes as it is."""

    def __init__(
        self, readers: list[_Reader], places: list[Place], frames: int, hop: int, samples: int
    ) -> None:
        self._readers, self._places, self._frames, self._hop, self._samples = (
            readers,
            places,
            frames,
            hop,
            samples,
        )
        self._firsts = list(
            accumulate((max((place.frames - frames) // hop + 1, 0) for place in places), initial=0)
        )

    def __len__(self) -> int:
        return self._firsts[-1] * len(self._readers)

    def __getitem__(self, position: int) -> Item:
        side, position = divmod(range(len(self))[operator.index(position)], self._firsts[-1])
        recording = bisect_right(self._firsts, position) - 1
        first = (position - self._firsts[recording]) * self._hop
        return self._readers[side].read(self._places[recording], first, self._frames, self._samples)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
