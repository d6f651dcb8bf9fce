"""A real scheduler and two worker processes on loopback."""

import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal
from support import (
    COMMAND,
    SMALL_OPTIONS,
    get_summary_without_times,
    make_small_study,
    run_without_progress,
    wait_until,
)

from cfsim_core import load_extensions, run
from cfsim_core.errors import SettingsError
from cfsim_core.execution.api import compute_batches
from cfsim_core.execution.cluster import Cluster
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.jit import get_jit_cache_directory
from cfsim_core.storage.store import DiskStore, Store
from cfsim_core.studies.extensions import Extension, activate_extensions

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
REPS = 120


def count_stored_entries():
    return sum(series.entry_count for series in DiskStore().list_series())


@pytest.fixture
def cluster(tmp_path):
    port = find_free_port()
    address, home = f"tcp://127.0.0.1:{port}", tmp_path / "cluster"
    home.mkdir()
    # The workers get a separate cache directory, which must stay unused.
    options = {"cwd": home, "env": os.environ | {"CFSIM_CACHE": str(home / "cache")}, "stderr": subprocess.DEVNULL}
    scheduler = subprocess.Popen([*DASK, "scheduler", "--port", str(port), *LOOPBACK], **options)
    worker = [*DASK, "worker", address, "--nthreads", "1", "--no-nanny", *LOOPBACK]
    workers = [subprocess.Popen(worker, **options) for _ in range(2)]
    try:
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, workers
        assert not (home / "cache").exists()
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_results_match_local_run_after_client_and_worker_are_killed(cluster, tmp_path):
    address, workers = cluster
    command = [*COMMAND, "simulate", *SMALL_OPTIONS, "--reps", str(REPS), "--scheduler", address]

    client = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    wait_until(lambda: count_stored_entries() > 0)
    client.kill()
    client.wait()
    initial_count = count_stored_entries()

    client = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: count_stored_entries() > initial_count)
    workers[0].kill()
    assert count_stored_entries() < 5 * REPS
    assert client.wait(120) == 0
    assert count_stored_entries() == 5 * REPS
    local = run_without_progress(make_small_study(reps=REPS), cache=tmp_path / "local")
    assert_frame_equal(
        get_summary_without_times(run_without_progress(make_small_study(reps=REPS))),
        get_summary_without_times(local),
        check_exact=True,
    )

    # An extension reaches the remaining worker without its file.
    activate_extensions([Extension("nowhere.py", (Path(__file__).parents[2] / "examples" / "my_lab.py").read_bytes())])
    try:
        cells = make_small_study(
            dgp="wave", learner="u", procedure="k-fold", base_learner=["neighbours", "lasso"]
        ).cells
        with closing(Cluster(address)) as remote:
            remote_batches, local_batches = (
                compute_batches(cells, Store(), pool, progress=False) for pool in (remote, get_shared_workers(1))
            )
        assert [b.measures["rmse"].value for b in remote_batches] == [b.measures["rmse"].value for b in local_batches]
    finally:
        load_extensions()


def test_invalid_address_raises_settings_error():
    with pytest.raises(SettingsError, match="Cannot reach a Dask scheduler"):
        run(make_small_study(), scheduler="nonsense://127.0.0.1:9", progress=False)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_tls_address_without_certificates_names_the_configuration():
    with pytest.raises(SettingsError, match=r"no TLS certificate.*distributed\.comm\.tls\.ca-file"):
        run(make_small_study(), scheduler=f"tls://127.0.0.1:{find_free_port()}", progress=False)


def test_no_workers_is_a_notice_and_a_lost_scheduler_is_one_line(tmp_path):
    port, log = find_free_port(), tmp_path / "client.log"
    scheduler = subprocess.Popen([*DASK, "scheduler", "--port", str(port), *LOOPBACK], stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: psutil.Process(scheduler.pid).net_connections())
        with log.open("w") as stderr:
            command = [*COMMAND, "simulate", *SMALL_OPTIONS, "--scheduler", f"tcp://127.0.0.1:{port}"]
            client = subprocess.Popen(command, stderr=stderr)
        wait_until(lambda: "has no workers" in log.read_text() or client.poll())
    finally:
        scheduler.kill()
        scheduler.wait()
    assert client.wait(120) == 2
    lines = log.read_text().partition("has no workers")[2].splitlines()[1:]
    assert [line for line in lines if line.strip() and "data sets" not in line] == [
        "cfsim: The scheduler was lost. Finished replications are stored; run again."
    ]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_documented_slurm_script_runs_with_mutual_tls(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "large-studies.md").read_text(encoding="utf-8")
    port, python = find_free_port(), sys.executable
    script = re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1].replace("8786", str(port))
    stubs = f"""
        hostname() {{ echo 127.0.0.1; }}
        srun() {{ shift; "$@"; }}
        dask() {{ "{python}" -m dask "$@"; }}
        cfsim() {{ shift 2; "{python}" -m cfsim_core simulate {" ".join(SMALL_OPTIONS)} "$@"; }}
    """
    (home := tmp_path / "home").mkdir()
    # Reuse the JIT cache although HOME changes.
    environment = os.environ | {"HOME": str(home), "NUMBA_CACHE_DIR": str(get_jit_cache_directory().parents[1])}
    shell = subprocess.Popen(["sh", "-c", stubs + script], cwd=tmp_path, env=environment, start_new_session=True)
    try:
        assert shell.wait(240) == 0
        assert set(pd.read_csv(tmp_path / "okasa.csv")["reps"]) == {4}
        assert not list(home.glob(".dask-tls.*"))
        # The scheduler outlives the script here, as no SLURM ends the job.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with (
            socket.create_connection(("127.0.0.1", port), timeout=60) as connection,
            context.wrap_socket(connection) as without_certificate,
            suppress(ssl.SSLError, ConnectionResetError),
        ):
            assert without_certificate.recv(1) == b""  # an accepted peer would get Dask's handshake
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
