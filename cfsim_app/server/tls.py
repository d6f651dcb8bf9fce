"""A workshop's certificate and private key."""

import ssl
from pathlib import Path
from typing import NamedTuple, NoReturn

from cfsim_core.errors import SettingsError


class TlsFiles(NamedTuple):
    certificate: Path
    key: Path

    def validate(self) -> None:
        """Load the files as the server will, which would fail with a traceback or prompt for a passphrase."""
        for option, path in self._asdict().items():
            try:
                path.open("rb").close()
            except OSError as error:
                raise SettingsError(f"--{option}: cannot read {path}: {error.strerror}.") from None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_verify_locations(self.certificate)
        except ssl.SSLError:
            raise SettingsError(f"--certificate: {self.certificate} should be a certificate in PEM format.") from None
        try:
            context.load_cert_chain(self.certificate, self.key, self._refuse_passphrase)
        except ssl.SSLError as error:
            raise SettingsError(
                f"--key: {self.key} should be the private key of {self.certificate}, in PEM format "
                f"(OpenSSL: {error.reason or 'no key found'})."
            ) from None

    def _refuse_passphrase(self) -> NoReturn:
        raise SettingsError(f"--key: {self.key} is encrypted. Decrypt it with `openssl pkey -in FILE -out NEW_FILE`.")
