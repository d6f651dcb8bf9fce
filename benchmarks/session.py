"""A client that uses Streamlit's protocol without a browser, so that 30 can share two cores with the server."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.Common_pb2 import StringArray
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

from cfsim_app.server.workshop import COOKIE


def join_workshop(address: str, code: str) -> str:
    """Join with `code` and return the new client's session token."""
    with requests.Session() as browser:
        browser.trust_env = False
        return str(browser.get(address, params={"code": code}, allow_redirects=False).cookies[COOKIE])


class Session:
    """One simulated browser tab. It reruns fragments on their timers, but only while waiting for a condition."""

    def __init__(self, address: str, cookie: str, link: str) -> None:
        self.elements: dict[tuple[int, ...], tuple[str, Any]] = {}  # delta path to (fragment id, element)
        self.errors: list[str] = []
        name, _, self._query = link.partition("?")
        self._page = {"page_name": name}
        self._timers: dict[str, tuple[float, float]] = {}  # fragment id to (interval, due time)
        url, headers = f"{address.replace('http', 'ws')}/_stcore/stream", {"Cookie": f"{COOKIE}={cookie}"}
        self._exit_stack = ExitStack()
        options: dict[str, Any] = {"max_size": None, "proxy": None, "open_timeout": 60}
        self._socket = self._exit_stack.enter_context(connect(url, additional_headers=headers, **options))
        self._rerun_script()

    def close(self) -> None:
        self._exit_stack.close()

    def find_elements(self, kind: str) -> list[Any]:
        return [getattr(element, kind) for _, element in self.elements.values() if element.WhichOneof("type") == kind]

    @property
    def status(self) -> str:
        return " ".join(bar.text for bar in self.find_elements("progress"))

    @property
    def completed_count(self) -> int:
        match = re.search(r"([\d,]+) of", self.status)
        return int(match[1].replace(",", "")) if match else 0

    def click_button(self, label: str) -> None:
        button = next(button for button in self.find_elements("button") if button.label == label)
        self._rerun_script(WidgetState(id=button.id, trigger_value=True))

    def select_option(self, label: str, option: str) -> None:
        group = next(group for group in self.find_elements("button_group") if group.label == label)
        self._rerun_script(WidgetState(id=group.id, string_array_value=StringArray(data=[option])))

    def wait_until(self, timeout_seconds: float, condition: Callable[[], object] = lambda: False) -> bool:
        """Return whether `condition` became true within `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while not condition() and time.monotonic() < deadline:
            due_time, fragment = min(
                [(deadline, ""), *((due_time, name) for name, (_, due_time) in self._timers.items())]
            )
            time.sleep(max(0, due_time - time.monotonic()))
            if fragment:
                interval = self._timers[fragment][0]
                self._timers[fragment] = interval, time.monotonic() + interval
                self._rerun_script(fragment=fragment)
        return bool(condition())

    def send_message(self, message: BackMsg) -> None:
        self._socket.send(message.SerializeToString())

    def _rerun_script(self, *widgets: WidgetState, fragment: str = "") -> None:
        """Request a rerun, and handle messages until the script finishes."""
        state = self._page | {"query_string": self._query, "widget_states": {"widgets": widgets}}
        self.send_message(BackMsg(rerun_script=state | {"fragment_id": fragment, "is_auto_rerun": bool(fragment)}))  # type: ignore[arg-type]
        self._clear_elements(fragment)
        while True:
            message = ForwardMsg.FromString(self._socket.recv(timeout=120, decode=False))
            self._handle_message(message)
            if message.HasField("script_finished"):
                if message.script_finished != message.FINISHED_EARLY_FOR_RERUN:
                    return
                self._clear_elements("")

    def _clear_elements(self, fragment: str) -> None:
        """Drop the elements of `fragment`, or all elements and timers if `fragment` is empty."""
        self.elements = {path: entry for path, entry in self.elements.items() if fragment and entry[0] != fragment}
        self._timers = self._timers if fragment else {}

    def _handle_message(self, message: ForwardMsg) -> None:
        match message.WhichOneof("type"):
            case "navigation":
                self._page = {"page_script_hash": message.navigation.page_script_hash}
            case "page_info_changed":
                self._query = message.page_info_changed.query_string
            case "auto_rerun":
                interval = message.auto_rerun.interval
                self._timers[message.auto_rerun.fragment_id] = interval, time.monotonic() + interval
            case "delta" if message.delta.HasField("new_element"):
                element = message.delta.new_element
                self.elements[tuple(message.metadata.delta_path)] = message.delta.fragment_id, element
                if element.HasField("exception") or element.alert.format == element.alert.ERROR:
                    self.errors.append(element.exception.message or element.alert.body)
