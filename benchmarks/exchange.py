"""Each import and export beside a plain copy of the larger side, both flushed.

The DCASE export also runs beside a loop of soundfile and `resample_poly` over the raw WAVs.
"""

import os

import scipy.signal
import soundfile

import sixdof_data
from benchmarks.data import make_raw
from benchmarks.measure import command, plain_copy_s, remove, seconds, show


def convert_with_scipy(raw, destination):
    destination.mkdir()
    for number, path in enumerate(raw.glob("*/*/audio.wav")):
        sound = soundfile.read(path, dtype="float32")[0][:, [0, 4, 8, 12]]
        soundfile.write(destination / f"{number}.wav", scipy.signal.resample_poly(sound, 1, 2), 24_000)
    os.sync()


def compare(case, verb, kind, source, destination, copied, **figures):
    python_s = seconds(getattr(sixdof_data, f"{verb}_{kind}"), source, destination)
    remove(destination)
    command_s, peak_mib = command(verb, kind, source, destination)
    copy_s = plain_copy_s(copied, destination.with_name("copy"))
    show(
        f"{case}: {verb} {kind}",
        copy_s=copy_s,
        python_s=python_s,
        command_s=command_s,
        peak_mib=peak_mib,
        **figures,
    )


def run(folder):
    for minutes in 2, 16:
        here, case = folder / str(minutes), f"{minutes} min"
        raw, out = here / "raw", here / "out"
        make_raw(raw, minutes, 60)
        sixdof_data.build_labels(raw, out)
        sixdof_data.split(out)
        compare(
            case,
            "export",
            "dcase",
            out,
            here / "dcase",
            out,
            scipy_s=seconds(convert_with_scipy, raw, here / "peer"),
        )
        for kind in "6dof", "release":
            compare(case, "export", kind, out, here / kind, out)
        for kind in "6dof", "dcase":
            compare(case, "import", kind, here / kind, here / f"from-{kind}", here / kind)
        take = next(raw.glob("*/take-001"))
        options = (
            "--offset 1 --subset stat --snr 6 --t60 0.3 --head LHR-TOP --loudspeaker A=LHR-A "
            "--loudspeaker B=LHR-B"
        )
        options += " --column time=time_s --units m --axes openvr --rotation quaternion"
        events = take.with_name("events.csv")
        events.write_bytes((take / "playback.csv").read_bytes())
        files = [take / "audio.wav", here / "s/t", "--trackers", take / "trackers.csv", "--events", events]
        command_s, peak_mib = command("import", "take", *files, *options.split())
        show(
            "1 min: import take",
            copy_s=plain_copy_s(take, here / "copy"),
            command_s=command_s,
            peak_mib=peak_mib,
        )
        remove(here)
