"""Kills, full disks and damaged files, for every command. The tests run a few; the benchmarks, hundreds."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash
from click.testing import CliRunner

from sixdof_data.cli import main
from support.lab import angle_deg, read_labels, vectors

FOUR = "--channels 0,4,8,12"
OTHER_GEAR = "--offset 1 --subset 6DoF --snr 20 --t60 0.3"
IMPORT_TABLE = (
    f"import take gear/mics.wav new/t --trackers gear/log.csv {OTHER_GEAR} --head LHR-TOP "
    "--loudspeaker A=LHR-A --loudspeaker B=LHR-B --column time=time_s --units m --axes openvr "
    "--rotation quaternion --events"
)
IMPORT_ONE = f"import take gear/mics.wav new/t --events gear/labels.txt {OTHER_GEAR} --loudspeaker A=1,1,1"
WRITING = {
    "init": "init --rig new.toml",
    "simulate": f"simulate new --minutes 0.2 --seconds 2 {FOUR}",
    "simulate in workers": f"simulate new --minutes 0.2 --seconds 2 {FOUR} --workers 2",
    "build": "build-labels raw new",
    "build in workers": "build-labels raw new --workers 2",
    "rebuild": "build-labels raw out --fps 10",
    "split": "split out --by subject --hold-out c",
    "split to": "split out --subset 6DoF --to new",
    "check": "check out --report new.html",
    "calibrate": "calibrate spare/s01 --survey gear/survey.csv",
    "features": "features out --mirror --kind mel_gcc",
    "features of a file": "features gear/mics.wav new.npy",
    "export dcase": "export dcase out new",
    "export 6dof": "export 6dof out new",
    "export release": "export release out new",
    "import dcase": "import dcase dcase new",
    "import 6dof": "import 6dof 6dof new",
    "import take": f"{IMPORT_TABLE} gear/events.csv",
    "train": "train out new --epochs 3 --seconds 1",
    "predict": "predict runs/first out new",
    "evaluate": "evaluate out predicted --plot new.png",
    "experiments": "experiments out new --seeds 1 --row E --row F --epochs 1 --seconds 1",
    "demo": "demo new",
}
_BUILD = "build-labels spare/s01 new"
_FROM_SHARDS = [WRITING[name] for name in ("export dcase", "export 6dof", "export release", "features")]
_FROM_SHARDS += [
    "split out --to new",
    "evaluate out predicted --json",
    "predict runs/first out new --split train",
]
_SIMULATE = "simulate new --minutes 0.02 --channels 0 --t60 0 --reflections 0"
# Files that sixdof seals: damage gives an error, or the same result.
SEALED = {
    "out/shards/*/*/*/*.h5": _FROM_SHARDS,
    "out/index.parquet": [*_FROM_SHARDS, "info out", "check out", "build-labels raw out"],
    "out/labels.parquet": ["info out", "split out --to new", "check out", "build-labels raw out"],
    "out/clips.parquet": ["split out", "export release out new", "check out"],
    "out/labels*/*.csv": ["export 6dof out new", "split out --to new", "export release out new"],
    "out/features/*/*": ["features out --mirror"],
    "out/.sixdof/**/*[ns]": ["build-labels raw out"],
    "runs/first/weights.safetensors": [WRITING["predict"]],
    "runs/first/checkpoint.safetensors": ["train out runs/first --epochs 1 --seconds 1"],
}
# Files that people edit, where damage can look like an edit: it gives an error or a result.
OPEN = {
    "spare/s01/*.toml": [_BUILD, "check spare/s01"],
    "spare/s01/*/take.toml": [_BUILD, "check spare/s01"],
    "spare/s01/*/audio.wav": [_BUILD, "check spare/s01"],
    "spare/s01/*/trackers.csv": [
        _BUILD,
        "check spare/s01",
        "predict runs/first spare/s01/take-001 new --allow-learnt",
    ],
    "spare/s01/*/clock.csv": [_BUILD, "check spare/s01"],
    "spare/s01/*/imu.csv": [_BUILD, "check spare/s01"],
    "spare/s01/*/playback.csv": [_BUILD, "check spare/s01", "calibrate spare/s01"],
    "spare/s01/clips/*/*.wav": [_BUILD, f"{_SIMULATE} --clips spare/s01/clips"],
    "spare/s01/clip-pools.json": [f"{_SIMULATE.replace('new', 'spare')} --clips spare/s01/clips"],
    "out/excluded.csv": ["info out", "split out --to new", "check out"],
    "out/splits/**/*.*": ["info out", "split out", "check out", "export dcase out new"],
    "runs/first/run.json": [WRITING["predict"], "train out runs/first --epochs 1 --seconds 1"],
    "rig.toml": [f"{_SIMULATE} --rig rig.toml"],
    "predicted/*.csv": ["evaluate out predicted", "evaluate predicted predicted --metrics dcase2024"],
    "dcase/**/*.*": [WRITING["import dcase"]],
    "6dof/**/*.*": [WRITING["import 6dof"]],
    "gear/mics.wav": [WRITING["import take"], WRITING["features of a file"]],
    "gear/log.csv": [WRITING["import take"]],
    "gear/events.csv": [WRITING["import take"]],
    "gear/labels.txt": [f"{IMPORT_TABLE} gear/labels.txt"],
    "gear/tum.txt": [f"{IMPORT_ONE} --trackers gear/tum.txt --head-front 1,0,0 --head-up 0,0,1"],
    "gear/motive.csv": [f"{IMPORT_ONE} --trackers gear/motive.csv --head Hat --head-front 0,0,-1"],
    "gear/unity.csv": [f"{IMPORT_ONE} --trackers gear/unity.csv --head 1"],
    "gear/poses.csv": [f"{_SIMULATE} --trajectory gear/poses.csv"],
    "gear/survey.csv": [WRITING["calibrate"]],
}
_TOKENS = ["nan", "inf", "-1", "0", "1e308", "1e12", "9" * 30, "1e-320", "", '"', "\0", "../x", "é", "[]"]

# Runs sixdof. At its nth change to the working folder it dies after a delay, or the disk stays full.
_MORTAL = """
import errno, os, signal, sys, threading
how, step, delay_s, here, steps = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), os.getcwd(), 0
def watch(event, given):
    global steps
    grows = event == "os.mkdir" or (event == "open" and given[2] & os.O_CREAT)
    if (grows or event in ("os.rename", "os.remove")) and isinstance(given[0], (str, os.PathLike)):
        if os.path.abspath(given[0]).startswith(here):
            steps += 1
            if how == "full" and steps >= step and grows and not os.path.exists(given[0]):
                raise OSError(errno.ENOSPC, "No space left on device", os.fspath(given[0]))
            if how != "full" and steps == step:
                kill = os.killpg if how == "all" else os.kill
                threading.Timer(delay_s, kill, (os.getpid(), signal.SIGKILL)).start()
