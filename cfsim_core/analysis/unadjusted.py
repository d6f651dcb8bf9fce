"""The difference of the arms' means, for an analysis without covariates."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps import Sample
from cfsim_core.estimands.contrasts import compute_contrasts
from cfsim_core.estimands.estimand import ATE
from cfsim_core.estimands.intervals import Z_95, Estimates, Interval

LEARNER = "difference-of-means"
DESCRIPTION = "Difference of means. It is causal only if the treatment was randomised."
NEEDS_COVARIATES = "needs covariates, and this analysis has none."


def compute_unadjusted_effects(sample: Sample) -> dict[str, Interval]:
    """Return an interval per contrast: Welch's, or Newcombe's for a risk difference without clusters."""
    is_in_arm = np.column_stack([sample.treatment == 0, sample.treatment == 1])
    arm_sizes = is_in_arm.sum(axis=0)
    means = sample.outcome @ is_in_arm / arm_sizes
    clusters = np.arange(len(is_in_arm)) if sample.clusters is None else sample.clusters

    def sum_by_cluster(values: Array) -> Array:
        return np.column_stack([np.bincount(clusters, column) for column in values.T])

    # Bell and McCaffrey's correction for each cluster's share of its arm. With one row per cluster it is Welch's.
    shares = sum_by_cluster(is_in_arm) / arm_sizes
    influence = sum_by_cluster(is_in_arm * (sample.outcome[:, None] - means)) / arm_sizes / np.sqrt(1 - shares)
    arm_degrees = 1 / (shares**2).sum(axis=0) - 1
    effects = {}
    for name, value, gradient in zip(ATE.outputs, *compute_contrasts(means, sample.has_binary_outcome), strict=False):
        if np.isnan(value):
            continue
        se, arm_variances = float(np.linalg.norm(influence @ gradient)), ((influence * gradient) ** 2).sum(axis=0)
        degrees_of_freedom = arm_variances.sum() ** 2 / (arm_variances**2 / arm_degrees).sum() if se else 1
        estimates = Estimates(value, np.array(se))
        is_log_ratio = ATE.outputs[name].is_log_ratio
        if sample.has_binary_outcome and sample.clusters is None and not is_log_ratio:
            estimates = Estimates(value, np.array(se), *np.array(_compute_newcombe_bounds(means, arm_sizes)))
        interval = Interval.from_estimates(estimates, min(degrees_of_freedom, len(shares) - 1))
        effects[name] = interval.exponentiate() if is_log_ratio else interval
    return effects


def _compute_newcombe_bounds(risks: Array, arm_sizes: Array) -> tuple[float, float]:
    """Combine the arms' Wilson intervals. Unlike Wald's interval, this is valid with few or no events."""
    shrinkage = Z_95**2 / arm_sizes
    centers = (risks + shrinkage / 2) / (1 + shrinkage)
    margins = np.sqrt(shrinkage * (risks * (1 - risks) + shrinkage / 4)) / (1 + shrinkage)
    lower_margins, upper_margins = risks - centers + margins, centers + margins - risks
    difference = risks[1] - risks[0]
    return difference - np.hypot(lower_margins[1], upper_margins[0]), difference + np.hypot(
        upper_margins[1], lower_margins[0]
    )
