import sys
import tempfile
from importlib import import_module
from pathlib import Path

# `scale`, `mishaps` and `record` take up to 45 minutes each, and run only when named.
NAMES = [
    "commands",
    "loader",
    "simulate",
    "features",
    "scores",
    "models",
    "accuracy",
    "noise",
    "calibrate",
    "heads",
    "faults",
]
sys.path.append(str(Path(__file__).parents[1] / "tests"))  # some run on the tests' rigs

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="sixdof-benchmark-") as folder:
            import_module(f"benchmarks.{name}").run(Path(folder))
