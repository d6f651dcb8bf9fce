"""A workshop's join code, and the session tokens of authenticated clients."""

import re
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import psutil
import streamlit as st
from itsdangerous import BadSignature, Signer

from cfsim_core.errors import SettingsError, StoreError

COOKIE = "cfsim_visitor"
DAY_SECONDS = 24 * 3600
_SECRETS_SECTION = "cfsim_workshop"
_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that look alike on a projector
_CODE_PATTERN = re.compile(r"[A-Z0-9]{6,40}")


@dataclass(frozen=True)
class Workshop:
    code: str
    secret: str = field(repr=False)
    urls: list[str]
    uses_tls: bool = False
    allows_uploads: bool = False

    @classmethod
    def open(
        cls, directory: Path, code: str | None, urls: list[str], *, uses_tls: bool = False, allows_uploads: bool = False
    ) -> "Workshop":
        """Create the workshop. A restart within a day reuses the code and the secret, so tokens stay valid."""
        if code is not None and not _CODE_PATTERN.fullmatch(code.upper()):
            raise SettingsError("code: should be 6 to 40 letters and digits.")
        file, stored = directory / "workshop.key", None
        with suppress(OSError, ValueError):
            if time.time() - file.stat().st_mtime < DAY_SECONDS:
                stored = re.fullmatch(rf"({_CODE_PATTERN.pattern}) (\w{{64}})", file.read_text("ascii"))
        default_code, secret = stored.groups() if stored else (_generate_code(), secrets.token_hex(32))
        workshop = cls((code or default_code).upper(), secret, urls, uses_tls, allows_uploads or uses_tls)
        try:
            file.touch(0o600)
            file.write_text(f"{workshop.code} {secret}", "ascii")
        except OSError as error:
            raise StoreError(f"Cannot write the join code to {file}: {error.strerror}.") from None
        return workshop

    def to_secrets(self) -> dict[str, Any]:
        """Build the `secrets` of `st.App`. They are nested, as Streamlit copies top-level values to `os.environ`."""
        return {_SECRETS_SECTION: asdict(self)}

    def matches_code(self, text: str) -> bool:
        return secrets.compare_digest(re.sub(r"[\s-]", "", text).upper().encode(), self.code.encode())

    def create_session_token(self) -> str:
        return self._signer.sign(secrets.token_hex(12)).decode()

    def identify_client(self, cookie: str | None) -> str | None:
        try:
            return self._signer.unsign(cookie or "").decode()
        except BadSignature:
            return None

    @property
    def _signer(self) -> Signer:
        return Signer(self.secret, salt=self.code)


def get_workshop() -> Workshop | None:
    """Return the workshop of this server, or None. It is read from `st.secrets`, which no browser receives."""
    if st.secrets.load_if_toml_exists() and _SECRETS_SECTION in st.secrets:
        return Workshop(**st.secrets[_SECRETS_SECTION])
    return None


def _generate_code() -> str:
    return "".join(secrets.choice(_CODE_ALPHABET) for _ in range(6))


def list_network_addresses() -> list[str]:
    """List the IPv4 addresses of the active interfaces, or the loopback address if there is no other."""
    interfaces = [name for name, status in psutil.net_if_stats().items() if status.isup]
    entries = (
        entry for name in interfaces for entry in psutil.net_if_addrs().get(name, ()) if entry.family == socket.AF_INET
    )
    addresses = [entry.address for entry in entries if not ip_address(entry.address).is_loopback]
    # Docker, VirtualBox and Tailscale use these, and a classroom cannot reach them.
    return sorted(addresses, key=lambda address: address.startswith(("172.", "192.168.56.", "100."))) or ["127.0.0.1"]
