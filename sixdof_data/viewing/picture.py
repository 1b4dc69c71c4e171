"""One picture of a dataset: for a recording of each subset, the motion and the labels."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.geometry import direction, rotate
from sixdof_data.dataset.loader import Dataset
from sixdof_schemas.raw import SUBSETS

_WIDTH_INCHES = 12
_ROW_HEIGHT_INCHES = 2.7
_PANEL_WIDTHS = [1, 1.3, 2]  # the room, the speed and the labels
_DOTS_AN_INCH = 90
_ROOM_LIMITS_M = (-2.4, 2.4)
_FRAMES_AN_ARROW = 10
_ARROWS_A_PANEL_WIDTH = 9
_AZIMUTH_LIMITS_DEG = (-185, 185)
_AZIMUTH_TICKS_DEG = (-180, -90, 0, 90, 180)
_COLOURS = 10  # in Matplotlib's cycle; further classes get another marker
_MARKERS = ".+"


def draw_overview(data: Dataset, path: Path) -> None:
    """Write a PNG file with a row for each subset, which shows its most labelled recording."""
    most_labelled = data.index.sort_values("label_rows").groupby("subset")["recording"].last()
    subsets = [subset for subset in SUBSETS if subset in most_labelled]
    figure = Figure((_WIDTH_INCHES, _ROW_HEIGHT_INCHES * len(subsets)), layout="constrained")
    rows = figure.subplots(
        len(subsets), len(_PANEL_WIDTHS), squeeze=False, width_ratios=_PANEL_WIDTHS, sharey="col"
    )
    for subset, (room_axes, speed_axes, label_axes) in zip(subsets, rows, strict=True):
        recording = data.recording(most_labelled[subset], channels=[0])
        time_s = (np.arange(len(recording["pose"])) + 0.5) / data.fps  # the frames' centres
        _draw_room(room_axes, recording["pose"], recording["labels"])
        room_axes.set_ylabel(subset)
        _draw_turning_speed(speed_axes, time_s, recording["motion"])
        _draw_azimuths(label_axes, time_s, recording["labels"], data.classes)
    for axes in rows[-1, 1:]:
        axes.set_xlabel("seconds")
    with atomic_output(path) as partial:
        figure.savefig(partial, format="png", dpi=_DOTS_AN_INCH)


def _draw_room(axes: Axes, pose: Floats, labels: Floats) -> None:
    """The head's path and facing, and where the labels put the sources. The room's front is up."""
    head_m = pose[:, :3]
    quat_xyzw = pose[:, 3:]
    frame, slot = np.nonzero(labels[..., 0] >= 0)
    _, _, azimuth_deg, elevation_deg, distance_m = labels[frame, slot].T
    towards_source = rotate(quat_xyzw[frame], direction(azimuth_deg, elevation_deg))
    source_m = head_m[frame] + towards_source * distance_m[:, None]
    arrow_m = head_m[::_FRAMES_AN_ARROW]
    facing = rotate(quat_xyzw[::_FRAMES_AN_ARROW], np.array([1.0, 0, 0]))
    axes.quiver(*_on_page(arrow_m), *_on_page(facing), color="silver", scale=_ARROWS_A_PANEL_WIDTH)
    axes.plot(*_on_page(head_m), "k")
    axes.plot(*_on_page(source_m), "sC3")
    axes.set(xlim=_ROOM_LIMITS_M, ylim=_ROOM_LIMITS_M, aspect=1, title="From above (m)")


def _on_page(vectors: Floats) -> tuple[Floats, Floats]:
    """Rightwards and upwards, for (n, 3) vectors with x to the front and y to the left."""
    return -vectors[:, 1], vectors[:, 0]


def _draw_turning_speed(axes: Axes, time_s: Floats, motion: Floats) -> None:
    angular_velocity_rad_s = motion[:, 3:]
    axes.plot(time_s, np.degrees(norm(angular_velocity_rad_s)), "k")
    axes.set(title="Turning speed (°/s)")


def _draw_azimuths(axes: Axes, time_s: Floats, labels: Floats, classes: list[str]) -> None:
    """`labels` is the loader's (frames, slots, 5)."""
    frame, slot = np.nonzero(labels[..., 0] >= 0)
    class_index, _, azimuth_deg, _, _ = labels[frame, slot].T
    for index in np.unique(class_index).astype(int):
        own = class_index == index
        cycle, colour = divmod(index, _COLOURS)
        marker = _MARKERS[cycle % len(_MARKERS)]
        axes.plot(time_s[frame[own]], azimuth_deg[own], f"{marker}C{colour}", label=classes[index])
    axes.set(
        title="Labelled azimuth (°, left is positive)", ylim=_AZIMUTH_LIMITS_DEG, yticks=_AZIMUTH_TICKS_DEG
    )
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
