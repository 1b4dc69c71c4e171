"""How a worn IMU is mounted, and how late it is, against the trackers.

The delay is that at which the gyroscope best follows the head's angular velocity. The rotation solves Wahba's
problem, by singular value decomposition, for three kinds of vectors that both sides know:

1. The angular velocity less its mean, which removes the gyroscope's bias.
2. The specific force less all that a bias, or the sensor's distance from the head's origin, could add to it.
3. The mean specific force, which is gravity, believed no further than an accelerometer's bias allows.

Each is weighed by its scatter. Uncertainties come from products of the two sides, so that the noise of one
does not pass for movement. There are no verdicts here; `checking.imu_check` has them.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.fft import dct
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import unit
from sixdof_data.tracking.imu_frames import ImuMounting
from sixdof_data.tracking.imu_spans import MAX_DELAY_S, SPAN_S, HeadSpans, SensorIntegral, SensorSpans
from sixdof_data.tracking.motion import GRAVITY_M_S2

MIN_SPANS = 5
_ACCELEROMETER_BIAS_M_S2 = 0.1  # on each axis: 10 mg, as a calibrated consumer part has
_DELAY_STEP_S = 0.02  # far finer than a span
_NEARLY_BEST = 1.5  # a delay whose squared misfit is within this factor of the least may be the true one
_SPANS_AN_ERROR = 3  # our choice: the trackers' errors wander, so about this many spans share one
# Our choices: no tracker is better, so computed readings are not taken as exact.
_LEAST_SCATTER_RAD_S = 2e-3
_LEAST_SCATTER_M_S2 = 0.02
_SLOW_FORCE_HZ = 0.7  # our choice: above a walker's changes of course, and below the sway of the steps
_MIN_BAND_TERMS = 10  # our choice: fewer do not show a band's scatter
# A span is an outlier past this many median misfits, plus this share of its own speed.
_OUTLIER_MEDIANS = 5
_OUTLIER_SHARE_OF_SPEED = 0.1
_MAX_OUTLIER_SHARE = 0.05  # more are no glitches of the trackers, and must show in the misfit
_LEAST_INFORMATION = 1e-6  # only prevents a division by zero


@dataclass(frozen=True, slots=True, eq=False)
class ImuFit:
    """Uncertainties are standard deviations. Speeds are root mean squares about their mean."""

    mounting: ImuMounting
    axes_head: Floats  # (3, 3): rows, from the axis about which the mounting is least known to the best
    uncertainty_deg: Floats  # (3,): about each of them
    delay_uncertainty_s: float
    head_rad_s: float
    sensor_rad_s: float
    correlation: float  # of the two angular velocities, in whichever axes fit best
    misfit_rad_s: float  # between them, under the mounting
    bias_rad_s: float  # the length of the gyroscope's
    gravity_error_deg: float  # between the two sides' mean specific forces, under the mounting
    reversal_log_odds: float  # for an accelerometer or a gyroscope, or both, with every sign reversed
    spans: int


def fit_imu(head: HeadSpans, sensor: SensorIntegral) -> ImuFit | None:
    """None if the two have too few spans in common."""
    covered = head[sensor.covers(head.start_s, head.start_s + SPAN_S)]
    if len(covered) < MIN_SPANS:
        return None
    rough_delay_s = _search_delay_s(covered, sensor)
    start_s = head.start_s + rough_delay_s
    margin_s = 2 * _DELAY_STEP_S
    head = head[sensor.covers(start_s - margin_s, start_s + SPAN_S + margin_s)]
    if len(head) < MIN_SPANS:
        return None
    head = _without_outliers(head, sensor, _refine_delay_s(head, sensor, rough_delay_s))
    delay_s = _refine_delay_s(head, sensor, rough_delay_s)
    return _fit_rotation(head, SensorSpans.of(sensor, head.start_s + delay_s), delay_s)


def _centred(vectors: Floats) -> Floats:
    centred: Floats = vectors - vectors.mean(axis=0)
    return centred


def _rms(vectors: Floats) -> float:
    return float(np.sqrt(np.mean(norm(vectors) ** 2)))


def _misfit(head_vectors: Floats, sensor_vectors: Floats) -> Floats:
    """(n, 3): what the best rotation or reflection, at the best scale, leaves of the head's vectors."""
    left, singular, right = np.linalg.svd(head_vectors.T @ sensor_vectors)
    scale = singular.sum() / max(float(np.sum(sensor_vectors**2)), _LEAST_INFORMATION)
    misfit: Floats = head_vectors - scale * sensor_vectors @ (left @ right).T
    return misfit


