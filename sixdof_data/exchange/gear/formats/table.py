"""Any table with a header, whose conventions the user states."""

from collections.abc import Iterator
from pathlib import Path

from sixdof_data.core.tables import Top
from sixdof_data.exchange.gear.log_format import LogFormat
from sixdof_data.exchange.gear.log_table import find_log_table
from sixdof_data.exchange.gear.log_values import LogRows, join_rows

DEFAULTS = LogFormat()


def recognises(top: Top) -> bool:
    return True


def read(path: Path, form: LogFormat) -> Iterator[LogRows]:
    table = find_log_table(path, form)
    for block in table.layout.blocks(log=True):
        yield join_rows([table.rows(block, body, table.time_s(block, body)) for body in table.bodies])
