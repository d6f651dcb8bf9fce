"""Time one repetition of zEpid's 3-fold double cross-fit TMLE with the paper's super learner, on one core.

    python zepid_tmle.py DATA.csv [--seed 0]

Run it in an environment made from `zepid-requirements.txt`. The file has the columns `treatment` and `outcome`, both
0 or 1; all others are covariates. It prints JSON with `seconds` (of CPU), `estimate` and `se`.
"""

import argparse
import contextlib
import json
import sys
import time
import warnings
from typing import Any

import pandas as pd
from pygam import LogisticGAM  # type: ignore[import-not-found]
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from zepid.causal.doublyrobust import DoubleCrossfitTMLE  # type: ignore[import-not-found]
from zepid.superlearner import EmpiricalMeanSL, SuperLearner  # type: ignore[import-not-found]

_CLIP = 0.01


def build_super_learner(seed: int) -> Any:
    library = {
        "linear": LogisticRegression(penalty=None, max_iter=1000),
        "splines 4": LogisticGAM(n_splines=4, lam=0.6),
        "splines 6": LogisticGAM(n_splines=6, lam=0.6),
        "network": MLPClassifier((2,), activation="tanh", solver="lbfgs", max_iter=100, random_state=seed),
        "forest": RandomForestClassifier(500, min_samples_leaf=20, random_state=seed),
        "mean": EmpiricalMeanSL(),
    }
    return SuperLearner(list(library.values()), list(library), folds=10, loss_function="nloglik")


def time_repetition(data: pd.DataFrame, seed: int) -> dict[str, float]:
    covariates = data.drop(columns=["treatment", "outcome"])
    # The network needs standardised columns, and zEpid's formulas need plain names.
    covariates = (covariates - covariates.mean()) / covariates.std()
    covariates.columns = pd.Index(f"x{column}" for column in range(covariates.shape[1]))
    terms = " + ".join(covariates.columns)

    start = time.process_time()
    tmle = DoubleCrossfitTMLE(covariates.join(data[["treatment", "outcome"]]), "treatment", "outcome")
    tmle.exposure_model(terms, build_super_learner(seed), bound=_CLIP)
    tmle.outcome_model(f"treatment + {terms}", build_super_learner(seed))
    tmle.fit(n_splits=3, n_partitions=1, random_state=seed)
    return {"seconds": time.process_time() - start, "estimate": tmle.risk_difference, "se": tmle.risk_difference_se}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Candidates warn and print when they stop at their iteration limits; standard output is for the JSON alone.
    warnings.simplefilter("ignore")
    with threadpool_limits(1), contextlib.redirect_stdout(sys.stderr):
        result = time_repetition(pd.read_csv(arguments.data), arguments.seed)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
