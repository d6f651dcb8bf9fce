"""The result of reading a file."""

from dataclasses import dataclass

import pandas as pd

from cfsim_core.data.file_metadata import ValueLabels, get_value_labels


@dataclass(frozen=True)
class Table:
    """The result of `read_table`. `frame` has one row per record of the file."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()  # what was skipped, renamed or interpreted, as sentences for the user
    sheets: tuple[str, ...] = ()  # of a workbook, or the data frames of an R file
    sheet: str | None = None  # the sheet or data frame that was read

    @property
    def value_labels(self) -> dict[str, ValueLabels]:
        """Code to label, by column name. `frame` holds the codes."""
        return get_value_labels(self.frame)
