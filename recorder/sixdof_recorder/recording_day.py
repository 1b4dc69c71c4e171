"""A day in the lab: the plan's takes, one after another."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from sixdof_data.core.atomic import atomic_folder
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.lock import writing
from sixdof_data.core.seeds import seeded
from sixdof_data.core.toml_files import read_toml, write_toml
from sixdof_data.programme.clips import Library
from sixdof_data.programme.plan import Step, UnplayedStep, remaining_steps, remaining_unplayed_steps
from sixdof_data.programme.schedule import Feeds, draw_schedule
from sixdof_data.rig.response_copy import copy_response, naming_its_copy, try_response
from sixdof_data.takes.take_writer import start_take
from sixdof_recorder.capture import AudioCapture, TrackerCapture
from sixdof_recorder.console import Console
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.live_view import watch
from sixdof_recorder.playing import Playing
from sixdof_recorder.preflight import preflight, preflight_without_playback
from sixdof_recorder.review import Review, is_worth_keeping
from sixdof_recorder.running_take import RunningTake
from sixdof_recorder.sweep import record_sweep
from sixdof_schemas.lab import Lab
from sixdof_schemas.names import folded
from sixdof_schemas.raw import AUDIO_FILE, EVENTS_FILE, RAW_FORMAT, SESSION_FILE, TAKE_FILE, Session, Take

_INSTRUCTIONS = {
    "stat": "Sit still, and face one way.",
    "3DoF": "Stand on the spot; turn your head and body, and look behind you now and then.",
    "6DoF": "Walk, turn and bend inside the circle.",
}
_INTERRUPTED = "Stopped."


@dataclass(frozen=True, slots=True, eq=False)
class Recorder:
    """Records into one session's folder."""

    lab: Lab
    folder: Path
    library: Library  # empty with no playback
    hardware: Hardware
    console: Console
    review: Review

    def run(self, subject: str | None = None, takes: int | None = None, seconds: float | None = None) -> bool:
        """Record the plan's next takes. False if a faulty one was kept with no operator to judge it."""
        with writing(self.folder):
            settings = self._settings(subject)
            steps = self._remaining(settings.subject)
            for note in self.library.notes():
                self.console.say(f"Note: {note}.")
            self.console.say(
                f"{self.folder}, subject {settings.subject}: takes left in the plan: {len(steps)}."
            )
            if self._has_uncorrected_clocks():
                self.console.say(
                    "Note: this session's takes do not allow for the driver's input latency, so the new ones "
                    "will not either; its one calibration then mends them all alike."
                )
            room_t60_s = None
            for step in steps[:takes]:
                if isinstance(step, Step):
                    if step.t60_s != room_t60_s:
                        self._wait_for_room(step.t60_s, is_change=room_t60_s is not None)
                        room_t60_s = step.t60_s
                    step = replace(step, split=self.library.playable(step.split))
                self._until_kept(settings, step, seconds or self.lab.plan.seconds)
            self.review.calibrate()
            left = self._remaining(settings.subject)
            self.console.say(
                f"Next: {left[0]}; the same command goes on." if left else "The plan is complete."
            )
            return self.console.interactive or not self.review.has_faults

    def _remaining(self, subject: str) -> Sequence[Step | UnplayedStep]:
        if self.lab.plays:
            return remaining_steps(self.lab.plan, subject, self._finished())
        return remaining_unplayed_steps(self.lab.plan, subject, self._finished())

    def _wait_for_room(self, t60_s: float, *, is_change: bool) -> None:
        if is_change and not (self.console.interactive or self.hardware.simulated):
            raise SixdofError(
                f"The next take needs a room of T60 {t60_s:g} s, and with no terminal "
                "sixdof cannot wait for you; set the room, then run the same command."
            )
        self.console.wait(f"Set the room to T60 {t60_s:g} s.")

    def sweep(self, subject: str | None = None) -> Path:
        with writing(self.folder):
            settings = self._settings(subject)
            self.console.wait(
                "A sweep measures the room as it is now. Put the rig at its centre, and keep quiet."
            )
            device, _ = self.hardware.devices(
                remaining_steps(self.lab.plan, settings.subject, [])[0], self.folder, 1
            )
            self._write_session(settings)
            return record_sweep(device, self.lab, self.folder)

    def _take_files(self) -> list[Path]:
        return list(self.folder.glob(f"[!.]*/{TAKE_FILE}"))

    def _write_session(self, settings: Session) -> None:
        self.library.keep_pools(self.folder)
        if not self._take_files():
            copy_response(self.lab.rig, self.folder)
            write_toml(settings, self.folder / SESSION_FILE)

    def _settings(self, subject: str | None) -> Session:
        """A session's settings describe all of its takes, so they cannot change once it has one."""
        path = self.folder / SESSION_FILE
        stored = read_toml(Session, path) if path.exists() and self._take_files() else None
        try_response(self.lab.rig)
        if not subject:
            subject = stored.subject if stored else self.console.ask("Who is the wearer?", self.folder.name)
        settings = Session(
            format=RAW_FORMAT,
            subject=subject,
            classes=self._classes(),
            rig=naming_its_copy(self.lab.rig),
            simulated=self.hardware.simulated,
            rehearsal=self.hardware.simulated,
        )
        if stored is None:
            return settings
        described = _lasting_values(settings)
        for key, value in _lasting_values(stored).items():
            if value != described[key]:
                raise SixdofError(
                    f"{path} was recorded with another value of `{key}`; "
                    "restore that, or name a new session with --session."
                )
        if settings.rig.response and settings.rig.response != stored.rig.response:
            self.console.say(
                f"Note: the rig file's response is not the one in {path}, which stays as it is. "
                "To check this session with it, name it there."
            )
        return settings

    def _classes(self) -> list[str]:
        """The rig file's, then those of the clips that it does not list."""
        listed = {folded(name) for name in self.lab.classes}
        return [*self.lab.classes, *(name for name in self.library.classes if folded(name) not in listed)]

    def _finished(self) -> list[Take]:
        takes = (read_toml(Take, path) for path in self._take_files())
        return [take for take in takes if take.complete and not take.rejected]

    def _has_uncorrected_clocks(self) -> bool:
        """A session's calibration takes up any latency that is left in its clocks, so they must be alike."""
        recorded = [take for take in self._finished() if take.latency_s is not None]
        return any(take.input_latency_s is None for take in recorded)

    def _next_folder(self) -> Path:
        names = (re.fullmatch(r"take-(\d+)", path.name, re.IGNORECASE) for path in self.folder.iterdir())
        highest = max((int(name[1]) for name in names if name), default=0)
        return self.folder / f"take-{highest + 1:03d}"

    def _until_kept(self, settings: Session, step: Step | UnplayedStep, seconds: float) -> None:
        """Record one step until the operator keeps a take. With no operator, every take is kept."""
        console = self.console
        while True:
            folder = self._next_folder()
            console.say(f"\n{folder.name}: {step}, {seconds:g} s.")
            console.wait(self._instructions(step))
            try:
                take = self._record(settings, step, folder, seconds)
            except DeviceError as error:
                if not console.interactive:
                    raise
                console.alert(str(error))
                if not click.confirm("Try again?", True, err=True):
                    raise
                continue
            snr = "" if take.measured_snr_db is None else f", at an SNR of {take.measured_snr_db:.1f} dB"
            click.echo(f"Recorded {folder}{snr}.")
            verdict = self.review.check(folder)
            if not console.interactive or click.confirm(
                "Keep this take?", is_worth_keeping(verdict), err=True
            ):
                self.review.keep(folder, verdict)
                if not self.lab.plays:
                    self._say_how_to_annotate(folder)
                return
            write_toml(take.model_copy(update={"rejected": True}), folder / TAKE_FILE)
            console.say(f"{folder.name} is marked as rejected; it stays on disk, and builds skip it.")

    def _say_how_to_annotate(self, folder: Path) -> None:
        label_file = self.hardware.label_file(folder)
        if label_file:
            click.echo(f"{label_file} lists what was said; `sixdof import events` adds it to {folder}.")
        elif not (folder / EVENTS_FILE).exists():
            click.echo(f"Annotate {folder / AUDIO_FILE}; `sixdof import events` adds the file to {folder}.")

    def _instructions(self, step: Step | UnplayedStep) -> str:
        movement = _INSTRUCTIONS[step.subset]
        if not self.lab.plays:
            return f'No beep will sound. Tell the wearer: "Until I say stop: {movement}"'
        move = "Move the loudspeakers to new places. " if self.lab.rig.loudspeaker_trackers else ""
        return f'{move}Tell the wearer: "From the high beep to the low one: {movement}"'

    def _record(self, settings: Session, step: Step | UnplayedStep, folder: Path, seconds: float) -> Take:
        """Open the devices, run the preflight, and record. Raises if the take ends early."""
        lab = self.lab
        audio = lab.audio
        rng = seeded(lab.plan.seed, self.folder.name, folder.name)
        samples = round(seconds * audio.sample_rate)
        feeds = self._draw_feeds(rng, step, samples) if isinstance(step, Step) else None
        corrects_clock = not self._has_uncorrected_clocks()
        sound_device, tracker_device = self.hardware.devices(step, folder, seconds)
        with (
            AudioCapture(sound_device, audio, lab.playback.cap_db) as sound,
            TrackerCapture(tracker_device) as trackers,
        ):
            playing = None
            if isinstance(step, Step) and feeds is not None:
                measured = preflight(sound, trackers, lab, self.folder, seconds)
                playing = Playing(sound, lab, step, feeds, samples, measured, rng)
            else:
                preflight_without_playback(sound, trackers, lab, self.folder, seconds)
            input_latency_s = round(sound.input_latency_s, 6) if corrects_clock else None
            begun = step.settings().model_copy(
                update={"complete": False, "planned_s": seconds, "input_latency_s": input_latency_s}
            )
            take = RunningTake(sound, trackers, lab, begun, samples, playing)
            self._write_session(settings)
            with atomic_folder(folder) as partial:
                start_take(
                    partial, begun, audio.sample_rate, len(audio.inputs), audio.bits, playback=lab.plays
                )
            with _ending_on_interrupt(take):
                take.start(folder)
                try:
                    watch(take, sound, trackers, lab, settings, self.folder, self.console)
                except DeviceError as error:
                    take.stop(str(error))
                finally:
                    take.stop("The recorder failed.")  # no fault, if the take is whole
                    ended = take.finish()
                    self._write_ended(ended, folder)
        with suppress(OSError):
            self.hardware.recorded(folder, take.first, take.samples_written)
        if take.fault:
            kind = SixdofError if take.fault == _INTERRUPTED else DeviceError
            raise kind(f"{take.fault} {folder} keeps what was recorded, and the same command goes on.")
        return ended

    def _draw_feeds(self, rng: np.random.Generator, step: Step, samples: int) -> Feeds:
        """The take's events. Their clips are copied into the session."""
        lab = self.lab
        loudspeakers = len(lab.rig.loudspeakers)
        pool = self.library.pool(step.split)
        cues = draw_schedule(
            rng, pool, self.folder, lab.playback, loudspeakers, lab.audio.sample_rate, samples
        )
        return Feeds(cues, self.folder, loudspeakers)

    def _write_ended(self, settings: Take, folder: Path) -> None:
        try:
            write_toml(settings, folder / TAKE_FILE)
        except OSError as error:
            self.console.alert(f"{describe_os_error(error)}; the take stays marked as incomplete.")


def _lasting_values(settings: Session) -> dict[str, str]:
    """What a session cannot change, by key. They are text, so that the order of the tracks counts."""
    return {
        "simulated": repr(settings.simulated),
        "subject": settings.subject,
        "classes": repr(settings.classes),
        "rig": repr(settings.rig),
        "rig.sources": repr(settings.rig.sources),  # the rig's own repr leaves them out
    }


@contextmanager
def _ending_on_interrupt(take: RunningTake) -> Iterator[None]:
    """Ctrl-C ends the take in order, however often it is pressed."""
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(number, lambda *_: take.stop(_INTERRUPTED)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
