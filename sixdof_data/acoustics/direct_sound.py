"""The direct sound of known clips at each microphone, from which directions are judged.

`windows.py` chooses the moments, `gate.py` picks the direct sound out of each, and `listening.py` joins them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, Spectra
from sixdof_data.core.geometry import Transform

BANDS_HZ = np.arange(500.0, 4501, 500)  # higher up, a real head is no sphere
LAGS_S = np.linspace(-0.2, 0.2, 33)  # at which the pose around each window is kept

# Unrelated sound passes these in about 1 window of 100. Its weights scatter more with fewer microphones.
_CHANCE_WEIGHT = 7.0
_CHANCE_WEIGHT_OF_ONE_MICROPHONE = 16.0
_MIN_BAND_WEIGHT = 1.5
_MIN_BANDS = 2


@dataclass(frozen=True, slots=True, eq=False)
class DirectSound:
    """The direct path of known clips at each microphone, one row a window."""

    time_s: Floats
    event: Ints  # an index into the take's events
    track: Ints
    source_room_m: Floats  # where the sound left it
    # (windows, lags, 7): the head at `LAGS_S` from the window's time. A source's tracker shares any lag,
    # so its way over each lag is taken off the head's position, and `source_room_m` serves at all of them.
    poses: Floats
    spectra: Spectra  # (windows, bands, microphones)
    hertz: Floats  # (windows, bands): where in each band the clip's energy is
    weight: Floats  # (windows, bands): how far the direct sound stands out
    late_s: Floats  # how much later it came than the log and the distance say
    gain: Floats  # its amplitude over the clip's, as at 1 m

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: Any) -> "DirectSound":
        return DirectSound(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["DirectSound"]) -> "DirectSound":
        return DirectSound(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(DirectSound))
        )

    @property
    def clear(self) -> Mask:
        """Where the direct sound stands out. A steady tone never does: it is like its own reflections."""
        microphones = self.spectra.shape[2]
        chance_weight = _CHANCE_WEIGHT + _CHANCE_WEIGHT_OF_ONE_MICROPHONE / microphones
        bands = np.count_nonzero(self.weight > _MIN_BAND_WEIGHT, axis=1)
        result: Mask = (self.weight.sum(axis=1) > chance_weight) & (bands >= _MIN_BANDS)
        return result

    def head(self, lag_s: Floats | float = 0.0) -> Transform:
        """T_room_head, if the trackers are `lag_s` later than the labels assume."""
        rows = np.arange(len(self))
        place = np.broadcast_to(np.interp(lag_s, LAGS_S, np.arange(len(LAGS_S))), len(self))
        earlier = np.minimum(place.astype(int), len(LAGS_S) - 2)
        before = self.poses[rows, earlier]
        after = self.poses[rows, earlier + 1]
        after[:, 3:] *= np.sign(np.einsum("ni,ni->n", before[:, 3:], after[:, 3:]))[:, None]
        fraction = place - earlier
        return Transform.from_array(before + fraction[:, None] * (after - before))
