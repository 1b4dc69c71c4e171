"""Scores as a table and as a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sixdof_data.core.errors import SixdofError
from sixdof_data.scores.metrics import NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 40  # of one breakdown; more names cannot be read


@dataclass(frozen=True, slots=True)
class Style:
    heading: str
    factor: float
    decimals: int

    def format(self, value: float) -> str:
        return f"{value * self.factor:.{self.decimals}f}"


STYLES = {
    "error_rate": Style("ER", factor=1, decimals=3),
    "f_score": Style("F %", factor=100, decimals=1),
    "localization_error_deg": Style("LE deg", factor=1, decimals=1),
    "localization_recall": Style("LR %", factor=100, decimals=1),
    "seld_score": Style("SELD", factor=1, decimals=3),
    "relative_distance_error": Style("RDE", factor=1, decimals=3),
}


def cell(scores: dict[str, Any], name: str) -> str:
    """One score, with its standard error or its interval if it has one."""
    if scores.get(name) is None:
        return "-"
    style = STYLES[name]
    text = style.format(scores[name])
    if name in scores.get("standard_errors", ()):
        text += f" +/- {style.format(scores['standard_errors'][name])}"
    if name in scores.get("intervals", ()):
        low, high = scores["intervals"][name]
        text += f" [{style.format(low)}, {style.format(high)}]"
    return text


def table(result: dict[str, Any], kinds: Sequence[str]) -> str:
    """What `evaluate` gave, with a row for each group of these breakdowns."""
    names = NAMES[result["metrics"]]
    rows = [("macro", result), ("micro", result["micro"])]
    for kind in kinds:
        rows += [(f"{kind} {group}", scores) for group, scores in result[f"by_{kind}"].items()]
    lines = [["", *(STYLES[name].heading for name in names)]]
    for title, scores in rows:
        lines.append([title, *(cell(scores, name) for name in names)])
    return align(lines)


def align(lines: list[list[str]]) -> str:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = []
    for title, *cells in lines:
        padded = [text.rjust(width) for text, width in zip(cells, widths[1:], strict=True)]
        aligned.append("  ".join([title.ljust(widths[0]), *padded]))
    return "\n".join(aligned)


def plot(result: dict[str, Any], kinds: Sequence[str], path: Path) -> None:
    """F and LE for each group, with intervals or standard errors where there are any."""
    from matplotlib.figure import Figure

    from sixdof_data.core.atomic import atomic_output

    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise SixdofError(f"End the plot's name {path} in .png, .pdf or .svg.")
    breakdowns = [dict(islice(result[f"by_{kind}"].items(), _MAX_BARS)) for kind in kinds]
    width_inches = 2 + 0.4 * sum(len(groups) + 1 for groups in breakdowns)
    figure = Figure((width_inches, 5.5), layout="constrained")
    width_ratios = [len(groups) or 1 for groups in breakdowns]
    grid = figure.subplots(
        2, len(kinds), squeeze=False, sharex="col", sharey="row", width_ratios=width_ratios
    )
    for row, name in zip(grid, ("f_score", "localization_error_deg"), strict=True):
        row[0].set_ylabel(STYLES[name].heading)
        for axes, groups in zip(row, breakdowns, strict=True):
            _draw_bars(axes, groups, name)
    for axes, kind in zip(grid[0], kinds, strict=True):
        axes.set_title(kind)
    with atomic_output(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower())


def _draw_bars(axes: "Axes", groups: dict[str, Any], name: str) -> None:
    factor = STYLES[name].factor
    for position, scores in enumerate(groups.values()):
        value = scores.get(name) or 0
        error = scores.get("standard_errors", {}).get(name, 0)
        low, high = scores.get("intervals", {}).get(name, [value - error, value + error])
        axes.bar(position, value * factor, color="C0")
        axes.plot([position, position], [low * factor, high * factor], "k")
    axes.set_xticks(range(len(groups)), list(groups), rotation=60, ha="right", parse_math=False)
    axes.set(ylim=(0, None), autoscaley_on=True)
