"""The devices that a rig file chooses."""

from pathlib import Path
from pkgutil import resolve_name

from sixdof_data.core.errors import SixdofError
from sixdof_data.programme.plan import Step, UnplayedStep
from sixdof_recorder.devices import AudioDevice, TrackerDevice
from sixdof_recorder.portaudio import PortAudio
from sixdof_schemas.lab import Lab, Trackers

# By `device` under [trackers] in rig.toml. A device's module is imported only when it is chosen.
TRACKER_DEVICES = {
    "steamvr": "sixdof_recorder.steamvr:SteamVR",
}


def tracker_device(settings: Trackers) -> TrackerDevice:
    """Nothing is connected until the device runs."""
    device: TrackerDevice = resolve_name(TRACKER_DEVICES[settings.device])()
    return device


def require_fitting_trackers(lab: Lab, path: Path) -> None:
    """Refuse an unknown device, and axes other than the device's, which would turn or mirror every label."""
    name = lab.trackers.device
    if name not in TRACKER_DEVICES:
        raise SixdofError(
            f"{path}: trackers.device: sixdof has no tracker device {name!r}; "
            f"choose from: {', '.join(TRACKER_DEVICES)}."
        )
    axes = tracker_device(lab.trackers).axes
    if lab.rig.axes != axes:
        raise SixdofError(
            f'{path}: rig.axes is "{lab.rig.axes}", but the tracker device "{name}" reports in "{axes}" '
            f'axes, so every label would be turned or mirrored. Write axes = "{axes}" under [rig], and give '
            "room_centre and the trackers' offsets and fixed positions in those axes."
        )


class Hardware:
    """The lab's own devices. A rehearsal replaces them."""

    simulated = False

    def __init__(self, trackers: Trackers | None = None) -> None:
        self.sound: AudioDevice = PortAudio()
        self.trackers = tracker_device(trackers or Trackers())

    def devices(
        self, step: Step | UnplayedStep, folder: Path, seconds: float
    ) -> tuple[AudioDevice, TrackerDevice]:
        """For one take. They are opened afresh each time, so an unplugged one can be put back."""
        return self.sound, self.trackers

    def recorded(self, folder: Path, first_sample: int, samples: int) -> None:
        """Told of each take, where in the stream it began, and how long it is."""

    def label_file(self, folder: Path) -> Path | None:
        """The annotation of this take that the devices supply, if they know what was said."""
        return None
