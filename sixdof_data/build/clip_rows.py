"""Which clips sound in which of a take's recordings."""

import numpy as np

from sixdof_data.build.records import TakeRecord
from sixdof_data.labels.activity import read_fingerprint
from sixdof_data.labels.labelling import ClipUse, LabelledTake
from sixdof_schemas import built


def clip_rows(record: TakeRecord, labelled: LabelledTake) -> list[built.ClipRow]:
    """One row for each clip and each recording that keeps a frame of it."""
    first_frames = [round(row.start_s * labelled.fps) for row in record.recordings]
    heard: dict[tuple[int, str], ClipUse] = {}
    for use in labelled.clips:
        kept_frames = use.frames[labelled.kept[use.frames]]
        for position in np.unique(np.searchsorted(first_frames, kept_frames, "right") - 1):
            heard[int(position), use.clip] = use
    return [
        built.ClipRow(
            recording=record.recordings[position].recording,
            clip=clip,
            clip_id=use.identity,
            fingerprint=read_fingerprint(use.path),
        )
        for (position, clip), use in sorted(heard.items())
    ]
