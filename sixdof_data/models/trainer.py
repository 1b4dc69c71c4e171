"""The steps and epochs of training, in one process of any number."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.dataset.loader import Item, Windows
from sixdof_data.models.losses import adpit_loss, auxiliary_loss
from sixdof_data.models.motion_input import MOTION_INPUTS
from sixdof_data.models.muon import Muon
from sixdof_data.models.network import Network, has_bfloat16
from sixdof_data.models.runs import best_device, load_tensors, save_tensors
from sixdof_schemas.run import Training

_WARM_UP_SHARE = 0.05  # of all steps, in which the learning rate rises
_COOL_DOWN_SHARE = 0.5  # in which it falls to nothing
_MAX_LOADER_WORKERS = 4
_HEAP_BLOCK_BYTES = 31 << 20  # just under the largest block by which glibc adapts its thresholds


@dataclass(frozen=True, slots=True)
class Epoch:
    epoch: int
    train_loss: float
    valid_loss: float


def _collate(motion_key: str, items: list[Item]) -> list[torch.Tensor]:
    """A batch's features, motion and target."""
    return [
        torch.from_numpy(np.stack([item[key] for item in items]))
        for key in ("features", motion_key, "target")
    ]


def loader_options(device: torch.device) -> dict[str, Any]:
    """How a `DataLoader` feeds this device.

    On a CPU, workers would only take the network's cores. For a GPU they are forked, whatever Python's
    start method is: a spawned worker runs the user's script again, and so starts training again unless the
    script has a `__main__` guard. Where forking is not safe, the training process reads the windows itself.
    """
    if device.type != "cuda":
        return {}
    if sys.platform != "linux":
        return {"pin_memory": True}
    workers = min(_MAX_LOADER_WORKERS, os.cpu_count() or 1)
    return {"pin_memory": True, "num_workers": workers, "multiprocessing_context": "fork"}


