"""Page latency in a browser, with compiled kernels. The browser shares the cores with the server."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from benchmarks.browsing import launch_chromium, open_page, start_server, wait_until_idle
from benchmarks.harness import measure_seconds, print_table
from cfsim_core.execution.warm_up import list_kernel_warm_ups, run_warm_ups

PAGES = ("lesson_1", "paper_check", "lab", "convergence", "cost", "inside", "forests", "splits", "nhanes", "your_data")
_FIRST_PLOT = "JSON.stringify(document.querySelector('.js-plotly-plot')?.data?.map(trace => trace.x) ?? null)"
_OBSERVE_RERUN = """() => { window.rerun = new Promise(resolve => {
    const app = document.querySelector("[data-test-script-state]");
    let clicked;
    document.addEventListener("click", () => clicked = performance.now(), {capture: true, once: true});
    new MutationObserver((_, observer) => {
        if (app.dataset.testScriptState !== "notRunning") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - clicked) / 1000)));
    }).observe(app, {attributeFilter: ["data-test-script-state"]});
}) }"""


def time_first_plot_and_completion(
    page: Page, action: Callable[[], object], previous_plot: str = "null"
) -> dict[str, float]:
    start = time.perf_counter()
    action()
    error_query = "document.querySelector('[data-testid=stAlertContentError]')"
    page.wait_for_function(
        f"previous => {error_query} || !['null', previous].includes({_FIRST_PLOT})", arg=previous_plot, polling=25
    )
    first_plot_seconds = time.perf_counter() - start
    wait_until_idle(page)
    return {"first plot s": first_plot_seconds, "done s": time.perf_counter() - start}


def time_rerun(page: Page, action: Callable[[], object]) -> float:
    """Return the seconds from the click to the first frame after the script ends, by the browser's clock."""
    page.evaluate(_OBSERVE_RERUN)
    action()
    seconds: float = page.evaluate("window.rerun")
    wait_until_idle(page)
    time.sleep(1)
    return seconds


def time_page_load(page: Page, address: str, name: str) -> dict[str, Any]:
    return {"page": name} | time_first_plot_and_completion(page, lambda: page.goto(f"{address}/{name}"))


def time_lab_clicks(page: Page, address: str) -> list[dict[str, Any]]:
    time_page_load(page, address, "lab")
    page.get_by_role("combobox", name="Design").click()
    design_timings = time_first_plot_and_completion(
        page, page.get_by_role("option", name="Step effect").click, page.evaluate(_FIRST_PLOT)
    )
    time.sleep(1)
    toggle = page.get_by_test_id("stSidebar").get_by_text("R", exact=True).click
    learner_timings = time_first_plot_and_completion(page, toggle, page.evaluate(_FIRST_PLOT))
    time.sleep(1)
    return [
        {"click": "another design"} | design_timings,
        {"click": "add a learner"} | learner_timings,
        *({"click": "cached", "done s": time_rerun(page, toggle)} for _ in range(4)),
    ]


def time_lesson_clicks(page: Page, address: str) -> list[dict[str, Any]]:
    time_page_load(page, address, "lesson_3")
    time.sleep(1)
    clicks = {"guess": page.get_by_role("button", name="The variance")}
    clicks |= {f"N = {n}": page.get_by_role("radio", name=n, exact=True) for n in ("500", "8,000", "32,000")}
    return [{"click": name, "done s": time_rerun(page, target.click)} for name, target in clicks.items()]


if __name__ == "__main__":
    run_warm_ups(list_kernel_warm_ups())
    with tempfile.TemporaryDirectory() as cache, launch_chromium() as browser, ExitStack() as stack:
        seconds, address = measure_seconds(lambda: stack.enter_context(start_server(Path(cache))))
        print_table("Server start", [{"seconds": seconds}])
        page = open_page(browser)
        page.set_viewport_size({"width": 1400, "height": 1000})
        print_table("First visit, with an empty cache", (time_page_load(page, address, name) for name in PAGES))
        print_table("Clicks in the lab", time_lab_clicks(page, address))
        print_table("Clicks in a lesson", time_lesson_clicks(page, address))
