"""The interface of a design, and the samples that it generates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps.settings import SHARED_SETTINGS
from cfsim_core.settings import Declarations, Setting, collect_declarations

Treatment = Literal["binary", "multi-valued", "continuous"]

_REFERENCE_DRAW_COUNT = 1_000_000


@dataclass(frozen=True)
class Traits:
    """The properties of a data set that determine which methods can run on it."""

    treatment: Treatment = "binary"
    has_binary_outcome: bool = False
    has_true_nuisances: bool = True


@dataclass(frozen=True, eq=False)
class Sample:
    """Observed data: `x` of shape (n, p), and `treatment`, `outcome` and any `clusters` of shape (n,)."""

    x: Array
    treatment: Array
    outcome: Array
    arms: int | None = 2  # the treatment is 0, 1, ..., or a dose if this is None
    # Forest estimators let the effect vary only with these columns; the others are controls.
    effect_columns: slice = field(default_factory=lambda: slice(None))
    clusters: Array | None = None

    @cached_property
    def has_binary_outcome(self) -> bool:
        return bool(((self.outcome == 0) | (self.outcome == 1)).all())

    def get_clusters(self, rows: Array) -> Array | None:
        return None if self.clusters is None else self.clusters[rows]

    def select_rows(self, rows: Array) -> "Sample":
        columns = {"x": self.x[rows], "treatment": self.treatment[rows], "outcome": self.outcome[rows]}
        return replace(self, clusters=self.get_clusters(rows), **columns)  # type: ignore[arg-type]


class Population(ABC):
    """A design with fixed settings: its true functions, and sampling from them.

    A subclass implements `covariates`, `propensity`, `baseline`, `effect`, `add_noise` and `formulas`.
    The defaults of `assign`, `outcome_mean` and `mean_outcome` assume a binary treatment.

    Attributes
    ----------
    arms : the number of treatment arms, or None for a continuous treatment.
    effect_columns : the covariates on which forest estimators let the effect depend.

    Examples
    --------
    >>> population = Study(dgp="main", p=5).cells[0].scenario.population
    >>> sample = population.draw(100, np.random.default_rng(0))
    >>> population.effect(sample.x).shape
    (100,)
    """

    arms: ClassVar[int | None] = 2
    effect_columns: ClassVar[slice] = slice(None)

    @abstractmethod
    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        """Draw covariates.

        Parameters
        ----------
        n : the number of observations.
        rng : the only source of randomness.

        Returns
        -------
        An array of shape (n, p).
        """

    @abstractmethod
    def propensity(self, x: Array) -> Array:
        """Compute e(x) = E[A | x].

        Parameters
        ----------
        x : covariates of shape (n, p).

        Returns
        -------
        An array of shape (n,), or with more than two arms the probabilities of shape (n, arms).
        """

    @abstractmethod
    def baseline(self, x: Array) -> Array:
        """Compute the expected untreated outcome, mu0(x) = E[Y(0) | x].

        Parameters
        ----------
        x : covariates of shape (n, p).

        Returns
        -------
        An array of shape (n,).
        """

    @abstractmethod
    def effect(self, x: Array) -> Array:
        """Compute the conditional average effect, tau(x) = E[Y(1) - Y(0) | x].

        Parameters
        ----------
        x : covariates of shape (n, p).

        Returns
        -------
        An array of shape (n,), or with more than two arms the effects against arm 0, of shape (n, arms - 1).
        """

    @abstractmethod
    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        """Draw outcomes with the given expectations.

        Parameters
        ----------
        mean : expected outcomes of shape (n,).
        rng : the only source of randomness.

        Returns
        -------
        An array of shape (n,).
        """

    @abstractmethod
    def formulas(self) -> dict[str, str]:
        """Describe the design for display.

        Returns
        -------
        LaTeX by title, such as `{"Effect": "1 + x_1"}`.
        """

    def covariate_name(self, column: int) -> str:
        """Get a covariate's display name.

        Parameters
        ----------
        column : its zero-based index.

        Returns
        -------
        By default "x1" for column 0, "x2" for column 1, and so on.
        """
        return f"x{column + 1}"

    def validation_points(self, n: int, rng: np.random.Generator) -> Array:
        """Draw the test points at which conditional effects are evaluated.

        Parameters
        ----------
        n : the number of test points.
        rng : the only source of randomness.

        Returns
        -------
        An array of shape (n, p), by default from `covariates`.
        """
        return self.covariates(n, rng)

    def draw_reference_covariates(self, rng: np.random.Generator) -> Array:
        """Draw the covariates over which true average effects are computed.

        Parameters
        ----------
        rng : the only source of randomness.

        Returns
        -------
        An array with enough rows for a negligible Monte Carlo error: by default of shape (1,000,000, p).
        """
        return self.covariates(_REFERENCE_DRAW_COUNT, rng)

    def outcome_mean(self, x: Array, treatment: Array | float) -> Array:
        """Compute E[Y | x, A = treatment].

        Parameters
        ----------
        x : covariates of shape (n, p).
        treatment : a scalar, or an array of shape (n,).

        Returns
        -------
        An array of shape (n,).
        """
        return self.baseline(x) + treatment * self.effect(x)

    def mean_outcome(self, x: Array) -> Array:
        """Compute m(x) = E[Y | x], averaged over the treatment.

        Parameters
        ----------
        x : covariates of shape (n, p).

        Returns
        -------
        An array of shape (n,).
        """
        return self.outcome_mean(x, self.propensity(x))

    def assign(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw treatments.

        Parameters
        ----------
        x : covariates of shape (n, p).
        rng : the only source of randomness.

        Returns
        -------
        A float array of shape (n,), by default Bernoulli draws with the probabilities `propensity(x)`.
        """
        return (rng.random(len(x)) < self.propensity(x)).astype(np.float64)

    def draw(self, n: int, rng: np.random.Generator) -> Sample:
        """Draw covariates, treatments and outcomes.

        Parameters
        ----------
        n : the number of observations.
        rng : the only source of randomness.

        Returns
        -------
        A `Sample` of `n` observations.
        """
        return self.draw_at(self.covariates(n, rng), rng)

    def draw_at(self, x: Array, rng: np.random.Generator) -> Sample:
        """Draw treatments and outcomes for fixed covariates.

        Parameters
        ----------
        x : covariates of shape (n, p).
        rng : the only source of randomness.

        Returns
        -------
        A `Sample` with the covariates `x`.
        """
        treatment = self.assign(x, rng)
        outcome = self.add_noise(self.outcome_mean(x, treatment), rng)
        return Sample(x, treatment, outcome, self.arms, self.effect_columns)


@dataclass(frozen=True)
class Design:
    """A design's registry entry.

    Parameters
    ----------
    title, summary : its name, and one or two sentences.
    build : takes `seed` and its settings as keywords, and returns a `Population`.
    settings : its own `Setting`s, or a mapping from names to defaults, such as `{"p": 10, "overlap": 0.5}`.
    traits : the kind of data that it generates.
    max_n, max_validation : upper limits on the settings `n` and `validation`, if any.
    credit : the source and terms of third-party data.

    Examples
    --------
    >>> Design("Trial", "A randomised trial.", TrialPopulation, {"p": 10, "noise": 1.0})
    """

    title: str
    summary: str
    build: Callable[..., Population]
    settings: Declarations
    traits: Traits = field(default_factory=Traits)
    max_n: int | None = None
    max_validation: int | None = None
    credit: str = ""
    code: str | None = None  # the digest of the extension that defines it

    @cached_property
    def declared_settings(self) -> dict[str, Setting]:
        return collect_declarations(self.settings, SHARED_SETTINGS)

    @property
    def default_values(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self.declared_settings.items()}
