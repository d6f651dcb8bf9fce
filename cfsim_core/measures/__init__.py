"""Performance measures with their Monte Carlo standard errors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    title: str
    summary: str
    is_positive: bool = False  # if True, log scales and log-log slopes apply
    root_n_slope: float | None = None  # its slope on log N for an estimator that converges at root N


MEASURES = {
    "rmse": Measure("RMSE", "Root mean squared error at each test point, averaged over test points.", True, -0.5),
    "mae": Measure("Mean absolute error", "The paper's |BIAS|.", True, -0.5),
    "bias": Measure("Bias", "Estimate minus truth, averaged over test points and replications."),
    "sd": Measure("Standard deviation", "Spread of the estimates across replications: the empirical SE.", True, -0.5),
    "mse": Measure("Mean squared error", "Bias² plus variance.", True, -1),
    "bias2": Measure("Bias²", "Squared bias at each test point, less its Monte Carlo variance.", True, -1),
    "variance": Measure("Variance", "Variance of the estimates at a test point across replications.", True, -1),
    "skewness": Measure("Skewness", "Of the estimates at a test point; 0 for a normal distribution."),
    "kurtosis": Measure("Kurtosis", "Of the estimates at a test point; 3 for a normal distribution."),
    "jarque_bera": Measure("Jarque-Bera statistic", "About 2 for normal estimates; otherwise it grows with R.", True),
    "jarque_bera_share": Measure("Share rejecting normality", "Test points at which Jarque-Bera rejects at 5%."),
    "correlation": Measure("Correlation with the truth", "Of estimated and true effects across test points."),
    "variance_ratio": Measure(
        "Variance ratio", "Var(truth) / Var(estimate) across test points; above 1 is shrinkage.", True
    ),
    "coverage": Measure("Coverage", "The share of 95% intervals that contain the true effect."),
    "width": Measure("Interval width", "The mean width of the 95% intervals.", True, -0.5),
    "model_se": Measure("Model SE", "The root of the mean estimated variance of an average effect.", True, -0.5),
    "relative_se_error": Measure("Relative SE error, %", "How far the model SE exceeds the empirical SE."),
    "bias_eliminated_coverage": Measure("Bias-eliminated coverage", "Of the mean estimate instead of the truth."),
    "seconds": Measure("CPU seconds", "All the fits and predictions that the method needs, as if it ran alone.", True),
    "nuisance_seconds": Measure("CPU seconds, nuisances", "Outcome and propensity models.", True),
    "final_seconds": Measure("CPU seconds, last stage", "The regression of the pseudo-outcome.", True),
    "fit_seconds": Measure("CPU seconds, fitting", "Everything except prediction at the test points.", True),
    "prediction_seconds": Measure("CPU seconds, predicting", "Prediction at the test points.", True),
    "clipped": Measure("Share of propensities clipped", "Estimated propensities set to the clipping bound."),
    "largest_weight": Measure("Largest weight", "A replication's largest inverse propensity weight.", True),
}
