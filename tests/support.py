"""Small studies and data sets that many tests start from."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from cfsim_core import Study, run
from cfsim_core.dgps import Sample, Traits
from cfsim_core.execution.replication import apply_method
from cfsim_core.stage.fits import FitCache
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import DiskStore
from cfsim_core.studies.study import build_methods

SMALL = {"n": 120, "p": 5, "trees": 10, "validation": 30, "reps": 4}
SMALL_OPTIONS = [text for name, value in SMALL.items() for text in (f"--{name}", str(value))]
COMMAND = [sys.executable, "-m", "cfsim_core"]
IS_ROOT = sys.platform == "linux" and os.getuid() == 0
# Without CAP_DAC_OVERRIDE, file permissions apply to root too.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if IS_ROOT else []
SPLITTING_PROCEDURES = ("split", "cross-fit", "cross-fit-all", "k-fold")


def make_small_study(**settings):
    return Study(**SMALL | settings)


def run_without_progress(study, **options):
    return run(study, **{"workers": 1, "progress": False} | options)


def get_summary_without_times(results):
    """Timings are omitted because they differ between runs."""
    table = results.summary()
    return table[~table["measure"].str.endswith("seconds")].reset_index(drop=True)


def copy_to_engine(cells, engine, replication_count):
    """Store the first replications of these cached cells under another engine version too."""
    current_store, other_store = DiskStore(), DiskStore(engine=engine)
    for source, method, _ in cells:
        for index in range(replication_count):
            key = RepetitionKey(method, 0)
            other_store.write(source, index, {key: current_store.read(source, index, key)})


def apply_method_to_sample(sample, points=None, seed=0, repetition=0, population=None, **settings):
    """Apply one method to `sample` in this process, and return its MethodResult."""
    (method,), _ = build_methods(Traits(has_binary_outcome=sample.has_binary_outcome), **settings)
    fits = FitCache(sample, sample.x if points is None else points, seed)
    return apply_method(fits, RepetitionKey(method, repetition), population)


def draw_confounded_sample(n=200, p=3, seed=0, noise=1.0, effect=2.0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    treatment = (rng.random(n) < 1 / (1 + np.exp(-x[:, 0] / 2))).astype(float)
    return Sample(x, treatment, x[:, 0] + effect * treatment + noise * rng.standard_normal(n))


def run_cfsim(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def download_file(page, button):
    """The file that a click downloads."""
    with page.expect_download() as download_info:
        button.click()
    return Path(download_info.value.path())


def get_published_file(name):
    """A Stata file of the package causaldata, without importing it."""
    return Path(find_spec("causaldata").origin).parent / name / f"{name}.dta"
