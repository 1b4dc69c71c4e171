"""Where a moving source was when the sound that is heard now left it."""

from collections.abc import Callable

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S

# Each step multiplies the error in the time of flight by the source's Mach number, 0.004 at a brisk walk.
# After two, a flight of 100 m is right to a thousandth of a sample at 48 kHz.
_STEPS = 2


def emitting_places_m(place_m_at: Callable[[Floats], Floats], heard_s: Floats, listener_m: Floats) -> Floats:
    """Solve c (heard - emitted) = |place(emitted) - listener| by fixed-point iteration; give the place.

    `place_m_at` takes times of any shape, and gives (..., 3) places in the room. `listener_m` is where the
    listener is at `heard_s`.
    """
    place_m = place_m_at(heard_s)
    for _ in range(_STEPS):
        place_m = place_m_at(heard_s - norm(place_m - listener_m) / SOUND_M_S)
    return place_m
