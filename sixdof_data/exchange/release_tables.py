"""A release's tables cut by split. Hugging Face `datasets` knows a row's split only by the file it is in."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sixdof_data.dataset.index import read_table, write_table
from sixdof_data.dataset.loader import load
from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes
from sixdof_schemas import built
from sixdof_schemas.raw import SPLITS


@dataclass(frozen=True, slots=True)
class Configuration:
    """What `datasets.load_dataset(release, name)` loads: one table under one scheme."""

    name: str
    file_by_split: dict[str, str]


def write_split_tables(release: Path) -> list[Configuration]:
    """Cut the release's own tables under each of its schemes. The first result is the default one."""
    tables = {
        "recordings": read_table(release / built.INDEX_FILE, built.IndexRow),
        "labels": read_table(release / built.LABELS_FILE, built.LabelRow),
    }
    other_schemes = [scheme for scheme in read_schemes(release) if scheme != DEFAULT_SCHEME]
    configurations = []
    for scheme in [DEFAULT_SCHEME, *other_schemes]:
        index = load(release, scheme=scheme).index
        for table_name, table in tables.items():
            name = table_name if scheme == DEFAULT_SCHEME else f"{table_name}-{scheme}"
            file_by_split: dict[str, str] = {}
            for split in SPLITS:
                recordings = pa.array(index.loc[index["split"] == split, "recording"].tolist(), pa.string())
                rows = table.filter(pc.is_in(table["recording"], recordings))
                if len(rows) > 0:  # `datasets` refuses an empty split
                    file_by_split[split] = f"{name}.{split}.parquet"
                    write_table(release / file_by_split[split], rows)
            if file_by_split:
                configurations.append(Configuration(name, file_by_split))
    return configurations
