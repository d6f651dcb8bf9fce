"""A real workshop server on loopback."""

import os
from contextlib import closing

import pytest
import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from websockets.exceptions import InvalidStatus

from benchmarks.browsing import WORKSHOP_CODE, WORKSHOP_COMMAND, start_server
from benchmarks.session import Session, join_workshop
from cfsim_app.server.join_code import MAX_FAILED_ATTEMPTS
from cfsim_app.server.workshop import COOKIE, Workshop
from cfsim_core.cli import main
from cfsim_core.lessons import LESSONS

LONG_RUNNING_LINK = "lab?n=1000&p=20&trees=100&validation=200&reps=2000&learner=t"

pytestmark = pytest.mark.xdist_group("workshop")


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("workshop")


@pytest.fixture(scope="module")
def address(cache_directory):
    with start_server(cache_directory, WORKSHOP_COMMAND) as address:
        yield address


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def test_nothing_is_served_without_the_code(address, http):
    for method, path in [("GET", "/lab"), ("GET", "/_stcore/health"), ("PUT", "/_stcore/upload_file/a/b")]:
        assert http.request(method, address + path, cookies={COOKIE: "made.up"}).status_code == 403
    with pytest.raises(InvalidStatus):
        Session(address, "made.up", "lab")
    form = http.get(f"{address}/lab", params={"n": '"><b>', "code": "wrong é"})
    assert "not the code" in form.text
    assert '"><b>' not in form.text
    joined = http.get(f"{address}/lab", params={"n": "500", "code": f" {WORKSHOP_CODE.lower()} "})
    assert (joined.status_code, joined.url) == (200, f"{address}/lab?n=500")


def test_pages_read_the_workshop_and_omit_its_secret(address, cache_directory):
    secret = (cache_directory / "workshop.key").read_text().split()[1]
    with closing(Session(address, join_workshop(address, WORKSHOP_CODE), "")) as session:
        text = " ".join(element.body for element in session.find_elements("markdown"))
    assert f"with the code `{WORKSHOP_CODE}`" in text
    assert secret not in text


def test_stop_by_one_client_leaves_the_shared_job_running(address):
    first, second = (Session(address, join_workshop(address, WORKSHOP_CODE), LONG_RUNNING_LINK) for _ in range(2))
    with closing(first), closing(second):
        first.click_button("Stop")
        assert "goes on for others" in first.status
        assert second.wait_until(60, lambda: second.completed_count > first.completed_count + 2)
        second.click_button("Stop")
        assert second.status.startswith("Stopped")
        assert "others" not in second.status
        assert first.errors == second.errors == []


@pytest.mark.parametrize("link", ["lab?n=32000&trees=1000", "inside?n=1000000&p=50&part=data", "forests?n=200000&p=5"])
def test_an_oversized_job_is_refused_with_its_command(address, link):
    with closing(Session(address, join_workshop(address, WORKSHOP_CODE), link)) as session:
        assert "limit on this shared server" in session.find_elements("alert")[0].body
        assert f"--{link.split('?')[1].split('&')[0]} " in session.find_elements("code")[0].code_text
        assert session.status == ""


@pytest.mark.parametrize("number", LESSONS)
def test_each_exercise_opens_within_the_limits(address, number):
    with closing(
        Session(address, cookie := join_workshop(address, WORKSHOP_CODE), f"lesson_{number}?view=answer")
    ) as lesson:
        link = lesson.find_elements("link_button")[0].url
    with closing(Session(address, cookie, link)) as lab:
        assert lab.errors == []
        assert not any("limit" in alert.body for alert in lab.find_elements("alert"))
        assert lab.wait_until(120, lambda: lab.find_elements("plotly_chart") or lab.find_elements("dataframe"))
        assert lab.errors == []
        if any(button.label == "Stop" for button in lab.find_elements("button")):
            lab.click_button("Stop")


def test_client_cannot_clear_the_caches(address):
    with closing(Session(address, join_workshop(address, WORKSHOP_CODE), "lesson_1")) as session:
        session.click_button("Less accurate than T")
        session.send_message(BackMsg(clear_cache=True))  # which would also empty the session, and lose the guess
        session.select_option("Learner", "SW")
        assert any("You were right" in text.body for text in session.find_elements("markdown"))


def test_join_code_rate_limit_spares_authenticated_clients(address, http):
    """Last in this file, as it locks out the loopback address for a minute."""
    cookies = {COOKIE: join_workshop(address, WORKSHOP_CODE)}
    status_codes = [http.get(address, params={"code": f"TRY{i}"}).status_code for i in range(MAX_FAILED_ATTEMPTS + 1)]
    assert (status_codes[0], status_codes[-1]) == (403, 429)
    assert http.get(address, params={"code": WORKSHOP_CODE}).status_code == 429
    assert http.get(address, cookies=cookies).status_code == 200


def test_tokens_survive_a_restart_and_expire_after_a_day_or_a_new_code(tmp_path):
    first = Workshop.open(tmp_path, None, [])
    token = first.create_session_token()
    assert Workshop.open(tmp_path, None, []) == first
    assert first.identify_client(token) not in (None, first.identify_client(first.create_session_token()))
    assert Workshop.open(tmp_path, "another1", []).identify_client(token) is None
    (file,) = tmp_path.glob("*.key")
    assert file.stat().st_mode & 0o077 == 0
    os.utime(file, (0, 0))
    assert Workshop.open(tmp_path, first.code, []).identify_client(token) is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--address=0.0.0.0", "go with --workshop"), ("--workshop --address=127.0.0.1 --port=0 --code=abc", "6 to 40")],
)
def test_unsafe_options_are_refused(options, cause, capsys):
    assert main(["app", *options.split()]) == 2
    assert cause in capsys.readouterr().err
