"""Vive trackers, through OpenVR."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.takes.take_writer import POLLED, Polled
from sixdof_recorder.devices import POLL_HZ, UNIVERSE, DeviceError

_SLOWEST_CALL_S = 0.004  # a pose has no stamp of its own, so one from a slower call cannot be placed
_POSE = np.dtype(
    {
        "names": ["matrix", "result", "valid", "connected"],
        "formats": [("f4", (3, 4)), "i4", "?", "?"],
        "offsets": [0, 72, 76, 77],
        "itemsize": 80,
    }
)


class SteamVR:
    def connect(self, openvr: Any) -> Any:
        try:
            return openvr.init(openvr.VRApplication_Background)
        except openvr.OpenVRError as error:  # its message is empty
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
                time.sleep(-time.perf_counter() % (1 / POLL_HZ))
        finally:
            openvr.shutdown()


class _Poller:
    def __init__(self, openvr: Any, system: Any) -> None:
        self._openvr, self._system = openvr, system
        self._buffer = (openvr.TrackedDevicePose_t * openvr.k_unMaxTrackedDeviceCount)()
        self._poses = np.frombuffer(self._buffer, _POSE)
        self._devices = np.zeros(len(self._poses), POLLED)  # by OpenVR's index, which is not stable
        self._connected = np.zeros(len(self._poses), bool)
        self._due_s = 0.0

    def handle_events(self, shifted: Callable[[], None]) -> None:
        openvr, event = self._openvr, self._openvr.VREvent_t()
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
                self._due_s = 0

    def poll(self) -> Polled:
        openvr, before_s = self._openvr, time.perf_counter()
        self._system.getDeviceToAbsoluteTrackingPose(openvr.TrackingUniverseStanding, 0, self._buffer)
        after_s = time.perf_counter()
        if after_s - before_s > _SLOWEST_CALL_S:
            return self._devices[:0]
        surveying = after_s > self._due_s or not np.array_equal(self._poses["connected"], self._connected)
        if surveying:
            self._identify()
            self._due_s = after_s + 1
        known = self._devices["tracker"] != b""
        readings: Polled = self._devices[known]
        poses = self._poses[known]
        # A hidden tracker stays "valid" for a second or two while it drifts; only its result says so.
        readings["valid"] = (
            poses["connected"] & poses["valid"] & (poses["result"] == openvr.TrackingResult_Running_OK)
        )
        readings["result"], matrix = poses["result"] * poses["connected"], poses["matrix"]
        if surveying:
            readings = np.append(readings, np.array((0, UNIVERSE, np.zeros(7), True, 0, np.nan), POLLED))
            universe = self._system.getRawZeroPoseToStandingAbsoluteTrackingPose()
            matrix = np.concatenate([matrix, [np.ctypeslib.as_array(universe.m)]])
        readings["time_s"] = (before_s + after_s) / 2
        readings["valid"] &= (
            np.abs(np.linalg.det(np.nan_to_num(matrix[..., :3], posinf=0, neginf=0)) - 1) < 0.01
        )
        if (valid := readings["valid"]).any():
            quat_xyzw = Rotation.from_matrix(matrix[valid, :, :3]).as_quat()
            readings["pose"][valid] = np.hstack([matrix[valid, :, 3], quat_xyzw])
        return readings

    def _identify(self) -> None:
        """A device that drops out keeps its row, as invalid, until its index or its serial turns up anew."""
        openvr, devices = self._openvr, self._devices
        self._connected = self._poses["connected"].copy()
        for index in np.flatnonzero(self._connected).tolist():
            devices[index]["tracker"], devices[index]["battery"] = b"", np.nan
            with suppress(openvr.OpenVRError):  # a base station has no battery
                serial = self._system.getStringTrackedDeviceProperty(
                    index, openvr.Prop_SerialNumber_String
                ).encode()
                devices["tracker"][devices["tracker"] == serial] = b""
                devices[index]["tracker"] = serial
                charge = self._system.getFloatTrackedDeviceProperty(
                    index, openvr.Prop_DeviceBatteryPercentage_Float
                )
                devices[index]["battery"] = charge
