"""The NHANES 2017-18 table of Karim and Mondol's application: obesity, diabetes, and prescriptions as proxies."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cfsim_core.data.sources import NHANES, get_data_cache_directory

TREATMENT, OUTCOME = "obese", "diabetes"

_DERIVATION_VERSION = 1  # part of the cache file's name: increment it whenever `derive_table` changes
_CYCLE_2017_18 = 10
_MIN_PARTICIPANTS_PER_CODE = 20
_CODES_OF_TREATMENT_OR_OUTCOME = ["E66", "O24", "E10", "E11"]
_CATEGORIES = [
    *("age.cat", "sex", "education", "race", "marital", "income", "born", "diabetes.family.history"),
    *("medical.access", "smoking", "diet.healthy", "physical.activity", "high.cholesterol"),
]
_MEASUREMENTS = [
    *("sleep", "uric.acid", "protein.total", "bilirubin.total", "phosphorus", "sodium", "potassium", "globulin"),
    *("calcium.total", "systolicBP", "diastolicBP"),
]


def nhanes(path: str | Path | None = None) -> pd.DataFrame:
    """Load the NHANES 2017-18 table. The derived table is cached as Parquet.

    Parameters
    ----------
    path : `analytic3cycles.RData` or its directory. By default the file is looked up under `CFSIM_DATA` and then in
        the user's cache directory, to which it is downloaded on first use.

    Returns
    -------
    DataFrame of shape (2418, 169): `id`, the treatment `obese`, the outcome `diabetes` (both 0 or 1), 24 covariates
    and 142 binary proxies named `rec_dx_*`.

    Raises
    ------
    DataError : the file does not exist at `path`, has the wrong checksum, or cannot be downloaded.

    Examples
    --------
    >>> nhanes().shape
    (2418, 169)
    """
    source_path = NHANES.fetch(path)
    cache_path = get_data_cache_directory() / f"nhanes-{NHANES.sha256[:12]}-{_DERIVATION_VERSION}.parquet"
    with suppress(OSError, ValueError):  # the cache file is missing or corrupt
        return pd.read_parquet(cache_path, page_checksum_verification=True)
    table = derive_table(*_read_r_tables(source_path))
    with suppress(OSError):  # caching is optional
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_path.parent) as directory:
            temporary_path = Path(directory) / cache_path.name
            table.to_parquet(temporary_path, write_page_checksum=True)
            temporary_path.replace(cache_path)
    return table


def _read_r_tables(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        tables = rdata.read_rda(path)
    return tables["data.complete"], tables["dat.proxy.long"]


def derive_table(participants: pd.DataFrame, prescriptions: pd.DataFrame) -> pd.DataFrame:
    """Defines the proxies on all three survey cycles, then selects the last cycle."""
    is_usable = prescriptions["id"].isin(participants["id"]) & ~prescriptions["icd10"].isin(
        _CODES_OF_TREATMENT_OR_OUTCOME
    )
    counts = prescriptions[is_usable].groupby(["id", "icd10"]).size().unstack(fill_value=0)
    proxies = {}
    for code, count in counts.items():
        positive_counts = count[count > 0]
        if len(positive_counts) >= _MIN_PARTICIPANTS_PER_CODE:
            proxies[f"rec_dx_{code}_once"] = count >= 1
            if (frequent_threshold := positive_counts.quantile(0.75)) > 1:
                proxies[f"rec_dx_{code}_frequent"] = count >= frequent_threshold
    selected = (
        participants[participants["id"].isin(counts.index) & (participants["year"] == _CYCLE_2017_18)]
        .set_index("id")
        .sort_index()
    )
    parts = [
        (selected[[TREATMENT, OUTCOME]] == "Yes").astype("int64"),
        selected[_CATEGORIES].astype(str),
        selected[_MEASUREMENTS],
        pd.DataFrame(proxies).sort_index(axis="columns").loc[selected.index].astype("int64"),
    ]
    return pd.concat(parts, axis="columns").copy().reset_index().astype({"id": "int64"}).rename(columns=str)
