"""Where each window's sound came from, and how well a model of the head can tell."""

from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.phase_table import PhaseTable, nearest_node, phase_table
from sixdof_data.acoustics.steered_response import Match, SteeredResponse
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.core.geometry import spherical
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.sphere import RigidSphere

# These are our choices.
_RADIUS_FACTORS = (1, 0.87, 1.15)  # adult heads differ by about this much
_USUAL_RADIUS_M = 0.085  # tried where the rig states none, if the array is wide enough to be around a head
_MIN_HEAD_WIDTH_M = 0.12
_BETTER_RADIUS = 0.97  # another radius must bring the misfit under this share of the stated one's
_WINDOWS_FOR_RADIUS = 200
_AMBIGUOUS_MISFIT = 0.02  # two directions whose misfits differ by less fit equally well
_CHANCE_SHARE = 0.2
_CHANCE_MICROPHONES = 4
_SMALL_ARRAY_CHANNELS = 6
_FULL_APERTURE = 2 / 3  # an axis along which the array has this share of its width is fully resolved
WIDE_PEAKS_BELOW_HZ = 1500  # here every head is much like a sphere, and there are no false peaks
_MAX_ALLOWANCE_DEG = 180.0
_MAX_NOISE_DEG = 20.0  # along two ears' axis the peak is flat, yet noise does not move it to the other side
_BEHIND_COSINE = np.cos(np.radians(55))  # from straight back
_EXACT_ALLOWANCE_DEG = 2.5  # a head that the sphere fits this well is one, from behind too
_MIN_DEPTH_M = 0.05  # from front to back; a shallower array hears only left and right, even from behind


@dataclass(frozen=True, slots=True, eq=False)
class Directions:
    """Arrays have one row a window."""

    steered: SteeredResponse  # with each band weighed by how well the model fits it
    acoustic: Floats  # (windows, 3) unit vectors from the array's centre, in the head frame
    misfit: Floats  # there
    low_band_acoustic: Floats  # the same from the low bands alone: less sharp, but harder to mislead
    noise_deg: Floats  # how far noise alone is likely to have moved the direction
    # How far the model's own error could have moved a usual window's direction: the way that the array
    # resolves best, which is sideways for two ears, and the way that it resolves worst.
    allowance_deg: float
    worst_allowance_deg: float

    def __getitem__(self, rows: Ints) -> "Directions":
        return replace(
            self,
            steered=self.steered[rows],
            acoustic=self.acoustic[rows],
            misfit=self.misfit[rows],
            low_band_acoustic=self.low_band_acoustic[rows],
            noise_deg=self.noise_deg[rows],
        )


def measure_directions(table: PhaseTable, direct: DirectSound, labelled_toward: Floats) -> Directions:
    """The peak of each window's steered response. The label only chooses among peaks that fit equally."""
    steered = SteeredResponse.of(table, direct)
    peak = steered.match(_likeliest_peak(steered, labelled_toward, steered.search()))

    systematic = steered.systematic_misfit(peak, steered.trust)
    steered = steered.allowing_for(systematic)
    peak = steered.climb(peak.toward)
    stiffness = np.linalg.eigvalsh(peak.stiffness)  # rising; the first is along the direction itself
    window_systematic = steered.band_weight @ systematic
    return Directions(
        steered=steered,
        acoustic=peak.toward,
        misfit=peak.misfit,
        low_band_acoustic=_likeliest_peak(steered.below(WIDE_PEAKS_BELOW_HZ), labelled_toward, peak.toward),
        noise_deg=_noise_deg(steered, peak),
        allowance_deg=_allowance_deg(window_systematic, stiffness[:, 2]),
        worst_allowance_deg=_allowance_deg(window_systematic, stiffness[:, 1]),
    )


def _likeliest_peak(steered: SteeredResponse, labelled_toward: Floats, other_toward: Floats) -> Floats:
    """The peak nearest to each label, unless the one nearest to `other_toward` fits clearly better."""
    near = steered.climb(labelled_toward)
    other = steered.climb(other_toward)
    # The fewer the microphones, the more of the noise a false peak can explain.
    chance_share = _CHANCE_SHARE + _CHANCE_MICROPHONES / steered.share.shape[2]
    elsewhere = near.misfit > other.misfit * (1 + chance_share) + _AMBIGUOUS_MISFIT
    return np.where(elsewhere[:, None], other.toward, near.toward)


def _allowance_deg(systematic: Floats, stiffness: Floats) -> float:
    """The turn that changes the phases by as much as the model is seen to be wrong."""
    turn_rad = np.sqrt((systematic + 1e-5) / np.maximum(stiffness, 1e-12))
    return min(float(np.degrees(np.median(turn_rad))), _MAX_ALLOWANCE_DEG)


