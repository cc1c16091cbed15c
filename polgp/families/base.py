"""What a likelihood must provide, and what follows from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from polgp.arrays import Array, Indices, Mask
from polgp.families.links import Link
from polgp.families.quadrature import log_normal_density, wide_nodes


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a likelihood knows about each row. Arrays are (rows,) unless stated."""

    y: Array
    trials: Array | None = None
    # The mean and the variance of each further latent function: (further, 2, rows).
    further: Array | None = None
    precision: Array | None = None  # a Gaussian row's variance is σ² over this
    frequency: Array | None = None  # how many identical observations a row stands for
    counts: Array | None = None  # (categories, rows), where y is the sum of their positions

    @property
    def copies(self) -> Array | float:
        return 1.0 if self.frequency is None else self.frequency

    @property
    def observed(self) -> Array:
        """y as a number: a share of the trials, or a category's position."""
        return self.y if self.trials is None else self.y / self.trials

    def given(self, further: Sequence[Sequence[Array]]) -> Outcomes:
        """With a mean and a variance for each further latent function, if there are any."""
        return replace(self, further=np.array(further)) if further else self

    def __getitem__(self, rows: slice | Indices) -> Outcomes:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[..., rows] for k, v in columns.items() if v is not None})


class Nuisance(NamedTuple):
    """A parameter of the likelihood. Its default prior is normal on the optimiser's scale."""

    name: str
    typical: float
    prior_sd: float
    lowest: float
    highest: float
    # "log"; "identity"; or "gap": the log of its distance above the previous parameter
    transform: str = "log"
    # Roughly the Fisher information of one row, to scale the optimiser's first steps.
    information: float = 0.5
    # True where ignoring its uncertainty would make the intervals of effects too short.
    integrated: bool = False


class LatentScale(NamedTuple):
    """The size of f, which default priors are stated in. All four are in f's units, and the
    defaults suit a log or logit link. Where f has the outcome's units, give multiples of its sd."""

    centre: float
    spread: float
    slope_sd: float = 2.5
    intercept_sd: float = 10.0


class Marginal(NamedTuple):
    """One latent function's posterior at each row."""

    mean: Array
    variance: Array
    leverage: Array  # the share of its precision that comes from the row


