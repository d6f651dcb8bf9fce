"""Starting the server, for a local user or for a workshop."""

import socket
import threading
import tomllib
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp
from streamlit.web.server.server_util import get_display_address, get_url

from cfsim_app import SITE
from cfsim_app.server.join_code import JoinCodeMiddleware
from cfsim_app.server.limits import WORKSHOP_UPLOAD_MB
from cfsim_app.server.tls import TlsFiles
from cfsim_app.server.workshop import Workshop, list_network_addresses
from cfsim_core.arguments import require_integer
from cfsim_core.errors import SettingsError
from cfsim_core.execution.background import BackgroundCall
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.execution.warm_up import COMPILING_MESSAGE, list_kernel_warm_ups, needs_compiling, run_warm_ups
from cfsim_core.storage.store import DiskStore

LOOPBACK, ALL_INTERFACES = "127.0.0.1", "0.0.0.0"


def _restrict_hosts(app: ASGIApp) -> ASGIApp:
    """Streamlit applies `server.allowedHosts` to WebSockets only."""
    return TrustedHostMiddleware(app, st.get_option("server.allowedHosts") or ["*"], www_redirect=False)


HOST_MIDDLEWARE = Middleware(_restrict_hosts)


@asynccontextmanager
async def open_browser(_: st.App) -> AsyncIterator[None]:
    """The lifespan under `streamlit run`, which opens no browser for an `st.App`."""
    if not st.get_option("server.headless"):
        url = get_url(get_display_address(st.get_option("server.address")))
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    yield


def serve_locally(port: int, opens_browser: bool) -> None:
    _require_free_port(LOOPBACK, port)
    url = f"http://{LOOPBACK}:{port}"
    _run_server(f"cfsim is at {url}. Ctrl+C ends it.", url if opens_browser else None, {"server.port": port})


def serve_workshop(
    address: str,
    port: int,
    code: str | None,
    opens_browser: bool,
    tls: TlsFiles | None = None,
    allows_uploads: bool = False,
) -> None:
    if tls:
        tls.validate()
    _require_free_port(address, port)
    addresses = list_network_addresses() if address == ALL_INTERFACES else [address]
    urls = [f"{'https' if tls else 'http'}://{host}:{port}" for host in addresses]
    workshop = Workshop.open(DiskStore().directory, code, urls, uses_tls=tls is not None, allows_uploads=allows_uploads)
    _warm_up_workers()
    banner = f"Join at {' or '.join(workshop.urls)} with the code {workshop.code}. Ctrl+C ends the workshop."
    if not workshop.allows_uploads:
        banner += "\nUploads are off, as the connection is not encrypted. See --certificate and --allow-uploads."
    config = {"server.address": address, "server.port": port, "server.maxUploadSize": WORKSHOP_UPLOAD_MB}
    # A traceback would show clients the server's paths. It still goes to the terminal.
    config["client.showErrorDetails"] = "none"
    # Clients may use any host name. A rebound host name gets no cookie, and so only the join form.
    config["server.allowedHosts"] = ["*"]
    # A failed reload of a secrets file would drop the workshop from `st.secrets`, and with it the limits.
    config["secrets.files"] = []
    if tls:
        config |= {"server.sslCertFile": str(tls.certificate), "server.sslKeyFile": str(tls.key)}
    link = f"{workshop.urls[0]}/?code={workshop.code}"
    _run_server(banner, link if opens_browser else None, config, workshop)


def _require_free_port(address: str, port: int) -> None:
    require_integer("--port", port, 0, 65535)
    try:
        socket.create_server((address, port)).close()
    except (OSError, TypeError) as error:
        advice = "Choose another --port" + " or --address" * (address not in (LOOPBACK, ALL_INTERFACES))
        raise SettingsError(f"Cannot serve on port {port} of {address} ({error}). {advice}.") from None


def _warm_up_workers() -> None:
    """Compile and load the kernels before the first request."""
    workers, names = get_shared_workers(), set(list_kernel_warm_ups())
    if needs_compiling(names):
        print(COMPILING_MESSAGE, flush=True)
    # Each worker begins with another kernel, so they compile in parallel.
    for group in ([[name] for name in names], [names] * workers.count):
        for call in [BackgroundCall(workers, names, run_warm_ups, part) for part in group]:
            call.wait_until_complete()


def _run_server(banner: str, url: str | None, config: dict[str, Any], workshop: Workshop | None = None) -> None:
    @asynccontextmanager
    async def announce_start(_: st.App) -> AsyncIterator[None]:
        print(banner, flush=True)
        threading.Thread(target=import_module, args=("cfsim_core.lessons",), daemon=True).start()
        if url:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        yield

    # Streamlit looks for its settings in the working directory, which may be anywhere.
    site_config = _flatten_config(tomllib.loads((SITE / ".streamlit" / "config.toml").read_text(encoding="utf-8")))
    # Its welcome message would query an external service for this machine's address.
    quiet_config = {"server.headless": True, "logger.hideWelcomeMessage": True, "logger.level": "warning"}
    middleware = [HOST_MIDDLEWARE, *([Middleware(JoinCodeMiddleware, workshop=workshop)] if workshop else [])]
    secrets = workshop.to_secrets() if workshop else None
    app = st.App(SITE / "app.py", secrets=secrets, lifespan=announce_start, middleware=middleware)
    app.run(config=site_config | quiet_config | config)


def _flatten_config(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= _flatten_config(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
