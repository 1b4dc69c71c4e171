"""Causal-SELDNet, with the paper's choices of fusion (section 3).

Every layer sees only the past. A `State` holds that past, so a recording may be fed in pieces.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sixdof_data.dataset.targets import TRACKS
from sixdof_data.models.motion_input import MOTION_INPUTS
from sixdof_schemas.run import ModelName, MotionSource

State = dict[nn.Module, Tensor]
_FILTERS = 64
_SENSOR_FILTERS = (64, 32, 16)  # of each block
_FREQUENCY_POOLS = (4, 4, 2)
_HIDDEN = 128
_DROPOUT = 0.05
_AUXILIARY_HEADS = "hints"  # their name in stored weights


def _with_past(layer: nn.Module, values: Tensor, frames: int, state: State | None) -> Tensor:
    """(batch, channels, time, ...) with the `frames` before it, which are zeros at the start."""
    if state is not None and layer in state:
        values = torch.cat([state[layer], values], dim=2)
    else:
        values = functional.pad(values, [0, 0] * (values.dim() - 3) + [frames, 0])
    if state is not None:
        state[layer] = values[:, :, -frames:]
    return values


class _SoundBlock(nn.Module):
    def __init__(self, inputs: int, pool: tuple[int, int]) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, _FILTERS, 3, padding=(0, 1), bias=False)
        self.norm = nn.BatchNorm2d(_FILTERS)
        self.pool = nn.MaxPool2d(pool)

    def forward(self, sound: Tensor, state: State | None) -> Tensor:
        sound = _with_past(self, sound, 2, state).contiguous(memory_format=torch.channels_last)
        return functional.relu(self.pool(self.norm(self.convolution(sound))))  # the same as ReLU first


class _SensorBlock(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.first = nn.Conv1d(inputs, filters, 5, bias=False)
        self.second = nn.Conv1d(filters, filters, 5, bias=False)
        self.first_norm = nn.BatchNorm1d(filters)
        self.second_norm = nn.BatchNorm1d(filters)
        self.skip = nn.Conv1d(inputs, filters, 1)

    def forward(self, motion: Tensor, state: State | None) -> Tensor:
        inner = functional.relu(self.first_norm(self.first(_with_past(self.first, motion, 4, state))))
        return functional.relu(
            self.second_norm(self.second(_with_past(self.second, inner, 4, state))) + self.skip(motion)
        )


class _Excitation(nn.Module):
    """Gains for each channel in each frame. With sensor channels it is MMTM; without, SENet's."""

    def __init__(self, sensor_filters: int) -> None:
        super().__init__()
        both = _FILTERS + sensor_filters
        self.gains = nn.Sequential(
            nn.Linear(both, both // 4), nn.ReLU(), nn.Linear(both // 4, both), nn.Sigmoid()
        )

    def forward(self, sound: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        gains = 2 * self.gains(torch.cat([sound.mean(dim=3), motion], dim=1).transpose(1, 2)).transpose(1, 2)
        return sound * gains[:, :_FILTERS, :, None], motion * gains[:, _FILTERS:]


class Network(nn.Module):
    mean: Tensor
    scale: Tensor
    motion_at_rest: Tensor
    motion_scale: Tensor

    def __init__(
        self,
        model: ModelName,
        planes: int,
        bands: int,
        time_pool: int,
        classes: int,
        motion: MotionSource = "trackers",
    ) -> None:
        super().__init__()
        self.model = model
        self.time_pool = time_pool
        self.register_buffer("mean", torch.zeros(planes, 1, bands))
        self.register_buffer("scale", torch.ones(planes, 1, bands))
        self.register_buffer("motion_at_rest", torch.tensor(MOTION_INPUTS[motion].at_rest), persistent=False)
        self.register_buffer("motion_scale", torch.tensor(MOTION_INPUTS[motion].scale))
        sensed = _SENSOR_FILTERS if model in ("concat", "mmtm") else ()
        pools = zip((time_pool, 1, 1), _FREQUENCY_POOLS, strict=True)
        self.sound = nn.ModuleList(map(_SoundBlock, (planes, _FILTERS, _FILTERS), pools))
        self.sensor = nn.ModuleList(map(_SensorBlock, (6, *sensed), sensed))
        self.excitation = nn.ModuleList(map(_Excitation, {"senet": (0, 0, 0), "mmtm": sensed}.get(model, ())))
        self.memory = nn.GRU(
            bands // 32 * _FILTERS + sum(sensed[-1:]), _HIDDEN, 2, batch_first=True, dropout=_DROPOUT
        )
        self.head = nn.Sequential(
            nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, TRACKS * 3 * classes), nn.Tanh()
        )

        # They read the GRU's input and its output, in training only.
        heads = nn.ModuleList(nn.Linear(width, classes + 3) for width in (self.memory.input_size, _HIDDEN))
        self.add_module(_AUXILIARY_HEADS, heads)

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = self.sound, self.memory, self.head[0]
        return [parameter for layer in layers for parameter in layer.parameters() if parameter.dim() > 1]

    def forward(
        self, features: Tensor, motion: Tensor, state: State | None = None, with_auxiliary: bool = False
    ) -> Any:
        """From (batch, planes, frames × time_pool, bands) and (batch, frames, 6): (batch, frames, 3, xyz,
        classes).
        """
        sound = (features - self.mean) * self.scale
        motion = ((motion - self.motion_at_rest) * self.motion_scale).transpose(1, 2)
        with torch.autocast(
            sound.device.type, torch.bfloat16, enabled=self.training and has_bfloat16(sound.device)
        ):
            for at, block in enumerate(self.sound):
                sound = block(sound, state)
                motion = self.sensor[at](motion, state) if self.sensor else motion[:, :0]
                if self.excitation:
                    sound, motion = self.excitation[at](sound, motion)
                sound = functional.dropout2d(sound, _DROPOUT, self.training)
        joint = torch.cat([sound.transpose(1, 2).flatten(2), motion.transpose(1, 2)], dim=2).float()
        remembered, hidden = self.memory(joint, None if state is None else state.get(self.memory))
        if state is not None:
            state[self.memory] = hidden
        remembered = remembered.tanh()
        output = self.head(remembered).unflatten(2, (TRACKS, 3, -1))
        if not with_auxiliary:
            return output
        early_head, late_head = self.get_submodule(_AUXILIARY_HEADS).children()
        return output, torch.stack([early_head(joint), late_head(remembered)])


def has_bfloat16(device: torch.device) -> bool:
    """In hardware; emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
