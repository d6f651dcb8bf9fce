"""Load test: 30 clients on one workshop server for five minutes, then recovery from a kill during a run.

`python -m benchmarks.room SECONDS` sets the duration. The exit status is 1 if a target is missed.
"""

import random
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil

from benchmarks.browsing import WORKSHOP_CODE, WORKSHOP_COMMAND, start_server
from benchmarks.harness import print_table, sum_resident_megabytes
from benchmarks.session import Session, join_workshop
from cfsim_core import Study
from cfsim_core.lessons import LESSONS
from cfsim_core.results.batch import Batch
from cfsim_core.storage.store import DiskStore

CLIENT_COUNT = 30
LAB_SETTINGS = {"learner": "t,x,dr", "procedure": "full,split,cross-fit"}
# The first is near the admission limit, so it competes for workers throughout; the second exceeds the limit.
LARGE_SETTINGS, OVERSIZED_SETTINGS = (
    LAB_SETTINGS | {"n": 16000, "reps": 26},
    LAB_SETTINGS | {"n": 32000, "trees": 1000, "reps": 200},
)


def build_lab_link(settings: dict[str, Any]) -> str:
    return f"lab?{urlencode(settings)}"


class LoadTest:
    def __init__(self, address: str, seconds: float) -> None:
        self.address, self.start, self.seconds = address, time.monotonic(), seconds
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []
        self.finished: list[dict[str, Any]] = []

    @property
    def remaining_seconds(self) -> float:
        return self.start + self.seconds - time.monotonic()

    def run_client(self, client_index: int) -> None:
        cookie, rng = join_workshop(self.address, WORKSHOP_CODE), random.Random(client_index)
        if client_index == 0:
            self.submit_large_jobs(cookie)
            return
        time.sleep(rng.uniform(0, 3))  # all clients open the same link within 3 s
        activity = self.run_shared_job
        while self.remaining_seconds > 0:
            activity(cookie, rng)
            (activity,) = rng.choices(
                [self.open_lesson, self.run_shared_job, self.run_unique_job, self.open_replay, self.open_cached_job],
                [4, 2, 3, 1, 1],
            )

    def submit_large_jobs(self, cookie: str) -> None:
        with closing(Session(self.address, cookie, build_lab_link(OVERSIZED_SETTINGS))) as session:
            if not any(code.code_text.startswith("cfsim simulate") for code in session.find_elements("code")):
                self.errors.append("The oversized job was not refused with a command.")
        self.run_job(cookie, LARGE_SETTINGS, "the large job", self.remaining_seconds)

    def open_lesson(self, cookie: str, rng: random.Random) -> None:
        lesson, start = LESSONS[rng.randint(1, len(LESSONS))], time.monotonic()
        with closing(Session(self.address, cookie, f"lesson_{lesson.number}")) as session:
            self.record_view(session, "cached: lesson", start, rng)
            start = time.monotonic()
            session.click_button(rng.choice(lesson.guess.options))
            self.record_view(session, "cached: lesson", start, rng)
            # Lesson 8's later controls start live runs.
            for control in rng.choices(list(lesson.controls.values())[:2], k=2):
                start = time.monotonic()
                session.select_option(control.label, rng.choice(list(control.options.values())))
                self.record_view(session, "cached: lesson", start, rng)

    def run_shared_job(self, cookie: str, rng: random.Random) -> None:
        """Run the lab's default batch, with a new seed each minute."""
        settings = LAB_SETTINGS | {"reps": 15, "seed": int((time.monotonic() - self.start) // 60)}
        self.run_job(cookie, settings, "first result: identical runs", 90, rng)

    def run_unique_job(self, cookie: str, rng: random.Random) -> None:
        settings = LAB_SETTINGS | {"n": rng.choice([250, 500, 1000]), "reps": 10, "seed": rng.randrange(100, 10**9)}
        self.run_job(cookie, settings, "first result: different runs", 90, rng)

    def open_replay(self, cookie: str, rng: random.Random) -> None:
        start = time.monotonic()
        with closing(Session(self.address, cookie, f"inside?n=1000&replication={rng.randrange(10**5)}")) as session:
            session.wait_until(90, lambda: session.find_elements("plotly_chart"))
            self.record_view(session, "first result: different runs", start, rng)

    def open_cached_job(self, cookie: str, rng: random.Random) -> None:
        if self.finished:
            start, view = time.monotonic(), rng.choice(["ranking", "errors", "people"])
            with closing(
                Session(self.address, cookie, build_lab_link(rng.choice(self.finished) | {"view": view}))
            ) as session:
                self.record_view(session, "cached: lab", start, rng)

    def run_job(
        self, cookie: str, settings: dict[str, Any], kind: str, timeout_seconds: float, rng: random.Random | None = None
    ) -> None:
        """Record the latency to the first figure and to completion. With `rng`, the job must finish in time."""
        kind, start = "cached: lab" if settings in self.finished else kind, time.monotonic()
        with closing(Session(self.address, cookie, build_lab_link(settings))) as session:
            session.wait_until(timeout_seconds, lambda: session.find_elements("plotly_chart"))
            self.latencies[kind].append(time.monotonic() - start)
            if session.wait_until(timeout_seconds, lambda: session.status.startswith("Done")):
                self.finished.append(settings)
                self.latencies["whole run"].append(time.monotonic() - start)
            elif rng or not session.completed_count:
                self.errors.append(f"Unfinished: {settings}, {session.status}")
            self.errors += session.errors
            session.wait_until(rng.uniform(3, 8) if rng else 0)

    def record_view(self, session: Session, kind: str, start: float, rng: random.Random) -> None:
        self.latencies[kind].append(time.monotonic() - start)
        self.errors += session.errors + ["A view had no figure."] * (not session.find_elements("plotly_chart"))
        session.wait_until(rng.uniform(3, 8))


def count_stored_replications(cache: Path, settings: dict[str, Any]) -> int:
    store = DiskStore(cache)
    return min(
        len(Batch(cell, store).load_replications(range(cell.reps)).replications) for cell in Study(**settings).cells
    )


def run_load_test(cache: Path, seconds: float) -> dict[str, bool]:
    with start_server(cache, WORKSHOP_COMMAND) as address, ThreadPoolExecutor(CLIENT_COUNT) as threads:
        load_test, megabytes = LoadTest(address, seconds), []
        futures = [threads.submit(load_test.run_client, client_index) for client_index in range(CLIENT_COUNT)]
        while load_test.remaining_seconds > 0:
            megabytes.append(sum_resident_megabytes(psutil.Process().children(recursive=True)))
            time.sleep(1)
        for future in futures:
            future.result()
    latencies, interval_means = load_test.latencies, [part.mean() for part in np.array_split(np.array(megabytes), 5)]
    cached_latencies = [*latencies["cached: lesson"], *latencies["cached: lab"]]
    first_result_latencies = [*latencies["first result: identical runs"], *latencies["first result: different runs"]]
    rows = [
        {"wait": kind, "count": len(samples), "median s": np.median(samples), "95% s": np.quantile(samples, 0.95)}
        | {"longest s": max(samples)}
        for kind, samples in sorted(latencies.items())
        if samples
    ]
    print_table(f"{CLIENT_COUNT} clients for {seconds:g} s", rows)
    print_table(
        "Megabytes of the server and its workers", [{"peak": max(megabytes)} | dict(enumerate(interval_means, start=1))]
    )
    print(*load_test.errors, sep="\n")
    return {
        "no errors": not load_test.errors,
        "no lost result": all(
            count_stored_replications(cache, settings) == settings["reps"] for settings in load_test.finished
        ),
        "cached views under 1 s at the 95th percentile": bool(np.quantile(cached_latencies, 0.95) < 1),
        "every small job's first result within 10 s": max(first_result_latencies) < 10,
        "under 3 GB": max(megabytes) < 3000,
        "the last fifth within 5% of the memory of the third": bool(interval_means[4] < 1.05 * interval_means[2]),
    }


def check_recovery_after_kill(cache: Path) -> dict[str, bool]:
    settings = LAB_SETTINGS | {"n": 500, "reps": 200, "seed": 99}
    with start_server(cache, WORKSHOP_COMMAND) as address:  # kills the server on exit
        cookie = join_workshop(address, WORKSHOP_CODE)
        session = Session(address, cookie, build_lab_link(settings))
        session.wait_until(120, lambda: session.completed_count >= 20)
    displayed_count, stored_count = session.completed_count, count_stored_replications(cache, settings)
    with (
        start_server(cache, WORKSHOP_COMMAND) as address,
        closing(Session(address, cookie, build_lab_link(settings))) as resumed_session,
    ):
        print_table(
            "A kill in mid-run",
            [{"shown before": displayed_count, "stored": stored_count, "shown after": resumed_session.completed_count}],
        )
        return {
            "every finished replication survives a kill": 20
            <= displayed_count
            <= stored_count
            <= resumed_session.completed_count
            < 200
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        targets = run_load_test(
            Path(directory), float(sys.argv[1]) if sys.argv[1:] else 300
        ) | check_recovery_after_kill(Path(directory))
    print_table("Targets", ({"target": name, "met": is_met} for name, is_met in targets.items()))
    sys.exit(not all(targets.values()))
