"""Built labels against the simulator's truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from support.lab import angle_deg, read_labels, vectors


def errors_deg(raw, out):
    """Of the built labels, against the simulator's truth."""
    errors = []
    for (session, take), labels in read_labels(out).groupby(["session", "take"]):
        truth = pd.read_csv(Path(raw, session, take, "truth.csv")).rename(columns={"frame": "take_frame"})
        matched = labels[["take_frame", "class", "track"]].merge(truth)
        assert len(matched) == len(labels) > 0.9 * len(truth)
        errors.append(angle_deg(vectors(labels), vectors(matched)))
    return np.concatenate(errors)
