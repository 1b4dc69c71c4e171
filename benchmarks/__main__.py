import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = ["accuracy", "build", "loader"]

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="sixdof-benchmark-") as folder:
            import_module(f"benchmarks.{name}").run(Path(folder))
