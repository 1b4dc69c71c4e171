"""Reading a built dataset.

Arrays are read at the byte offsets in the index, and no file stays open between reads. So there is no
handle to break at a fork or to pickle for a spawn, and no limit on the number of shards.
"""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sixdof_data.core.arrays import Floats
from sixdof_data.core.cluster import Cluster
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.core.wav import to_sample
from sixdof_data.dataset.index import clean_filters, read_index, require_known_values, select, take_keys
from sixdof_data.dataset.mirror import mirror_channels, same_array
from sixdof_data.dataset.reading import (
    RecordingLocation,
    locations_of,
    open_shard,
    read_whole,
    stored_blocks,
)
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of
from sixdof_data.dataset.targets import TARGETS
from sixdof_data.dataset.uncertainty_filter import recordings_within, windows_within
from sixdof_data.dataset.verification import has_faulty_channel
from sixdof_data.dataset.windows import Item, StretchReader, Targets, Windows
from sixdof_data.labels.label_array import Labels, without_recording
from sixdof_schemas.built import INDEX_FILE, Description
from sixdof_schemas.names import suggest
from sixdof_schemas.raw import SPLITS

if TYPE_CHECKING:
    from sixdof_data.core.parallel import Progress
    from sixdof_data.dataset.feature_store import Normalisation
    from sixdof_data.features import Features

__all__ = ["Dataset", "FaultyChannelWarning", "Item", "Windows", "load"]

_MAX_WINDOW_FRAMES = 1e9  # far past any recording; it keeps infinity out
_FRAME_ROUNDING = 1e-6  # of a frame: what floating point may add to a whole number of them


_SHOWN_TAKES = 3  # in a warning


class FaultyChannelWarning(UserWarning):
    """A chosen channel is dead, clipping or inverted in some takes."""


def _warn_of_faulty_channels(text: str) -> None:
    warnings.warn(text, FaultyChannelWarning, stacklevel=4)


def load(
    dataset: PathLike = "out",
    *,
    split: str | Sequence[str] | None = None,
    scheme: str | None = None,
    max_uncertainty_deg: float | None = None,
    keep_faulty_channels: bool = False,
    **filters: Any,
) -> "Dataset":
    """The recordings that match. A filter is any column of the index, with one value or a list.

    The filter `channels` is how many channels a recording has, and takes one number.
    `max_uncertainty_deg` keeps the recordings whose labels are all known to be within it.
    Windows and features leave out a take in which a chosen channel is dead, clipping or inverted, unless
    `keep_faulty_channels` is set.
    """
    folder = Path(dataset).absolute()
    index, description = read_index(folder)
    _require_one_channel_count(filters.get("channels"))
    chosen = clean_filters(filters)
    require_known_values(folder, index, chosen)
    # Of the whole dataset, so that the labels of all splits have one shape.
    slots = int(index["polyphony"].to_numpy().max(initial=1))
    index = select(index, chosen)
    if max_uncertainty_deg is not None:
        index = index[recordings_within(index, max_uncertainty_deg)]
    if split is not None or scheme is not None:
        index = index.assign(split=_splits(folder, index, scheme or DEFAULT_SCHEME))
    if split is not None:
        index = index[index["split"].isin(_split_names(split))]
    index = index.reset_index(drop=True)
    return Dataset(folder, index, description, slots, scheme or DEFAULT_SCHEME, keep_faulty_channels)


def _split_names(split: str | Sequence[str]) -> list[str]:
    given = [split] if isinstance(split, str) else split
    names = [name.lower() for name in given]
    for name in names:
        if name not in SPLITS:
            raise SixdofError(f"There is no split {name!r}; {suggest(name, SPLITS)}")
    return names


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
    """Each recording's split under the scheme `name`."""
    schemes = read_schemes(folder)
    if not schemes and name == DEFAULT_SCHEME:
        raise SixdofError(f"{folder} has no splits yet; make them with `sixdof split`.")
    if name not in schemes:
        others = f" It has the scheme {', '.join(schemes)}." if schemes else ""
        remedy = f"sixdof split --by {name}" if name in ("subject", "session") else "sixdof split"
        raise SixdofError(f"{folder} has no split scheme {name!r}; make one with `{remedy}`.{others}")
    splits = splits_of(index, schemes[name])
    if splits.isna().any():
        raise SixdofError(f"{folder} has takes with no split, as a build was interrupted; run it again.")
    return splits


