"""The lessons, the reference pages, and the Export menu."""

import io
import re
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect
from support import download_file, run_without_progress

from benchmarks.browsing import WORKSHOP_CODE, WORKSHOP_COMMAND, open_page, start_server, wait_until_idle
from cfsim_core.lessons import LESSONS
from cfsim_core.studies.study_file import parse_study

pytestmark = pytest.mark.xdist_group("teaching")
expect.set_options(timeout=90_000)
PLOTS = ".js-plotly-plot"


def read_plot_data(page, count):
    expect(page.locator(PLOTS)).to_have_count(count)
    return page.locator(PLOTS).evaluate_all("plots => JSON.stringify(plots.map(p => p.data.map(t => [t.x, t.y])))")


def open_export_menu(page):
    page.get_by_role("button", name="Export").click()
    return page.get_by_test_id("stPopoverBody")


def open_offline(browser, file):
    """Return the page and a list that collects its network requests and errors."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.goto(file.rename(file.with_suffix(".html")).as_uri())
    return page, problems


def test_the_whole_workshop_from_the_front_page(page, address):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(address)
    expect(page.get_by_role("link", name=LESSONS[8].question)).to_be_in_viewport()
    page.get_by_role("button", name="Start with lesson 1").click()
    for number, lesson in LESSONS.items():
        guess = lesson.guess
        expect(page.locator("h1")).to_contain_text(lesson.question)
        expect(page.locator(".st-key-plot-opening .main-svg").first).to_be_visible()
        option_button = page.get_by_role("button", name=guess.options[number % 2], exact=True)
        expect(option_button).to_be_in_viewport()
        option_button.click()
        expect(
            page.get_by_text("You were right" if guess.correct_index == number % 2 else "Not what you")
        ).to_be_visible()
        expect(page.locator(PLOTS)).to_have_count(len(lesson.build_panels(**lesson.defaults)))
        name, control = next(iter(lesson.controls.items()))
        other = next(value for value in control.options if value != control.default)
        page.get_by_role("radio", name=control.options[other], exact=True).first.click()
        expect(page).to_have_url(re.compile(f"[?&]{name}={other}(&|$)"))
        expect(page.get_by_text("Engine version")).to_be_visible()
        expect(page.locator(".katex-error, [data-testid=stAlert], [data-testid=stException]")).to_have_count(0)
        page.get_by_role("link", name=re.compile("Next lesson|Now try")).click()
    expect(page.locator("h1")).to_contain_text("your data")
    assert hosts - {None} == {"127.0.0.1"}


def test_lesson_8_runs_custom_settings_and_links_to_the_lab(page, address):
    page.goto(f"{address}/lesson_8?view=answer&n=250&reps=10&confounding=0.5")
    expect(page.get_by_text("Done: 10 of 10")).to_be_visible()
    expect(page.locator(PLOTS)).to_have_count(3)
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Open the lab").click()
    expect(popup.value.get_by_text("hidden confounding 0.5")).to_be_visible()


def test_the_reference_pages(page, address):
    page.goto(f"{address}/paper_check")
    expect(page.get_by_text("Every RMSE on the main design")).to_be_visible()
    table = pd.read_csv(download_file(page, page.locator(".st-key-csv-side-by-side button")))
    assert len(table.dropna(subset=["value", "mcse", "paper"])) == 48
    for view, expected_text in (("Karim and Mondol", "Coverage without splitting"), ("Departures", "Algorithm 3")):
        page.get_by_role("radio", name=view).click()
        expect(page.get_by_text(expected_text)).to_be_visible()
    page.get_by_role("button", name="Glossary").click()
    expect(page.get_by_text("A helper model")).to_be_visible()
    page.get_by_role("link", name="Formulas for each").click()
    page.get_by_role("radio", name="Learners").click()
    expect(page.locator(".katex-display").nth(14)).to_be_attached()
    expect(page.locator(".katex-error")).to_have_count(0)


def test_view_exports_every_format(page, browser, address):
    page.goto(f"{address}/lab?n=120&p=5&trees=10&validation=30&reps=4&seed=41&view=errors")
    expect(page.get_by_text("Done: 4 of 4")).to_be_visible()
    page.get_by_role("radio", name="x3").click()
    expect(page.locator(PLOTS).first).to_contain_text("x3")
    wait_until_idle(page)
    assert b">x3<" in download_file(page, page.get_by_role("button", name="SVG").first).read_bytes()
    assert download_file(page, page.get_by_role("button", name="PNG").first).read_bytes().startswith(b"\x89PNG")

    panel = open_export_menu(page)
    link = panel.get_by_test_id("stCode").first.inner_text()
    assert {"v": ["1"], "seed": ["41"]}.items() <= parse_qs(urlsplit(link).query).items()
    study_file, summary, report = (
        download_file(page, panel.get_by_role("button", name=name))
        for name in ("study.toml", "summary.csv", "report.html")
    )
    expected = run_without_progress(parse_study(study_file.read_text())).summary().query("measure == 'rmse'")["value"]
    assert list(pd.read_csv(summary).query("measure == 'rmse'")["value"]) == pytest.approx(list(expected), rel=1e-12)

    other = open_page(browser)
    other.goto(link)
    assert read_plot_data(other, 2) == read_plot_data(page, 2)
    other.close()
    offline, problems = open_offline(browser, report)
    expect(offline.locator(f"{PLOTS} .main-svg").first).to_be_visible()
    assert len(pd.read_csv(io.BytesIO(download_file(offline, offline.get_by_text("as CSV")).read_bytes()))) > len(
        expected
    )
    assert problems == []
    offline.context.close()


def test_the_handout_opens_offline(page, browser, address):
    page.goto(address)
    offline, problems = open_offline(browser, download_file(page, page.get_by_role("button", name="Handout")))
    expect(offline.locator(PLOTS)).to_have_count(offline.locator("figure").count())
    assert offline.locator("figure").count() > 3 * len(LESSONS)
    assert all(lesson.question in offline.inner_text("body") for lesson in LESSONS.values())
    assert not any("\\" in text or "&" in text for text in offline.locator("math").all_text_contents())
    assert problems == []
    offline.context.close()


def test_a_deep_link_passes_the_join_form_and_is_the_first_request_after_a_restart(page, tmp_path):
    for is_first_start in (True, False):
        with start_server(tmp_path, WORKSHOP_COMMAND) as address:
            page.goto(f"{address}/lesson_5?view=answer&share=0.1")
            if is_first_start:
                page.get_by_label("Type the code").fill(WORKSHOP_CODE.lower())
                page.get_by_role("button", name="Join").click()
            expect(page.get_by_text("Tails, with 10% treated")).to_be_visible()
            expect(page.locator(PLOTS)).to_have_count(4)
            expect(page.get_by_role("dialog")).to_have_count(0)
            page.goto("about:blank")
