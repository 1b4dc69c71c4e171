"""The report: one HTML page that needs no network, no script and no other file."""

import base64
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from sixdof_data.checking.take_summary import AZIMUTH_BINS, ELEVATION_BINS, MOTION_BINS, SHOWN_S, TakeSummary
from sixdof_data.checking.wording import verdicts as wording
from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_schemas.findings import Findings, Verdict
from sixdof_schemas.raw import SUBSETS

_SHOWN_TAKES = 6
_MAX_FLOOR_PLANS = 300  # takes that are drawn in the room from above; more would be one blot
_TEMPLATE = Path(__file__).with_name("report.html")
# Of a summary's timeline: the column, its title, and the largest angle in degrees.
_ANGLE_COLUMNS = ((2, "azimuth (°)", 180), (3, "elevation (°)", 90))


@dataclass(frozen=True, slots=True, eq=False)
class _FloorPlan:
    subset: str
    path_m: Floats  # (n, 2): front and left
    sources_m: Floats  # likewise


class Page:
    """Totals over every take, and a few takes in full: faulty ones first, then one of each subset in turn."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise SixdofError(f"The report {path} is a web page; end its name in .html.")
        self._path = path
        self._motion: dict[str, Any] = {}
        self._directions = np.zeros((len(AZIMUTH_BINS) - 1, len(ELEVATION_BINS) - 1), int)
        self._class_s: dict[str, float] = {}
        self._floor_plans: list[_FloorPlan] = []
        self._shown: list[tuple[Verdict, TakeSummary]] = []

    def add(self, verdict: Verdict, summary: TakeSummary) -> None:
        self._motion[summary.subset] = self._motion.get(summary.subset, 0) + summary.motion_counts
        self._directions += summary.direction_counts
        for name, seconds in summary.class_s.items():
            self._class_s[name] = self._class_s.get(name, 0) + seconds
        if len(self._floor_plans) < _MAX_FLOOR_PLANS:
            self._floor_plans.append(_FloorPlan(summary.subset, summary.path_m, summary.sources_m))
        self._shown = _most_telling([*self._shown, (verdict, summary)])

    def write(self, findings: Findings) -> None:
        template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text("utf-8"))
        figures = {}
        with matplotlib.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
            takes = [
                (verdict, _timeline(summary), _data_url("audio/wav", summary.excerpt_wav))
                for verdict, summary in self._shown
            ]
            if takes:
                figures = {"room": self._from_above(), "motion": self._speeds(), "coverage": self._coverage()}
        worst_first = sorted(findings.verdicts, key=lambda one: (not one.faults, not one.unverified))
        text = template.render(
            findings=findings,
            verdicts=worst_first,
            agreement=wording.agreement,
            faulty=sum(bool(verdict.faults) for verdict in findings.verdicts),
            unverified=sum(bool(verdict.unverified) for verdict in findings.verdicts),
            shown_s=SHOWN_S,
            takes=takes,
            figures=figures,
            classes=self._class_s,
            longest_s=max(self._class_s.values(), default=0) or 1,
        )
        write_text(self._path, text)

    def _from_above(self) -> str:
        """The head's paths and the sources, with the room's front at the top."""
        figure = Figure((5, 4.4), layout="constrained")
        axes = figure.subplots()
        pen_up = [np.nan, np.nan]
        for colour, subset in reversed(list(enumerate(SUBSETS))):
            paths_m = [
                np.vstack([plan.path_m, pen_up]) for plan in self._floor_plans if plan.subset == subset
            ]
            if paths_m:
                front_m, left_m = np.vstack(paths_m).T
                axes.plot(-left_m, front_m, f"C{colour}", lw=0.8, label=subset)
        front_m, left_m = np.vstack([plan.sources_m for plan in self._floor_plans]).T
        axes.plot(-left_m, front_m, "ks", ms=4, label="sources")
        axes.set(xlabel="metres to the right", ylabel="metres to the front")
        axes.set_aspect(1, "datalim")
        figure.legend(loc="outside upper center", ncols=4, frameon=False, columnspacing=1)
        return _picture(figure)

    def _speeds(self) -> str:
        figure = Figure((11, 2.8), layout="constrained")
        panels = figure.subplots(1, len(MOTION_BINS), sharey=True)
        for row, (title, bins) in enumerate(MOTION_BINS.items()):
            axes = panels[row]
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


def _most_telling(takes: list[tuple[Verdict, TakeSummary]]) -> list[tuple[Verdict, TakeSummary]]:
    """The few to show in full: faulty ones first, then the first of each subset, the second, and so on."""
    seen = Counter[str]()
    ranks = {}
    for verdict, summary in sorted(takes, key=lambda take: take[0].name):
        seen[summary.subset] += 1
        ranks[summary] = (not verdict.faults, seen[summary.subset], verdict.name)
    return sorted(takes, key=lambda take: ranks[take[1]])[:_SHOWN_TAKES]


def _timeline(summary: TakeSummary) -> str:
    """Azimuth and elevation through time: each track's labels in colour, and the sound's in black."""
    figure = Figure((11, 3.2), layout="constrained")
    panels = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    tracks = summary.labels[:, 1].astype(int)
    for axes, (column, title, limit_deg) in zip(panels, _ANGLE_COLUMNS, strict=True):
        for track in np.unique(tracks):
            own = summary.labels[tracks == track]
            style = f".C{track % 10}"
            axes.plot(own[:, 0], own[:, column], style, ms=6, alpha=0.5, mew=0, label=f"label, track {track}")
        axes.plot(summary.acoustic[:, 0], summary.acoustic[:, column], "k.", ms=2.5, label="sound")
        ticks_deg = range(-limit_deg, limit_deg + 1, 90)
        axes.set(ylabel=title, ylim=(-limit_deg - 5, limit_deg + 5), yticks=ticks_deg)
    panels[1].set_xlabel("seconds")
    handles, names = panels[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper right", ncols=9, frameon=False, markerscale=2)
    return _picture(figure)


def _picture(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return _data_url("image/png", file.getvalue())


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
