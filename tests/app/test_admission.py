"""A shared server's scheduling, limits and sharing, without Streamlit."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_small_study, run_without_progress, wait_until

from cfsim_app.server.admission import AdmissionController
from cfsim_app.server.job_registry import JobRegistry
from cfsim_app.server.limits import WORKSHOP_LIMITS
from cfsim_core import Study
from cfsim_core.errors import LimitError
from cfsim_core.execution.background import Subscriber
from cfsim_core.execution.cost import Cost, estimate_task_cost
from cfsim_core.execution.fair_queue import LONG_TASK_SECONDS, FairQueue
from cfsim_core.execution.workers import Workers
from cfsim_core.storage.store import DiskStore

ANNA, BEN, CLEO = (Subscriber(name, f"tab of {name}", "lab") for name in ("anna", "ben", "cleo"))


@dataclass(eq=False)
class EndlessWork:
    clients: list
    task_seconds: float
    is_stopped: bool = False


def serve_tasks(queue, count):
    served = Counter()
    for _ in range(count):
        slot = queue.acquire_slot()
        queue.release_slot(slot, slot.work.task_seconds)
        served[slot.charged_client] += slot.work.task_seconds
    return served


@given(st.lists(st.lists(st.floats(0.05, 20), min_size=1, max_size=5), min_size=2, max_size=6))
def test_clients_get_equal_time_for_any_job_count_and_length(task_lengths):
    queue = FairQueue()
    for client, lengths in enumerate(task_lengths):
        for seconds in lengths:
            queue.add(EndlessWork([client], seconds))
    served = serve_tasks(queue, 1500)
    # Only the first tasks, which go ahead, and one more can put anyone in front.
    max_difference = max(sum(lengths) + max(lengths) for lengths in task_lengths)
    assert len(served) == len(task_lengths)
    assert max(served.values()) - min(served.values()) <= max_difference


def test_new_client_goes_first_without_credit_for_idle_time():
    queue = FairQueue()
    queue.add(EndlessWork(["early"], 1))
    serve_tasks(queue, 100)
    queue.add(EndlessWork(["late"], 1))
    assert serve_tasks(queue, 1) == {"late": 1}
    assert serve_tasks(queue, 19) == {"early": 10, "late": 9}


def test_long_tasks_leave_a_worker_free_even_if_underestimated():
    queue = FairQueue()
    queue.max_long_tasks = 1
    queue.add(EndlessWork(["a"], 0.1))
    queue.release_slot(queue.acquire_slot(), 2 * LONG_TASK_SECONDS)
    queue.add(EndlessWork(["b"], 2 * LONG_TASK_SECONDS))
    running = queue.acquire_slot()
    assert queue.acquire_slot() is None
    queue.add(EndlessWork(["c"], 0.1))
    assert queue.acquire_slot().charged_client == "c"
    queue.remove(queue.acquire_slot().work)
    queue.release_slot(running, 2 * LONG_TASK_SECONDS)
    assert queue.acquire_slot() is not None


@dataclass
class Server:
    """Its one worker is a thread that computes only while `is_working`."""

    registry: JobRegistry = None
    is_working: bool = False
    task_count: int = 0
    disconnected_sessions: set = field(default_factory=set)

    def run(self, call, work):
        while not self.is_working:
            if work.is_stopped:
                return None
            time.sleep(0.005)
        self.task_count += 1
        return call()


@pytest.fixture
def create_server(cache):
    servers = []

    def create_limited_server(**limits):
        servers.append(server := Server())
        (workers := Workers()).add_runner(server.run)
        admission = AdmissionController(
            workers, replace(WORKSHOP_LIMITS, **limits), lambda session: session not in server.disconnected_sessions
        )
        server.registry = JobRegistry(DiskStore(cache), admission, max_finished=4)
        return server

    yield create_limited_server
    for server in servers:
        server.registry.stop_all()


def make_cells(**settings):
    return make_small_study(**{"learner": "t", "base_learner": "glm"} | settings).cells


def test_identical_requests_share_a_job_which_outlasts_one_stop(create_server):
    server = create_server()
    job = server.registry.get_job(ANNA, make_cells())
    assert server.registry.get_job(BEN, make_cells()) is job
    server.registry.stop(job, "anna")
    assert server.registry.get_job(ANNA._replace(session="reloaded"), make_cells()).clients == {"ben"}
    server.is_working = True
    assert job.wait(60)
    assert (job.progress.done, server.task_count) == (4, 4)


def test_last_stop_ends_a_job_and_a_new_client_restarts_it(create_server):
    registry = create_server().registry
    job = registry.get_job(ANNA, make_cells())
    registry.get_job(BEN, make_cells())
    for client in ("anna", "ben"):
        assert job.is_running
        registry.stop(job, client)
    assert not registry.get_job(ANNA, make_cells()).is_running
    assert registry.get_job(CLEO, make_cells()).is_running
    registry.resume(registry.get_job(ANNA, make_cells()), "anna")
    assert registry.get_job(ANNA, make_cells()).clients == {"anna", "cleo"}


def test_changed_setting_stops_a_job_without_other_subscribers(create_server):
    registry = create_server().registry
    shared, unshared = registry.get_job(ANNA, make_cells()), registry.get_job(CLEO, make_cells(seed=1))
    registry.get_job(BEN, make_cells())
    for subscriber in (ANNA, CLEO):
        registry.get_job(subscriber, make_cells(seed=2))
    assert (shared.is_running, unshared.is_running) == (True, False)


def test_an_abandoned_job_waits_for_a_reload_and_then_ends(create_server):
    server = create_server(disconnect_timeout_seconds=1)
    job = server.registry.get_job(ANNA, make_cells())
    server.disconnected_sessions.add(ANNA.session)
    server.registry.admission.stop_expired_work()
    assert server.registry.get_job(ANNA._replace(session="reloaded"), make_cells()) is job
    time.sleep(1.1)
    server.registry.admission.stop_expired_work()
    assert job.is_running
    server.disconnected_sessions.add("reloaded")
    assert job.wait(10)
    assert server.registry.get_job(BEN, make_cells()).is_running


def test_inactive_views_are_unsubscribed(create_server):
    registry = create_server().registry
    inactive, active, shared = (
        registry.get_job(ANNA._replace(view=view), make_cells(seed=i)) for i, view in enumerate("abc")
    )
    registry.get_job(BEN, make_cells(seed=2))
    registry.admission.unsubscribe_session(ANNA.session, active_views={"b"})
    assert (inactive.is_running, active.clients, shared.clients) == (False, {"anna"}, {"ben"})


def test_work_ends_with_its_last_task_and_not_a_round_later(create_server):
    server, order = create_server(), []
    first = server.registry.get_call(ANNA, Cost(task_seconds=1), set(), lambda: time.sleep(0.1) or 1)
    last = server.registry.get_call(CLEO, Cost(task_seconds=5), set(), lambda: order.append(first.is_running) or 2)
    server.is_working = True
    assert last.wait(10)
    assert order == [False]


def test_job_over_its_time_limit_fails(create_server):
    server = create_server(overrun_factor=1e-4)
    server.is_working = True
    job = server.registry.get_job(ANNA, make_cells(reps=3000))
    assert job.wait(20)
    assert "past the time limit" in str(job.error)


def test_task_over_its_time_limit_fails(create_server):
    call = create_server(task_seconds=0.02).registry.get_call(ANNA, Cost(), set(), partial(time.sleep, 0))
    assert call.wait(10)
    assert "past the time limit" in str(call.error)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n": 8000, "reps": 200}, "would take about .* CPU seconds, and the limit on this shared server is 300"),
        ({"n": 32000, "trees": 2000, "reps": 1}, "One data set"),
        ({"n": 400_000, "trees": 1, "reps": 1}, "rows times covariates"),
        ({"dgp": "statin", "n": 1_000_000, "base_learner": "oracle", "reps": 1}, "rows times covariates"),
        ({"learner": "t", "base_learner": "oracle", "n": 8000, "p": 500, "reps": 2000}, "CPU seconds"),
        ({"n": 100, "p": 2000}, "2,000 covariates"),
        ({"n": 20, "reps": 100_000}, "results"),
        ({"n": 20, "validation": 40_000, "reps": 100}, "estimates"),
    ],
)
def test_oversized_jobs_are_refused_before_any_work(create_server, settings, cause):
    server = create_server()
    with pytest.raises(LimitError, match=cause):
        server.registry.get_job(ANNA, Study(**settings).cells)
    assert server.registry.admission.subscribed_session_count == 0


def test_only_what_the_cache_lacks_counts_as_cost(create_server):
    study = make_small_study(learner="t", base_learner="glm")
    task_seconds = estimate_task_cost(study.cells[0].source, [study.cells[0].method]).seconds
    registry = create_server(job_seconds=2.5 * task_seconds).registry
    with pytest.raises(LimitError):
        registry.get_job(ANNA, study.cells)
    run_without_progress(study.replace_settings(reps=2))
    assert registry.get_job(ANNA, study.cells).is_running


def test_job_count_is_limited_per_client_and_per_server(create_server):
    registry = create_server(jobs_per_client=2, jobs=3).registry
    jobs = [registry.get_job(ANNA._replace(session=str(tab)), make_cells(seed=tab)) for tab in range(2)]
    with pytest.raises(LimitError, match="you would have 3 runs"):
        registry.get_job(ANNA, make_cells(seed=2))
    registry.get_job(BEN, make_cells(seed=3))
    with pytest.raises(LimitError, match="server would have 4 runs"):
        registry.get_job(CLEO, make_cells(seed=4))
    assert registry.get_job(CLEO, make_cells(seed=0)) is jobs[0]
    registry.stop(jobs[1], "anna")
    assert registry.get_job(CLEO, make_cells(seed=4)).is_running


def test_disk_limit_counts_written_and_reserved_bytes(create_server):
    server = create_server(disk_bytes=1.3e6)
    make_large_cells = partial(make_cells, validation=25_000)
    job = server.registry.get_job(ANNA, make_large_cells())
    with pytest.raises(LimitError, match="cache would grow"):
        server.registry.get_job(BEN, make_large_cells(seed=1))
    server.is_working = True
    wait_until(lambda: not job.is_running)
    with pytest.raises(LimitError, match="cache would grow"):
        server.registry.get_job(BEN, make_large_cells(seed=1, reps=5))
    with pytest.raises(LimitError, match="nearly full"):
        create_server(min_free_bytes=1e18).registry.get_job(ANNA, make_cells())
