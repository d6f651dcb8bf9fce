"""Run the benchmarks sequentially, each in a new process. Arguments select benchmarks by name."""

import subprocess
import sys

SPEED = ("forest", "replication", "forest_estimators", "tmle", "estimate", "waits", "pages", "room")
STATISTICS = ("papers", "accuracy", "forest_agreement", "data_checks")

names = sys.argv[1:] or [*SPEED, *STATISTICS]
if unknown := set(names) - {*SPEED, *STATISTICS}:
    sys.exit(f"Unknown benchmark {min(unknown)}; choose from {', '.join(SPEED + STATISTICS)}.")
failed = [name for name in names if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
