"""An array's phases on a grid of directions, from which they are looked up for any direction."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sixdof_data.acoustics.direct_sound import BANDS_HZ
from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.rig.sphere import RigidSphere

_STEP_RAD = np.radians(5)  # between nodes, the slopes give a sphere's phases to about 0.01 rad
_AZIMUTHS = 72
_RINGS = 35  # from 85 degrees below the horizon to 85 above
_DISTANCE_M = 1.8  # the usual one; the phases hardly depend on it
_HALF_BAND_HZ = 250.0

_ELEVATION_RAD, _AZIMUTH_RAD = np.meshgrid(
    (np.arange(_RINGS) - _RINGS // 2) * _STEP_RAD, np.arange(_AZIMUTHS) * _STEP_RAD, indexing="ij"
)
_RING_RADIUS = np.cos(_ELEVATION_RAD).ravel()
# Each is (nodes, 3): the grid's unit vectors, and the directions of rising azimuth and elevation there.
_EAST = np.column_stack([-np.sin(_AZIMUTH_RAD).ravel(), np.cos(_AZIMUTH_RAD).ravel(), 0 * _RING_RADIUS])
NODES = np.column_stack(
    [_RING_RADIUS * _EAST[:, 1], -_RING_RADIUS * _EAST[:, 0], np.sin(_ELEVATION_RAD).ravel()]
)
_NORTH = np.cross(NODES, _EAST)
# Every second node each way, which is fine enough to find a peak of the steered response.
SEARCH_NODES = np.arange(len(NODES)).reshape(_RINGS, _AZIMUTHS)[1::2, ::2].ravel()


@dataclass(frozen=True, slots=True, eq=False)
class Phases:
    """What an array should hear from one direction a window."""

    phase_rad: Floats  # (windows, bands, microphones)
    slopes: Floats  # (windows, 2, bands, microphones): radians of phase a radian, along each of the `axes`
    axes: Floats  # (windows, 2, 3): unit vectors across the direction


@dataclass(frozen=True, slots=True, eq=False)
class PhaseTable:
    """One row a node of the grid."""

    phase_rad: Floats  # (nodes, bands, microphones), at each band's centre
    rad_per_hz: Floats  # (nodes, bands, microphones)
    slopes: Floats  # (nodes, 2, bands, microphones), eastwards and northwards
    measured: Mask  # (nodes,); the others are the sphere's

    def look_up(self, toward: Floats, hertz: Floats) -> Phases:
        """For (windows, 3) unit vectors and (windows, bands) frequencies, from the nearest node's slopes."""
        node = nearest_node(toward)
        axes = np.stack([_EAST[node], _NORTH[node]], axis=1)
        from_node_rad = np.einsum("wai,wi->wa", axes, toward).astype(np.float32)
        slopes = self.slopes[node] * (hertz / BANDS_HZ).astype(np.float32)[:, None, :, None]
        from_centre_hz = (hertz - BANDS_HZ).astype(np.float32)[..., None]
        phase_rad = self.phase_rad[node] + self.rad_per_hz[node] * from_centre_hz
        phase_rad += np.einsum("wa,wabm->wbm", from_node_rad, slopes)
        return Phases(phase_rad, slopes, axes)


def nearest_node(toward: Floats) -> Ints:
    """Indices into `NODES`, for (n, 3) unit vectors."""
    ring = np.rint(np.arcsin(toward[:, 2].clip(-1, 1)) / _STEP_RAD).astype(int) + _RINGS // 2
    around = np.rint(np.arctan2(toward[:, 1], toward[:, 0]) / _STEP_RAD).astype(int) % _AZIMUTHS
    node: Ints = ring.clip(0, _RINGS - 1) * _AZIMUTHS + around
    return node


@lru_cache(8)
def phase_table(response: ArrayResponse, sphere: RigidSphere) -> PhaseTable:
    """The phases of `response` where it was measured, and of `sphere` everywhere else."""
    prior = _tabulate(sphere)
    if not response.is_measured:
        return prior
    own = _tabulate(response)
    covered = own.measured[:, None, None]
    # A slope needs both neighbours: a ring of measurements says nothing of how phases change with elevation.
    has_neighbours = np.stack([own.measured[ahead] & own.measured[behind] for ahead, behind in _sides()], 1)
    has_slope = has_neighbours & own.measured[:, None]
    return PhaseTable(
        phase_rad=np.where(covered, own.phase_rad, prior.phase_rad),
        rad_per_hz=np.where(covered, own.rad_per_hz, prior.rad_per_hz),
        slopes=np.where(has_slope[..., None, None], own.slopes, prior.slopes),
        measured=own.measured,
    )


def _sides() -> list[tuple[Ints, Ints]]:
    """Each node's neighbours to the east and west, then to the north and south."""
    grid = np.arange(len(NODES)).reshape(_RINGS, _AZIMUTHS)
    padded = np.pad(grid, ((1, 1), (0, 0)), mode="edge")
    return [
        (np.roll(grid, -1, axis=1).ravel(), np.roll(grid, 1, axis=1).ravel()),
        (padded[2:].ravel(), padded[:-2].ravel()),
    ]


def _tabulate(response: ArrayResponse) -> PhaseTable:
    """Each band is averaged over its width, as the direct sound's bands are, which fills narrow notches."""
    band_hz = BANDS_HZ[:, None] + np.array([-_HALF_BAND_HZ, 0, _HALF_BAND_HZ])
    hertz, place = np.unique(band_hz.ravel(), return_inverse=True)
    spectra = response.spectra(hertz, NODES, _DISTANCE_M).astype(np.complex64).swapaxes(1, 2)
    below, centre, above = (spectra[:, column] for column in place.reshape(-1, 3).T)

    half_band_rad = np.angle(above * centre.conj() + centre * below.conj())
    turn = np.cos(half_band_rad) + 1j * np.sin(half_band_rad)
    band = centre + (below * turn + above * turn.conj()) / 2

    slopes = []
    for ahead, behind in _sides():
        span = np.linalg.norm(NODES[ahead] - NODES[behind], axis=1).astype(np.float32)
        slopes.append(np.angle(band[ahead] * band[behind].conj()) / span[:, None, None])
    measured = response.covers(NODES) & response.is_measured
    return PhaseTable(np.angle(band), half_band_rad / _HALF_BAND_HZ, np.stack(slopes, axis=1), measured)
