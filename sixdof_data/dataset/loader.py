"""Reading a built dataset.

Arrays are read at the byte offsets in the index, and no file stays open between reads. So there is no
handle to break at a fork or to pickle for a spawn, and no limit on the number of shards.
"""

import io
import operator
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sixdof_data.dataset.index import clean_filters, inside, read_index, require_known_values, select
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of
from sixdof_data.dataset.targets import TARGETS, padded_labels
from sixdof_data.labels.table import stored_label_type
from sixdof_data.takes.audio import to_sample
from sixdof_schemas.built import Description
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.raw import SPLITS
from sixdof_schemas.settings import suggest

Item = dict[str, Any]
Targets = Literal["multi_accdoa", "adpit"]
_FULL_SCALE = {"int16": np.float32(2.0**-15), "int32": np.float32(2.0**-31)}


def load(
    dataset: str | os.PathLike[str] = "out",
    *,
    split: str | Sequence[str] | None = None,
    scheme: str | None = None,
    **filters: Any,
) -> "Dataset":
    """The recordings that match. A filter is any column of the index, with one value or a list."""
    folder = Path(dataset).absolute()
    index, description = read_index(folder)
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
    return Dataset(folder, index.reset_index(drop=True), description, slots)


def _splits(folder: Path, index: pd.DataFrame, name: str) -> "pd.Series[str]":
    schemes = read_schemes(folder)
    if name not in schemes:
        others = f" It has the scheme {', '.join(schemes)}." if schemes else ""
        remedy = "sixdof split" + f" --by {name}" * (name in ("subject", "session"))
        raise SixdofError(f"{folder} has no split scheme {name!r}; make one with `{remedy}`.{others}")
    splits = splits_of(index, schemes[name])
    if splits.isna().any():
        raise SixdofError(f"{folder} has takes with no split, as a build was interrupted; run it again.")
    return splits


@dataclass(frozen=True, slots=True)
class _Place:
    """The columns of the index that reading needs."""

    recording: str
    shard: str
    shard_bytes: int
    sample_rate: int
    channels: int
    audio_type: str
    samples: int
    frames: int
    label_rows: int
    audio_offset: int
    pose_offset: int
    motion_offset: int
    imu_offset: int
    labels_offset: int


class _Reader:
    """Reads stretches of recordings. It holds plain values only, so it pickles."""

    def __init__(self, dataset: "Dataset", channels: Sequence[int] | None, targets: Targets | None) -> None:
        if targets is not None and targets not in TARGETS:
            raise SixdofError(f"There are no targets {targets!r}; {suggest(str(targets), TARGETS)}")
        self.places = dataset._places
        self._folder, self._fps, self._slots = dataset.folder, dataset.fps, dataset._slots
        self._classes, self._targets = len(dataset.classes), targets
        self._channels = None if channels is None else [operator.index(channel) for channel in channels]

    def require_channels(self, places: Sequence[_Place]) -> None:
        if self._channels is not None and places:
            fewest = min(places, key=lambda place: place.channels)
            if not self._channels or not 0 <= min(self._channels) <= max(self._channels) < fewest.channels:
                raise SixdofError(
                    f"channels is {self._channels}, but {fewest.recording} has channels 0 to "
                    f"{fewest.channels - 1}; choose from those."
                )

    def read(self, place: _Place, first: int, frames: int, samples: int) -> Item:
        path = f"{self._folder}{os.sep}{place.shard}"  # pathlib would cost a twentieth of the read
        try:
            with io.FileIO(path) as file:
                if file.seek(0, 2) != place.shard_bytes:
                    raise SixdofError(
                        f"{path} is not the size that it was built; copy it again, or rebuild it."
                    )
                item = {
                    "audio": self._audio(file, place, to_sample(first, place.sample_rate, self._fps), samples)
                }
                for name, offset, width in (
                    ("pose", place.pose_offset, 7),
                    ("motion", place.motion_offset, 6),
                    ("imu", place.imu_offset, 6),
                ):
                    item[name] = _read_into(
                        file, offset + first * width * 4, np.empty((frames, width), np.float32)
                    )
                labels = np.empty(place.label_rows, stored_label_type(len(place.recording)))
                _read_into(file, place.labels_offset, labels.view(np.uint8))
        except FileNotFoundError:
            raise SixdofError(
                f"{path} is missing; if the dataset was rebuilt, load it again, "
                "and otherwise rerun build-labels."
            ) from None
        low = bisect_left(labels["frame"], first)
        labels = labels[low : bisect_left(labels["frame"], first + frames, low)]
        frame = labels["frame"] - first
        item["labels"] = padded_labels(labels, frame, frames, self._slots)
        if self._targets:
            item["target"] = TARGETS[self._targets](labels, frame, frames, self._classes)
        return {**item, "recording": place.recording, "start_s": first / self._fps}

    def _audio(self, file: io.FileIO, place: _Place, start: int, samples: int) -> NDArray[np.float32]:
        channels = range(place.channels) if self._channels is None else self._channels
        audio = np.empty((len(channels), samples), np.float32)
        present = min(samples, place.samples - start)  # one short at most, where frames are not whole samples
        audio[:, present:] = 0
        stored = np.empty(present, place.audio_type)
        for row, channel in zip(audio[:, :present], channels, strict=True):
            offset = place.audio_offset + (channel * place.samples + start) * stored.itemsize
            if place.audio_type == "float32":
                _read_into(file, offset, row)
            else:
                row[:] = _read_into(file, offset, stored)  # two passes beat NumPy's buffered mixed multiply
                row *= _FULL_SCALE[place.audio_type]
        return audio


