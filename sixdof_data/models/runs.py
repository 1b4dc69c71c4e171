"""A run's folder: a trained model with all that it needs, in formats that cannot execute."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import write_bytes, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.mirror import same_array
from sixdof_data.features import SalsaLite
from sixdof_data.models.motion_input import MOTION_INPUTS, MotionInput
from sixdof_data.models.network import Network
from sixdof_schemas.migrations import migrate_run
from sixdof_schemas.run import RUN_FILE, RUN_FORMAT, WEIGHTS_FILE, Carry, Run


def best_device() -> torch.device:
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def make_network(run: Run) -> Network:
    features = SalsaLite(**run.features)
    hops = 1 / (run.fps * features.hop_s)
    if abs(hops - round(hops)) > 1e-6 or hops < 0.9:
        raise SixdofError(
            f"A label frame at {run.fps} fps is no whole number of {features.hop_s:g} s hops; build at 10, "
            "20 or 40 fps."
        )
    planes = features.planes(len(run.channels))
    return Network(
        run.training.model, planes, features.bands, round(hops), len(run.classes), run.training.motion
    )


def read_run(folder: Path) -> Run:
    path = folder / RUN_FILE
    if not path.is_file():
        raise SixdofError(f"{path} is missing; name a folder that `sixdof train` wrote.")
    try:
        run = Run.model_validate(migrate_run(json.loads(path.read_bytes())))
        SalsaLite(**run.features)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise SixdofError(
            f"{path} is damaged, or from a later sixdof; restore it, or upgrade sixdof."
        ) from None
    if run.format > RUN_FORMAT:
        raise SixdofError(f"{path} is from a later sixdof; upgrade sixdof.")
    return run


def write_run(folder: Path, run: Run) -> None:
    write_text(folder / RUN_FILE, run.model_dump_json(indent=1))


def save_tensors(path: Path, tensors: Mapping[str, torch.Tensor], notes: Any = None) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    # Under one key, since safetensors writes several in any order.
    sealed = json.dumps([notes, _checksum(plain, notes)])
    write_bytes(path, safetensors.torch.save(plain, {"sealed_notes": sealed}))


def _checksum(tensors: Mapping[str, torch.Tensor], notes: Any) -> str:
    digest = xxhash.xxh3_64(json.dumps(notes).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
            stated = file.metadata()
        if "notes" in stated:  # 0.1.0 has no checksum
            return tensors, json.loads(stated["notes"])
        notes, checksum = json.loads(stated["sealed_notes"])
        if checksum != _checksum(tensors, notes):
            raise ValueError
        return tensors, notes
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise SixdofError(f"{path} is missing or damaged; restore it, or train again.") from None


def _same_but_for_origin(one_m: Floats | None, other_m: Floats | None) -> bool:
    """A shift of all microphones, such as a head `offset` makes, changes nothing that they hear.

    The shift is a median, so that one moved microphone keeps its whole displacement.
    """
    if same_array(one_m, other_m):
        return True
    if one_m is None or other_m is None or one_m.shape != other_m.shape:
        return False
    return same_array(one_m + np.median(other_m - one_m, axis=0), other_m)


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    folder: Path
    run: Run
    network: Network

    @staticmethod
    def load(folder: Path) -> "Model":
        run = read_run(folder)
        network = make_network(run)
        try:
            network.load_state_dict(load_tensors(folder / WEIGHTS_FILE)[0])
        except RuntimeError:
            raise SixdofError(
                f"{folder / WEIGHTS_FILE} is not of the model in {RUN_FILE}; restore both from one run."
            ) from None
        return Model(folder, run, network.eval())

    @property
    def features(self) -> SalsaLite:
        return SalsaLite(**self.run.features)

    @property
    def motion(self) -> MotionInput:
        return MOTION_INPUTS[self.run.training.motion]

    def carry(self, wanted: bool) -> Carry | None:
        if wanted and self.run.carry is None:
            raise SixdofError(
                f"{self.folder} has not finished training, which carrying needs; run `sixdof train` again."
            )
        return self.run.carry if wanted else None

    def require_imu_input(self, option: str) -> None:
        if self.run.training.motion != "imu":
            raise SixdofError(
                f"{self.folder} takes its motion from the trackers, so {option} does not apply; "
                "leave that out, or train a model with --motion imu."
            )

    def require_array(self, source: object, microphones_m: Any, channels: int, sample_rate: int) -> None:
        """A model that hears through other microphones gives plausible, wrong directions."""
        run = self.run
        theirs: Floats | None = None
        if microphones_m is not None and channels > max(run.channels):
            theirs = np.array(microphones_m)[run.channels]
        ours = None if run.microphones_m is None else np.array(run.microphones_m)
        if not _same_but_for_origin(ours, theirs) or (ours is None and channels != run.array_channels):
            raise SixdofError(
                f"{source} has another microphone array than {self.folder} was trained on, "
                "or does not state its own "
                f"(compare channels {run.channels} with {RUN_FILE}); train a model for this array."
            )
        if sample_rate != run.sample_rate:
            raise SixdofError(
                f"{source} is at {sample_rate} Hz, and {self.folder} was trained at {run.sample_rate}; "
                "train a model for this rate."
            )