def _noise_deg(steered: SteeredResponse, peak: Match) -> Floats:
    bands = 1 / np.sum(steered.band_weight**2, axis=1)
    independent_phases = (steered.share.shape[2] - 1) * bands
    mean_stiffness = np.trace(peak.stiffness, axis1=1, axis2=2) / 2 * (1 - peak.misfit) + 1e-9
    variance = 2 * np.maximum(peak.misfit, 0.01) / independent_phases / mean_stiffness
    noise_deg: Floats = np.minimum(np.degrees(np.sqrt(variance)), _MAX_NOISE_DEG)
    return noise_deg


def resolved_miss_deg(array: RigidSphere, labelled: Floats, acoustic: Floats) -> Floats:
    """The angle between (n, 3) unit vectors, less what the array is too narrow to resolve.

    Two ears resolve only left and right, and a flat array nothing across its plane.
    """
    offsets_m = np.array(array.offsets_m)
    variances, axes = np.linalg.eigh(np.cov(offsets_m.T))
    aperture = np.sqrt(np.maximum(variances, 0) / variances.max())
    resolved = np.minimum(aperture / _FULL_APERTURE, 1)
    chord = norm((labelled - acoustic) @ axes * resolved)
    miss_deg: Floats = np.degrees(2 * np.arcsin(np.minimum(chord / 2, 1)))
    return miss_deg


def hides_model_error(array: RigidSphere) -> bool:
    """Whether a head has so few microphones that a wrong model can fit them, at a wrong direction."""
    return len(array.offsets_m) <= _SMALL_ARRAY_CHANNELS and _is_around_head(array)


def is_behind(array: RigidSphere, toward: Floats) -> Mask:
    """From which (n, 3) directions sound reaches an array such as glasses only round the back of the head.

    The head's true shape then matters more than anywhere else.
    """
    is_deep = np.ptp(array.offsets_m, axis=0)[0] > _MIN_DEPTH_M
    return np.asarray((-toward[:, 0] > _BEHIND_COSINE) & is_deep & _is_around_head(array))


def is_ill_modelled(array: RigidSphere, found: Directions, toward: Floats) -> Mask:
    """For which (windows, 3) directions the model may be far off: those behind, if it is a rough sphere."""
    is_rough = found.allowance_deg > _EXACT_ALLOWANCE_DEG or hides_model_error(array)
    is_measured = found.steered.table.measured[nearest_node(toward)]
    return is_behind(array, toward) & is_rough & ~is_measured


def _is_around_head(array: RigidSphere) -> bool:
    return bool(array.sphere_m or np.ptp(array.offsets_m, axis=0).max() > _MIN_HEAD_WIDTH_M)


def stated_table(rig: ResolvedRig) -> PhaseTable:
    return phase_table(rig.response if rig.response.is_measured else rig.array, rig.array)


def best_table(rig: ResolvedRig, direct: DirectSound, toward: Floats) -> PhaseTable:
    """The rig's phases, with the sphere's radius that fits best. A head's radius is only ever a guess."""
    stated = stated_table(rig)
    if rig.response.is_measured:
        return stated
    some = slice(None, None, len(direct) // _WINDOWS_FOR_RADIUS + 1)

    def misfit(table: PhaseTable) -> float:
        steered = SteeredResponse.of(table, direct[some])
        least = np.minimum(steered.climb(toward[some]).misfit, steered.climb(steered.search()).misfit)
        # Two ears can fit any radius at some direction, so the misfit at the labels counts too.
        at_labels = steered.match(toward[some]).misfit
        return float(steered.trust @ np.sqrt(least * at_labels)) * (_BETTER_RADIUS if table is stated else 1)

    radii_m = {rig.array.sphere_m * factor for factor in _RADIUS_FACTORS}
    if not rig.array.sphere_m and _is_around_head(rig.array):
        radii_m.add(_USUAL_RADIUS_M)
    spheres = [replace(rig.array, sphere_m=radius_m) for radius_m in sorted(radii_m)]
    return min((phase_table(sphere, sphere) for sphere in spheres), key=misfit)


def as_labels(array: RigidSphere, direct: DirectSound, acoustic: Floats) -> Floats:
    """(windows, 4): seconds, track, and azimuth and elevation from the head's origin, as in a label."""
    centre_m = np.array(array.centre_m)
    distance_m = norm(direct.source_room_m - direct.head().apply(centre_m))
    angles_deg = spherical(centre_m + acoustic * distance_m[:, None])[:, :2]
    return np.column_stack([direct.time_s, direct.track, angles_deg])
