"""Published results, and comparisons of cfsim's results with them."""

from importlib.resources import files

import pandas as pd


def read_figures(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open() as file:
        return pd.read_csv(file)
