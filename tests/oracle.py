"""A naive dense GP, written from the textbook, that imports nothing from polgp.

The trend is folded into one n×n covariance, and slopes are central differences. So every effect is
a weighted sum of the response at some rows: a list of (weights, rows), here called a quantity.
"""

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.linalg import block_diag

CORRELATIONS = {
    "se": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "exponential": lambda r: np.exp(-r),
}
# Each link's inverse, and the slope of that.
LINKS = {
    "identity": (lambda f: f, np.ones_like),
    "logit": (special.expit, lambda f: special.expit(f) * special.expit(-f)),
    "probit": (special.ndtr, stats.norm.pdf),
    "log": (np.exp, np.exp),
}
STEP = 1e-4


def values(rows, name):
    """A column, or an expression such as log(x)."""
    return np.asarray(rows[name]) if name in rows else rows.eval(name).to_numpy()


def same(a, b, name):
    return values(a, name)[:, None] == values(b, name)


def gap(a, b, name):
    return values(a, name)[:, None] - values(b, name)


def stationary(a, b, numeric, levels=None, kernel="se"):
    """`numeric` and `levels` map inputs to their length-scales."""
    squares = sum((gap(a, b, name) / length) ** 2 for name, length in numeric.items())
    squares += sum(~same(a, b, name) / length**2 for name, length in (levels or {}).items())
    return CORRELATIONS[kernel](np.sqrt(squares))


def periodic(a, b, name, period, length):
    return np.exp(-2 * np.sin(np.pi * gap(a, b, name) / period) ** 2 / length**2)


def chord_km(a, b):
    """By the haversine formula."""
    cosines = np.outer(np.cos(np.radians(a["lat"])), np.cos(np.radians(b["lat"])))
    north, east = (np.sin(np.radians(gap(a, b, name)) / 2) for name in ("lat", "lon"))
    return 2 * 6371 * np.sqrt(north**2 + cosines * east**2)


def pairwise_products(a, b, data, numeric, levels):
    """The sum over pairs of variables of the products of their standardised linear kernels."""

    def standardised(rows, name):
        own, fitted = values(rows, name)[:, None], values(data, name)[:, None]
        if name in levels:
            own, fitted = own == np.unique(fitted), fitted == np.unique(fitted)
        return (own - fitted.mean(axis=0)) / np.sqrt(fitted.var(axis=0).sum())

    linear = [standardised(a, name) @ standardised(b, name).T for name in [*numeric, *levels]]
    return (sum(linear) ** 2 - sum(k**2 for k in linear)) / 2


def average(rows, weights=None):
    weights = np.ones(len(rows)) if weights is None else np.asarray(rows[weights])
    return [(weights / weights.sum(), rows)]


def minus(first, second):
    return first + [(-weights, rows) for weights, rows in second]


def difference(quantity, name, low, high):
    ends = [[(w, rows.assign(**{name: end})) for w, rows in quantity] for end in (high, low)]
    return minus(*ends)


def slope(quantity, name):
    return [
        (weights * sign / (2 * STEP), rows.assign(**{name: rows[name] + sign * STEP}))
        for weights, rows in quantity
        for sign in (1, -1)
    ]


class DenseGP:
    """Laplace's approximation, which is exact for the identity link.

    A logit may have an `inner` part of the kernel that is integrated out first, as glmer does with
    random effects. The rest then feels the slope of that integral's log determinant.
    """

    def __init__(
        self, data, y, trend, kernel, b, B, *, link, sigma=1, offset=None, weights=1, inner=None
    ):
        self.data, self.trend, self.kernel, self.link = data, trend, kernel, link
        self.offset = offset or (lambda rows: 0)
        width = trend(data).shape[1]
        self.b, self.B = np.full(width, b), B * np.eye(width)
        y, K, mean = np.asarray(y, float), self.prior_cov(data, data), self.prior_mean(data)
        f, skew, pull = mean, 0, np.zeros(len(y))
        K_inner = inner(data, data) if inner else 0 * K
        for _ in range(30):
            log_density, gradient, W = (weights * p for p in _likelihood(link, y, f, sigma))
            self.A = np.linalg.inv(K + np.diag(1 / W))
            if inner:  # Rasmussen and Williams's equations 5.23 and 5.24
                adapted = np.linalg.inv(np.eye(len(y)) + K_inner * W)
                skew = -(adapted @ K_inner).diagonal() * W * (1 - 2 * special.expit(f)) / 2
                pull = skew @ adapted
            shifted = mean + (K - K_inner) @ pull
            score = self.A @ (f + gradient / W - shifted)
            self.alpha = self.A @ (f + (gradient + skew) / W - mean)
            f = shifted + K @ score
        log_det = np.linalg.slogdet(np.eye(len(y)) + K * W)[1]
        penalty = (score + pull) @ (K - K_inner) @ (score + pull) + score @ K_inner @ score
        self.llf = log_density.sum() - penalty / 2 - log_det / 2
        cross = self.B @ trend(data).T
        self.beta, self.beta_cov = self.b + cross @ self.alpha, self.B - cross @ self.A @ cross.T

    def prior_mean(self, rows):
        return self.trend(rows) @ self.b + self.offset(rows)

    def prior_cov(self, a, b):
        return self.kernel(a, b) + self.trend(a) @ self.B @ self.trend(b).T

    def latent(self, rows):
        """The posterior mean and covariance of f."""
        cross = self.prior_cov(rows, self.data)
        covariance = self.prior_cov(rows, rows) - cross @ self.A @ cross.T
        return self.prior_mean(rows) + cross @ self.alpha, covariance

    def _stacked(self, quantities):
        matrix = block_diag(*(np.concatenate([w for w, _ in parts]) for parts in quantities))
        return matrix, *self.latent(pd.concat([rows for q in quantities for _, rows in q]))

    def moments(self, quantities, scale="response"):
        """Exact means, and the covariance of the expected linearisation."""
        matrix, mean, covariance = self._stacked(quantities)
        nodes, weights = special.roots_hermitenorm(150)
        f = mean[:, None] + np.sqrt(covariance.diagonal())[:, None] * nodes
        link = LINKS["identity" if scale == "link" else self.link]
        value, rate = (function(f) @ weights / weights.sum() for function in link)
        return matrix @ value, (matrix * rate) @ covariance @ (matrix * rate).T

    def simulate(self, quantities, draws):
        """The paper's method: draw f jointly at all the rows, transform it, and then average."""
        matrix, mean, covariance = self._stacked(quantities)
        f = np.random.default_rng(0).multivariate_normal(mean, covariance, draws, method="eigh")
        return LINKS[self.link][0](f) @ matrix.T


def _likelihood(link, y, f, sigma):
    """The log density, its slope in f, and minus its curvature."""
    if link == "identity":
        return stats.norm.logpdf(y, f, sigma), (y - f) / sigma**2, np.ones(len(y)) / sigma**2
    mean, rate = (function(f) for function in LINKS[link])
    if link == "log":
        return stats.poisson.logpmf(y, mean), y - mean, rate
    if link == "logit":
        return stats.bernoulli.logpmf(y, mean), y - mean, rate
    sign = 2 * y - 1
    ratio = rate / special.ndtr(sign * f)
    return special.log_ndtr(sign * f), sign * ratio, ratio**2 + sign * f * ratio
