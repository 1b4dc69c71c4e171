"""Muon (Jordan et al., 2024): momentum whose matrix is made orthogonal. torch's own takes no convolutions."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Jordan's coefficients of x, x^3 and x^5
_NEWTON_SCHULZ_STEPS = 5
_ROWS_APART = 16  # matrices this alike share a stack


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of Adam's, so that one learning rate serves both.

    Small products cost mostly their calls, so matrices are stacked. Padding with zeros changes no value.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": learning_rate})
        alike: dict[int, list[Tensor]] = {}
        for parameter in self.param_groups[0]["params"]:
            alike.setdefault(math.ceil(len(_wide(parameter)) / _ROWS_APART), []).append(parameter)
        self._stacks = []
        for own in alike.values():
            rows, columns = map(max, zip(*(_wide(parameter).shape for parameter in own), strict=True))
            self._stacks.append((own, own[0].new_zeros((len(own), rows, columns), dtype=dtype)))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"]
        a, b, c = _NEWTON_SCHULZ
        for own, stack in self._stacks:
            for parameter, padded in zip(own, stack, strict=True):
                ahead = _wide(self._look_ahead(parameter))
                padded[: len(ahead), : ahead.shape[1]] = ahead.div_(ahead.norm() + 1e-9)
            updates = stack
            for _ in range(_NEWTON_SCHULZ_STEPS):
                gram = updates @ updates.mT
                updates = updates.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), updates, beta=a)
            for parameter, update in zip(own, updates, strict=True):
                matrix = _wide(parameter)
                rows, columns = matrix.shape
                matrix.add_(update[:rows, :columns], alpha=-rate * columns**0.5 / 3)

    def _look_ahead(self, parameter: Any) -> Any:
        if "momentum" not in self.state[parameter]:
            self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momentum = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
        return parameter.grad.lerp(momentum, _MOMENTUM)


def _wide(weights: Tensor) -> Tensor:
    """A view as a matrix with no more rows than columns."""
    matrix = weights.view(len(weights), -1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix
