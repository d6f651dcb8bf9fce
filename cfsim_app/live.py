"""Views that update while their work runs in the background."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import log2
from typing import Any

import streamlit as st

from cfsim_app.display import render_error
from cfsim_app.export import register_downloads, register_study
from cfsim_app.jobs import create_subscriber, get_shared_registry
from cfsim_app.page_settings import PageSettings
from cfsim_app.server.job_registry import JobRegistry
from cfsim_core.errors import CfsimError, PrunedError
from cfsim_core.execution.background import BackgroundWork, Subscriber
from cfsim_core.execution.cost import estimate_task_cost
from cfsim_core.execution.engine import Job
from cfsim_core.execution.warm_up import COMPILING_MESSAGE
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.reporting.report import report
from cfsim_core.results.batch import Batch, collect_warnings
from cfsim_core.results.results import Results
from cfsim_core.studies.describe import describe_study
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource
from cfsim_core.studies.study import Cell, Study

_REFRESH_SECONDS = 1.5  # the browser's drawing competes with the workers on a laptop
_SECONDS_PER_SESSION = 0.3  # with many sessions, so that redrawing takes a fraction of the server's time
_FIRST_RESULT_SECONDS = 1.0
_MAX_WARNINGS = 3


@contextmanager
def display_errors() -> Iterator[None]:
    try:
        yield
    except CfsimError as error:
        render_error(error)


def render_live_results(
    view: str, study: Study, settings: PageSettings, render: Callable[[Results], None], reps: str | None = "reps"
) -> None:
    """Run `study` and call `render` periodically with partial results. `reps` names the setting to increase."""

    def render_add_button() -> None:
        if reps and st.button(f"Add {settings.defaults[reps]} replications", icon=":material/add:"):
            settings[reps] += settings.defaults[reps]
            st.rerun()

    register_study(study)
    with display_errors():
        study.cells[0].source.get_test_points(0)  # loads the design's data file, or raises if it is missing
        job = render_live_batches(
            view,
            study.cells,
            lambda batches: render(Results(study, batches)),
            get_shared_registry(),
            lambda batches: Results(study, batches).warnings(),
            render_add_button,
        )

        def get_results() -> Results:
            return Results(study, job.read_batches())

        tables = {
            "summary.csv": lambda: get_results().summary(),
            "replications.csv": lambda: get_results().replications(),
        }
        st.caption(escape_markdown(" ".join([describe_study(study), *study.notes])))
        register_downloads({"report.html": lambda: report(get_results())} | tables)


def render_live_batches(
    view: str,
    cells: Sequence[Cell],
    render: Callable[[list[Batch]], None],
    registry: JobRegistry,
    list_warnings: Callable[[list[Batch]], list[str]] = collect_warnings,
    render_extra_buttons: Callable[[], None] = lambda: None,
) -> Job:
    subscriber = create_subscriber(view)
    job = registry.get_job(subscriber, cells)

    def refresh_view() -> None:
        with st.container(horizontal=True, vertical_alignment="center", key=f"status-{view}"):
            _render_status(job, registry, subscriber)
            render_extra_buttons()
        if not job.progress.done and _is_awaited(job, subscriber):
            job.wait_for_result(_FIRST_RESULT_SECONDS)
        try:
            batches = job.read_batches()
            _render_warnings(job, list_warnings(batches))
            if any(batch.indices for batch in batches):
                render(batches)
            elif _is_awaited(job, subscriber):
                st.skeleton(height=380)
        except PrunedError as error:
            job.fail(error)  # a running job would be joined again, with its stale batches
            registry.resume(job, subscriber.client)
            st.rerun()

    _refresh_while_awaited(job, subscriber, registry, refresh_view, lambda: job.progress.done > 0)
    return job


def render_live_call(
    view: str,
    render: Callable[[Any], None],
    registry: JobRegistry,
    fits: tuple[SampleSource, Sequence[Method]],
    function: Callable[..., Any],
    *arguments: Any,
) -> None:
    """Call `function` on a worker and `render` its result. `fits` determines the cost and the warm-ups."""
    subscriber, warm_ups = create_subscriber(view), {name for method in fits[1] for name in method.warm_ups}
    call = registry.get_call(subscriber, estimate_task_cost(*fits), warm_ups, function, *arguments)
    call.wait(_FIRST_RESULT_SECONDS)

    def refresh_view() -> None:
        if call.error:
            registry.resume(call, subscriber.client)
            raise call.error
        if call.is_running:
            st.caption(COMPILING_MESSAGE if call.is_compiling else "Fitting…")
            st.skeleton(height=300)
        else:
            render(call.result)

    _refresh_while_awaited(call, subscriber, registry, refresh_view, lambda: False)


def _is_awaited(work: BackgroundWork, subscriber: Subscriber) -> bool:
    return work.is_running and subscriber in work.subscribers


def _refresh_while_awaited(
    work: BackgroundWork,
    subscriber: Subscriber,
    registry: JobRegistry,
    refresh_view: Callable[[], None],
    has_figures: Callable[[], bool],
) -> None:
    def compute_refresh_seconds() -> float | None:
        if not _is_awaited(work, subscriber):
            return None
        # An empty view is cheap to redraw. The interval doubles in steps, as each change costs a full rerun.
        target_seconds = _SECONDS_PER_SESSION * registry.admission.subscribed_session_count * has_figures()
        return (
            _REFRESH_SECONDS * 2 ** max(0, round(log2(target_seconds / _REFRESH_SECONDS)))
            if target_seconds
            else _REFRESH_SECONDS
        )

    seconds = compute_refresh_seconds()

    @st.fragment(run_every=seconds)
    def render_fragment() -> None:
        if seconds and compute_refresh_seconds() != seconds:
            st.rerun()  # only a full run can change the timer
        with display_errors():
            refresh_view()

    render_fragment()


def _render_status(job: Job, registry: JobRegistry, subscriber: Subscriber) -> None:
    progress = job.progress
    count_text = f"{progress.done:,} of {progress.total:,} {progress.unit}"
    if _is_awaited(job, subscriber):
        remaining = (
            "" if progress.remaining_seconds is None else f", about {_format_duration(progress.remaining_seconds)} left"
        )
        st.progress(
            progress.done / progress.total,
            COMPILING_MESSAGE if job.is_compiling else f"Running: {count_text}{remaining}",
        )
        if st.button("Stop", icon=":material/stop:", key=f"stop-{subscriber.view}"):
            registry.stop(job, subscriber.client)
            st.rerun()
    elif progress.done < progress.total:
        st.progress(
            progress.done / progress.total, f"Stopped at {count_text}" + ", but it goes on for others" * job.is_running
        )
        if st.button("Resume", icon=":material/play_arrow:", type="primary", key=f"resume-{subscriber.view}"):
            registry.resume(job, subscriber.client)
            st.rerun()
    else:
        st.progress(1.0, f"Done: {count_text}")


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _render_warnings(job: Job, warnings: list[str]) -> None:
    # One container, so that the charts below keep their element index when a warning appears.
    with st.container(gap="xsmall"):
        if job.error:
            render_error(job.error)
        if warnings:
            hidden_count = len(warnings) - _MAX_WARNINGS
            lines = [
                *map(escape_markdown, warnings[:_MAX_WARNINGS]),
                *([f"And {hidden_count} more like these."] if hidden_count > 0 else []),
            ]
            st.warning("\n\n".join(lines), icon=":material/warning:")
