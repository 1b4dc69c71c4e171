"""A release's metadata in MLCommons' Croissant 1.0 format."""

from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from sixdof_data.exchange.release_statement import StatedFacts
from sixdof_schemas import built
from sixdof_schemas.columns import columns_of

# Croissant requires a licence, a creator and an address. These stand in where the publisher gave none.
_NOT_STATED = "unknown"
_THIS_FOLDER = "./"  # relative to croissant.json, like the addresses of the files

_DATA_TYPES = {bool: "sc:Boolean", int: "sc:Integer", float: "sc:Float", str: "sc:Text"}
_MEDIA_TYPES = {".tar": "application/x-tar", ".parquet": "application/x-parquet", ".csv": "text/csv"}
_CROISSANT_TERMS = (
    "citeAs column extract field fileObject fileProperty fileSet format includes isLiveDataset jsonPath key "
    "md5 parentField path recordSet references regex repeated replace separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS.split()},
}


def croissant(statement: StatedFacts, sha256_by_file: dict[str, str], index: pd.DataFrame) -> dict[str, Any]:
    """The JSON-LD document that describes the release's files and its two tables."""
    hours = index["duration_s"].sum() / 3600
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": statement.name,
        "description": f"{hours:.2f} hours of audio with head-relative labels.",
        "version": "1.0.0",
        "datePublished": date.today().isoformat(),
        "license": statement.license or _NOT_STATED,
        "creator": _creators(statement),
        "url": statement.url or _THIS_FOLDER,
        "distribution": [_file_object(file, sha256) for file, sha256 in sha256_by_file.items()],
        "recordSet": [
            _record_set("recordings", built.INDEX_FILE, built.IndexRow, last_column="shard"),
            _record_set("labels", built.LABELS_FILE, built.LabelRow, last_column="uncertainty_deg"),
        ],
    }


def _creators(statement: StatedFacts) -> list[dict[str, str]]:
    people = [{"@type": "sc:Person", "name": name} for name in statement.people]
    organizations = [{"@type": "sc:Organization", "name": name} for name in statement.organizations]
    return people + organizations or [{"@type": "sc:Organization", "name": _NOT_STATED}]


def _file_object(file: str, sha256: str) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        "@id": file,
        "name": file,
        "contentUrl": file,
        "encodingFormat": _MEDIA_TYPES[Path(file).suffix],
        "sha256": sha256,
    }


def _record_set(name: str, file: str, row: type[BaseModel], last_column: str) -> dict[str, Any]:
    """Describe a table's columns from the first to `last_column`."""
    fields = []
    for column in columns_of(row):
        fields.append(
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column.name}",
                "name": column.name,
                "dataType": _DATA_TYPES[column.kind],
                "source": {"fileObject": {"@id": file}, "extract": {"column": column.name}},
            }
        )
        if column.name == last_column:
            break
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
