"""Writing a raw take so that, stopped at any moment, its files are whole up to that moment."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.atomic import write_bytes
from sixdof_data.core.text import csv_bytes
from sixdof_data.core.toml_files import write_toml
from sixdof_data.core.wav_headers import wav_header
from sixdof_schemas import raw
from sixdof_schemas.columns import column_names
from sixdof_schemas.lab import Audio

# The rows that a tracker device emits: one a tracker a poll, of a fixed size so as to pass between processes.
POLLED = np.dtype(
    [
        ("time_s", "f8"),
        ("tracker", "S64"),  # its serial, in UTF-8
        ("pose", "f8", 7),  # position and xyzw quaternion, in the device's axes
        ("valid", "?"),  # the pose can be trusted
        ("connected", "?"),  # with no valid pose, a connected tracker is hidden and any other is off
        ("result", "i4"),  # the device's own code, which is logged and never interpreted
        ("battery", "f4"),  # 0 to 1; NaN if it has none
        ("log_only", "?"),  # no tracker, but a pose that the device wants in trackers.csv
    ]
)
Polled = NDArray[np.void]
_LOG_BYTES_S = 100_000  # about nine trackers at 120 Hz
_READING_LINE = b"%.6f,%s,%.6f,%.6f,%.6f,%.7f,%.7f,%.7f,%.7f,%d,%d\n"
_LOGS = {
    raw.TRACKERS_FILE: [*column_names(raw.TrackerRow), "result"],
    raw.PLAYBACK_FILE: column_names(raw.PlaybackRow),
    raw.CLOCK_FILE: column_names(raw.ClockRow),
}


@dataclass(frozen=True, slots=True)
class MadeEvent:
    """A row of events.csv. Times are seconds into the audio."""

    onset_s: float
    offset_s: float
    source: str
    class_name: str


def bytes_a_second(audio: Audio) -> int:
    return audio.sample_rate * len(audio.inputs) * audio.bits // 8 + _LOG_BYTES_S


def start_take(
    folder: Path, settings: raw.Take, sample_rate: int, channels: int, bits: int, *, playback: bool = True
) -> None:
    """Fill an empty folder with the files of a take of no length.

    With no playback there is no playback.csv, since an empty one would say that the take is silent.
    """
    write_toml(settings, folder / raw.TAKE_FILE)
    (folder / raw.AUDIO_FILE).write_bytes(wav_header(sample_rate, channels, bits, 0))
    for name, columns in _LOGS.items():
        if playback or name != raw.PLAYBACK_FILE:
            (folder / name).write_bytes(csv_bytes([columns]))


class TakeWriter:
    """Appends to the files that `start_take` made. Nothing waits in this process's buffers."""

    def __init__(self, folder: Path, sample_rate: int, channels: int, bits: int) -> None:
        self._folder = folder
        self.sample_rate = sample_rate
        self.channels = channels
        self.bits = bits
        self.samples = 0  # written so far
        self.events = 0
        with ExitStack() as stack:
            names = [raw.AUDIO_FILE, *_LOGS]
            if not (folder / raw.PLAYBACK_FILE).exists():
                names.remove(raw.PLAYBACK_FILE)
            self._files = {
                name: stack.enter_context((folder / name).open("r+b", buffering=0)) for name in names
            }
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._stack:
            self.flush_to_disk()

    def flush_to_disk(self) -> None:
        for file in self._files.values():
            os.fsync(file.fileno())

    def _append(self, name: str, data: bytes | memoryview) -> None:
        """All of it or, on a full disk, none."""
        file = self._files[name]
        size = file.seek(0, os.SEEK_END)
        rest = memoryview(data)
        try:
            while len(rest):
                rest = rest[file.write(rest) :]
        except OSError as error:
            error.filename = file.name
            with suppress(OSError):
                file.truncate(size)
            raise

    def add_audio(self, block: NDArray[Any]) -> None:
        """(samples, channels): int16, or for 24 bits int32 at full scale."""
        if not len(block):
            return
        data = np.ascontiguousarray(block).view(np.uint8)
        if self.bits == 24:
            data = data.reshape(-1, 4)[:, 1:]  # the three high bytes of each little-endian int32
        self._append(raw.AUDIO_FILE, data.ravel().data)
        self.samples += len(block)
        data_bytes = self.samples * self.channels * self.bits // 8
        file = self._files[raw.AUDIO_FILE]
        file.seek(0)
        file.write(wav_header(self.sample_rate, self.channels, self.bits, data_bytes))

    def add_readings(self, readings: Polled) -> None:
        # Each serial is quoted as a CSV cell once, and not once a row.
        cells = {
            name: csv_bytes([[name.decode(errors="replace")]])[:-1]
            for name in set(readings["tracker"].tolist())
        }
        columns = (readings[name].tolist() for name in ("time_s", "tracker", "pose", "valid", "result"))
        lines = (
            _READING_LINE % (time_s, cells[name], *pose, valid, result)
            for time_s, name, pose, valid, result in zip(*columns, strict=True)
        )
        self._append(raw.TRACKERS_FILE, b"".join(lines))

    def add_clock(self, sample: Iterable[int], time_s: Iterable[float]) -> None:
        self._append(raw.CLOCK_FILE, b"".join(b"%d,%.6f\n" % row for row in zip(sample, time_s, strict=True)))

    def add_event(self, start: int, stop: int, loudspeaker: str, class_name: str, clip: str) -> None:
        onset_s, offset_s = (f"{sample / self.sample_rate:.7f}" for sample in (start, stop))
        self._append(raw.PLAYBACK_FILE, csv_bytes([[onset_s, offset_s, loudspeaker, class_name, clip]]))
        self.events += 1

    def set_made_events(self, events: Sequence[MadeEvent]) -> None:
        """Replace events.csv in one step, since an event that is still open gets its end later.

        A take with no such event has no such file.
        """
        path = self._folder / raw.EVENTS_FILE
        if events:
            write_bytes(path, csv_bytes([column_names(raw.EventRow), *map(astuple, events)]))
        else:
            path.unlink(missing_ok=True)

    def set_settings(self, settings: raw.Take) -> None:
        """Replace take.toml in one step."""
        write_toml(settings, self._folder / raw.TAKE_FILE)
