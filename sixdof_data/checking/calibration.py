"""`calibrate`: fitting a session's rig to its own recordings."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from sixdof_data.acoustics.diagnosis import Diagnosis, diagnose
from sixdof_data.acoustics.direct_sound import Heard
from sixdof_data.acoustics.fitting import (
    LAG,
    MIN_EVENTS,
    OFFSET,
    ROTATION,
    fit_correction,
    toward_source,
    transform,
)
from sixdof_data.acoustics.reverberation import measure_t60_s
from sixdof_data.acoustics.steering import with_best_sphere
from sixdof_data.checking.take_check import FPS
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform
from sixdof_data.core.parallel import Progress, default_workers, run_jobs
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import write_toml
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.distortion import fit_distortion
from sixdof_data.takes.folders import RawSession, find_file, find_takes, read_session, read_take
from sixdof_schemas import raw

_MOST_TAKES, _WINDOWS = 24, 8000
_CORRECTABLE = {"lag", "tilt", "offset", "playback_latency", "wrong_directions", "unheard_event"}
_SMALLEST_LATE_S = 0.001  # the time of flight is not known better


@dataclass(frozen=True, slots=True)
class Estimate:
    name: str
    unit: str
    value: float
    error: float | None  # one standard error; None if the data cannot determine it
    changed: bool


@dataclass(frozen=True, slots=True)
class CalibrationReport:
    calibration: raw.Calibration
    path: Path | None  # None if nothing changed
    estimates: list[Estimate]
    error_deg: tuple[float, float] | None  # the median angle from labels to sound, before and after
    notes: list[str]


def calibrate(
    session: PathLike,
    *,
    survey: PathLike | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> CalibrationReport:
    """Fit what the session's takes, its sweeps and a `survey` table determine, and write calibration.toml."""
    folder = Path(session)
    if not folder.is_dir() or not find_file(folder, raw.SESSION_FILE).exists():
        raise SixdofError(
            f"{folder} is not a session; name one, such as raw/s01. Each sitting has its own calibration."
        )
    stored, notes = read_session(folder), list[str]()
    update: dict[str, Any] = {}
    if survey:
        if distortion := fit_distortion(Path(survey), stored.settings.rig.axes):
            update["distortion"] = distortion
        else:
            notes.append(f"{survey}: no correction predicts its points better than none")
    if rooms := [
        room
        for path in sorted(folder.glob(f"{raw.SWEEPS_FOLDER}/[!.]*/"))
        if (room := _measure_room(path, notes))
    ]:
        update["rooms"] = rooms
    diagnoses = _listen(
        replace(stored, calibration=stored.calibration.model_copy(update=update)), workers, progress, notes
    )
    estimates, error_deg = list[Estimate](), None
    if sum(len(np.unique(one.heard.event)) for one in diagnoses if one.heard) >= MIN_EVENTS:
        with threadpool_limits(1):  # its matrices are too small to share out
            fitted, estimates, error_deg = _fit(stored, diagnoses)
        update |= fitted
    elif not update:
        raise SixdofError(
            f"{folder} has fewer than {MIN_EVENTS} events to calibrate from. "
            + "".join(f"{note}. " for note in notes[:5])
            + "Put that right, or record another take."
        )
    calibration = raw.Calibration.model_validate(
        stored.calibration.model_dump(exclude_unset=True) | update | {"format": raw.RAW_FORMAT}
    )
    path = find_file(folder, raw.CALIBRATION_FILE)
    if changed := calibration.model_dump() != stored.calibration.model_dump() or not path.exists():
        write_toml(calibration, path)
    return CalibrationReport(calibration, path if changed else None, estimates, error_deg, notes)


def _measure_room(folder: Path, notes: list[str]) -> raw.Reverberation | None:
    try:
        (played, rate), (heard, _) = (
            soundfile.read(folder / name, 30 * 192_000, always_2d=True)
            for name in (raw.PLAYED_FILE, raw.HEARD_FILE)
        )
    except soundfile.LibsndfileError:
        notes.append(f"{folder} lacks a readable {raw.PLAYED_FILE} and {raw.HEARD_FILE}; record it again")
        return None
    if (
        len(heard) > len(played) + rate // 2
        and played.any()
        and (found := measure_t60_s(played[:, 0], heard, rate))
    ):
        return raw.Reverberation(sweep=folder.name, octaves_hz=list(found), t60_s=list(found.values()))
    notes.append(
        f"{folder}: no decay stands out from the noise; raise the volume, and record the sweep again"
    )
    return None


