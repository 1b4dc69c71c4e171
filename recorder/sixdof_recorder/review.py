"""Checking each take as it ends, and calibrating the session as the day goes."""

from pathlib import Path

import click

import sixdof_data
from sixdof_data.checking.wording import calibration as wording
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.takes.folders import find_file
from sixdof_recorder.console import Console
from sixdof_schemas.findings import FaultKind, Verdict
from sixdof_schemas.raw import CALIBRATION_FILE

_MENDED_BY_CALIBRATION = {FaultKind.LAG, FaultKind.TILT, FaultKind.OFFSET, FaultKind.PLAYBACK_LATENCY}
_CUT_OUT = {FaultKind.TRACKING_GAP, FaultKind.LOST_AUDIO}
_NEARLY_ALL = 0.9  # our choice: to record a whole take again for less than a tenth of it is a poor trade


def is_worth_keeping(verdict: Verdict) -> bool:
    """Whether nearly all of the take will have right labels, once the session is calibrated."""
    lasting = {fault.kind for fault in verdict.faults} - _MENDED_BY_CALIBRATION
    if not lasting:
        return True
    return lasting <= _CUT_OUT and (verdict.kept_share or 0.0) >= _NEARLY_ALL


def _needs_calibration(verdict: Verdict) -> bool:
    return any(fault.kind in _MENDED_BY_CALIBRATION for fault in verdict.faults)


class Review:
    """Follows the takes that one run of the recorder keeps.

    The session is calibrated after its first take, after any take with a fault that calibration mends, and at
    the end of the run.
    """

    def __init__(self, session: Path, console: Console, *, calibrating: bool = True) -> None:
        self._session = session
        self._console = console
        self._calibrating = calibrating
        self._kept: dict[Path, Verdict] = {}
        self._has_new_takes = False  # since the last calibration

    @property
    def has_faults(self) -> bool:
        """Whether a take that was kept is still faulty."""
        return any(verdict.faults for verdict in self._kept.values())

    def check(self, take: Path) -> Verdict:
        verdict: Verdict = sixdof_data.check(take).verdicts[0]
        if not verdict.faults:
            click.echo(f"Checked {take.name}: {verdict}.")
        for fault in verdict.faults:
            self._console.alert(f"{fault} ({take.name})")
        return verdict

    def keep(self, take: Path, verdict: Verdict) -> None:
        self._kept[take] = verdict
        self._has_new_takes = True
        is_first = len(self._kept) == 1 and not find_file(self._session, CALIBRATION_FILE).exists()
        if is_first or _needs_calibration(verdict):
            self.calibrate()

    def calibrate(self) -> None:
        """Say what is fitted, and check again the takes that waited for it. A failure never ends the day."""
        if not (self._calibrating and self._has_new_takes):
            return
        self._has_new_takes = False
        click.echo(f"Calibrating {self._session} from its takes.")
        try:
            report = sixdof_data.calibrate(self._session)
        except SixdofError as error:
            click.echo(f"Not calibrated yet: {error}")
            return
        except OSError as error:
            self._console.alert(f"{describe_os_error(error)}; the session is not calibrated.")
            return
        for line in wording.calibration_lines(report):
            click.echo(f"  {line}")
        if report.path:
            waiting = [take for take, verdict in self._kept.items() if _needs_calibration(verdict)]
            for take in waiting:
                self._kept[take] = self.check(take)
