"""Scores as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sixdof_data.core.errors import SixdofError
from sixdof_data.scores.metrics import NAMES

# The heading, the factor and the decimals.
STYLES = {
    "error_rate": ("ER", 1, 3),
    "f_score": ("F %", 100, 1),
    "localization_error_deg": ("LE deg", 1, 1),
    "localization_recall": ("LR %", 100, 1),
    "seld_score": ("SELD", 1, 3),
    "relative_distance_error": ("RDE", 1, 3),
}


def cell(scores: dict[str, Any], name: str) -> str:
    _, factor, decimals = STYLES[name]
    if scores.get(name) is None:
        return "-"
    text = f"{scores[name] * factor:.{decimals}f}"
    if name in scores.get("standard_errors", ()):
        text += f" +/- {scores['standard_errors'][name] * factor:.{decimals}f}"
    if name in scores.get("intervals", ()):
        text += " [{:.{n}f}, {:.{n}f}]".format(
            *(end * factor for end in scores["intervals"][name]), n=decimals
        )
    return text


def table(result: dict[str, Any], kinds: Sequence[str]) -> str:
    names = NAMES[result["metrics"]]
    rows = [
        ("macro", result),
        ("micro", result["micro"]),
        *((f"{kind} {name}", scores) for kind in kinds for name, scores in result[f"by_{kind}"].items()),
    ]
    lines = [
        ["", *(STYLES[name][0] for name in names)],
        *([title, *(cell(scores, name) for name in names)] for title, scores in rows),
    ]
    return align(lines)


def align(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines
    )


def plot(result: dict[str, Any], kinds: Sequence[str], path: Path) -> None:
    """F and LE for each group, with intervals or standard errors where there are any."""
    from matplotlib.figure import Figure

    from sixdof_data.core.atomic import atomic_output

    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise SixdofError(f"End the plot's name {path} in .png, .pdf or .svg.")
    groups = [dict(list(result[f"by_{kind}"].items())[:40]) for kind in kinds]
    figure = Figure((2 + 0.4 * sum(len(one) + 1 for one in groups), 5.5), layout="constrained")
    rows = figure.subplots(
        2,
        len(kinds),
        squeeze=False,
        sharex="col",
        sharey="row",
        width_ratios=[len(one) or 1 for one in groups],
    )
    for row, name in zip(rows, ("f_score", "localization_error_deg"), strict=True):
        title, factor, _ = STYLES[name]
        row[0].set_ylabel(title)
        for axes, kind, parts in zip(row, kinds, groups, strict=True):
            for at, scores in enumerate(parts.values()):
                value, error = scores.get(name) or 0, scores.get("standard_errors", {}).get(name, 0)
                axes.bar(at, value * factor, color="C0")
                axes.plot(
                    [at, at],
                    [
                        end * factor
                        for end in scores.get("intervals", {}).get(name, [value - error, value + error])
                    ],
                    "k",
                )
            axes.set_xticks(range(len(parts)), list(parts), rotation=60, ha="right", parse_math=False)
            axes.set(title=kind if name == "f_score" else "", ylim=(0, None), autoscaley_on=True)
    with atomic_output(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower())