def _diagnose(session: RawSession, windows: int, folder: Path) -> Diagnosis:
    try:
        take = read_take(session, folder)
        if take.settings.rejected:
            return Diagnosis("it is rejected")
        found = diagnose(take, label_take(take, FPS), windows, windows // 8)
    except SixdofError as error:
        return Diagnosis(str(error).rstrip("."))
    # A fit would hide a mix-up behind a half turn, and be wrong for the session's other takes.
    others = [fault for fault in found.faults if fault.kind not in _CORRECTABLE]
    return Diagnosis("; ".join(map(str, others))) if others else found


def _listen(
    session: RawSession, workers: int | None, progress: Progress | None, notes: list[str]
) -> list[Diagnosis]:
    takes = find_takes(session.folder)
    takes = [
        takes[at] for at in np.linspace(0, len(takes) - 1, min(len(takes), _MOST_TAKES)).round().astype(int)
    ]
    work = partial(_diagnose, session, min(_WINDOWS // max(len(takes), 1), 3000))
    found = dict(run_jobs(work, takes, workers or (default_workers() if len(takes) > 4 else 1), progress))
    notes += [
        f"{folder.name} was not used: {found[folder].unverified}"
        for folder in takes
        if not found[folder].heard
    ]
    return [found[folder] for folder in takes if found[folder].heard]


def _fit(
    session: RawSession, diagnoses: list[Diagnosis]
) -> tuple[dict[str, Any], list[Estimate], tuple[float, float]]:
    parts = [one.heard for one in diagnoses if one.heard]
    take = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    heard, acoustic = Heard.join(parts), np.concatenate([one.acoustic for one in diagnoses])
    heard = replace(heard, event=heard.event * len(parts) + take)
    array, before = session.rig.array, session.calibration
    array = with_best_sphere(array, heard, acoustic)
    found = fit_correction(
        array, heard, acoustic, np.unique(heard.track * len(parts) + take, return_inverse=True)[1]
    )
    values = found.values * found.improves
    T_rig_head = Transform.from_euler(before.offset_m, before.rotation_deg) @ transform(values)
    total = np.zeros(7)
    total[LAG], total[OFFSET] = before.tracker_latency_s + values[LAG], T_rig_head.position_m
    total[ROTATION] = Rotation.from_quat(T_rig_head.quat_xyzw).as_euler("ZYX", degrees=True)
    total = total.round(5) + 0.0

    by_event_s = np.array([np.median(heard.late_s[heard.event == event]) for event in np.unique(heard.event)])
    late_s = float(np.median(by_event_s))
    late_error_s = float(
        np.hypot(1.86 * np.median(np.abs(by_event_s - late_s)) / len(by_event_s) ** 0.5, 1e-4)
    )
    late = abs(late_s) > max(_SMALLEST_LATE_S, 3 * late_error_s)
    playback_s = round(before.playback_latency_s + late_s * late, 5)

    names = [("tracker latency", "s"), *((name, "deg") for name in ("yaw", "pitch", "roll"))]
    names += [(f"offset {way}", "m") for way in ("front", "left", "up")]
    estimates = [
        Estimate(
            name,
            unit,
            float(total[at]),
            float(found.errors[at]) if found.determined[at] else None,
            bool(values[at]),
        )
        for at, (name, unit) in enumerate(names)
    ]
    estimates.append(Estimate("playback latency", "s", playback_s, late_error_s, late))
    update = {
        "tracker_latency_s": float(total[LAG]),
        "playback_latency_s": playback_s,
        "rotation_deg": total[ROTATION].tolist(),
        "offset_m": total[OFFSET].tolist(),
        "standard_errors": {
            one.name: float(f"{one.error:.2g}") for one in estimates if one.error is not None
        },
    }

    def median_deg(correction: Floats) -> float:
        return float(
            np.degrees(2 * np.arcsin(np.median(norm(toward_source(array, heard, correction) - acoustic)) / 2))
        )

    return update if late or values.any() else {}, estimates, (median_deg(0 * values), median_deg(values))
