"""Tests of a log's clock against the audio: its order, its rate and its span.

Each fault here would otherwise show much later, as tracking that was lost or that jumped.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.exchange.gear.log_format import TIME_UNITS_S, LogFormat
from sixdof_data.takes.tracker_log import MAX_READINGS_A_SECOND
from sixdof_data.tracking.resampling import MAX_GAP_S

MIN_RATE_HZ = 1 / MAX_GAP_S  # tracking bridges no longer gap, so a slower log gives no label at all
MAX_STEP_BACK_S = MAX_GAP_S  # packets that overtake each other are a reading or two apart
# A log and a recorder that are started and stopped by hand differ by a little. These allow for that.
MIN_COVERED_SHARE = 0.5
MAX_EARLY_END_S = 2.0
MAX_EARLY_END_SHARE = 0.1
MAX_EARLY_END_MID_LINE_S = 0.5  # a last line with no end is itself a sign of a cut
_LOWEST_USUAL_RATE_HZ = 25.0  # video's; head trackers are at least as fast
_STAMPS_A_MEDIAN = 5  # so that two stray stamps in a row are not taken for a restart


@dataclass(frozen=True, slots=True)
class LogTiming:
    """One tracker's stamps, in seconds from the audio's start."""

    first_s: float
    last_s: float
    rate_hz: float  # of distinct stamps, from their median spacing
    rows_a_stamp: float

    @property
    def span_s(self) -> float:
        return self.last_s - self.first_s


def measure_timing(path: Path, tracker: str, time_s: Floats) -> LogTiming:
    stamps_s = np.unique(time_s)
    if len(stamps_s) < 2:
        raise SixdofError(
            f"{path}: every reading of {tracker!r} has the same time; check the time column and "
            "--time-unit, or export the log again."
        )
    return LogTiming(
        first_s=float(stamps_s[0]),
        last_s=float(stamps_s[-1]),
        rate_hz=float(1 / np.median(np.diff(stamps_s))),
        rows_a_stamp=len(time_s) / len(stamps_s),
    )


def check_rate(path: Path, form: LogFormat, timing: LogTiming, audio_s: float, offset_s: float) -> None:
    """Refuse stamps that are too coarse, or in another unit than was stated."""
    spacing_s = 1 / timing.rate_hz
    if timing.rate_hz < MIN_RATE_HZ and timing.rows_a_stamp >= 2 and spacing_s <= 1.001:
        step = "whole seconds" if spacing_s > 0.999 else f"rounded to {spacing_s:.2g} s"
        raise SixdofError(
            f"{path}: its stamps are {step}, and about {timing.rows_a_stamp:.0f} rows share each. Export "
            "finer stamps; or, if no row is missing, number the rows in a column named frame and give --rate."
        )
    # A slow log that is just as long as the audio in another unit is not one log for several takes.
    unit = _likelier_unit(form, timing, audio_s + offset_s)
    is_stretched = False
    if unit and timing.rate_hz < _LOWEST_USUAL_RATE_HZ and TIME_UNITS_S[unit] < form.tick_s:
        span_s = timing.span_s * TIME_UNITS_S[unit] / form.tick_s
        is_stretched = abs(span_s - offset_s - audio_s) < MAX_EARLY_END_SHARE * audio_s
    if MIN_RATE_HZ <= timing.rate_hz <= MAX_READINGS_A_SECOND and not is_stretched:
        return
    if unit:
        remedy = f"Give --time-unit {unit}, or --rate if its times are frame numbers."
    else:
        remedy = (
            f"Labels need {MIN_RATE_HZ:.0f} to {MAX_READINGS_A_SECOND:,} readings a second; check "
            "--time-unit, or give --rate if its times are frame numbers."
        )
    raise SixdofError(
        f"{path} lasts {_number(timing.span_s)} s against {_number(audio_s)} s of audio, with "
        f"{_number(timing.rate_hz)} readings a second. {remedy}"
    )


def check_order(path: Path, tracker: str, time_s: Floats, audio_s: float, offset_s: float) -> None:
    """Refuse a clock that goes back for good, unless it stays beyond the audio's end."""
    if len(time_s) <= _STAMPS_A_MEDIAN or np.diff(time_s).min() >= 0:
        return
    steady_s = np.median(sliding_window_view(time_s, _STAMPS_A_MEDIAN), axis=1)
    reached_s = np.maximum.accumulate(steady_s)
    # The median blunts the step of a restart by a reading or two, which is small beside the limit.
    behind = (reached_s - steady_s > MAX_STEP_BACK_S) & (steady_s < audio_s)
    if behind.any():
        start = max(int(behind.argmax()) - _STAMPS_A_MEDIAN, 0)
        step = start + int(np.diff(time_s[start : start + 3 * _STAMPS_A_MEDIAN]).argmin())
        raise SixdofError(
            f"{path}: the time of {tracker!r} goes back from {_number(time_s[step] + offset_s)} s to "
            f"{_number(time_s[step + 1] + offset_s)} s after its usable reading {step + 1:,}. If its clock "
            "restarted, keep only the part that goes with this audio; if the rows are out of order, sort "
            "them by time."
        )


def check_span(path: Path, form: LogFormat, timing: LogTiming, audio_s: float, offset_s: float) -> None:
    """Refuse a log that misses much of the audio. It may be longer by any amount."""
    covered_s = max(min(timing.last_s, audio_s) - max(timing.first_s, 0), 0)
    early_s = audio_s - timing.last_s
    is_mid_line = early_s > MAX_EARLY_END_MID_LINE_S and _ends_mid_line(path)
    ends_early = early_s > max(MAX_EARLY_END_S, MAX_EARLY_END_SHARE * audio_s)
    if covered_s >= MIN_COVERED_SHARE * audio_s and not ends_early and not is_mid_line:
        return
    unit = _likelier_unit(form, timing, audio_s + offset_s)
    if is_mid_line and not unit:
        remedy = "It is cut short in the middle of a line; copy it again."
    elif unit and timing.span_s < MIN_COVERED_SHARE * audio_s:
        remedy = f"Its times may be in another unit; give --time-unit {unit}, or --rate for frame numbers."
    else:
        remedy = "Check --offset and --time-unit or --rate, and that the log was not cut short."
    raise SixdofError(
        f"{path} covers {_number(covered_s)} s of the {_number(audio_s)} s of audio: it runs from "
        f"{_number(timing.first_s)} to {_number(timing.last_s)} s of it. {remedy} If the tracker did run "
        "for only that long, give --partial-log."
    )


def _likelier_unit(form: LogFormat, timing: LogTiming, needed_s: float) -> str | None:
    """Another unit of time that gives a usable rate: the finest under which the log is long enough."""
    if form.rate_hz:
        return None
    for unit, tick_s in reversed(TIME_UNITS_S.items()):
        stretch = tick_s / form.tick_s
        is_usable = MIN_RATE_HZ <= timing.rate_hz / stretch <= MAX_READINGS_A_SECOND
        if stretch != 1 and is_usable and timing.span_s * stretch >= (1 - MAX_EARLY_END_SHARE) * needed_s:
            return unit
    return None


def _ends_mid_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read(1) not in b"\r\n"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"