def _angular_misfit(head: HeadSpans, sensor: SensorIntegral, delay_s: float) -> Floats:
    sensor_rad_s = sensor.means(head.start_s + delay_s, SPAN_S, slice(3, 6))
    return _misfit(_centred(head.angular_rad_s), _centred(sensor_rad_s))


def _search_delay_s(head: HeadSpans, sensor: SensorIntegral) -> float:
    """To within a step. A periodic movement fits several delays, and then the shortest is taken."""
    delays_s = np.linspace(-MAX_DELAY_S, MAX_DELAY_S, round(2 * MAX_DELAY_S / _DELAY_STEP_S) + 1)
    squares = []
    for delay_s in delays_s:
        start_s = head.start_s + delay_s
        covered = head[sensor.covers(start_s, start_s + SPAN_S)]
        enough = len(covered) >= max(MIN_SPANS, len(head) / 2)
        squares.append(_rms(_angular_misfit(covered, sensor, delay_s)) ** 2 if enough else np.inf)
    padded = np.pad(squares, 1, constant_values=np.inf)
    is_dip = (padded[1:-1] <= padded[:-2]) & (padded[1:-1] <= padded[2:])
    # Between two steps, a dip may be deeper by what half a step's delay does to the angular velocity.
    allowance = (_rms(head.angular_rad_s2) * _DELAY_STEP_S / 2) ** 2
    is_deep = padded[1:-1] <= _NEARLY_BEST * min(squares) + allowance
    return float(min(delays_s[is_dip & is_deep], key=abs))


def _refine_delay_s(head: HeadSpans, sensor: SensorIntegral, rough_s: float) -> float:
    best = minimize_scalar(
        lambda delay_s: _rms(_angular_misfit(head, sensor, delay_s)) ** 2,
        bounds=(rough_s - _DELAY_STEP_S, rough_s + _DELAY_STEP_S),
        method="bounded",
    )
    return float(best.x)


def _without_outliers(head: HeadSpans, sensor: SensorIntegral, delay_s: float) -> HeadSpans:
    """Leave out the few spans in which the tracking jumped."""
    misfit_rad_s = norm(_angular_misfit(head, sensor, delay_s))
    limit_rad_s = _OUTLIER_MEDIANS * max(float(np.median(misfit_rad_s)), _LEAST_SCATTER_RAD_S)
    is_outlier = misfit_rad_s > limit_rad_s + _OUTLIER_SHARE_OF_SPEED * norm(head.angular_rad_s)
    return head[~is_outlier] if is_outlier.mean() <= _MAX_OUTLIER_SHARE else head


def _weight(head_vectors: Floats, sensor_vectors: Floats, free_spans: int, least_scatter: float) -> float:
    """The inverse variance of one component of one span, lowered because neighbours share their errors."""
    if free_spans < MIN_SPANS - 1:
        return 0.0
    variance = float(np.sum(_misfit(head_vectors, sensor_vectors) ** 2)) / (3 * free_spans - 4)
    return 1 / (_SPANS_AN_ERROR * max(variance, least_scatter**2))


