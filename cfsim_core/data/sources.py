"""The papers' data files. They are not redistributed, so each is downloaded on first use or read from a local copy."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from cfsim_core.errors import DataError

_TIMEOUT_SECONDS = 20  # for each socket operation
_DEADLINE_SECONDS = 300  # for a whole download
_MAX_DOWNLOAD_BYTES = 50_000_000


def get_data_cache_directory() -> Path:
    return user_cache_path("cfsim") / "data"


@dataclass(frozen=True)
class DataFile:
    """`path` is the file or its directory. By default the file is looked up under CFSIM_DATA and then in the cache."""

    title: str
    credit: str
    terms: str
    url: str
    sha256: str
    file_name: str

    def is_available(self, path: str | Path | None = None) -> bool:
        """Whether `fetch` would succeed without the network."""
        return self._has_valid_checksum(self._find_local_copy(path) or get_data_cache_directory() / self.file_name)

    def fetch(self, path: str | Path | None = None) -> Path:
        """The path of a local copy whose checksum is `sha256`, downloaded if necessary."""
        local_path = self._find_local_copy(path)
        if local_path is None:
            cache_path = get_data_cache_directory() / self.file_name
            return cache_path if self._has_valid_checksum(cache_path) else self._download_file()
        if not self._has_valid_checksum(local_path):
            exists = os.path.isfile(local_path)
            problem = "is not the published file (its checksum differs)" if exists else "does not exist"
            raise DataError(f"{local_path} {problem}. Save {self.url} there, unchanged.")
        return local_path

    def _find_local_copy(self, path: str | Path | None) -> Path | None:
        if path is not None:
            expanded_path = Path(path).expanduser()
            return expanded_path / self.file_name if os.path.isdir(expanded_path) else expanded_path
        if not (configured_path := os.environ.get("CFSIM_DATA")):
            return None
        # CFSIM_DATA is shared by all data files, so it may refer to a different file.
        file = self._find_local_copy(configured_path)
        is_match = file and os.path.isfile(file) and (file.name == self.file_name or self._has_valid_checksum(file))
        return file if is_match else None

    def _has_valid_checksum(self, file: Path) -> bool:
        try:
            with file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256
        except OSError:
            return False

    def _download_file(self) -> Path:
        import pooch
        from filelock import FileLock, Timeout

        from cfsim_core.data.download import DownloadError, download_bytes

        def write_download(url: str, output_path: str, _: object) -> None:
            Path(output_path).write_bytes(download_bytes(url, _MAX_DOWNLOAD_BYTES, _TIMEOUT_SECONDS, _DEADLINE_SECONDS))

        directory = get_data_cache_directory()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            # If another worker downloads the file while this one waits for the lock, pooch skips the download.
            with FileLock(directory / f"{self.file_name}.lock", timeout=_DEADLINE_SECONDS):
                path = pooch.retrieve(self.url, self.sha256, self.file_name, directory, downloader=write_download)
                return Path(path)
        except DownloadError as error:
            cause = str(error)
        except Timeout:
            cause = f"another process has been downloading it for {_DEADLINE_SECONDS:g} seconds"
        except OSError as error:
            cause = f"cannot write to {directory}: {error.strerror}"
        except ValueError:
            cause = "the response has the wrong checksum"
        raise DataError(
            f"Cannot download the {self.title} ({cause}). Get {self.url} and save it as {directory / self.file_name}, "
            "or set CFSIM_DATA to the directory that contains it."
        )


MINDSETS = DataFile(
    title="ACIC 2018 learning mindsets data",
    credit="Carvalho et al. (2019), modelled on the National Study of Learning Mindsets.",
    terms="Use it only to evaluate methods for treatment effects, and cite the study.",
    url="https://raw.githubusercontent.com/grf-labs/grf/5bee99b51471f76cb2d63acbc8a9b0ffec408ba0"
    "/experiments/acic18/synthetic_data.csv",
    sha256="8af5e6cdfe1cbc4ac98fb228657f538334befe075922093dbd651521f413590e",
    file_name="acic2018_synthetic_data.csv",
)
NHANES = DataFile(
    title="NHANES obesity and diabetes data",
    credit="National Health and Nutrition Examination Survey (CDC), prepared by M. E. Karim.",
    terms="Public-use data of the CDC.",
    url="https://raw.githubusercontent.com/ehsanx/hdPSw/1b4781407691acdcbaa6e18f05bae63e8e8a7083"
    "/data/analytic3cycles.RData",
    sha256="6c2de08e691f9d753917340d622d355a6c8b3d72b1a857a0b1af191630b17537",
    file_name="analytic3cycles.RData",
)
