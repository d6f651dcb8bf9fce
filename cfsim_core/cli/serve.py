"""`cfsim app` serves the dashboard, and `cfsim handout` saves its lessons."""

import argparse
from pathlib import Path
from typing import Any

from cfsim_core.cli.output import validate_output_paths, write_file
from cfsim_core.errors import SettingsError


def add_commands(commands: Any) -> None:
    app = commands.add_parser("app", help="open the dashboard", description="Serve the dashboard on 127.0.0.1.")
    app.add_argument("--port", type=int, default=8501, help="default: 8501")
    app.add_argument("--no-browser", action="store_true", help="do not open a browser")
    workshop_group = app.add_argument_group("serving a workshop")
    workshop_group.add_argument(
        "--workshop", action="store_true", help="serve the local network, with a join code and limits"
    )
    workshop_group.add_argument(
        "--code", help="your own join code, of 6 to 40 letters and digits (default: a random one)"
    )
    workshop_group.add_argument("--address", help="listen on this IPv4 address or host name only (default: all)")
    workshop_group.add_argument(
        "--certificate", type=Path, metavar="FILE", help="serve HTTPS with this PEM certificate chain"
    )
    workshop_group.add_argument("--key", type=Path, metavar="FILE", help="the certificate's private key, in PEM format")
    workshop_group.add_argument(
        "--allow-uploads", action="store_true", help="accept uploads even over unencrypted HTTP"
    )
    app.set_defaults(command=_serve_dashboard)

    handout = commands.add_parser("handout", help="save the lessons as one HTML file that opens offline")
    handout.add_argument("file", type=Path, nargs="?", default="handout.html", help="default: handout.html")
    handout.set_defaults(command=_save_handout)


def _serve_dashboard(options: argparse.Namespace) -> None:
    workshop_options = (options.code, options.address, options.certificate, options.key, options.allow_uploads or None)
    if not options.workshop and any(value is not None for value in workshop_options):
        raise SettingsError(
            "--code, --address, --certificate, --key and --allow-uploads go with --workshop. "
            "Without it, only this machine is served."
        )
    if (options.certificate is None) != (options.key is None):
        raise SettingsError("Give both --certificate and --key, or neither.")
    from cfsim_app.server import launch
    from cfsim_app.server.tls import TlsFiles

    if options.workshop:
        address = options.address or launch.ALL_INTERFACES
        tls = TlsFiles(options.certificate, options.key) if options.certificate else None
        launch.serve_workshop(address, options.port, options.code, not options.no_browser, tls, options.allow_uploads)
    else:
        launch.serve_locally(options.port, not options.no_browser)


def _save_handout(options: argparse.Namespace) -> None:
    from cfsim_core.lessons.handout import render_handout

    validate_output_paths([options.file], None)
    write_file(options.file, render_handout())
    print(f"Saved {options.file}.")
