"""Values that last as long as a session. Streamlit's session-scoped caches are cleared whenever the WebSocket drops."""

from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from cfsim_core.errors import CfsimError

Value = TypeVar("Value")

_KEY = "session cache"


def cache_in_session(name: str, key: object, compute: Callable[[], Value]) -> Value:
    """Cache one result under `name` until `key` changes. A CfsimError is cached too, as it can be as slow."""
    entries: dict[str, tuple[object, Value | CfsimError]] = st.session_state.setdefault(_KEY, {})
    if name not in entries or entries[name][0] != key:
        entries.pop(name, None)  # so that two large tables are never held at once
        try:
            entries[name] = key, compute()
        except CfsimError as error:
            entries[name] = key, type(error)(str(error))  # without the traceback, whose frames hold the data
    result = entries[name][1]
    if isinstance(result, CfsimError):
        raise type(result)(str(result))
    return result


def clear_session_cache() -> None:
    st.session_state.pop(_KEY, None)
