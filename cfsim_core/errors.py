"""Errors with a one-line message for the user that names the cause."""

from collections.abc import Sequence


class CfsimError(Exception):
    """The base class of the errors that cfsim raises for invalid settings, data, storage or workers.

    Examples
    --------
    >>> try:
    ...     Study(n=5)
    ... except CfsimError as error:
    ...     print(error)
    """

    pass


class SettingsError(CfsimError, ValueError):
    """A setting or argument is invalid or exceeds a limit."""


class CovariatesRequiredError(SettingsError):
    """The caller has not chosen the covariates."""

    def __init__(self, message: str, usable_columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.usable_columns = list(usable_columns)


class LimitError(CfsimError):
    """The request exceeds a limit of a shared server."""


class DataError(CfsimError, ValueError):
    """The data set is invalid, or the method cannot be fitted on it."""


class OutputError(CfsimError):
    """An output file or standard output cannot be written."""


class StoreError(CfsimError):
    """The cache cannot be read or written."""


class DamagedStoreError(StoreError):
    """The cache's database itself is unreadable, not just an entry."""


class PrunedError(StoreError):
    """Stored results were deleted while in use."""

    def __init__(self, message: str = "Results were pruned from the cache while in use. Run the study again.") -> None:
        super().__init__(message)


class WorkerError(CfsimError):
    """A worker process could not finish its task."""
