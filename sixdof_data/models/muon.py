"""Muon (Jordan et al., 2024): momentum whose matrix is made orthogonal. torch's own takes no convolutions."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of Adam's, so that one learning rate serves both."""

    def __init__(self, parameters: Iterable[torch.Tensor], learning_rate: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": learning_rate})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), (a, b, c) = self.param_groups, _NEWTON_SCHULZ
        for shape in dict.fromkeys(parameter.shape for parameter in group["params"]):
            alike = [parameter for parameter in group["params"] if parameter.shape == shape]
            updates = torch.stack(list(map(self._look_ahead, alike)))
            tall = updates.shape[1] > updates.shape[2]
            updates = (updates.mT if tall else updates) / (updates.norm(dim=(1, 2), keepdim=True) + 1e-9)
            for _ in range(5):
                gram = updates @ updates.mT
                updates = updates.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), updates, beta=a)
            for parameter, update in zip(alike, updates.mT if tall else updates, strict=True):
                parameter.add_(update.reshape(shape), alpha=-group["lr"] * max(update.shape) ** 0.5 / 3)

    def _look_ahead(self, parameter: Any) -> Any:
        if "momentum" not in self.state[parameter]:
            self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momentum = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
        return parameter.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype)