def _make_optimisers(
    network: Network, settings: Training, device: torch.device
) -> dict[str, torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, if it is asked for, and Adam for the rest."""
    matrices = network.hidden_matrices() if settings.muon else []
    matrix_ids = {id(matrix) for matrix in matrices}
    others = [parameter for parameter in network.parameters() if id(parameter) not in matrix_ids]
    optimisers: dict[str, torch.optim.Optimizer] = {
        "adam": torch.optim.Adam(others, settings.learning_rate, fused=True)
    }
    if matrices:
        dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        optimisers["muon"] = Muon(matrices, settings.learning_rate, dtype)
    return optimisers


class Trainer:
    """An epoch's randomness follows from the seed and its number alone, so a resumed run is the same run.

    With `mirror`, the second half of `training` holds the mirror images of the first.
    """

    def __init__(
        self,
        network: Network,
        settings: Training,
        training: Windows,
        validation: Windows,
        mirror: bool,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self._device = best_device()
        self._settings = settings
        self._rank = rank
        self._processes = processes
        self._training = training
        self._validation = validation
        self._sides = 2 if mirror else 1
        self._distinct_windows = len(training) // self._sides
        if self._distinct_windows < processes:
            raise SixdofError(
                f"There are {self._distinct_windows} training windows for {processes} processes; add data, "
                "or use fewer."
            )
        torch.backends.cudnn.deterministic = True
        # glibc keeps twice its largest freed block, so after this the steps fault no pages in.
        np.empty(_HEAP_BLOCK_BYTES, np.uint8)
        self.network = network.to(self._device)
        self._synchronised = torch.nn.parallel.DistributedDataParallel(network) if processes > 1 else network
        self._optimisers = _make_optimisers(network, settings, self._device)

    def order(self, epoch: int) -> list[int]:
        """This process's windows. Each window is in one process's, as itself or as its mirror image."""
        rng = np.random.default_rng([self._settings.seed, epoch])
        shuffled = rng.permutation(self._distinct_windows)
        side = rng.integers(self._sides, size=self._distinct_windows)
        positions = shuffled + side * self._distinct_windows
        evenly_shared = len(positions) - len(positions) % self._processes
        return [int(position) for position in positions[self._rank : evenly_shared : self._processes]]

    def _batches(self, windows: Any, order: Sequence[int]) -> Iterator[list[torch.Tensor]]:
        collate = partial(_collate, MOTION_INPUTS[self._settings.motion].window_key)
        loader = DataLoader(
            windows, self._settings.batch, sampler=order, collate_fn=collate, **loader_options(self._device)
        )
        for batch in loader:
            yield [tensor.to(self._device, non_blocking=True) for tensor in batch]

    def _learning_rate(self, step: int, all_steps: int) -> float:
        """A trapezoid over the whole run, whose first step is 1."""
        if not self._settings.anneal:
            return self._settings.learning_rate
        done = step / (all_steps + 1)
        return self._settings.learning_rate * min(done / _WARM_UP_SHARE, 1, (1 - done) / _COOL_DOWN_SHARE)

    def fit_epoch(self, epoch: int, progress: Progress | None = None) -> float:
        """Train on each window once, and give the mean ADPIT loss. The first epoch is 0."""
        order = self.order(epoch)
        steps_an_epoch = math.ceil(len(order) / self._settings.batch)
        all_steps = self._settings.epochs * steps_an_epoch
        rng = np.random.default_rng([self._settings.seed, epoch, self._rank])
        torch.manual_seed(int(rng.integers(2**62)))
        self._synchronised.train()
        loss_sum = torch.zeros((), device=self._device)
        for step, batch in enumerate(self._batches(self._training, order), epoch * steps_an_epoch + 1):
            loss_sum += self._fit_batch(batch, self._learning_rate(step, all_steps))
            if progress:
                progress(step, all_steps)
        return float(loss_sum) / steps_an_epoch

    def _fit_batch(self, batch: list[torch.Tensor], learning_rate: float) -> torch.Tensor:
        """Take one step, and give the ADPIT loss before it."""
        features, motion, target = batch
        output, auxiliary = self._synchronised(features, motion, with_auxiliary=True)
        loss = adpit_loss(output, target)
        # An unwanted loss is weighted by 0 and not left out, since every parameter needs a gradient.
        auxiliary_weight = float(self._settings.hints)
        torch.autograd.backward(loss + auxiliary_weight * auxiliary_loss(auxiliary, target))
        for optimiser in self._optimisers.values():
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

    def validate(self) -> float:
        """The mean ADPIT loss of the validation windows."""
        self.network.eval()
        loss_sums = []
        with torch.inference_mode():
            for features, motion, target in self._batches(self._validation, range(len(self._validation))):
                loss = adpit_loss(self.network(features, motion), target)
                loss_sums.append(float(loss) * len(target))
        return sum(loss_sums) / len(self._validation)

    def save(self, path: Path, history: list[Epoch]) -> None:
        """The weights, and each optimiser's moments under the key `optimiser/parameter number/name`."""
        tensors = dict(self.network.state_dict())
        for kind, optimiser in self._optimisers.items():
            for number, moments in optimiser.state_dict()["state"].items():
                for name, moment in moments.items():
                    tensors[f"{kind}/{number}/{name}"] = moment
        save_tensors(path, tensors, [asdict(epoch) for epoch in history])

    def resume(self, path: Path) -> list[Epoch]:
        """Take up what `save` wrote, if anything, and give the epochs that are done."""
        if not path.exists():
            return []
        tensors, history = load_tensors(path)
        for kind, optimiser in self._optimisers.items():
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for key in [key for key in tensors if key.startswith(f"{kind}/")]:
                _, number, name = key.split("/")
                moments.setdefault(int(number), {})[name] = tensors.pop(key)
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.network.load_state_dict(tensors)
        return [Epoch(**epoch) for epoch in history]
