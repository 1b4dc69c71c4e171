"""Sound interfaces, through sounddevice."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_recorder.devices import DeviceError, Exchange, sample_type
from sixdof_schemas.lab import Audio

# Where several drivers offer one interface: those that give all its channels, unmixed, come first.
_DRIVERS = ("ASIO", "JACK", "Core Audio", "ALSA", "WASAPI", "WDM-KS", "MME")
# These report how much their buffer could hold as the input latency, but hand over each block as soon as it
# is full (pa_linux_alsa.c, pa_win_wasapi.c). To subtract that figure would make the clock's readings early.
_DRIVERS_THAT_REPORT_CAPACITY = ("ALSA", "WASAPI")
_MAX_ASIO_BUFFER = 4096  # samples; our choice, which keeps the round trip within the preflight's search
_LOOK_EVERY_S = 0.05  # for a request to stop


@dataclass(frozen=True, slots=True)
class SoundDevice:
    index: int
    name: str
    host_api: str
    inputs: int
    outputs: int
    sample_rate: float

    def __str__(self) -> str:
        return f"{self.name} ({self.host_api}): {self.inputs} in, {self.outputs} out, {self.sample_rate:g} Hz"


def _library() -> Any:
    os.environ.setdefault("SD_ENABLE_ASIO", "1")
    try:
        import sounddevice
    except OSError:
        raise DeviceError(
            "PortAudio is not installed; on Debian or Ubuntu, run `sudo apt install libportaudio2`. "
            "`sixdof record --rehearse` works without it."
        ) from None
    return sounddevice


def list_sound_devices() -> list[SoundDevice]:
    library = _library()
    return [
        SoundDevice(
            device["index"],
            device["name"],
            library.query_hostapis(device["hostapi"])["name"],
            device["max_input_channels"],
            device["max_output_channels"],
            device["default_samplerate"],
        )
        for device in library.query_devices()
    ]


def choose_devices(devices: list[SoundDevice], audio: Audio) -> tuple[SoundDevice, SoundDevice]:
    """The input and the output device, under one driver. With no outputs, both are the input device."""

    def rank(driver: str) -> int:
        return next((place for place, name in enumerate(_DRIVERS) if name in driver), len(_DRIVERS))

    def named(fitting: list[SoundDevice], name: str) -> list[SoundDevice]:
        exact = [one for one in fitting if one.name.casefold() == name.casefold()]
        return exact or [one for one in fitting if name.casefold() in one.name.casefold()]

    for driver in sorted({one.host_api for one in devices}, key=rank):
        own = [
            one
            for one in devices
            if one.host_api == driver and audio.host_api.casefold() in driver.casefold()
        ]
        inputs = named([one for one in own if one.inputs >= audio.input_count], audio.device)
        outputs = named(
            [one for one in own if one.outputs >= audio.output_count], audio.output_device or audio.device
        )
        if not audio.output_count:
            outputs = inputs
        elif not audio.output_device:
            outputs = [one for one in outputs if one in inputs] or outputs
        if len(inputs) == len(outputs) == 1:
            return inputs[0], outputs[0]
        if inputs and outputs:
            key = "device" if len(inputs) > 1 else "output_device"
            several = inputs if len(inputs) > 1 else outputs
            raise DeviceError(
                f"Several sound devices fit: {'; '.join(one.name for one in several)}. "
                f"Name one as {key} under [audio] in rig.toml."
            )
    name = f" named like {audio.device!r}" if audio.device else ""
    and_outputs = f" and {audio.output_count} outputs" if audio.output_count else ""
    raise DeviceError(
        f"No sound device{name} has {audio.input_count} inputs{and_outputs} "
        f"(found: {'; '.join(map(str, devices)) or 'none'}). Plug it in, or correct [audio] in rig.toml."
    )


def _latency_s(device: SoundDevice, side: str, audio: Audio) -> float:
    """The latency to ask for, from which PortAudio chooses the driver's buffer.

    A fixed block size is never asked for: PortAudio would cut the driver's buffers up, and blur their times.
    The default is high, which is safe; but to an ASIO driver that means its largest buffer, up to a second.
    """
    if audio.buffer_samples:
        return audio.buffer_samples / audio.sample_rate
    high_s: float = _library().query_devices(device.index)[f"default_high_{side}_latency"]
    return min(high_s, _MAX_ASIO_BUFFER / audio.sample_rate) if "ASIO" in device.host_api else high_s


class PortAudio:
    """The `AudioDevice` for a real interface."""

    def run(self, audio: Audio, exchange: Exchange, running: Callable[[], bool]) -> None:
        library = _library()
        source, sink = choose_devices(list_sound_devices(), audio)
        failures: list[Exception] = []
        age_s = 0.0  # known once the stream is open, which is before its first callback

        def callback(heard: Any, played: Any, _frames: int, _time: Any, status: Any) -> None:
            try:
                exchange(heard, played, bool(status) and not status.priming_output, age_s)
            except Exception as error:  # sounddevice would only print it
                failures.append(error)
                raise library.CallbackAbort from None

        def input_callback(heard: Any, frames: int, stream_time: Any, status: Any) -> None:
            callback(heard, np.empty((frames, 0), np.float32), frames, stream_time, status)

        unconverted = None  # the system's mixer would resample, and offer two channels
        if "WASAPI" in source.host_api:
            unconverted = library.WasapiSettings(exclusive=True)
        elif "Core Audio" in source.host_api:
            unconverted = library.CoreAudioSettings(
                change_device_parameters=True, fail_if_conversion_required=True
            )
        try:
            if audio.output_count:
                stream = library.Stream(
                    audio.sample_rate,
                    device=(source.index, sink.index),
                    channels=(audio.input_count, audio.output_count),
                    dtype=(sample_type(audio), "float32"),
                    latency=(_latency_s(source, "input", audio), _latency_s(sink, "output", audio)),
                    extra_settings=unconverted,
                    callback=callback,
                    dither_off=True,
                )
                input_latency_s = stream.latency[0]
            else:
                stream = library.InputStream(
                    audio.sample_rate,
                    device=source.index,
                    channels=audio.input_count,
                    dtype=sample_type(audio),
                    latency=_latency_s(source, "input", audio),
                    extra_settings=unconverted,
                    callback=input_callback,
                    dither_off=True,
                )
                input_latency_s = stream.latency
            if not any(name in source.host_api for name in _DRIVERS_THAT_REPORT_CAPACITY):
                age_s = input_latency_s
            with stream:
                while running() and not failures:
                    time.sleep(_LOOK_EVERY_S)
        except library.PortAudioError as error:
            raise DeviceError(
                f"{source} cannot run at {audio.sample_rate} Hz ({error}); close other programs that use it, "
                "and check its rate against [audio] in rig.toml."
            ) from None
        if failures:
            raise failures[0]
