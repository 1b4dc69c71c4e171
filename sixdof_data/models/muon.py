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
        for parameter in group["params"]:
            if "momentum" not in self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
            momentum = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
            update = parameter.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype)
            tall = update.shape[0] > update.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-9)
            for _ in range(5):
                gram = update @ update.T
                update = torch.addmm(update, torch.addmm(gram, gram, gram, beta=b, alpha=c), update, beta=a)
            parameter.add_(
                (update.T if tall else update).reshape(parameter.shape),
                alpha=-group["lr"] * max(update.shape) ** 0.5 / 3,
            )
