"""Checking one raw take: its channels, its gaps, its SNR, its IMU, and its labels against its sound."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.checking.channel_levels import scan_channels
from sixdof_data.checking.diagnosis import Diagnosis, diagnose, with_cuts
from sixdof_data.checking.imu_check import FaultyImuError
from sixdof_data.checking.take_summary import TakeSummary, summarise_raw_take
from sixdof_data.checking.wording import imu as imu_wording
from sixdof_data.checking.wording import verdicts as wording
from sixdof_data.checking.wording.channels import clipping_channels, dead_channels
from sixdof_data.checking.worn_imu import find_worn_imu
from sixdof_data.core.arrays import Floats, Mask, fill
from sixdof_data.core.audibility import block_size, measure_snr_db
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import NOT_ANNOTATED, RawTake, find_file, read_session, read_take
from sixdof_data.tracking.posture import implausible_postures
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import CutStretch, Fault, FaultKind, UnverifiedReason, Verdict
from sixdof_schemas.raw import TAKE_FILE, Take

FPS = 40  # of the labels that are tested: fast enough to follow a turning head between frames
MAX_SNR_ERROR_DB = 4  # our choice: room for the measurement's own error in a reverberant take
MAX_OVERHANG_S = 0.1  # our choice: an event that outlasts the audio by less has lost only its fade

# Cuts in the tracking are no fault if each is a blink, and together they are trivial. Our choices.
MAX_BLINK_S = 0.5
MAX_TRIVIAL_SHARE = 0.01  # of the take

_MIX_UPS = {FaultKind.SWAPPED_HEAD_TRACKERS, FaultKind.MIRRORED}


@dataclass(frozen=True, slots=True)
class _ImuFindings:
    faults: Sequence[Fault] = ()
    cuts: Sequence[Cut] = ()
    summary: str | None = None


def check_take(folder: Path, for_report: bool = False) -> tuple[Verdict, TakeSummary | None]:
    """The verdict, and what the report shows of the take if that is asked for."""
    name = f"{folder.absolute().parent.name}/{folder.name}"
    try:
        if read_toml(Take, find_file(folder, TAKE_FILE)).rejected:
            reason = UnverifiedReason.REJECTED
            return Verdict(name=name, unverified=wording.unverified(reason), unverified_reason=reason), None
        take = read_take(read_session(folder.parent), folder, allow_unannotated=True)
        labelled = label_take(take, FPS)
        levels = scan_channels(take.audio, take.excluded)
        diagnosis = diagnose(take, labelled)
    except (SixdofError, OSError) as error:
        return Verdict(name=name, faults=[wording.unreadable(error)]), None

    faults = [*_without_channels(diagnosis.faults, levels.dead), *_early_end(take)]
    gaps = _unintended(labelled.cuts)
    if not _are_trivial(gaps, take.audio.duration_s):
        faults += _gaps(gaps)
    if not any(fault.kind in _MIX_UPS for fault in faults):  # which would explain a strange posture
        faults += _postures(labelled)
    if levels.dead:
        faults.append(dead_channels(levels.dead))
    if levels.clipping:
        faults.append(clipping_channels(levels.clipping))

    imu = _check_imu(take, labelled)
    faults += imu.faults

    rest = with_cuts(labelled, [*diagnosis.cuts, *imu.cuts])
    power = _power_of_working_channels(levels.power, faults)
    snr_db = None
    if power is not None and not diagnosis.refuses and not _is_mistimed(diagnosis):
        snr_db = _snr_db(take, labelled, power, diagnosis.late_s)
    stated_snr_db = take.settings.snr_db
    if snr_db is not None and stated_snr_db is not None and abs(snr_db - stated_snr_db) > MAX_SNR_ERROR_DB:
        faults.append(wording.wrong_snr(snr_db, stated_snr_db))

    verdict = Verdict(
        name=name,
        faults=faults,
        unverified=wording.unverified(diagnosis.unverified) if take.is_annotated else NOT_ANNOTATED,
        unverified_reason=diagnosis.unverified,
        error_deg=diagnosis.error_deg,
        snr_db=snr_db,
        verified=diagnosis.verified,
        cuts=[
            CutStretch(start_s=cut.start_s, end_s=cut.end_s, cause=cut.cause, reason=cut.reason)
            for cut in rest.cuts
        ],
        imu=imu.summary,
        kept_share=0.0 if diagnosis.refuses else float(rest.kept.mean()),
    )
    summary = summarise_raw_take(take, labelled, diagnosis.directions(take)) if for_report else None
    return verdict, summary


def _check_imu(take: RawTake, labelled: LabelledTake) -> _ImuFindings:
    """A faulty imu.csv hides none of the take's other faults."""
    try:
        worn = find_worn_imu(take)
    except FaultyImuError as error:
        return _ImuFindings([error.fault])
    except (SixdofError, OSError) as error:
        return _ImuFindings([wording.unreadable(error)])
    if worn is None:
        return _ImuFindings()
    if worn.fit is None:
        return _ImuFindings(summary=worn.summary)
    cuts = worn.cuts(worn.frames(worn.fit.mounting, len(labelled.kept), FPS), FPS)
    gaps = [cut for cut in with_cuts(labelled, cuts).cuts if cut.cause is CutCause.IMU_LOST]
    faults = [] if _are_trivial(gaps, take.audio.duration_s) else [imu_wording.gaps(gaps)]
    return _ImuFindings(faults, cuts, worn.summary)


