"""Vive trackers, through OpenVR."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats
from sixdof_data.takes.take_writer import POLLED, Polled
from sixdof_recorder.devices import DeviceError, TrackerDevice, sleep_until_next_poll

_UNIVERSE = "raw-universe"  # logged like a tracker: the driver's frame in the room's
_SURVEY_EVERY_S = 1  # our choice: serials, batteries and the universe change seldom
_MAX_DETERMINANT_ERROR = 0.01  # our choice: far over float32's rounding, and a rotation's determinant is 1
_SLOWEST_CALL_S = 0.004  # a pose has no stamp of its own, so one from a slower call cannot be placed
# OpenVR's TrackedDevicePose_t, without its velocities.
_POSE = np.dtype(
    {
        "names": ["matrix", "result", "valid", "connected"],
        "formats": [("f4", (3, 4)), "i4", "?", "?"],
        "offsets": [0, 72, 76, 77],
        "itemsize": 80,
    }
)


class SteamVR(TrackerDevice):
    axes = "openvr"
    stopped_message = "The trackers stopped answering; start SteamVR again."
    shifted_message = "SteamVR moved the room's origin; wake every tracker, then go on."

    def host_time_s(self, device_time_s: Floats) -> Floats:
        """OpenVR gives the pose at the moment of asking, so the host's clock stamps it."""
        return device_time_s

    def connect(self, openvr: Any) -> Any:
        try:
            return openvr.init(openvr.VRApplication_Background)
        except openvr.OpenVRError as error:  # its message is mostly empty
            if _lacks_interface(openvr, error):
                raise DeviceError(
                    f"SteamVR is too old: it lacks {openvr.IVRSystem_Version}. Update it in Steam, "
                    "and start it again."
                ) from None
            remedy = (
                "start SteamVR" if openvr.isRuntimeInstalled() else "install SteamVR from Steam and start it"
            )
            raise DeviceError(
                f"SteamVR does not answer ({type(error).__name__}); {remedy}. docs/recording.md shows how to "
                "run it without a headset, and `sixdof record --rehearse` works without it."
            ) from None

    def run(
        self, emit: Callable[[Polled], None], shifted: Callable[[], None], running: Callable[[], bool]
    ) -> None:
        try:
            import openvr
        except (ImportError, OSError) as error:
            raise DeviceError(
                f"OpenVR does not load here ({error}); record on 64-bit Intel Windows or Linux."
            ) from None
        system = self.connect(openvr)
        try:
            poller = _Poller(openvr, system)
            while running():
                poller.handle_events(shifted)
                emit(poller.poll())
                sleep_until_next_poll()
        finally:
            openvr.shutdown()


def _lacks_interface(openvr: Any, error: Exception) -> bool:
    """The package's own test of the version raises an error with no code; the runtime's errors have one."""
    codes = openvr.VRInitError_Init_InterfaceNotFound, openvr.VRInitError_Init_InvalidInterface
    return not isinstance(error, openvr.error_code.ErrorCode) or error.error_value in codes


class _Poller:
    def __init__(self, openvr: Any, system: Any) -> None:
        self._openvr = openvr
        self._system = system
        self._buffer = (openvr.TrackedDevicePose_t * openvr.k_unMaxTrackedDeviceCount)()
        self._poses = np.frombuffer(self._buffer, _POSE)
        self._devices = np.zeros(len(self._poses), POLLED)  # by OpenVR's index, which is not stable
        self._connected = np.zeros(len(self._poses), bool)
        self._survey_due_s = 0.0

    def handle_events(self, shifted: Callable[[], None]) -> None:
        openvr = self._openvr
        event = openvr.VREvent_t()
        while self._system.pollNextEvent(event):
            if event.eventType == openvr.VREvent_Quit:
                self._system.acknowledgeQuit_Exiting()
                raise DeviceError("SteamVR quit; start it again.")
            if event.eventType in (
                openvr.VREvent_ChaperoneUniverseHasChanged,
                openvr.VREvent_StandingZeroPoseReset,
            ):
                shifted()
            if (
                openvr.VREvent_TrackedDeviceActivated
                <= event.eventType
                <= openvr.VREvent_TrackedDeviceUpdated
            ):
                self._survey_due_s = 0

    def poll(self) -> Polled:
        """One row for each device that has been seen, and after a survey one for the universe."""
        openvr = self._openvr
        before_s = time.perf_counter()
        self._system.getDeviceToAbsoluteTrackingPose(openvr.TrackingUniverseStanding, 0, self._buffer)
        after_s = time.perf_counter()
        if after_s - before_s > _SLOWEST_CALL_S:
            return np.zeros(0, POLLED)
        connections_changed = not np.array_equal(self._poses["connected"], self._connected)
        surveying = connections_changed or after_s > self._survey_due_s
        if surveying:
            self._survey()
            self._survey_due_s = after_s + _SURVEY_EVERY_S
        known = self._devices["tracker"] != b""
        poses = self._poses[known]
        rows: Polled = self._devices[known]
        rows["connected"] = poses["connected"]
        rows["result"] = np.where(poses["connected"], poses["result"], 0)
        # A hidden tracker stays "valid" for a second or two while it drifts; only its result says so.
        rows["valid"] = poses["valid"] & (rows["result"] == openvr.TrackingResult_Running_OK)
        _fill_poses(rows, poses["matrix"])
        if surveying:
            rows = np.append(rows, self._universe_row())
        rows["time_s"] = (before_s + after_s) / 2
        return rows

    def _universe_row(self) -> Polled:
        row = np.zeros(1, POLLED)
        row["tracker"] = _UNIVERSE
        row["valid"] = True
        row["log_only"] = True
        universe = self._system.getRawZeroPoseToStandingAbsoluteTrackingPose()
        _fill_poses(row, np.ctypeslib.as_array(universe.m)[None])
        return row

    def _survey(self) -> None:
        """Read each connected device's serial and battery.

        A device that drops out keeps its row, as invalid, until its index or its serial turns up anew.
        """
        openvr = self._openvr
        serials = self._devices["tracker"]
        batteries = self._devices["battery"]
        self._connected = self._poses["connected"].copy()
        for index in np.flatnonzero(self._connected).tolist():
            serials[index] = b""
            batteries[index] = np.nan
            with suppress(openvr.OpenVRError):  # a base station has no battery
                serial = self._system.getStringTrackedDeviceProperty(index, openvr.Prop_SerialNumber_String)
                serials[serials == serial.encode()] = b""
                serials[index] = serial.encode()
                batteries[index] = self._system.getFloatTrackedDeviceProperty(
                    index, openvr.Prop_DeviceBatteryPercentage_Float
                )


def _fill_poses(rows: Polled, matrices: Floats) -> None:
    """From OpenVR's (n, 3, 4) rotations and positions. A row whose matrix is no rotation becomes invalid."""
    rotations = np.nan_to_num(matrices[:, :, :3], posinf=0, neginf=0)
    rows["valid"] &= np.abs(np.linalg.det(rotations) - 1) < _MAX_DETERMINANT_ERROR
    valid = rows["valid"]
    if valid.any():
        quat_xyzw = Rotation.from_matrix(rotations[valid]).as_quat()
        rows["pose"][valid] = np.hstack([matrices[valid, :, 3], quat_xyzw])
