"""A real server on loopback and a real browser, for benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.harness import CFSIM

TIMEOUT_MS = 180_000
WORKSHOP_CODE = "FOLDS3"
WORKSHOP_COMMAND = (
    *CFSIM,
    "app",
    "--workshop",
    "--address=127.0.0.1",
    f"--code={WORKSHOP_CODE}",
    "--no-browser",
    "--port",
)


@contextmanager
def start_server(
    cache: Path, command: Sequence[str] = (*CFSIM, "app", "--no-browser", "--port"), cwd: Path | None = None
) -> Iterator[str]:
    """Run `command` with a free port as its last argument, and yield the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"CFSIM_CACHE": str(cache)}
    process = subprocess.Popen([*command, str(port)], env=environment, stdout=subprocess.DEVNULL, cwd=cwd)
    try:
        while process.poll() is None and not _is_listening(port):
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Launch the Chromium on PATH, or Playwright's bundled build if there is none."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        offline_flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=offline_flags)


def open_page(browser: Browser) -> Page:
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(TIMEOUT_MS)
    return page


def wait_until_idle(page: Page) -> None:
    """Wait until the script has ended and nothing is being computed."""
    page.wait_for_function(
        """() => document.querySelector("h1") && document.querySelector("[data-test-script-state=notRunning]")
            && !document.querySelector("[data-testid=stSkeleton], [class*=st-key-stop-], [data-stale=true]")""",
        polling=25,
    )
