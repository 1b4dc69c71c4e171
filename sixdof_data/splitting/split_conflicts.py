"""Naming the places where a scheme is not what a user would expect from the takes' names and plans."""

from collections import defaultdict

from sixdof_data.splitting.assignment import held_out_now, sides_by_split
from sixdof_schemas.names import folded
from sixdof_schemas.splits import Scheme

_MOST_NAMED = 5  # in one warning


def describe_conflicts(name: str, scheme: Scheme) -> list[str]:
    """A warning for each kind of conflict that the scheme has."""
    side_of = sides_by_split(scheme)
    moved = []
    overruled = []
    leaking = []
    sides = defaultdict(set)
    for take_id, one in scheme.takes.items():
        if one.moved_from:
            moved.append(f"{take_id} ({one.moved_from} to {one.split})")
        if one.planned and one.planned != one.split:
            overruled.append(f"{take_id} (planned {one.planned}, is {one.split})")
        if one.divided:
            leaking.append(f"{take_id} ({one.split})")
        if one.group:
            sides[one.group].add(side_of[one.split])
    divided = [f"{group} ({' and '.join(sorted(own))})" for group, own in sides.items() if len(own) > 1]

    warnings = []
    if leaking:
        warnings.append(
            f"In the scheme {name!r}, an earlier sixdof put copies of one sound in different splits: "
            f"{_some(leaking)}. Remove the copies, or delete splits/schemes/{name}.json and split again."
        )
    if moved:
        warnings.append(
            f"In the scheme {name!r}, these takes moved, as a planned split was edited or copies were "
            f"brought together: {_some(moved)}. Train again before you compare scores."
        )
    if overruled:
        warnings.append(
            f"These takes are not in their planned split, as the same sound has another: {_some(overruled)}. "
            "To move a sound, edit `split` in take.toml so that all its copies agree."
        )
    if divided:
        warnings.append(
            f"In the scheme {name!r}, one {scheme.by} is on two sides, as names were merged or takes were "
            f"copied: {_some(divided)}. Correct the names, or, if they are right, delete "
            f"splits/schemes/{name}.json and split again."
        )
    held = held_out_now(scheme)
    if held and not held.issuperset(map(folded, scheme.hold_out)):
        warnings.append(
            f"The scheme {name!r} holds out the same sound as ever, whose {scheme.by} is now "
            f"{_some(sorted(held))}."
        )
    return warnings


def without_moves(scheme: Scheme) -> Scheme:
    """The scheme once its moves have been reported."""
    reported = {
        take_id: one.model_copy(update={"moved_from": None})
        for take_id, one in scheme.takes.items()
        if one.moved_from
    }
    return scheme.model_copy(update={"takes": scheme.takes | reported})


def _some(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    others = len(names) - _MOST_NAMED
    return f"{shown} and {others} more" if others > 0 else shown