class Dataset:
    """Whole recordings, by position or by name. `index` has one row for each."""

    def __init__(
        self,
        folder: Path,
        index: pd.DataFrame,
        description: Description,
        slots: int,
        scheme: str,
        keep_faulty_channels: bool = False,
    ) -> None:
        self.folder = folder
        self.index = index
        self.scheme = scheme
        self.fps = description.fps
        self.classes = description.classes
        self.keep_faulty_channels = keep_faulty_channels
        self._description = description
        self._slots = slots
        self._locations = locations_of(folder, index)
        self._by_name = {location.recording: location for location in self._locations}

    def __len__(self) -> int:
        return len(self._locations)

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
            read_microphones_m(self.folder / location.shard, location.shard_xxh128)
            for location in locations_of(self.folder, smallest)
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

    def with_working_channels(
        self,
        channels: Sequence[int] | None = None,
        *,
        mirror: bool = False,
        warn: Callable[[str], None] | None = _warn_of_faulty_channels,
    ) -> "Dataset":
        """Without the takes in which one of these channels is dead, clipping or inverted.

        With `mirror`, their mirror images count too. `warn` is told how many takes are left out.
        """
        if self.keep_faulty_channels or not self._with_any_faulty_channel:
            return self
        chosen = self._require_channels(self._locations, channels)
        if mirror and chosen:
            chosen += mirror_channels(self.microphones_m, chosen)
        faulty = has_faulty_channel(self.index, chosen)
        if not faulty.any():
            return self
        takes = take_keys(self.index[faulty]).unique().tolist()
        named = ", ".join(takes[:_SHOWN_TAKES]) + (", ..." if len(takes) > _SHOWN_TAKES else "")
        if warn:
            warn(
                f"Left out {len(takes)} of {take_keys(self.index).nunique()} takes ({named}), in which a "
                "chosen channel is dead, clipping or inverted; choose other channels, or keep them with "
                "keep_faulty_channels=True."
            )
        index = self.index[~faulty].reset_index(drop=True)
        return Dataset(self.folder, index, self._description, self._slots, self.scheme)

    @cached_property
    def _with_any_faulty_channel(self) -> set[str]:
        """The names of those recordings."""
        return set(self.index["recording"][has_faulty_channel(self.index, None)])

    def _warn_if_faulty(self, recording: str, channels: Sequence[int] | None) -> None:
        if self.keep_faulty_channels or recording not in self._with_any_faulty_channel:
            return
        if has_faulty_channel(self.index[self.index["recording"] == recording], channels).any():
            _warn_of_faulty_channels(
                f"A chosen channel of {recording} is dead, clipping or inverted; the index says which."
            )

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
        """One whole recording, with the keys of a window. A faulty channel in it gives a warning."""
        if isinstance(recording, str) and recording not in self._by_name:
            raise SixdofError(
                f"{self.folder} has no recording {recording!r} under these filters; see its index."
            )
        location = self._by_name[recording] if isinstance(recording, str) else self._locations[recording]
        reader = self._reader([location], channels, targets, features, normalise, cache)
        self._warn_if_faulty(location.recording, reader.channels)
        return reader.read(location, 0, location.frames, location.samples)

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
        max_uncertainty_deg: float | None = None,
    ) -> "Windows":
        """Windows of one shape, `hop_s` apart (by default, end to end). None is padded or crosses a cut.

        With `features` a window has those in place of audio. `mirror` appends every window's mirror image.
        `max_uncertainty_deg` keeps the windows whose labels are all known to be within it.
        """
        working = self.with_working_channels(channels, mirror=mirror)
        if working is not self:
            return working.windows(
                seconds,
                channels,
                hop_s=hop_s,
                targets=targets,
                features=features,
                normalise=normalise,
                cache=cache,
                mirror=mirror,
                max_uncertainty_deg=max_uncertainty_deg,
            )
        reader = self._reader(self._locations, channels, targets, features, normalise, cache)
        frames = self._whole_frames("seconds", seconds)
        hop_frames = self._whole_frames("hop_s", seconds if hop_s is None else hop_s)
        self._require_one_value("sample_rate")
        if channels is None:
            self._require_one_value("channels")
        longest = max((location.frames for location in self._locations), default=frames)
        if longest < frames:
            raise SixdofError(
                f"No recording lasts {seconds:g} s; ask for at most {longest / self.fps:g} seconds."
            )
        if reader.features:
            reader.features.require_whole_hops(frames / self.fps, hop_frames / self.fps)

        readers = [reader]
        if mirror and self._locations:
            mirrored_channels = mirror_channels(self.microphones_m, channels)
            readers.append(replace(reader, channels=mirrored_channels, mirrored=True))
        samples = to_sample(frames, self._locations[0].sample_rate, self.fps) if self._locations else 0
        first_frames = self._first_frames(frames, hop_frames, max_uncertainty_deg)
        return Windows(readers, self._locations, first_frames, frames, samples)

    def _first_frames(self, frames: int, hop_frames: int, limit_deg: float | None) -> Sequence[Sequence[int]]:
        """Of each recording's windows. Labels are read only where the index shows some past the limit."""
        every = [range(0, location.frames - frames + 1, hop_frames) for location in self._locations]
        if limit_deg is None:
            return every
        wholly_within = recordings_within(self.index, limit_deg)
        return [
            firsts if is_within else windows_within(self.folder, location, firsts, frames, limit_deg)
            for location, firsts, is_within in zip(self._locations, every, wholly_within, strict=True)
        ]

    def labels_and_motion(self) -> Iterator[tuple[Labels, Floats]]:
        """Of each whole recording, without reading its audio."""
        for location in self._locations:
            with open_shard(self.folder, location) as file:
                labels, series = read_whole(file, location)
            yield without_recording(labels), series["motion"]

    def verify(self, channels: Sequence[int] | None = None) -> None:
        """Raise if these channels are damaged anywhere. A window is too little of one to tell."""
        self._require_channels(self._locations, channels)
        for location in self._locations:
            with open_shard(self.folder, location) as file:
                for _ in stored_blocks(file, location, channels or range(location.channels)):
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

        self._require_channels(self._locations, channels)
        self._require_microphones(self._locations)
        channel_sets = [channels]
        if mirror and self._locations:
            channel_sets.append(mirror_channels(self.microphones_m, channels))
        working = self.with_working_channels(channels, mirror=mirror)
        pool = Cluster.at(scheduler, self.folder / INDEX_FILE) or workers
        store = FeatureStore.of(self.folder, features, cache=True)
        return store.fill(working._locations, channel_sets, pool, progress)

    def normalisation(
        self,
        features: "Features | str" = "salsa_lite",
        channels: Sequence[int] | None = None,
        *,
        cache: bool = False,
    ) -> "Normalisation":
        """Fitted on the whole training split of this scheme, whatever this selection holds."""
        from sixdof_data.dataset.feature_store import FeatureStore

        training = load(
            self.folder, split="train", scheme=self.scheme, keep_faulty_channels=self.keep_faulty_channels
        )
        training = training.with_working_channels(channels, warn=None)
        self._require_channels(training._locations, channels)
        training._require_microphones(training._locations)
        return FeatureStore.of(self.folder, features, cache).fit(training._locations, channels)

    def _reader(
        self,
        locations: Sequence[RecordingLocation],
        channels: Sequence[int] | None,
        targets: Targets | None,
        features: "Features | str | None",
        normalise: "bool | Normalisation",
        cache: bool,
    ) -> StretchReader:
        if targets is not None and targets not in TARGETS:
            raise SixdofError(f"There are no targets {targets!r}; {suggest(str(targets), TARGETS)}")
        chosen = self._require_channels(locations, channels)
        store = None
        if features:
            from sixdof_data.dataset.feature_store import FeatureStore

            self._require_microphones(locations)
            if normalise is True:
                normalise = self.normalisation(features, chosen, cache=cache)
            store = FeatureStore.of(self.folder, features, cache, normalise or None)
        elif normalise or cache:
            raise SixdofError("normalise and cache apply to features; add features='salsa_lite'.")
        return StretchReader(self.folder, self.fps, self._slots, len(self.classes), chosen, targets, store)

    def _require_microphones(self, locations: Sequence[RecordingLocation]) -> None:
        from sixdof_data.dataset.ambisonic_recordings import ambisonics_error
        from sixdof_data.features.ambisonics import NO_FEATURES

        for location in locations:
            if location.recording in self.ambisonic_recordings:
                raise ambisonics_error(self.folder, location.recording, NO_FEATURES)

    def _require_channels(
        self, locations: Sequence[RecordingLocation], channels: Sequence[int] | None
    ) -> list[int] | None:
        """Give them as a list of integers, once every one of these recordings is known to have them."""
        if channels is None:
            return None
        chosen = [operator.index(channel) for channel in channels]
        fewest = min(locations, key=lambda location: location.channels, default=None)
        if fewest and not (chosen and 0 <= min(chosen) <= max(chosen) < fewest.channels):
            raise SixdofError(
                f"channels is {chosen}, but {fewest.recording} has channels 0 to {fewest.channels - 1}; "
                "choose from those."
            )
        return chosen

    def _require_one_value(self, column: str) -> None:
        if self.index[column].nunique() > 1:
            values = " or ".join(map(str, sorted(set(self.index[column]))))
            raise SixdofError(
                f"Windows have one shape, but these recordings' {column} is {values}; "
                f"choose with load({column}=...)."
            )

    def _whole_frames(self, name: str, seconds: float) -> int:
        frames = seconds * self.fps
        if not 0.5 < frames < _MAX_WINDOW_FRAMES or abs(frames - round(frames)) > _FRAME_ROUNDING:
            raise SixdofError(
                f"{name} is {seconds}; give a whole number of label frames of {1 / self.fps:g} s."
            )
        return round(frames)
