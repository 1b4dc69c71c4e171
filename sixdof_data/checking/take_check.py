"""Checking one raw take: its channels, its gaps, its SNR, and its labels against its sound."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.acoustics.diagnosis import diagnose
from sixdof_data.checking.portrait import Portrait, portray_take
from sixdof_data.core.arrays import Floats, fill
from sixdof_data.core.audibility import block_size, dead_channels, measure_snr_db
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.toml_files import read_toml
from sixdof_data.core.wav import AudioFile
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake, find_file, read_session, read_take
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import Fault, Verdict
from sixdof_schemas.raw import TAKE_FILE, Take

FPS = 40
_WINDOWS_A_MINUTE, _MOST_WINDOWS = 500, 4000
_SNR_TOLERANCE_DB = 4
_CLIPPED_SAMPLES = 10
_REPEAT = "repeat the take"


@dataclass(frozen=True, slots=True, eq=False)
class Levels:
    power: Floats  # (channels, blocks of 10 ms)
    dead: list[int]
    clipping: list[int]


def check_take(folder: Path, portrayed: bool = False) -> tuple[Verdict, Portrait | None]:
    name = f"{folder.absolute().parent.name}/{folder.name}"
    try:
        if read_toml(Take, find_file(folder, TAKE_FILE)).rejected:
            return Verdict(name=name, unverified="it is rejected"), None
        take = read_take(read_session(folder.parent), folder)
        labelled, levels = label_take(take, FPS), _scan(take.audio)
        windows = int(np.clip(take.audio.duration_s / 60 * _WINDOWS_A_MINUTE, 400, _MOST_WINDOWS))
        diagnosis = diagnose(take, labelled, windows, dead=levels.dead)
    except (SixdofError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else str(error).rstrip(".")
        return Verdict(
            name=name, faults=[Fault(kind="unreadable", cause=cause, remedy="then check again")]
        ), None
    faults = [*diagnosis.faults, *_gaps(labelled)]
    if levels.dead:
        faults.append(
            Fault.of_channels(
                "dead_channel", levels.dead, "dead", f"check the microphone and its cable, and {_REPEAT}"
            )
        )
    if levels.clipping:
        faults.append(
            Fault.of_channels(
                "clipping_channel", levels.clipping, "clipping", f"lower the gain, and {_REPEAT}"
            )
        )
    working = ~np.isin(
        range(take.audio.channels), [channel for fault in faults for channel in fault.channels]
    )
    snr_db = None
    if working.any():
        snr_db = _snr_db(take, labelled, levels.power.mean(axis=0, where=working[:, None]), diagnosis.late_s)
    if snr_db is not None and abs(snr_db - take.settings.snr_db) > _SNR_TOLERANCE_DB:
        cause = f"the SNR is {snr_db:.1f} dB, not the stated {take.settings.snr_db:g}"
        faults.append(
            Fault(kind="wrong_snr", cause=cause, remedy=f"correct snr_db in take.toml, or {_REPEAT}")
        )
    verdict = Verdict(
        name=name,
        faults=faults,
        unverified=diagnosis.unverified,
        error_deg=diagnosis.error_deg,
        snr_db=snr_db,
    )
    return verdict, portray_take(name, take, labelled, diagnosis.directions(take)) if portrayed else None


def _scan(audio: AudioFile) -> Levels:
    size = block_size(audio.sample_rate)
    powers = np.empty((audio.channels, audio.samples // size), np.float32)
    highest, at_highest = np.zeros((2, 2, audio.channels))  # of the lowest and the highest value
    dead_s = np.zeros(audio.channels)
    for start in range(0, audio.samples - size + 1, 50 * size):
        block = audio.read(start, start + min(50, (audio.samples - start) // size) * size)
        sound = block.astype(np.float32)
        sound -= sound.mean(axis=1, keepdims=True)
        sound = sound.reshape(audio.channels, -1, size)
        power = np.einsum("cbs,cbs->cb", sound, sound) / size
        powers[:, start // size :][:, :50] = power
        if power.any():
            dead_s[dead_channels(power.mean(axis=1))] += block.shape[1] / audio.sample_rate
        extremes = np.stack([block.min(axis=1), block.max(axis=1)])
        peaks = np.abs(extremes.astype(float))
        at_highest[peaks > highest] = 0
        for side, channel in np.argwhere(peaks >= highest):
            at_highest[side, channel] += np.count_nonzero(block[channel] == extremes[side, channel])
        highest = np.maximum(highest, peaks)
    if not powers.size:
        return Levels(powers, [], [])
    # Sound reaches its very highest value once or twice. A flat top, at any level, does so often.
    flat = at_highest >= _CLIPPED_SAMPLES
    loud = highest > 0.01 * (1 if audio.dtype == "float32" else np.iinfo(audio.dtype).max)
    dead = dead_s >= min(2, audio.duration_s / 2) if np.any(highest) else np.ones(audio.channels, bool)
    return Levels(
        powers,
        np.flatnonzero(dead).tolist(),
        np.flatnonzero((flat & loud).any(axis=0) & ~dead).tolist(),
    )


def _gaps(labelled: LabelledTake) -> Iterator[Fault]:
    alike: dict[tuple[CutCause, str], list[Cut]] = {}
    for cut in labelled.cuts:
        alike.setdefault((cut.cause, cut.subject), []).append(cut)
    for (cause, subject), cuts in alike.items():
        if cause is not CutCause.TOO_SHORT or len(alike) == 1:
            total_s = sum(cut.end_s - cut.start_s for cut in cuts)
            yield Fault(
                kind="lost_audio" if cause.is_of_the_audio else "tracking_gap",
                cause=f"{cause.words.format(subject)}: {total_s:.2f} s are cut, from {cuts[0].start_s:.2f} s",
                remedy=f"{_REPEAT}, or keep the rest of it",
            )


def _snr_db(take: RawTake, labelled: LabelledTake, power: Floats, late_s: float) -> float | None:
    blocks_a_second = take.audio.sample_rate / block_size(take.audio.sample_rate)
    power = np.roll(power, -round(late_s * blocks_a_second))
    frame = ((np.arange(len(power)) + 0.5) / blocks_a_second * FPS).astype(int)
    spans_s = np.array([(event.onset_s, event.offset_s) for event in take.events]).reshape(-1, 2)
    starts, stops = ((spans_s + take.session.rig.playback_latency_s) * blocks_a_second).astype(int).T
    audible = np.isin(frame, labelled.active[:, 0])
    return measure_snr_db(power, audible, fill(starts, stops, len(power)), take.settings.t60_s)
