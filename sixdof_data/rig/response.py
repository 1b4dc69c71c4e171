"""What a microphone array does to a sound, by the sound's direction and frequency."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sixdof_data.core.arrays import Floats, Mask, Spectra
from sixdof_schemas.raw import AzimuthName


class ArrayResponse(Protocol):
    """Directions are unit vectors in head axes, from the array's centre towards the source."""

    def __hash__(self) -> int:
        """Tables of its phases are cached."""

    @property
    def centre_head_m(self) -> Floats:
        """(3,): the point from which directions and distances are seen."""

    @property
    def is_measured(self) -> bool:
        """Otherwise it is the sphere, which is only a rough prior for a real head."""

    @property
    def is_learnt(self) -> bool:
        """From a session's own labels, so that it holds their fixed tilt."""

    def covers(self, directions: Floats) -> Mask:
        """For which of (..., 3) directions the response is known. Elsewhere `spectra` is a stand-in."""

    def spectra(self, hertz: Floats, directions: Floats, distance_m: float) -> Spectra:
        """(directions, microphones, hertz): each microphone's pressure over that at the centre with no head.

        A delay of t multiplies by exp(-2j pi f t), as in the FFT.
        """

    def diffuse_covariance(self, hertz: Floats) -> Floats | Spectra:
        """(hertz, microphones, microphones), in a field of power 1 that comes from everywhere.

        Row i and column j hold the mean of microphone i's spectrum times the conjugate of microphone j's.
        """


@dataclass(frozen=True, slots=True)
class StatedResponse:
    """What a rig says of its SOFA file. It holds tuples, so that the opened file can be cached."""

    path: Path
    azimuth: AzimuthName | None
    channels: tuple[int, ...] | None  # the file's receiver for each channel
    microphones_head_m: tuple[tuple[float, ...], ...]
    centre_head_m: tuple[float, ...] | None
