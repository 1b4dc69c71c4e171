"""Reading stretches of recordings: one at a time, or as a sequence of windows of one shape."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sixdof_data.core.wav import to_sample
from sixdof_data.dataset.mirror import mirror_item
from sixdof_data.dataset.reading import (
    RecordingLocation,
    open_shard,
    read_audio,
    read_labels,
    read_series,
    read_whole,
)
from sixdof_data.dataset.targets import TARGETS, padded_labels

if TYPE_CHECKING:
    from sixdof_data.dataset.feature_store import FeatureStore

Item = dict[str, Any]
Targets = Literal["multi_accdoa", "adpit"]


@dataclass(frozen=True, slots=True, eq=False)
class StretchReader:
    """Reads stretches of recordings. It holds plain values only, so it pickles."""

    folder: Path
    fps: int
    slots: int  # the most labels in a frame
    classes: int
    channels: list[int] | None  # None is all
    targets: Targets | None
    features: "FeatureStore | None" = None
    mirrored: bool = False
    verified: set[str] = field(default_factory=set)  # recordings whose labels and series were read whole

    def read(self, location: RecordingLocation, first: int, frames: int, samples: int) -> Item:
        """The stretch that starts at label frame `first`, and lasts `frames` frames and `samples` samples."""
        channels = range(location.channels) if self.channels is None else self.channels
        start_s = first / self.fps
        with open_shard(self.folder, location) as file:
            if frames < location.frames and location.recording not in self.verified:
                read_whole(file, location)  # checksums cover whole arrays only
                self.verified.add(location.recording)
            item = read_series(file, location, first, frames)
            labels = read_labels(file, location, first, frames)
            if self.features:
                item["features"] = self.features.read(file, location, channels, start_s, frames / self.fps)
            else:
                start_sample = to_sample(first, location.sample_rate, self.fps)
                item["audio"] = read_audio(file, location, channels, start_sample, samples)
        if self.mirrored:
            mirror_item(item, labels)
        frame = labels["frame"] - first
        item |= padded_labels(labels, frame, frames, self.slots)
        if self.targets:
            item["target"] = TARGETS[self.targets](labels, frame, frames, self.classes)
        item["recording"] = location.recording
        item["start_s"] = start_s
        return item


class Windows:
    """A sequence of windows, which torch's DataLoader takes as it is.

    Each reader gives all the windows in turn: the plain ones first, then any mirror images.
    """

    def __init__(
        self,
        readers: list[StretchReader],
        locations: list[RecordingLocation],
        first_frames: Sequence[Sequence[int]],  # of each recording's windows
        frames: int,
        samples: int,
    ) -> None:
        self._readers = readers
        self._locations = locations
        self._frames = frames
        self._first_frames = first_frames
        self._samples = samples
        counts = [len(firsts) for firsts in first_frames]
        self._windows_before = list(accumulate(counts, initial=0))  # each recording
        self._windows_a_reader = sum(counts)

    def __len__(self) -> int:
        return self._windows_a_reader * len(self._readers)

    def __getitem__(self, position: int) -> Item:
        position = range(len(self))[operator.index(position)]  # counts back and raises as a list does
        reader, window = divmod(position, self._windows_a_reader)
        recording = bisect_right(self._windows_before, window) - 1
        first_frame = self._first_frames[recording][window - self._windows_before[recording]]
        return self._readers[reader].read(
            self._locations[recording], first_frame, self._frames, self._samples
        )

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
