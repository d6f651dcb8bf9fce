import io
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from support import download_file, make_small_study, run_without_progress

from benchmarks.browsing import start_server, wait_until_idle

CHECKOUT = Path(__file__).parents[2]
SMALL_QUERY = "n=120&p=5&trees=10&validation=30&reps=4&curve_reps=2&sizes=100,200"

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=90_000)


def read_completed_count(page, state):
    """Wait until the status line shows `state` with a positive count, and return the count."""
    text = page.get_by_text(re.compile(rf"{state} [1-9][\d,]* of")).inner_text()
    return int(re.search(r"([\d,]+) of", text)[1].replace(",", ""))


def download_csv(page, card):
    return download_file(page, page.locator(f".st-key-csv-{card} button")).read_text(encoding="utf-8-sig")


def test_change_a_setting_watch_stop_reload_and_resume(page, address):
    page.goto(f"{address}/lab?n=1000&p=20&trees=100&validation=200&reps=2000&learner=t")
    page.get_by_test_id("stSidebar").get_by_text("DR", exact=True).click()
    expect(page.locator(".js-plotly-plot").first).to_contain_text("DR · cross-fit")
    running = read_completed_count(page, "Running:")
    page.reload()
    assert read_completed_count(page, "Running:") >= running

    page.get_by_role("button", name="Stop").click()
    stopped = read_completed_count(page, "Stopped at")
    page.reload()
    reloaded = read_completed_count(page, "Stopped at")
    assert stopped <= reloaded < 2000
    expect(page.locator(".js-plotly-plot").first).to_contain_text("DR · cross-fit")

    page.get_by_role("button", name="Resume").click()
    page.wait_for_function(rf"+document.body.innerText.match(/Running: (\d+) of/)?.[1] > {reloaded + 2}")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_the_page_gives_pythons_numbers_and_keeps_its_settings(page, address):
    page.goto(f"{address}/lab?{SMALL_QUERY}&dgp=step&procedure=full,cross-fit")
    page.get_by_role("button", name=re.compile(r"Add \d+ replications")).click()
    expect(page.get_by_text("Done: 19 of 19")).to_be_visible()
    page.get_by_text("All measures").click()
    wait_until_idle(page)
    actual = pd.read_csv(io.StringIO(download_csv(page, "all-measures"))).query("measure == 'rmse'")
    expected = run_without_progress(make_small_study(dgp="step", reps=19)).summary().query("measure == 'rmse'")
    assert list(actual["value"]) == pytest.approx(list(expected["value"]), rel=1e-12)

    page.get_by_test_id("stTopNavSection").filter(has_text="Lab").click()
    page.get_by_role("menuitem", name="Inside one replication").click()
    expect(page.get_by_text("Who does what")).to_be_visible()
    expect(page.get_by_text("Step effect: N = 120")).to_be_visible()
    page.get_by_text("The design and its data").click()
    expect(page.get_by_text("Potential outcomes", exact=True)).to_be_visible()


@pytest.mark.parametrize(
    ("path", "card"),
    [("convergence", "slopes"), ("cost", "accuracy-against-time"), ("forests", "coverage"), ("splits", "coverage")],
)
def test_page_completes_and_downloads_its_table(page, address, path, card):
    page.goto(f"{address}/{path}?{SMALL_QUERY}&repeats=1&fold_counts=3")
    expect(page.get_by_text(re.compile("Done: "))).to_be_visible()
    wait_until_idle(page)
    assert len(pd.read_csv(io.StringIO(download_csv(page, card)))) > 1
    expect(page.locator(".js-plotly-plot").first).to_be_visible()


def test_a_bad_link_is_explained_as_text(page, address):
    page.goto(f"{address}/inside?dgp=![x](http://127.0.0.1:9/x)")
    expect(page.get_by_test_id("stAlert")).to_contain_text("unknown name '![x](http")
    assert page.get_by_test_id("stAlert").locator("a, img").count() == 0


def test_streamlit_run_serves_a_deep_link_on_loopback_without_external_requests(page, tmp_path):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    command = [sys.executable, "-m", "streamlit", "run", "app.py", "--server.headless=true", "--server.port"]
    with start_server(tmp_path, command, CHECKOUT) as address:
        page.goto(f"{address}/cost?{SMALL_QUERY}")
        expect(page.get_by_text("Done: 4 of 4")).to_be_visible()
        expect(page.get_by_test_id("stTopNavLink").first).to_be_attached()
        processes = psutil.Process().children()
        listening = {
            c.laddr for process in processes for c in process.net_connections() if c.status == psutil.CONN_LISTEN
        }
        assert {ip for ip, port in listening if port == urlsplit(address).port} == {"127.0.0.1"}
    assert hosts - {None} == {"127.0.0.1"}
