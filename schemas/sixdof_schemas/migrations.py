"""What data from earlier releases lacks, and what stands in for it. Readers see only the current formats.

Dataset format 1 is releases 0.1.0 and 0.2.0.
"""

from typing import Any

from sixdof_schemas.built import CLIPS_FILE, INDEX_FILE

# By table: the columns that format 1 may lack, and the value that each row then has.
FORMAT_1_COLUMNS: dict[str, dict[str, Any]] = {
    INDEX_FILE: {"checksums": "", "fingerprint": None, "ambisonic": False},
    CLIPS_FILE: {"fingerprint": None},
}
