"""build-labels beside a plain copy, both flushed, and `check`. The target is 2 s plus twice the copy."""

import os

import sixdof_data
from benchmarks.data import make_raw
from benchmarks.measure import command, plain_copy_s, remove, seconds, show

SIZES = (1, 1), (16, 1), (1, 16), (1, 60)


def run(folder):
    raw, out = folder / "raw", folder / "out"
    for takes, minutes in SIZES:
        make_raw(raw, takes, minutes * 60)
        copy_s = plain_copy_s(raw, folder / "copy")
        python_s = seconds(lambda: (sixdof_data.build_labels(raw, out), os.sync()))
        remove(out)
        command_s, peak_mib = command("build-labels", raw, out)
        command_s += seconds(os.sync)
        rerun_s, _ = command("build-labels", raw, out)
        remove(out)
        copy_s = (copy_s + plain_copy_s(raw, folder / "copy")) / 2
        check_s, _ = command("check", raw)
        figures = {"python_s": python_s, "command_s": command_s, "peak_mib": peak_mib, "rerun_s": rerun_s}
        show(f"{takes} x {minutes} min", copy_s=copy_s, target_s=2 + 2 * copy_s, **figures, check_s=check_s)
        remove(raw)