sys.addaudithook(watch)
from sixdof_data.cli import main
try:
    main(sys.argv[4:])
finally:
    print("steps", steps, flush=True)
"""


def run(command, folder):
    with chdir(folder):
        return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)


def digests(folder):
    """Of every file that is not hidden."""
    files = {path.relative_to(folder): path for path in Path(folder).rglob("*") if path.is_file()}
    return {
        name.as_posix(): xxhash.xxh3_64_hexdigest(path.read_bytes())
        for name, path in files.items()
        if not any(part.startswith(".") for part in name.parts)
    }


class Workshop:
    """One of every kind of input, in a folder whose name needs care. `reset` restores it."""

    def __init__(self, folder):
        self.folder, self._copy, self._undisturbed = folder / "lab [1] <b> 実験 é", folder / "copy", {}
        self.folder.mkdir()
        self._do(f"simulate raw --minutes 0.6 --seconds 4 --t60 0.12 --snr 20 --imu {FOUR}")
        for session in list(self.folder.glob("raw/sim-*")):
            session.rename(session.with_name(f"s0{'abc'.index(session.name[4]) + 1}"))
        self._write_gear(self.folder / "gear", self.folder / "raw/s01/take-003")
        shutil.copytree(self.folder / "raw/s01", self.folder / "spare/s01")  # so that out/ stays up to date
        for path in list(self.folder.glob("raw/*/*/imu.csv")):
            path.unlink()  # only the spare session wears one
        (self.folder / "spare/s01/calibration.toml").write_text(
            "tracker_latency_s = 0.0\noffset_m = [0, 0, 0]\n"
        )
        self._do("init", "build-labels raw out", "split out", "train out runs/first --epochs 1 --seconds 1")
        self._do("export dcase out dcase", "export 6dof out 6dof")
        shutil.copytree(self.folder / "out/labels", self.folder / "predicted")
        shutil.copytree(self.folder, self._copy)
        self.before, self._changed_ns = digests(self.folder), self._changes_ns()

    def _changes_ns(self):
        return {path: path.is_file() and path.stat().st_ctime_ns for path in self.folder.rglob("*")}

    def _do(self, *commands):
        for command in commands:
            assert (result := run(command, self.folder)).exit_code == 0, result.output

    @staticmethod
    def _write_gear(gear, take):
        gear.mkdir()
        for ours, theirs in ("audio.wav", "mics.wav"), ("trackers.csv", "log.csv"):
            shutil.copyfile(take / ours, gear / theirs)
        pd.read_csv(take / "playback.csv").drop(columns="clip").to_csv(gear / "events.csv", index=False)
        (gear / "labels.txt").write_text("0.5\t1.5\tdog@A\n\\\t100\t900\n2.25\t3\train@A\n")
        poses = pd.read_csv(take / "truth_pose.csv")
        poses.to_csv(gear / "poses.csv", index=False)
        poses.to_csv(gear / "tum.txt", sep=" ", header=False, index=False)
        titles = [
            "Format Version,1.23,Rotation Type,Quaternion,Length Units,Meters\n",
            ",Type" + ",Rigid Body" * 14,
            ",Name" + ",Hat" * 7 + ",Stand" * 7,
            ",ID" + ",1" * 14,
            "," + (",Position" * 3 + ",Rotation" * 4) * 2,
            "Frame,Time (Seconds)" + ",X,Y,Z,X,Y,Z,W" * 2,
        ]
        stand = dict(zip("abcdefg", [1, 1, 1, 0, 0, 0, 1], strict=True))
        (gear / "motive.csv").write_text("\n".join([*titles, poses.assign(**stand).to_csv(header=False)]))
        rows = (
            f"2024-05-06 10:00:{int(row.time_s + 5):02d}:{row.time_s + 5:.3f},1,{row.x},1.6,0,0,{at},0\n"
            for at, row in enumerate(poses.itertuples())
        )
        (gear / "unity.csv").write_text("Time,Idx,PosX,PosY,PosZ,RotX,RotY,RotZ\n" + "".join(rows))
        true_m = np.random.default_rng(0).uniform(-2, 2, (20, 3))
        header = "x,y,z,true_x,true_y,true_z"
        np.savetxt(gear / "survey.csv", np.c_[true_m * 1.01, true_m], "%.4f", ",", header=header, comments="")

    def reset(self):
        now = self._changes_ns()
        for path in sorted(now.keys() - self._changed_ns.keys(), reverse=True):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        for path, changed_ns in self._changed_ns.items():
            if changed_ns and now.get(path) != changed_ns:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._copy / path.relative_to(self.folder), path)
                self._changed_ns[path] = path.stat().st_ctime_ns

    def _mortal(self, command, how="one", step=0, delay_s=0, most_bytes=None):
        def limit():
            import resource

            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

        return subprocess.run(
            [sys.executable, "-B", "-c", _MORTAL, *map(str, (how, step, delay_s)), *shlex.split(command)],
            cwd=self.folder,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=300,
            start_new_session=True,
            preexec_fn=limit if most_bytes else None,
        )

    def undisturbed(self, command):
        """How many changes it makes, and the files after it."""
        if command not in self._undisturbed:
            self.reset()
            result = self._mortal(command)
            assert result.returncode == 0, result.stderr
            self._undisturbed[command] = int(result.stdout.split()[-1]), digests(self.folder)
        return self._undisturbed[command]

    def kill(self, command, rng, hows=("one", "all")):
        """At a random moment of its writing; half of the time, its workers are left running."""
        steps, _ = self.undisturbed(command)
        while True:
            self.reset()
            how, delay_s = rng.choice(hows), 10 ** rng.uniform(-4.5, -0.5)
            if self._mortal(command, how, rng.integers(steps) + 1, delay_s).returncode == -signal.SIGKILL:
                return self._recover(command)

    def fill_disk(self, command, rng):
        """From a random moment no file can be made, or from the start none can pass a random size."""
        steps, _ = self.undisturbed(command)
        self.reset()
        if rng.random() < 0.5:
            result = self._mortal(command, "full", rng.integers(steps) + 1)
        else:
            result = self._mortal(command, most_bytes=int(10 ** rng.uniform(2, 6.3)))
        assert "Traceback" not in result.stderr, result.stderr
        assert not result.returncode or re.search("Error: .*(No space|too large)", result.stderr), (
            result.stderr
        )
        self._recover(command)

    def _recover(self, command):
        """Nothing is half written, nothing that was whole is lost or redone, and the end is the same."""
        (_, final), now = self.undisturbed(command), digests(self.folder)
        assert self.before.keys() & final.keys() <= now.keys()
        growing = r"(parquet|safetensors|json|excluded.csv|history.csv|all.csv)$"  # rewritten as work goes on
        torn = [name for name in now if now[name] not in (final.get(name), self.before.get(name))]
        assert not [name for name in torn if not re.search(growing, name)]
        for dataset in self.folder.glob("*/index.parquet"):
            if dataset.with_name("SHA256SUMS").exists():  # a release, whose shards are in archives
                continue
            assert not re.search(
                r"(\.h5|labels\w*/\S+) is ", run(f"check {dataset.parent.name}", self.folder).output
            )
        whole = [name for name in now if name.endswith((".wav", ".h5", ".features.npy")) and name in final]
        written_ns = [(self.folder / name).stat().st_mtime_ns for name in whole]
        result = self._mortal(command)
        assert result.returncode == 0 or (now == final and "exists" in result.stderr), result.stderr
        assert digests(self.folder) == final
        assert [(self.folder / name).stat().st_mtime_ns for name in whole] == written_ns

    def _clean(self, command):
        if (key := ("in process", command)) not in self._undisturbed:
            self.reset()
            result = run(command, self.folder)
            assert result.exit_code == 0, result.output
            labels = read_labels(self.folder / "new") if command == _BUILD else None
            self._undisturbed[key] = result.stdout, digests(self.folder), labels
        return self._undisturbed[key]

    def damage(self, pattern, rng):
        """Damage one file, and run a command that reads it."""
        command = rng.choice((SEALED | OPEN)[pattern])
        said, final, labels = self._clean(command)
        self.reset()
        path = rng.choice(sorted(path for path in self.folder.glob(pattern) if path.is_file()))
        name, how = path.relative_to(self.folder).as_posix(), spoil(path, rng)
        try:
            result = run(command, self.folder)
            assert result.exit_code in (0, 1)
            if pattern.endswith(".h5"):
                assert path.name in run("check out", self.folder).stdout
            if result.exit_code:
                assert re.search("Error: |FAULT", result.output)
            elif pattern in SEALED:
                now = digests(self.folder)
                assert {one for one in now.keys() | final.keys() if now.get(one) != final.get(one)} <= {name}
                assert result.stdout == said or command.startswith(("build", "features"))
            elif labels is not None and path.name in ("trackers.csv", "clock.csv"):
                keys = ["take", "take_frame", "class", "track"]
                both = read_labels(self.folder / "new")[keys].merge(labels)
                assert angle_deg(vectors(both), vectors(read_labels(self.folder / "new"))).max() < 1
        except Exception as error:
            error.add_note(f"{name}: {how}; sixdof {command}")
            raise


def spoil(path, rng):
    """Change its bytes, and not its date. Says how."""
    data, status = path.read_bytes(), path.stat()
    ends = min(len(data), 3000)  # headers and footers
    at = int(
        rng.choice(
            [
                rng.integers(len(data)),
                rng.integers(min(ends, 100)),
                rng.integers(ends),
                len(data) - 1 - rng.integers(ends),
            ]
        )
    )
    span = int(10 ** rng.uniform(0, 3))
    changes = {
        "cut": data[:at],
        "a bit flipped": data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :],
        "zeroed": (data[:at] + bytes(span) + data[at + span :])[: len(data)],
        "noise": (data[:at] + rng.bytes(span) + data[at + span :])[: len(data)],
        "a part lost": data[:at] + data[at + span :],
        "emptied": b"" if rng.random() < 0.3 else data + data,
    }
    if path.suffix in (".csv", ".toml", ".json", ".txt"):
        with suppress(ValueError):
            for token in rng.choice(_TOKENS, 6):
                words = list(
                    re.finditer(rb"[-\w./]*\d[-\w./]*" if rng.random() < 0.8 else rb"[-\w./]+", data)
                )
                word = words[rng.integers(len(words))]
                changes[f"{token!r} for {word[0]} at {word.start()}"] = (
                    data[: word.start()] + token.encode() + data[word.end() :]
                )
    how = rng.choice([how for how in changes if changes[how] != data])
    path.write_bytes(changes[how])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return f"{how} near byte {at} ({span})"
