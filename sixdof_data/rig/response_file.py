"""The SOFA file that a rig names, fitted to that rig's channels and sides, and opened once a process."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.arrivals import LONGEST_RESPONSE_S, TimedResponses, time_responses
from sixdof_data.rig.measured import MeasuredResponse
from sixdof_data.rig.response import StatedResponse
from sixdof_data.rig.sofa import SofaFile, read_sofa
from sixdof_data.rig.sofa_sides import MIRROR, TWO_EARS_M, ApparentPlaces, apparent_places

_SAME_DIRECTION_DECIMALS = 4  # of a unit vector: 0.006 degrees
_NOTABLE_SHARE = 0.01  # our choice: dropping more of the energy than this is told to the user


@dataclass(frozen=True, slots=True, eq=False)
class _TimedFile:
    """A file's distinct directions, with all its receivers."""

    directions: Floats  # as the file states them
    responses: TimedResponses
    receivers_m: Floats | None
    is_learnt: bool

    @property
    def receivers(self) -> int:
        return int(self.responses.taps.shape[1])

    @property
    def places(self) -> ApparentPlaces:
        return apparent_places(self.directions, self.responses.arrival_s)

    @property
    def believed_receivers_m(self) -> Floats | None:
        """For two ears, SOFA's rule that the left is first goes before ReceiverPosition, as with KU100."""
        return TWO_EARS_M if self.receivers == len(TWO_EARS_M) else self.receivers_m

    @property
    def contradicts_itself(self) -> bool:
        believed_m = self.believed_receivers_m
        return believed_m is not None and self.places.is_mirror_of(believed_m)


def _version(path: Path) -> tuple[int, int] | None:
    """Part of a cache's key, so that a file that has changed is read again."""
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


@lru_cache(1)
def _timed_file(path: Path, version: tuple[int, int] | None) -> _TimedFile:
    file = read_sofa(path)
    rows = _distinct_directions(file)
    responses = time_responses(file.impulse_responses[rows], file.delays_s[rows], file.sample_rate)
    return _TimedFile(file.directions[rows], responses, file.receivers_m, file.is_learnt)


def open_response(stated: StatedResponse) -> MeasuredResponse:
    """Whatever had to be corrected is logged as a warning, once, and kept in the response's `notes`."""
    return _open_once(stated, _version(stated.path))


@lru_cache(2)
def _open_once(stated: StatedResponse, version: tuple[int, int] | None) -> MeasuredResponse:
    response = read_response(stated)
    for note in response.notes:
        logging.getLogger("sixdof").warning("%s", note)
    return response


def read_response(stated: StatedResponse) -> MeasuredResponse:
    """As `open_response`, but it is left to the caller to show the notes."""
    file = _timed_file(stated.path, _version(stated.path))
    microphones_m = np.array(stated.microphones_head_m)
    receivers = _receivers_of_channels(file.receivers, stated)
    directions = file.directions
    responses = file.responses.of_receivers(receivers)
    places = apparent_places(directions, responses.arrival_s)
    receivers_m = None if file.receivers_m is None else file.receivers_m[receivers]

    notes = []
    is_clockwise = stated.azimuth == "clockwise"
    if stated.azimuth is None and file.contradicts_itself:
        rig_fits_delays = places.mirrored().is_mirror_of(microphones_m)
        is_clockwise = not rig_fits_delays
        notes.append(_mirror_note(stated.path, is_clockwise))
    if is_clockwise:
        directions = directions * MIRROR
        places = places.mirrored()
    _require_agreement(places, microphones_m, stated.path)
    if responses.dropped_share > _NOTABLE_SHARE:
        notes.append(
            f"{stated.path}: only the first {LONGEST_RESPONSE_S * 1000:.0f} ms of each response are used, "
            f"which leaves out {responses.dropped_share:.0%} of the energy; give anechoic responses."
        )

    if stated.centre_head_m is not None:
        centre_head_m = np.array(stated.centre_head_m)
    elif receivers_m is None:
        centre_head_m = microphones_m.mean(axis=0)
    else:
        centre_head_m = microphones_m.mean(axis=0) - receivers_m.mean(axis=0)
    return MeasuredResponse(
        directions, responses, centre_head_m, notes, is_clockwise=is_clockwise, is_learnt=file.is_learnt
    )


