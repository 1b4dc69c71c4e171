"""The steps and epochs of training, in one process of any number."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from sixdof_data.dataset.loader import Item, Windows
from sixdof_data.models.muon import Muon
from sixdof_data.models.network import Network, adpit_loss, has_bfloat16, hint_loss
from sixdof_data.models.runs import best_device, load_tensors, save_tensors
from sixdof_data.parallel import Progress
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.run import Training

_WARM_UP = 0.05  # of all steps


@dataclass(frozen=True, slots=True)
class Epoch:
    epoch: int
    train_loss: float
    valid_loss: float


def _collate(items: list[Item]) -> list[torch.Tensor]:
    return [
        torch.from_numpy(np.stack([item[key] for item in items])) for key in ("features", "motion", "target")
    ]


class Trainer:
    """An epoch's randomness follows from the seed and its number alone, so a resumed run is the same run."""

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
        self._device, self._settings, self._rank, self._processes = best_device(), settings, rank, processes
        self._training, self._validation, self._distinct = training, validation, len(training) // (1 + mirror)
        if self._distinct < processes:
            raise SixdofError(
                f"There are {self._distinct} training windows for {processes} processes; add data, "
                "or use fewer."
            )
        torch.backends.cudnn.deterministic = True
        np.empty(31 << 20, np.uint8)  # glibc keeps twice its largest freed block, so steps fault no pages in
        self.network = network.to(self._device)
        self._shared = torch.nn.parallel.DistributedDataParallel(network) if processes > 1 else network
        matrices = network.hidden_matrices() if settings.muon else []
        others = [
            parameter for parameter in network.parameters() if id(parameter) not in set(map(id, matrices))
        ]
        self._optimisers: dict[str, torch.optim.Optimizer] = {
            "adam": torch.optim.Adam(others, settings.learning_rate, fused=True)
        }
        if matrices:
            dtype = torch.bfloat16 if has_bfloat16(self._device) else torch.float32
            self._optimisers["muon"] = Muon(matrices, settings.learning_rate, dtype)

    def order(self, epoch: int) -> list[int]:
        """This process's windows. Each window is in one process's, as itself or as its mirror image."""
        rng = np.random.default_rng([self._settings.seed, epoch])
        order = rng.permutation(self._distinct) + self._distinct * rng.integers(
            len(self._training) // self._distinct, size=self._distinct
        )
        return [
            int(at)
            for at in order[: len(order) - len(order) % self._processes][self._rank :: self._processes]
        ]

    def _batches(self, windows: Any, order: Any) -> Iterator[list[torch.Tensor]]:
        on_gpu = self._device.type == "cuda"  # on a CPU, workers would only take the network's cores
        loader = DataLoader(
            windows,
            self._settings.batch,
            sampler=order,
            num_workers=min(4, os.cpu_count() or 1) * on_gpu,
            pin_memory=on_gpu,
            collate_fn=_collate,
        )
        for batch in loader:
            yield [tensor.to(self._device, non_blocking=True) for tensor in batch]

    def fit_epoch(self, epoch: int, progress: Progress | None = None) -> float:
        settings, order = self._settings, self.order(epoch)
        steps, total = math.ceil(len(order) / settings.batch), torch.zeros((), device=self._device)
        torch.manual_seed(int(np.random.default_rng([settings.seed, epoch, self._rank]).integers(2**62)))
        self._shared.train()
        for step, (features, motion, target) in enumerate(
            self._batches(self._training, order), epoch * steps + 1
        ):
            done = step / (settings.epochs * steps + 1)
            rate = settings.learning_rate * (
                min(done / _WARM_UP, 1, 2 * (1 - done)) if settings.anneal else 1
            )
            output, hints = self._shared(features, motion, hinted=True)
            loss = adpit_loss(output, target)
            torch.autograd.backward(loss + settings.hints * hint_loss(hints, target))
            for optimiser in self._optimisers.values():
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                optimiser.zero_grad()
            total += loss.detach()
            if progress:
                progress(step, settings.epochs * steps)
        return float(total) / steps

    def validate(self) -> float:
        self.network.eval()
        with torch.inference_mode():
            batches = self._batches(self._validation, range(len(self._validation)))
            return sum(
                float(adpit_loss(self.network(features, motion), target)) * len(target)
                for features, motion, target in batches
            ) / len(self._validation)

    def save(self, path: Path, history: list[Epoch]) -> None:
        moments = {
            f"{kind}/{at}/{name}": value
            for kind, optimiser in self._optimisers.items()
            for at, own in optimiser.state_dict()["state"].items()
            for name, value in own.items()
        }
        save_tensors(path, {**self.network.state_dict(), **moments}, list(map(asdict, history)))

    def resume(self, path: Path) -> list[Epoch]:
        if not path.exists():
            return []
        tensors, history = load_tensors(path)
        for kind, optimiser in self._optimisers.items():
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for key in [key for key in tensors if key.startswith(f"{kind}/")]:
                moments.setdefault(int(key.split("/")[1]), {})[key.split("/")[2]] = tensors.pop(key)
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.network.load_state_dict(tensors)
        return [Epoch(**epoch) for epoch in history]
