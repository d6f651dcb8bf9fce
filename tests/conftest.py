import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach the network: a download that is not from loopback is proxied to a closed port.
os.environ.update(https_proxy="http://127.0.0.1:9", HTTPS_PROXY="http://127.0.0.1:9")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    cache_directory = tmp_path / "cache"
    monkeypatch.setenv("CFSIM_CACHE", str(cache_directory))
    return cache_directory
