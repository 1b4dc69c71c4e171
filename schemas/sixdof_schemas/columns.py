"""The columns that a row model stands for."""

from dataclasses import dataclass
from functools import cache
from typing import get_args

from pydantic import BaseModel


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    kind: type  # bool, int, float or str
    required: bool


@cache
def columns_of(row: type[BaseModel]) -> tuple[Column, ...]:
    columns = []
    for name, field in row.model_fields.items():
        options = (field.annotation, *get_args(field.annotation))
        kind = next((kind for kind in (bool, int, float) if kind in options), str)
        columns.append(Column(field.alias or name, kind, field.is_required()))
    return tuple(columns)


def column_names(row: type[BaseModel]) -> list[str]:
    return [column.name for column in columns_of(row)]
