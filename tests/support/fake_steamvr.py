"""OpenVR's C function table, filled in from Python, under the real `openvr` wrappers.

Run as a script, it is the `sixdof` command with this in place of SteamVR. Files in the working folder
are its controls: `steamvr-event` holds an event to send, `steamvr-hide` a serial to hide,
`steamvr-wave` the only serial that moves, and `steamvr-state` one of "old", "off" and "no room setup".
"""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from sixdof_recorder.steamvr import SteamVR

# In OpenVR's axes, facing the front: x right, y up, z back.
WORN_M = {"LHR-TOP": [0, 0.08, 0], "LHR-LEFT": [-0.11, -0.04, 0], "LHR-RIGHT": [0.11, -0.04, 0]}
STANDING_M = {"LHR-A": [0, 1.6, -2], "LHR-B": [-2, 1.6, 0], "LHB-BASE": [2, 2.4, 2]}
SERIALS = dict(
    zip([7, 2, 11, 3, 63, 1], [*WORN_M, *STANDING_M], strict=True)
)  # index 0 is the absent headset


def yaw_deg(host_s):
    return 90 * np.sin(1.5 * host_s)


def told(name):
    path = Path(f"steamvr-{name}")
    return path.read_text() if path.exists() else ""


class FakeSteamVR(SteamVR):
    def connect(self, openvr):
        """The real `openvr.init`, on a runtime whose functions are the ones below."""
        state = told("state")
        origin_m = STANDING_M["LHB-BASE"] if state == "no room setup" else [0, 0, 0]
        table = openvr.IVRSystem_FnTable()
        types = dict(openvr.IVRSystem_FnTable._fields_)
        self.alive = []  # ctypes must not collect the callbacks

        def provide(function):
            kind = own = types[function.__name__]
            if ctypes.c_char_p in kind._argtypes_:  # ctypes would hand over a copy of an output buffer
                arguments = [ctypes.c_void_p if one is ctypes.c_char_p else one for one in kind._argtypes_]
                own = ctypes.CFUNCTYPE(kind._restype_, *arguments)
            if kind._restype_ is openvr.HmdMatrix34_t:  # returned through a hidden first argument
                own = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(kind._restype_))
            self.alive.append(own(function))
            setattr(table, function.__name__, ctypes.cast(self.alive[-1], kind))

        @provide
        def getDeviceToAbsoluteTrackingPose(origin, ahead_s, poses, count):
            assert (origin, ahead_s, count) == (openvr.TrackingUniverseStanding, 0, 64)
            now_s = time.perf_counter()
            waved = told("wave")
            hidden = told("hide")
            yaw_rad = np.radians(0 if waved else yaw_deg(now_s))
            cos = np.cos(yaw_rad)
            sin = np.sin(yaw_rad)
            turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
            for index, serial in SERIALS.items():
                matrix = np.frombuffer(poses[index].mDeviceToAbsoluteTracking, np.float32).reshape(3, 4)
                worn = serial in WORN_M
                matrix[:, :3] = turn[:, [1, 2, 0]] if worn else np.diag([-1, 1, -1])  # exactly 180 degrees
                matrix[:, 3] = turn @ WORN_M[serial] + [0, 1.6, 0] if worn else STANDING_M[serial]
                matrix[:, 3] -= origin_m
                if serial in (waved, hidden):
                    matrix[0, 3] += 0.2 * np.sin(9 * now_s)
                poses[index].bPoseIsValid = poses[index].bDeviceIsConnected = 1
                poses[index].eTrackingResult = 101 if serial == hidden else 200

        @provide
        def getStringTrackedDeviceProperty(index, prop, buffer, size, error):
            assert prop == openvr.Prop_SerialNumber_String
            text = SERIALS[index].encode() + b"\0"
            error[0] = openvr.TrackedProp_BufferTooSmall if size < len(text) else openvr.TrackedProp_Success
            if size >= len(text):
                ctypes.memmove(buffer, text, len(text))
            return len(text)

        @provide
        def getFloatTrackedDeviceProperty(index, prop, error):
            assert prop == openvr.Prop_DeviceBatteryPercentage_Float
            error[0] = openvr.TrackedProp_UnknownProperty if SERIALS[index] == "LHB-BASE" else 0
            return 0.8

        @provide
        def getRawZeroPoseToStandingAbsoluteTrackingPose(matrix):
            np.frombuffer(matrix[0], np.float32)[:] = np.eye(3, 4).ravel()
            return ctypes.addressof(matrix[0])

        @provide
        def pollNextEvent(event, size):
            if kind := told("event"):
                Path("steamvr-event").unlink()
                event[0].eventType = int(kind)
            return bool(kind)

        @provide
        def acknowledgeQuit_Exiting():
            os.kill(os.getpid(), 9)  # as SteamVR does

        def start(error, application, _startup_info):
            assert application == openvr.VRApplication_Background
            error._obj.value = openvr.VRInitError_Init_NoServerForBackgroundApp if state == "off" else 0

        self.alive.append(table)
        newest = b"IVRSystem_022" if state == "old" else b"IVRSystem_023"
        library = openvr._openvr
        library.VR_InitInternal2 = start
        library.VR_IsRuntimeInstalled = lambda: True
        library.VR_IsInterfaceVersionValid = lambda version: version <= newest
        library.VR_GetGenericInterface = lambda _version, _error: ctypes.addressof(table)
        return super().connect(openvr)


if __name__ == "__main__":
    from sixdof_data.cli import main
    from sixdof_recorder.hardware import TRACKER_DEVICES

    TRACKER_DEVICES["steamvr"] = "__main__:FakeSteamVR"
    main(prog_name="sixdof")
