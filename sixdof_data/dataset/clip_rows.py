"""Which clips sound in which of a take's recordings."""

import numpy as np

from sixdof_data.dataset.records import TakeRecord
from sixdof_data.labels.take import LabelledTake
from sixdof_schemas import built


def clip_rows(record: TakeRecord, labelled: LabelledTake) -> list[built.ClipRow]:
    starts = [round(row.start_s * labelled.fps) for row in record.recordings]
    heard = {
        (int(recording), use.clip, use.identity)
        for use in labelled.clips
        for recording in np.unique(
            np.searchsorted(starts, use.frames[labelled.kept[use.frames]], "right") - 1
        )
    }
    return [
        built.ClipRow(recording=record.recordings[recording].recording, clip=clip, clip_id=identity)
        for recording, clip, identity in sorted(heard)
    ]
