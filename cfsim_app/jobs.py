"""Job registries, which outlive reruns. The registry of simulations also outlives sessions."""

import threading
import weakref
from pathlib import Path

import streamlit as st
from cachetools import cached
from streamlit.runtime import Runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from cfsim_app.server.admission import AdmissionController
from cfsim_app.server.job_registry import JobRegistry
from cfsim_app.server.limits import WORKSHOP_LIMITS, Limits
from cfsim_app.server.workshop import COOKIE, get_workshop
from cfsim_app.session_cache import cache_in_session
from cfsim_core.execution.background import Subscriber
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.storage.store import DiskStore, Store, get_default_cache_directory

_ACTIVE_VIEWS_KEY = "active views"


def get_limits() -> Limits:
    return WORKSHOP_LIMITS if get_workshop() else Limits()


# The condition makes concurrent first calls create a single instance.
@cached({}, condition=threading.Condition())
def get_admission_controller() -> AdmissionController:
    return AdmissionController(
        get_shared_workers(), get_limits(), lambda session: Runtime.instance().is_active_session(session)
    )


def get_shared_registry() -> JobRegistry:
    return _get_disk_registry(get_default_cache_directory())


@cached({}, condition=threading.Condition())
def _get_disk_registry(directory: Path) -> JobRegistry:
    return JobRegistry(DiskStore(directory), get_admission_controller(), max_finished=128)


class _PrivateRegistryOwner:
    """Stops its jobs when the session state drops it."""

    def __init__(self) -> None:
        self.registry = JobRegistry(Store(), get_admission_controller(), max_finished=16)
        weakref.finalize(self, self.registry.stop_all)


def get_private_registry(digest: str) -> JobRegistry:
    """Return the in-memory registry for an upload. It is dropped with the session or when `digest` changes."""
    return cache_in_session("private registry", digest, _PrivateRegistryOwner).registry


def create_subscriber(view: str) -> Subscriber:
    """In a workshop, all the tabs of one browser are one client."""
    session = _get_session_id()
    st.session_state.setdefault(_ACTIVE_VIEWS_KEY, set()).add(view)
    workshop = get_workshop()
    client = workshop and workshop.identify_client(st.context.cookies.get(COOKIE))
    return Subscriber(client or session, session, view)


def reset_active_views() -> None:
    """Call at the start of a script run."""
    st.session_state[_ACTIVE_VIEWS_KEY] = set()


def unsubscribe_inactive_views() -> None:
    """Call at the end of a script run."""
    get_admission_controller().unsubscribe_session(_get_session_id(), active_views=st.session_state[_ACTIVE_VIEWS_KEY])


def _get_session_id() -> str:
    return context.session_id if (context := get_script_run_ctx()) else ""