def _mirror_note(path: Path, is_clockwise: bool) -> str:
    if is_clockwise:
        return (
            f"{path}: its delays are the mirror image of its receivers, so its azimuth is read as clockwise. "
            'Confirm that with response_azimuth = "clockwise" under [rig]; if its channels are swapped '
            "instead, give their order as response_channels, and the azimuth as anticlockwise."
        )
    return (
        f"{path}: its delays are the mirror image of its receivers, but they fit the rig's microphones, so "
        'it is used as it is. Confirm that with response_azimuth = "anticlockwise" under [rig].'
    )


def _receivers_of_channels(count: int, stated: StatedResponse) -> list[int]:
    if stated.channels is None and count != len(stated.microphones_head_m):
        raise SixdofError(
            f"{stated.path} has {count} receivers, but the rig lists {len(stated.microphones_head_m)} "
            "microphones; name this array's file, or list each channel's receiver as response_channels."
        )
    receivers = list(stated.channels or range(count))
    if max(receivers) >= count:
        raise SixdofError(
            f"{stated.path} has no receiver {max(receivers)}; choose response_channels from 0 to {count - 1}."
        )
    return receivers


def _distinct_directions(file: SofaFile) -> Ints:
    """The rows to use. Of a direction that was measured more than once, that is the farthest."""
    farthest_first = np.argsort(-file.distances_m, kind="stable")
    rounded = file.directions[farthest_first].round(_SAME_DIRECTION_DECIMALS) + 0.0  # turns -0 into 0
    _, first = np.unique(rounded, axis=0, return_index=True)
    return np.sort(farthest_first[first])


def _require_agreement(places: ApparentPlaces, microphones_m: Floats, path: Path) -> None:
    front_back, left_right, up_down = places.reversed_axes(microphones_m)
    misplaced = places.misplaced(microphones_m)
    order = "list each channel's receiver as response_channels"
    if left_right:
        raise SixdofError(
            f"{path}: its delays put the rig's left microphones on the right. Under [rig], correct "
            f'microphones, or {order}, or state response_azimuth as "clockwise" or "anticlockwise".'
        )
    if front_back or up_down:
        sides = "front microphones at the back" if front_back else "upper microphones below the others"
        raise SixdofError(
            f"{path}: its delays put the rig's {sides}. Under [rig], correct microphones, or {order}; "
            "or export the file with x to the front, y to the left and z up."
        )
    if misplaced:
        raise SixdofError(
            f"{path}: its delays do not fit the places of channels {', '.join(map(str, misplaced))} (counted "
            f"from 0). Name this array's file, with its delays; or under [rig], correct microphones, "
            f"or {order}."
        )


@dataclass(frozen=True, slots=True, eq=False)
class FileArray:
    """The array that a file describes, where no rig states one."""

    microphones_m: Floats  # (receivers, 3), from the listener
    notes: list[str]


def array_in_file(path: Path) -> FileArray:
    """Its microphones, on the sides that its delays show."""
    file = _timed_file(path, _version(path))
    believed_m = file.believed_receivers_m
    if believed_m is None:
        raise SixdofError(
            f"{path} has no ReceiverPosition in metres; give --rig, with the microphones' places."
        )
    places = file.places
    microphones_m = believed_m if file.receivers_m is None else file.receivers_m
    notes = []
    if file.contradicts_itself:  # `read_response` then reads the azimuth as clockwise, and says so
        places = places.mirrored()
    if places.is_mirror_of(microphones_m):
        microphones_m = microphones_m * MIRROR
        notes.append(
            f"{path}: ReceiverPosition puts the first ear on the right; its delays show it is the left."
        )
    return FileArray(microphones_m, notes)
