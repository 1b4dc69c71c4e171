"""The training losses. Outputs and targets are multi-ACCDOA: (batch, frames, tracks, xyz, classes)."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from sixdof_data.dataset.targets import TRACKS

# Our choice: the auxiliary losses stay small, and every class starts out unlikely.
_DETECTION_WEIGHT = 0.2
_DIRECTION_WEIGHT = 0.1
_PRIOR_LOGIT = -2

# Each way of giving every track a source, such that each of the first n sources has a track.
_PERMUTATIONS = [way for way in product(range(TRACKS), repeat=TRACKS) if set(way) == set(range(max(way) + 1))]
_PAIRS = functional.one_hot(torch.tensor(_PERMUTATIONS), TRACKS).flatten(1).T.float()
_SOURCES = torch.tensor([max(way) + 1 for way in _PERMUTATIONS])


def auxiliary_loss(auxiliary: Tensor, target: Tensor) -> Tensor:
    """Which classes sound, and the sum of all directions, from (heads, batch, frames, classes + 3).

    An ACCDOA vector is the product of the two, so alone it teaches neither until the other is known.
    """
    logits = auxiliary[..., :-3]
    directions = auxiliary[..., -3:]
    active = target[:, :, 0].any(dim=2).float().expand_as(logits)  # a class's first sound is in track 0
    detection_loss = functional.binary_cross_entropy_with_logits(logits + _PRIOR_LOGIT, active)
    direction_loss = functional.mse_loss(directions, target.sum(dim=(2, 4)).expand_as(directions))
    return _DETECTION_WEIGHT * detection_loss + _DIRECTION_WEIGHT * direction_loss


def adpit_loss(output: Tensor, target: Tensor) -> Tensor:
    """The mean squared error under the best spread of sources over tracks (Shimada et al., 2022)."""
    # (batch, frames, track, source, class)
    errors = (output[:, :, :, None] - target[:, :, None]).square().mean(dim=4)
    by_permutation = errors.flatten(2, 3).transpose(2, 3) @ _PAIRS.to(output.device) / TRACKS
    sources = target.any(dim=3).sum(dim=2).clamp(min=1)
    has_other_count = sources[..., None] != _SOURCES.to(output.device)
    return by_permutation.masked_fill(has_other_count, torch.inf).min(dim=3).values.mean()