def _read_into(file: io.FileIO, offset: int, array: NDArray[Any]) -> NDArray[Any]:
    file.seek(offset)
    if file.readinto(array.data) != array.nbytes:
        raise SixdofError(f"{file.name} ends early; copy it again, or rebuild it.")
    return array


class Dataset:
    """Whole recordings, by position or by name. `index` has one row for each."""

    def __init__(self, folder: Path, index: pd.DataFrame, description: Description, slots: int) -> None:
        self.folder, self.index = folder, index
        self.fps, self.classes = description.fps, description.classes
        self._slots = slots
        for shard in set(index["shard"].tolist()):
            inside(folder, shard)
        self._places = list(map(_Place, *(index[field.name].tolist() for field in fields(_Place))))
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

    def recording(
        self, recording: int | str, channels: Sequence[int] | None = None, targets: Targets | None = None
    ) -> Item:
        """One whole recording, with the keys of a window."""
        if isinstance(recording, str) and recording not in self._by_name:
            raise SixdofError(
                f"{self.folder} has no recording {recording!r} under these filters; see its index."
            )
        place = self._by_name[recording] if isinstance(recording, str) else self._places[recording]
        reader = _Reader(self, channels, targets)
        reader.require_channels([place])
        return reader.read(place, 0, place.frames, place.samples)

    def windows(
        self,
        seconds: float = 5,
        channels: Sequence[int] | None = None,
        *,
        hop_s: float | None = None,
        targets: Targets | None = None,
    ) -> "Windows":
        """Windows of one shape, `hop_s` apart (by default, end to end). None is padded or crosses a cut."""
        reader = _Reader(self, channels, targets)
        reader.require_channels(self._places)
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
        return Windows(reader, frames, hop, samples)

    def _frames(self, name: str, seconds: float) -> int:
        frames = seconds * self.fps
        if not 0.5 < frames < 1e9 or abs(frames - round(frames)) > 1e-6:
            raise SixdofError(
                f"{name} is {seconds}; give a whole number of label frames of {1 / self.fps:g} s."
            )
        return round(frames)


class Windows:
    """A sequence of windows, which torch's DataLoader takes as it is."""

    def __init__(self, reader: _Reader, frames: int, hop: int, samples: int) -> None:
        self._reader, self._frames, self._hop, self._samples = reader, frames, hop, samples
        counts = [max((place.frames - frames) // hop + 1, 0) for place in reader.places]
        self._firsts = list(accumulate(counts, initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, position: int) -> Item:
        position = range(len(self))[operator.index(position)]
        recording = bisect_right(self._firsts, position) - 1
        first = (position - self._firsts[recording]) * self._hop
        return self._reader.read(self._reader.places[recording], first, self._frames, self._samples)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
