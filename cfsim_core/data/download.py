"""An HTTP download with a size limit and a deadline."""

import threading
from concurrent.futures import Future

import requests

_CHUNK_BYTES = 8192


class DownloadError(Exception):
    """The message is the cause, as a clause."""


def download_bytes(url: str, max_bytes: int, timeout_seconds: float, deadline_seconds: float) -> bytes:
    """`timeout_seconds` bounds each socket operation, and `deadline_seconds` the whole download."""
    result: Future[bytes] = Future()
    cancelled = threading.Event()

    def run_download() -> None:
        try:
            result.set_result(_receive_body(url, max_bytes, timeout_seconds, cancelled))
        except Exception as error:
            result.set_exception(error)

    # In a thread, because requests has no deadline: each byte of a slow header or body restarts its timeout.
    threading.Thread(target=run_download, daemon=True).start()
    try:
        return result.result(deadline_seconds)
    except TimeoutError:
        raise DownloadError(f"not complete after {deadline_seconds:g} seconds") from None
    except requests.Timeout:
        raise DownloadError(f"no response for {timeout_seconds:g} seconds") from None
    except requests.RequestException:
        raise DownloadError("no connection, or it was interrupted") from None
    finally:
        cancelled.set()


def _receive_body(url: str, max_bytes: int, timeout_seconds: float, cancelled: threading.Event) -> bytes:
    body = bytearray()
    with requests.get(url, stream=True, timeout=timeout_seconds, hooks={"response": _close_redirect}) as response:
        if not response.ok:
            raise DownloadError(f"the server answered {response.status_code}")
        for chunk in response.iter_content(_CHUNK_BYTES):
            body += chunk
            if len(body) > max_bytes:
                raise DownloadError(f"the response exceeds the limit of {max_bytes:,} bytes")
            if cancelled.is_set():
                break
    return bytes(body)


def _close_redirect(response: requests.Response, **_: object) -> None:
    """requests would read the body of a redirect without a size limit."""
    if response.is_redirect:
        response.close()