class View(NamedTuple):
    """The likelihood of one latent function, given the posteriors of the others."""

    family: Likelihood
    outcomes: Outcomes
    share: Array | float = 1.0  # of a row that each row counts for


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A likelihood p(y | f), given any further latent functions in `Outcomes.further`.

    Methods take f as (..., rows), and broadcast over the leading axes.
    """

    link: Link
    values: tuple[float, ...] = ()  # of `parameters`, in order
    categories: int = 0
    further: tuple[str, ...] = ()  # names of the latent functions beside f

    name: ClassVar[str]
    outcome: ClassVar[str]  # continuous, binary, share, count, ordinal, nominal or duration
    reads: ClassVar[str] = ""  # a wider kind of outcome that it accepts, if any
    links: ClassVar[tuple[str, ...]]
    gaussian: ClassVar[bool] = False  # the sites are exact
    log_concave: ClassVar[bool] = True
    stacked: ClassVar[bool] = False  # see `latent.stacking`
    may_model: ClassVar[tuple[str, ...]] = ()  # what `further` may hold

    def at(self, values: Array) -> Self:
        return replace(self, values=tuple(map(float, values)))

    def parameters(self, outcomes: Outcomes, noise: float, intercept: bool) -> list[Nuisance]:
        """`noise` is the residual spread of a linear fit; `intercept` whether the trend has one."""
        return []

    @property
    def n_responses(self) -> int:
        """The quantities predicted for a row: its mean, or each category's probability."""
        return 1

    @property
    def width(self) -> int:
        """How many consecutive observations its density couples, if it is `stacked`."""
        return 1

    @property
    def scales(self) -> tuple[str, ...]:
        """What scale= may be."""
        return "response", "link"

    def responses_on(self, scale: str) -> int:
        return self.n_responses if scale == "response" else 1

    def range_on(self, scale: str) -> str:
        """The kind of outcome whose bounds the quantity on a scale has."""
        return self.outcome if scale == "response" else "continuous"

    def caption(self, scale: str, outcome: str) -> str | None:
        """The words for the quantity on a scale, if not the usual ones."""
        return None

    def may_be_overdispersed(self, outcomes: Outcomes) -> bool:
        """Whether the mean fixes a variance that real outcomes can exceed."""
        return False

    def is_quasi(self, outcomes: Outcomes) -> bool:
        """Whether it states only the mean of these outcomes, and their variance up to a factor."""
        return False

    def log_score(self, outcomes: Outcomes, expected: Array) -> Array:
        """A quasi-likelihood at predicted means. It stands in for a predictive density."""
        raise NotImplementedError

    def latent_scale(self, outcomes: Outcomes, offset: Array) -> LatentScale:
        """The typical size of f, given the outcomes and each row's offset (rows,)."""
        return LatentScale(0.0, self.link.spread)

    def log_density(self, outcomes: Outcomes, f: Array) -> Array:
        """log p(y | f), with the shape of f."""
        raise NotImplementedError

    def derivatives(self, outcomes: Outcomes, f: Array) -> tuple[Array, Array, Array]:
        """The score, the site precision W (usually minus the second derivative), and dW/df: each
        with the shape of f."""
        raise NotImplementedError

    def step_precision(self, outcomes: Outcomes, f: Array) -> Array | None:
        """A W for the first steps to the mode, if the site precision does not suit them."""
        return None

    def view(self, index: int, outcomes: Outcomes, marginals: Sequence[Marginal]) -> View:
        """For latent function `index`, where f is 0 and `marginals` has one for each."""
        return View(self, outcomes.given([marginal[:2] for marginal in marginals[1:]]))

    def expected(self, mean: Array, variance: Array) -> Array:
        """The response and three derivatives in f, averaged over f: shape (4, responses, n)."""
        return self.link.expected(mean, variance)[:, None]

    def expected_outcome(self, mean: Array, variance: Array) -> Array:
        """What `Outcomes.observed` is expected to be when f is N(mean, variance)."""
        responses = self.expected(mean, variance)[0]
        return responses[0] if len(responses) == 1 else np.arange(len(responses)) @ responses

    def no_variance(self, f: Array) -> Array:
        return np.zeros_like(f)

    def response(self, f: Array) -> tuple[Array, Array]:
        """The response and its slope at known f, each of shape (responses, *f.shape)."""
        value, slope = self.expected(f.ravel(), np.zeros(f.size))[:2]
        return value.reshape(-1, *f.shape), slope.reshape(-1, *f.shape)

    def log_predictive(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        """(rows,): log ∫ p(y | f) N(f; mean, variance) df."""
        variance = np.maximum(variance, 1e-14)
        peak = mean.copy()
        for _ in range(100):  # Newton's method, in short steps because the score may saturate
            score, precision, _ = self.derivatives(outcomes, peak)
            width = 1 / (precision + 1 / variance)
            step = width * (score - (peak - mean) / variance)
            peak += np.clip(step, -1.0, 1.0)
            if np.all(step**2 < 1e-3 * width):
                break
        nodes, log_weights = wide_nodes(peak, width)
        terms = self.log_density(outcomes, nodes) + log_normal_density(nodes, mean, variance)
        return logsumexp(terms + log_weights, axis=0)

    def predictive_cdf(self, outcomes: Outcomes, mean: Array, variance: Array) -> Array:
        """P(Y ≤ y) when f is N(mean, variance)."""
        raise NotImplementedError

    def predictive_quantile(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> Array:
        """The smallest y whose predictive cdf reaches the probability. `outcomes.y` is unused."""
        discrete = self.outcome != "continuous"

        def reached(y: Array) -> Mask:
            return self.predictive_cdf(replace(outcomes, y=y), mean, variance) >= probability

        low, high = self.quantile_bracket(outcomes, mean, variance, probability)
        for _ in range(60 if discrete else 30):
            if discrete and np.all(high - low <= 1):
                break
            middle = np.ceil((low + high) / 2) if discrete else (low + high) / 2
            above = reached(middle)
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return high

    def quantile_bracket(
        self, outcomes: Outcomes, mean: Array, variance: Array, probability: float
    ) -> tuple[Array, Array]:
        """Values of y below, and at or above, a predictive quantile."""
        raise NotImplementedError
