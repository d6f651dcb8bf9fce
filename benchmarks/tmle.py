"""One 3-fold repetition of double cross-fit TMLE against zEpid, and memory by number of repetitions.

zEpid needs a separate environment. ZEPID_PYTHON names its interpreter; if unset, a temporary environment is created.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import measure_peak_megabytes, measure_seconds, print_table
from cfsim_core import Study
from cfsim_core.execution.replication import run_replication
from cfsim_core.storage.entry import Entry
from cfsim_core.storage.keys import RepetitionKey

PEERS_DIRECTORY = Path(__file__).parent / "peers"
STUDY = Study(dgp="statin", n=3000, learner="tmle", procedure="cross-fit", folds=3)


def run_repetitions(library: str, count: int = 1) -> Entry:
    source, method, _ = STUDY.replace_settings(base_learner=library).cells[0]
    return run_replication(source, 0, [RepetitionKey(method, r) for r in range(count)])[0][RepetitionKey(method, 0)]


def run_zepid(directory: Path) -> dict[str, float]:
    if not (python := os.environ.get("ZEPID_PYTHON")):
        python = str(directory / "bin" / "python")
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "-r", PEERS_DIRECTORY / "zepid-requirements.txt"], check=True
        )
    sample = STUDY.cells[0].source.draw(0)
    table = pd.DataFrame(sample.x).add_prefix("x").assign(treatment=sample.treatment, outcome=sample.outcome)
    table.to_csv(directory / "statin.csv", index=False)
    return json.loads(subprocess.check_output([python, PEERS_DIRECTORY / "zepid_tmle.py", directory / "statin.csv"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        peer = run_zepid(Path(temporary_directory))
    rows = [{"library": "zEpid"} | peer]
    for library in ("super-learner", "super-learner-light"):
        seconds, entry = measure_seconds(partial(run_repetitions, library), 3)
        assert entry.estimates.standard_error is not None
        result = {
            "estimate": entry.estimate[0],
            "se": entry.estimates.standard_error[0],
            "times": peer["seconds"] / seconds,
        }
        rows.append({"library": library, "seconds": seconds} | result)
    print_table("One 3-fold repetition on statin, n = 3,000", rows)
    peaks = (
        {"repetitions": r, "MB": measure_peak_megabytes(partial(run_repetitions, "super-learner-light", r))}
        for r in (1, 100)
    )
    print_table("Peak memory", peaks)
