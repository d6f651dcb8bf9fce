"""From an upload to a result."""

import io
import re
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support import download_file, get_published_file

from benchmarks.browsing import open_page, wait_until_idle
from cfsim_core import estimate
from cfsim_core.data.example import example_table
from cfsim_core.storage.store import DiskStore

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=90_000)

NHEFS_COVARIATES = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]


def select_option(page, label, option):
    combobox = page.get_by_role("combobox", name=label)
    combobox.click()
    combobox.fill(option)
    page.get_by_role("option", name=option, exact=True).click()
    page.mouse.click(700, 30)  # outside the list, which closes it
    wait_until_idle(page)


def upload_file(page, address, name, content, treatment, outcome):
    page.goto(f"{address}/your_data")
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    expect(page.get_by_text("Choose the treatment")).to_be_visible()
    select_option(page, "Treatment", treatment)
    select_option(page, "Outcome", outcome)


def confirm_all_columns(page):
    page.get_by_role("button", name="Select all usable columns").click()
    page.get_by_role("button", name=re.compile(r"Confirm \d+ cov")).click()


def read_estimate(page):
    return float(page.get_by_test_id("stMetricValue").first.inner_text())


def download_table(page, card):
    return pd.read_csv(download_file(page, page.locator(f".st-key-csv-{card} button")))


def test_nhefs_is_refused_with_all_columns_and_right_with_its_baseline_covariates(page, address):
    content = get_published_file("nhefs").read_bytes()
    upload_file(page, address, "nhefs.dta", content, "qsmk", "wt82_71")
    confirm_all_columns(page)
    expect(page.get_by_test_id("stAlert")).to_contain_text("'wt82', 'wt71' determine the outcome 'wt82_71'")

    page.get_by_test_id("stMultiSelect").get_by_role("button", name="Clear all").click()
    for name in NHEFS_COVARIATES:
        select_option(page, "Covariates", name)
    expect(page.get_by_text("Covariates must precede the treatment")).to_be_visible()
    # Changing the other roles keeps the nine, and nothing is computed before they are confirmed.
    select_option(page, "Outcome", "death")
    select_option(page, "Outcome", "wt82_71")
    select_option(page, "Id in exports", "seqn")
    assert page.locator("[data-testid=stMetric], [data-testid=stProgress]").count() == 0
    page.get_by_role("button", name="Confirm 9 covariates").click()
    assert read_estimate(page) == pytest.approx(3.4, abs=0.25)  # Hernán and Robins, with an SE of 0.5

    select_option(page, "Cluster", "birthplace")
    expect(page.get_by_text("clusters by birthplace), adjusted for 9 covariates")).to_be_visible()


def test_lalondes_experiment_needs_no_covariates(page, address):
    upload_file(page, address, "nsw.dta", get_published_file("nsw_mixtape").read_bytes(), "treat", "re78")
    page.get_by_role("button", name="Confirm no covariates").click()
    assert read_estimate(page) == 1794
    expect(page.get_by_text("95% interval: 474 to 3115")).to_be_visible()


def test_a_labelled_stata_file_keeps_its_signs_and_its_results_outlast_a_lost_connection(page, address):
    rng = np.random.default_rng(0)
    age, is_treated = rng.integers(20, 80, 800), rng.integers(2, size=800)
    frame = pd.DataFrame({"age": age, "drug": 2 - is_treated, "status": rng.binomial(1, age / 200 + 0.25 * is_treated)})
    frame.loc[:4, "age"] = 999
    labels = {"age": {999: "Refused"}, "drug": {1: "Yes", 2: "No"}, "status": {0: "survived", 1: "died"}}
    frame.to_stata(content := io.BytesIO(), write_index=False, value_labels=labels)
    page.add_init_script(
        """window.sockets = [];
        WebSocket = class extends WebSocket { constructor(...options) { super(...options); sockets.push(this) } }"""
    )
    upload_file(page, address, "trial.dta", content.getvalue(), "drug", "status")
    confirm_all_columns(page)
    expect(page.get_by_test_id("stAlert")).to_contain_text("'age' is 999 ('Refused') in 5 rows")
    page.get_by_text("Missing values", exact=True).click()
    page.get_by_role("textbox", name="Values that mean missing").fill("age=999")
    page.keyboard.press("Enter")
    expect(page.get_by_text("drug = 'Yes' against 'No' on the probability that status is 'died'")).to_be_visible()
    assert read_estimate(page) == pytest.approx(0.25, abs=0.1)

    expect(page.get_by_text(re.compile("Done: "))).to_be_visible()
    page.evaluate("sockets.at(-1).close()")
    page.wait_for_function("sockets.length > 1 && sockets.at(-1).readyState == WebSocket.OPEN")
    page.get_by_text("Overlap and balance").click()
    expect(page.get_by_text("Held-out propensities")).to_be_visible()
    page.get_by_role("radio", name="Average effect").click()
    assert page.get_by_test_id("stProgress").inner_text().startswith("Done: ")


def test_a_stray_cell_is_named_and_the_table_edits_the_covariates(page, address):
    frame = example_table(5).head(300)[["prior_score", "age", "coached", "exam_score"]].astype(object)
    frame.loc[6, "prior_score"] = "45 pts"
    upload_file(page, address, "mine.csv", frame.to_csv(index=False).encode(), "coached", "exam_score")
    confirm_all_columns(page)
    expect(page.get_by_test_id("stAlert")).to_contain_text("'45 pts' in row 8 of the file")

    def toggle_cell(*keys):
        page.get_by_test_id("stDataFrame").first.click(position={"x": 30, "y": 52})  # the first row's name
        for key in (*keys, "Space"):
            page.keyboard.press(key, delay=100)

    toggle_cell("ArrowRight")
    expect(page.get_by_role("button", name="Confirm 1 covariate")).to_be_enabled()
    toggle_cell("ArrowDown", *["ArrowRight"] * 4)
    page.get_by_role("button", name="Confirm 1 covariate").click()
    page.get_by_text("Overlap and balance").click()
    assert download_table(page, "balance")["covariate"].str.startswith("age=").tolist() == [True] * 3


def test_an_upload_is_analysed_stays_private_and_stays_text(page, browser, address, server_cache):
    markup_name = "=<b>x</b> ![i](http://127.0.0.1:9/i) :red[y]"
    frame = example_table(5).head(400).rename(columns={"prior_score": markup_name, "exam_score": "**mark**"})
    stored = DiskStore(server_cache).list_series()
    content = frame.to_csv(sep=";", decimal=",", index=False).encode()
    upload_file(page, address, "mine.csv", content, "coached", "**mark**")
    select_option(page, "Id in exports", "student_id")
    confirm_all_columns(page)
    expected = estimate(frame, "coached", "**mark**", covariates="all", workers=1)
    expect(page.get_by_test_id("stMetricValue").first).to_have_text(f"{expected.estimate:.4g}")
    expect(page.get_by_text("against 'no' on **mark**")).to_be_visible()

    page.get_by_text("Overlap and balance").click()
    expect(page.locator(".js-plotly-plot").last).to_contain_text("=<b>x</b> ![i]")
    assert f"'{markup_name}" in list(download_table(page, "balance")["covariate"])
    overlap = download_table(page, "overlap")
    assert list(overlap["student_id"]) == list(frame["student_id"][overlap["file_row"] - 2])
    assert urlsplit(page.url).query == ""
    assert {series.name for series in DiskStore(server_cache).list_series()} == {series.name for series in stored}

    other = open_page(browser)
    other.goto(page.url)
    expect(other.get_by_text("A generated example")).to_be_visible()
    assert "mark" not in other.inner_text("body")
    other.close()
