"""`python -m sixdof_schemas FOLDER` writes the JSON Schemas."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from sixdof_schemas import built, findings, lab, raw, run, simulation, splits

MODELS: dict[str, type[BaseModel]] = {
    "rig": lab.Lab,
    "clip-pools": lab.Pools,
    "session": raw.Session,
    "calibration": raw.Calibration,
    "take": raw.Take,
    "trackers-row": raw.TrackerRow,
    "playback-row": raw.PlaybackRow,
    "events-row": raw.EventRow,
    "imu-row": raw.ImuRow,
    "clock-row": raw.ClockRow,
    "survey-row": raw.SurveyRow,
    "findings": findings.Findings,
    "run": run.Run,
    "truth": simulation.TrueScene,
    "pose-row": simulation.PoseRow,
    "dataset": built.Description,
    "index-row": built.IndexRow,
    "labels-row": built.LabelRow,
    "clips-row": built.ClipRow,
    "excluded-row": built.ExcludedRow,
    "shard-attributes": built.ShardAttributes,
    "split-scheme": splits.Scheme,
}


def write_schemas(folder: Path) -> None:
    for name, model in MODELS.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
        (folder / f"{name}.schema.json").write_text(json.dumps(schema, indent=2) + "\n", newline="\n")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
