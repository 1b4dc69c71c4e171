"""What a microphone array does to a sound, by the sound's direction and frequency."""

from typing import Protocol

from sixdof_data.core.arrays import Floats, Spectra


class ArrayResponse(Protocol):
    """Directions are unit vectors in head axes, from the array's centre towards the source."""

    @property
    def centre_head_m(self) -> Floats:
        """(3,): the point from which directions and distances are seen."""

    def spectra(self, hertz: Floats, directions: Floats, distance_m: float) -> Spectra:
        """(directions, microphones, hertz): each microphone's pressure over that at the centre with no head.

        A delay of t multiplies by exp(-2j pi f t), as in the FFT.
        """

    def diffuse_covariance(self, hertz: Floats) -> Floats:
        """(hertz, microphones, microphones), in a field of power 1 that comes from everywhere."""
