"""One picture of a dataset: for a recording of each subset, the motion and the labels."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sixdof_data.core.arrays import norm
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.geometry import direction, rotate
from sixdof_data.dataset.loader import Dataset
from sixdof_schemas.raw import SUBSETS


def draw_overview(data: Dataset, path: Path) -> None:
    longest = data.index.sort_values("label_rows").groupby("subset")["recording"].last()
    subsets = [subset for subset in SUBSETS if subset in longest]
    figure = Figure((12, 2.7 * len(subsets)), layout="constrained")
    rows = figure.subplots(len(subsets), 3, squeeze=False, width_ratios=[1, 1.3, 2], sharey="col")
    for subset, (room, speed, labels) in zip(subsets, rows, strict=True):
        recording = data.recording(longest[subset], channels=[0])
        pose, time_s = recording["pose"], (np.arange(len(recording["pose"])) + 0.5) / data.fps
        frame, slot = np.nonzero(recording["labels"][..., 0] >= 0)
        class_index, _, azimuth_deg, elevation_deg, distance_m = recording["labels"][frame, slot].T
        source_m = (
            pose[frame, :3]
            + rotate(pose[frame, 3:], direction(azimuth_deg, elevation_deg)) * distance_m[:, None]
        )
        facing = rotate(pose[::10, 3:], np.array([1.0, 0, 0]))
        room.quiver(-pose[::10, 1], pose[::10, 0], -facing[:, 1], facing[:, 0], color="silver", scale=9)
        room.plot(-pose[:, 1], pose[:, 0], "k")
        room.plot(-source_m[:, 1], source_m[:, 0], "sC3")
        room.set(xlim=(-2.4, 2.4), ylim=(-2.4, 2.4), aspect=1, title="From above (m)", ylabel=subset)
        speed.plot(time_s, np.degrees(norm(recording["motion"][:, 3:])), "k")
        speed.set(title="Turning speed (°/s)")
        for index in np.unique(class_index).astype(int):
            own = class_index == index
            labels.plot(
                time_s[frame[own]],
                azimuth_deg[own],
                f"{'.+'[index // 10 % 2]}C{index % 10}",
                label=data.classes[index],
            )
        labels.set(
            title="Labelled azimuth (°, left is positive)", ylim=(-185, 185), yticks=range(-180, 181, 90)
        )
        labels.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for axes in rows[-1, 1:]:
        axes.set_xlabel("seconds")
    with atomic_output(path) as partial:
        figure.savefig(partial, format="png", dpi=90)
