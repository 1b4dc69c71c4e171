"""`python -m tests` runs every check."""

import subprocess
import sys
from pathlib import Path

CHECKS = [
    ["-m", "ruff", "check"],
    ["-m", "ruff", "format", "--check"],
    ["-m", "mypy"],
    ["-c", "from importlinter.cli import lint_imports_command; lint_imports_command()"],
    ["-m", "pytest", "-q", "-n", "3", "--dist", "loadgroup", *sys.argv[1:]],
]
root = Path(__file__).parents[1]
sys.exit(max(subprocess.call([sys.executable, *check], cwd=root) != 0 for check in CHECKS))