def _without_channels(faults: Sequence[Fault], dead: Sequence[int]) -> list[Fault]:
    """Leave out the faults that only name channels which their level has shown to be dead."""
    return [fault for fault in faults if not fault.channels or not set(fault.channels) <= set(dead)]


def _is_mistimed(diagnosis: Diagnosis) -> bool:
    """Whether the log cannot tell the events from the noise, so that no SNR can be measured."""
    if any(fault.kind is FaultKind.MISTIMED_EVENTS for fault in diagnosis.faults):
        return True
    return any(cut.cause in (CutCause.SOUND_UNHEARD, CutCause.SOUND_MISTIMED) for cut in diagnosis.cuts)


def _early_end(take: RawTake) -> Iterator[Fault]:
    audio_s = take.audio.duration_s
    unrecorded = [
        event
        for event in take.events
        if event.onset_s >= audio_s or event.offset_s > audio_s + MAX_OVERHANG_S
    ]
    if not take.settings.complete:
        yield wording.stopped_early(take.settings, audio_s, unrecorded)
    elif unrecorded:
        yield wording.audio_ends_early(audio_s, unrecorded)


def _postures(labelled: LabelledTake) -> Iterator[Fault]:
    head = labelled.head
    kept = labelled.kept
    found = implausible_postures(head.T_room_head[kept], head.motion[kept], 1 / labelled.fps)
    return map(wording.implausible_posture, found)


def _unintended(cuts: Sequence[Cut]) -> list[Cut]:
    """The cuts but for the spans that take.toml excludes, and the short islands beside those."""
    excluded = [cut for cut in cuts if cut.cause is CutCause.EXCLUDED]
    edges_s = {edge_s for cut in excluded for edge_s in (cut.start_s, cut.end_s)}
    return [
        cut
        for cut in cuts
        if cut.cause is not CutCause.EXCLUDED
        and not (cut.cause is CutCause.TOO_SHORT and edges_s & {cut.start_s, cut.end_s})
    ]


def _are_trivial(cuts: Sequence[Cut], take_s: float) -> bool:
    """Lost audio never is, however short: a sound card that loses some will go on losing it."""
    if any(cut.cause is CutCause.AUDIO_LOST for cut in cuts):
        return False
    lengths_s = [cut.end_s - cut.start_s for cut in cuts]
    return max(lengths_s, default=0) < MAX_BLINK_S and sum(lengths_s) <= MAX_TRIVIAL_SHARE * take_s


def _gaps(cuts: Sequence[Cut]) -> Iterator[Fault]:
    """One fault for all the cuts that have the same cause and subject."""
    groups: dict[tuple[CutCause, str], list[Cut]] = {}
    for cut in cuts:
        groups.setdefault((cut.cause, cut.subject), []).append(cut)
    for (cause, _), alike in groups.items():
        if cause is CutCause.TOO_SHORT and len(groups) > 1:
            continue  # it only follows from the others
        kind = FaultKind.LOST_AUDIO if cause.is_of_the_audio else FaultKind.TRACKING_GAP
        yield wording.cut_stretches(kind, alike)


def _power_of_working_channels(power: Floats, faults: Sequence[Fault]) -> Floats | None:
    """The mean of (channels, blocks) over the channels that no fault names; None if there are none."""
    faulty = [channel for fault in faults for channel in fault.channels]
    working = ~np.isin(range(len(power)), faulty)
    if not working.any():
        return None
    mean_power: Floats = power.mean(axis=0, where=working[:, None])
    return mean_power


def _snr_db(take: RawTake, labelled: LabelledTake, power: Floats, late_s: float) -> float | None:
    """Compare the (blocks,) power in labelled frames with that while no clip plays."""
    blocks_a_second = take.audio.sample_rate / block_size(take.audio.sample_rate)
    power = np.roll(power, -round(late_s * blocks_a_second))  # in step with the log
    frame_of_block = ((np.arange(len(power)) + 0.5) / blocks_a_second * FPS).astype(int)
    audible = np.isin(frame_of_block, labelled.active[:, 0])

    def blocks_in(spans_s: Sequence[tuple[float, float]]) -> Mask:
        starts, stops = (np.reshape(spans_s, (-1, 2)) * blocks_a_second).astype(int).T
        return fill(starts, stops, len(power))

    events_s = []
    for event in take.events:
        latency_s = event.latency_s(take.session.rig.playback_latency_s)
        events_s.append((event.onset_s + latency_s, event.offset_s + latency_s))
    excluded = blocks_in([(cut.start_s, cut.end_s) for cut in take.excluded])  # neither signal nor noise
    return measure_snr_db(power, audible & ~excluded, blocks_in(events_s) | excluded, take.settings.t60_s)
