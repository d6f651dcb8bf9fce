"""Host headers, TLS and uploads, on real servers on loopback."""

import shutil
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.browsing import WORKSHOP_CODE, WORKSHOP_COMMAND, start_server
from cfsim_app import SITE
from cfsim_app.server.workshop import COOKIE, Workshop
from cfsim_core.cli import main

STREAMLIT = (sys.executable, "-m", "streamlit", "run", str(SITE / "app.py"), "--server.headless=true", "--server.port")
CFSIM_APP = (sys.executable, "-m", "cfsim_core", "app", "--no-browser", "--port")
UPLOAD_PATH = "/_stcore/upload_file/session/file"


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


@pytest.fixture(scope="module")
def tls_directory(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    directory = tmp_path_factory.mktemp("tls")
    for arguments in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert",
        "genrsa -out other-key 2048",
        "pkey -in key -aes256 -passout pass:secret -out encrypted-key",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)
    return directory


def is_websocket_accepted(address, host, **options):
    """Connect to `address`, with `host` in the Host header."""
    url = urlsplit(address)
    with socket.create_connection((url.hostname, url.port)) as connection:
        try:
            with connect(f"{url.scheme.replace('http', 'ws')}://{host}/_stcore/stream", sock=connection, **options):
                return True
        except InvalidStatus:
            return False


@pytest.mark.parametrize("command", [CFSIM_APP, STREAMLIT], ids=["cfsim app", "streamlit run"])
def test_local_dashboard_refuses_other_hosts(command, http, tmp_path):
    with start_server(tmp_path, command, tmp_path) as address:
        for name, is_allowed in {"127.0.0.1": True, "localhost": True, "localhost.example": False}.items():
            host = f"{name}:{urlsplit(address).port}"
            assert http.get(address, headers={"Host": host}).status_code == (200 if is_allowed else 400)
            assert is_websocket_accepted(address, host) == is_allowed


@pytest.mark.parametrize("option", ["", "--allow-uploads", "--certificate=cert --key=key"])
def test_workshop_accepts_any_host_and_uploads_only_if_allowed(option, http, tmp_path, tls_directory):
    uses_tls = "certificate" in option
    with start_server(tmp_path, (*WORKSHOP_COMMAND[:-1], *option.split(), "--port"), tls_directory) as address:
        address = address.replace("http", "https") if uses_tls else address
        http.verify = str(tls_directory / "cert")
        host = f"lectern.example:{urlsplit(address).port}"
        joined = http.get(address, params={"code": WORKSHOP_CODE}, allow_redirects=False)
        assert ("Secure" in joined.headers["Set-Cookie"]) == uses_tls
        headers = {"Cookie": f"{COOKIE}={joined.cookies[COOKIE]}"}
        assert http.get(address, headers=headers | {"Host": host}).status_code == 200
        tls = {"ssl": ssl.create_default_context(cafile=http.verify), "server_hostname": "127.0.0.1"}
        assert is_websocket_accepted(address, host, additional_headers=headers, **(tls if uses_tls else {}))
        # After JoinCodeMiddleware, Streamlit refuses this request for its missing XSRF token.
        assert ("XSRF" if option else "Uploads are off") in http.put(address + UPLOAD_PATH, headers=headers).text


def test_tls_allows_uploads(tmp_path):
    options = ({}, {"allows_uploads": True}, {"uses_tls": True})
    workshops = [Workshop.open(tmp_path, None, [], **option) for option in options]
    assert [(workshop.uses_tls, workshop.allows_uploads) for workshop in workshops] == [
        (False, False),
        (False, True),
        (True, True),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--allow-uploads", "go with --workshop"),
        ("--workshop --certificate=cert", "both --certificate and --key"),
        ("--workshop --certificate=absent --key=key", "--certificate: cannot read absent"),
        ("--workshop --certificate=key --key=cert", "should be a certificate"),
        ("--workshop --certificate=cert --key=cert", "should be the private key"),
        ("--workshop --certificate=cert --key=other-key", "MISMATCH"),
        ("--workshop --certificate=cert --key=encrypted-key", "is encrypted"),
    ],
)
def test_invalid_tls_options_are_one_line(options, cause, tls_directory, monkeypatch, capsys):
    monkeypatch.chdir(tls_directory)
    monkeypatch.setattr("cfsim_app.server.launch._run_server", lambda *_: pytest.fail("The server started."))
    assert main(["app", *options.split(), *["--address=127.0.0.1"] * ("--workshop" in options)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