def _force_profile(head: HeadSpans, sensor: SensorSpans) -> Floats:
    """The accelerometer's part of Wahba's (3, 3) attitude profile matrix.

    Differentiating positions twice makes their noise grow with frequency. So a cosine transform parts the
    slow forces, as of a walk round a bend, from the fast ones, and each band is weighed by its own scatter.
    """
    forces = np.hstack([head.force_m_s2, sensor.force_m_s2])
    coefficients, _, rank, _ = np.linalg.lstsq(sensor.nuisances, forces)
    spectrum_m_s2 = dct(forces - sensor.nuisances @ coefficients, axis=0, norm="ortho")
    free_share = 1 - int(rank) / len(head)
    slow_terms = round(2 * _SLOW_FORCE_HZ * SPAN_S * len(head))
    has_two_bands = slow_terms * free_share >= _MIN_BAND_TERMS
    profile: Floats = np.zeros((3, 3))
    for band_m_s2 in np.split(spectrum_m_s2, [slow_terms] if has_two_bands else []):
        head_m_s2, sensor_m_s2 = np.hsplit(band_m_s2, 2)
        weight = _weight(head_m_s2, sensor_m_s2, round(len(band_m_s2) * free_share), _LEAST_SCATTER_M_S2)
        profile += weight * head_m_s2.T @ sensor_m_s2
    gravity = np.outer(unit(head.force_m_s2.mean(axis=0)), unit(sensor.force_m_s2.mean(axis=0)))
    gravity_weight = (GRAVITY_M_S2 / _ACCELEROMETER_BIAS_M_S2) ** 2
    profile += gravity_weight * gravity
    return profile


def _solve_wahba(profile: Floats) -> tuple[Floats, Floats, Floats]:
    """R_head_sensor, the principal axes in the head as rows, and the signed singular values.

    Their sum is the log-likelihood, and the sum of two is the information about the third one's axis.
    """
    left, singular, right = np.linalg.svd(profile)
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    return (left * signs) @ right, left.T, singular * signs


def _fit_rotation(head: HeadSpans, sensor: SensorSpans, delay_s: float) -> ImuFit:
    head_rad_s = _centred(head.angular_rad_s)
    sensor_rad_s = _centred(sensor.angular_rad_s)
    weight = _weight(head_rad_s, sensor_rad_s, len(head) - 1, _LEAST_SCATTER_RAD_S)
    angular_products = head_rad_s.T @ sensor_rad_s
    angular_profile = weight * angular_products
    force_profile = _force_profile(head, sensor)
    R_head_sensor, axes_head, singular = _solve_wahba(angular_profile + force_profile)
    information = np.maximum(singular.sum() - singular, _LEAST_INFORMATION)
    best_log_likelihood = max(
        _solve_wahba(angular_sign * angular_profile + force_sign * force_profile)[2].sum()
        for angular_sign, force_sign in product([1, -1], repeat=2)
    )

    rotation = Rotation.from_matrix(R_head_sensor)
    turned_rad_s2 = rotation.apply(_centred(sensor.angular_rad_s2))
    delay_information = weight * float(np.sum(_centred(head.angular_rad_s2) * turned_rad_s2))
    difference_rad_s = rotation.apply(sensor.angular_rad_s) - head.angular_rad_s
    gravity_cosine = unit(head.force_m_s2.mean(axis=0)) @ unit(rotation.apply(sensor.force_m_s2.mean(axis=0)))
    perfect_products = len(head) * _rms(head_rad_s) * _rms(sensor_rad_s)
    return ImuFit(
        mounting=ImuMounting(rotation.as_quat(canonical=True), delay_s),
        axes_head=axes_head,
        uncertainty_deg=np.degrees(information**-0.5),
        delay_uncertainty_s=max(delay_information, _LEAST_INFORMATION) ** -0.5,
        head_rad_s=_rms(head_rad_s),
        sensor_rad_s=_rms(sensor_rad_s),
        correlation=float(np.linalg.norm(angular_products, "nuc"))
        / max(perfect_products, _LEAST_INFORMATION),
        misfit_rad_s=_rms(_centred(difference_rad_s)),
        bias_rad_s=float(norm(difference_rad_s.mean(axis=0))),
        gravity_error_deg=float(np.degrees(np.arccos(np.clip(gravity_cosine, -1, 1)))),
        reversal_log_odds=float(best_log_likelihood - singular.sum()),
        spans=len(head),
    )
