"""A study whose results are shipped as tables."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from cfsim_core.errors import StoreError
from cfsim_core.results.results import Results
from cfsim_core.shipped.probes import probe_table
from cfsim_core.storage.keys import ENGINE_VERSION
from cfsim_core.studies.method import Method
from cfsim_core.studies.study import Studies, Study, merge_studies
from cfsim_core.studies.study_file import dump_study

FORMAT = 1
RESULTS_DIRECTORY = Path(__file__).parent / "results"


@dataclass(frozen=True, eq=False)
class PrecomputedStudy:
    """Stores the tables `summary` and `probes`, plus those that `build_tables` derives from the full results."""

    name: str
    study: Study | Studies
    build_tables: Callable[[Results], Mapping[str, pd.DataFrame]] = lambda _: {}
    results_directory: Path = RESULTS_DIRECTORY

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The format, engine version, processors and study from which the tables came."""
        try:
            return json.loads((self.results_directory / self.name / "about.json").read_text(encoding="utf-8"))
        except FileNotFoundError:
            raise StoreError(f"The shipped results {self.name!r} are missing. `make shipped` computes them.") from None

    @property
    def is_current(self) -> bool:
        return self._expected_metadata.items() <= self.metadata.items()

    def read_table(self, name: str, **settings: Any) -> pd.DataFrame:
        """Read the rows of table `name` that match `settings`. A list matches any of its values; None matches NaN."""
        table = _read_parquet(self.results_directory / self.name / f"{name}.parquet", self.metadata["format"])
        for column, value in settings.items():
            allowed = _to_list(value)
            table = table[table[column].isin(allowed) | (table[column].isna() & (None in allowed))]
        return table

    def read_measures(self, **settings: Any) -> pd.DataFrame:
        """Pivot the summary to one row per cell, with the columns `<measure>` and `<measure>_mcse`."""
        summary = self.read_table("summary", **settings)
        keys, rows = [name for name in summary if name not in ("measure", "value", "mcse")], []
        for values, cell_rows in summary.groupby(keys, sort=False, dropna=False):
            row = dict(zip(keys, values, strict=True))
            row["method"] = Method(str(row["learner"]), str(row["procedure"])).label
            for name, value, mcse in zip(cell_rows["measure"], cell_rows["value"], cell_rows["mcse"], strict=True):
                row |= {name: value, f"{name}_mcse": mcse}
            rows.append(row)
        return pd.DataFrame(rows)

    def select_study(self, **settings: Any) -> Study | Studies:
        """Return the subset of the study that matches `settings`."""
        parts = []
        for part in self.study.parts:
            selected = {
                name: [value for value in getattr(part, name) if value in _to_list(allowed)]
                for name, allowed in settings.items()
            }
            if all(selected.values()):
                parts.append(
                    part.replace_settings(**selected, reps=[part.reps_by_n[n] for n in selected.get("n", part.n)])
                )
        return merge_studies(parts)

    def save_tables(self, results: Results) -> None:
        tables = {"summary": results.summary(), "probes": probe_table(results), **self.build_tables(results)}
        processors = sorted({name for batch in results.batches for name in batch.processors})
        (directory := self.results_directory / self.name).mkdir(parents=True, exist_ok=True)
        # Delete `about.json` first and write it last, so that a partially written directory counts as missing.
        for stale_file in sorted(directory.iterdir(), key=lambda path: path.suffix):
            stale_file.unlink()
        for name, table in tables.items():
            table.to_parquet(directory / f"{name}.parquet", compression="zstd", index=False)
        metadata = self._expected_metadata | {"processors": processors}
        (directory / "about.json").write_text(json.dumps(metadata, indent=2) + "\n", encoding="utf-8")
        with suppress(AttributeError):  # the property is not cached yet
            del self.metadata
        _read_parquet.cache_clear()

    @property
    def _expected_metadata(self) -> dict[str, Any]:
        return {"format": FORMAT, "engine": ENGINE_VERSION, "study": dump_study(self.study).splitlines()}


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@lru_cache(maxsize=64)
def _read_parquet(path: Path, version: int) -> pd.DataFrame:
    if version != FORMAT:
        raise StoreError(f"The shipped results have format {version}, not {FORMAT}. `make shipped` rebuilds them.")
    return pd.read_parquet(path)
