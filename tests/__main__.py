"""`python -m tests` runs every check but the real-time tests, which `pytest -m alone` runs."""

import os
import subprocess
import sys
from pathlib import Path

CHECKS = [
    ["-m", "ruff", "check"],
    ["-m", "ruff", "format", "--check"],
    ["-m", "mypy"],
    ["-c", "from importlinter.cli import lint_imports_command; lint_imports_command()"],
    ["-m", "pytest", "-q", "-n", "3", "--dist", "loadgroup", "-m", "not alone", *sys.argv[1:]],
]
root = Path(__file__).parents[1]
env = os.environ | {"OMP_NUM_THREADS": "1"}  # the tests already run side by side
running = [subprocess.Popen([sys.executable, *check], cwd=root, env=env) for check in CHECKS]
sys.exit(max(process.wait() != 0 for process in running))
