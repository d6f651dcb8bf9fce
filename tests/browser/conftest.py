import pytest

from benchmarks.browsing import launch_chromium, open_page, start_server


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="session")
def address(server_cache):
    with start_server(server_cache) as address:
        yield address


@pytest.fixture
def page(browser):
    page = open_page(browser)
    page.set_default_timeout(90_000)
    yield page
    assert page.get_by_test_id("stException").all_inner_texts() == []
    page.close()
