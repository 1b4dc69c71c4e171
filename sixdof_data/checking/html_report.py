"""The report: one HTML page that needs no network, no script and no other file."""

import base64
import io
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from sixdof_data.checking.portrait import AZIMUTH_BINS, ELEVATION_BINS, MOTION_BINS, SHOWN_S, Portrait
from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_schemas.findings import Findings, Verdict
from sixdof_schemas.raw import SUBSETS

_SHOWN_TAKES = 6
_IN_THE_ROOM = 300
_TEMPLATE = Path(__file__).with_name("report.html")


class Page:
    """Totals over every take, and a few takes in full: faulty ones first, then one of each subset in turn."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise SixdofError(f"The report {path} is a web page; end its name in .html.")
        self._path = path
        self._motion: dict[str, Any] = {}
        self._directions = np.zeros((len(AZIMUTH_BINS) - 1, len(ELEVATION_BINS) - 1), int)
        self._class_s: dict[str, float] = {}
        self._room: list[tuple[str, Floats, Floats]] = []
        self._shown: list[tuple[Verdict, Portrait]] = []

    def add(self, verdict: Verdict, portrait: Portrait) -> None:
        self._motion[portrait.subset] = self._motion.get(portrait.subset, 0) + portrait.motion_counts
        self._directions += portrait.direction_counts
        for name, seconds in portrait.class_s.items():
            self._class_s[name] = self._class_s.get(name, 0) + seconds
        if len(self._room) < _IN_THE_ROOM:
            self._room.append((portrait.subset, portrait.path_m, portrait.sources_m))
        turns, ranked = Counter[str](), []
        for shown in sorted([*self._shown, (verdict, portrait)], key=lambda shown: shown[0].name):
            turns[shown[1].subset] += 1
            ranked.append(((not shown[0].faults, turns[shown[1].subset], shown[0].name), shown))
        self._shown = [shown for _, shown in sorted(ranked, key=lambda entry: entry[0])[:_SHOWN_TAKES]]

    def write(self, findings: Findings) -> None:
        template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text("utf-8"))
        with matplotlib.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
            text = template.render(
                findings=findings,
                verdicts=sorted(
                    findings.verdicts, key=lambda verdict: (not verdict.faults, not verdict.unverified)
                ),
                faulty=sum(bool(verdict.faults) for verdict in findings.verdicts),
                unverified=sum(bool(verdict.unverified) for verdict in findings.verdicts),
                shown_s=SHOWN_S,
                takes=[
                    (verdict, _timeline(one), _address("audio/wav", one.excerpt_wav))
                    for verdict, one in self._shown
                ],
                figures=self._shown
                and {"room": self._from_above(), "motion": self._speeds(), "coverage": self._coverage()},
                classes=self._class_s,
                longest_s=max(self._class_s.values(), default=0) or 1,
            )
        write_text(self._path, text)

    def _from_above(self) -> str:
        figure = Figure((5, 4.4), layout="constrained")
        axes = figure.subplots()
        for colour, subset in reversed(list(enumerate(SUBSETS))):
            if paths_m := [
                np.vstack([path_m, [np.nan] * 2]) for own, path_m, _ in self._room if own == subset
            ]:
                axes.plot(
                    -np.vstack(paths_m)[:, 1], np.vstack(paths_m)[:, 0], f"C{colour}", lw=0.8, label=subset
                )
        sources_m = np.vstack([places_m for _, _, places_m in self._room])
        axes.plot(-sources_m[:, 1], sources_m[:, 0], "ks", ms=4, label="loudspeakers")
        axes.set(xlabel="metres to the right", ylabel="metres to the front")
        axes.set_aspect(1, "datalim")
        figure.legend(loc="outside upper center", ncols=4, frameon=False, columnspacing=1)
        return _picture(figure)

    def _speeds(self) -> str:
        figure = Figure((11, 2.8), layout="constrained")
        for row, (axes, (title, bins)) in enumerate(
            zip(figure.subplots(1, 4, sharey=True), MOTION_BINS.items(), strict=True)
        ):
            for colour, subset in enumerate(SUBSETS):
                if subset in self._motion:
                    counts = self._motion[subset][row]
                    axes.stairs(counts / max(counts.sum(), 1), bins, color=f"C{colour}", label=subset)
            axes.set(xlabel=title, yscale="log", ylim=(1e-4, 1.3))
        figure.axes[0].set_ylabel("share of frames")
        figure.axes[0].legend(frameon=False)
        return _picture(figure)

    def _coverage(self) -> str:
        figure = Figure((6, 3.2), layout="constrained")
        axes = figure.subplots()
        shares = np.ma.masked_equal(self._directions.T, 0) / max(self._directions.sum(), 1) * 100
        figure.colorbar(axes.pcolormesh(AZIMUTH_BINS, ELEVATION_BINS, shares, vmin=0), label="% of labels")
        axes.set(xlim=(180, -180), xticks=range(-180, 181, 90), xlabel="azimuth (°)", ylabel="elevation (°)")
        return _picture(figure)


def _timeline(portrait: Portrait) -> str:
    figure = Figure((11, 3.2), layout="constrained")
    rows = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for axes, column, title, limit in zip(
        rows, (2, 3), ("azimuth (°)", "elevation (°)"), (180, 90), strict=True
    ):
        for track in np.unique(portrait.labels[:, 1]):
            own = portrait.labels[portrait.labels[:, 1] == track]
            axes.plot(
                own[:, 0],
                own[:, column],
                f".C{int(track) % 10}",
                ms=6,
                alpha=0.5,
                mew=0,
                label=f"label, track {track:.0f}",
            )
        axes.plot(portrait.acoustic[:, 0], portrait.acoustic[:, column], "k.", ms=2.5, label="sound")
        axes.set(ylabel=title, ylim=(-limit - 5, limit + 5), yticks=range(-limit, limit + 1, 90))
    rows[1].set_xlabel("seconds")
    figure.legend(
        *rows[0].get_legend_handles_labels(), loc="outside upper right", ncols=9, frameon=False, markerscale=2
    )
    return _picture(figure)


def _picture(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return _address("image/png", file.getvalue())


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
