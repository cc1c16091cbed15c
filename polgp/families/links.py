"""Inverse links, and their expected derivatives under a Gaussian."""

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtr, ndtri

from polgp.arrays import Array
from polgp.families.quadrature import normal_nodes

_MOST_EXPONENT = 300.0  # exp of it can still be squared without overflow


class Link:
    name: str
    # What "one outcome standard deviation" means for priors on the latent scale.
    spread = 1.0

    def inverse(self, f: Array) -> Array:
        raise NotImplementedError

    def expected(self, mean: Array, variance: Array) -> Array:
        """E[μ], E[μ′], E[μ″] and E[μ‴] for μ = inverse(f) and Gaussian f: shape (4, n)."""
        raise NotImplementedError

    def response_variance(self, mean: Array, variance: Array) -> Array:
        nodes, weights = normal_nodes(mean, variance)
        values = self.inverse(nodes)
        return weights @ (values - weights @ values) ** 2


class Identity(Link):
    name = "identity"

    def inverse(self, f: Array) -> Array:
        return f

    def expected(self, mean: Array, variance: Array) -> Array:
        zero = np.zeros_like(mean)
        return np.array([mean, zero + 1, zero, zero])

    def response_variance(self, mean: Array, variance: Array) -> Array:
        return variance


class Log(Link):
    name = "log"

    def inverse(self, f: Array) -> Array:
        return np.exp(np.minimum(f, _MOST_EXPONENT))

    def expected(self, mean: Array, variance: Array) -> Array:
        return np.tile(self.inverse(mean + variance / 2), (4, 1))

    def response_variance(self, mean: Array, variance: Array) -> Array:
        return np.expm1(np.minimum(variance, _MOST_EXPONENT)) * self.inverse(2 * mean + variance)


class Sigmoid(Link):
    """The distribution function F of a symmetric, log-concave density."""

    def quantile(self, probability: Array) -> Array:
        raise NotImplementedError

    def log_cdf(self, f: Array) -> Array:
        raise NotImplementedError

    def log_pdf(self, f: Array) -> Array:
        raise NotImplementedError

    def pdf_ratios(self, f: Array) -> tuple[Array, Array]:
        """F″/F′ and F‴/F′."""
        raise NotImplementedError

    def log_cdf_derivatives(self, f: Array) -> tuple[Array, Array, Array]:
        hazard = np.exp(self.log_pdf(f) - self.log_cdf(f))
        second, third = self.pdf_ratios(f)
        return log_derivatives(hazard, hazard * second, hazard * third)

    def binomial_derivatives(self, yes: Array, no: Array, f: Array) -> tuple[Array, Array, Array]:
        """Of yes · log F(f) + no · log F(−f), as `Likelihood.derivatives` gives them."""
        up, down = self.log_cdf_derivatives(f), self.log_cdf_derivatives(-f)
        return yes * up[0] - no * down[0], -yes * up[1] - no * down[1], -yes * up[2] + no * down[2]


def log_derivatives(first: Array, second: Array, third: Array) -> tuple[Array, Array, Array]:
    """Three derivatives of log p, from those of p divided by p."""
    return first, second - first**2, third - 3 * first * second + 2 * first**3


class Logit(Sigmoid):
    name = "logit"
    spread = np.pi / np.sqrt(3)

    def inverse(self, f: Array) -> Array:
        return expit(f)

    def quantile(self, probability: Array) -> Array:
        return logit(probability)

    def log_cdf(self, f: Array) -> Array:
        return log_expit(f)

    def log_pdf(self, f: Array) -> Array:
        return 2 * log_expit(f) - f

    def pdf_ratios(self, f: Array) -> tuple[Array, Array]:
        p = expit(f)
        return 1 - 2 * p, 1 - 6 * p * (1 - p)

    def log_cdf_derivatives(self, f: Array) -> tuple[Array, Array, Array]:
        q = expit(-f)
        slope = q * (1 - q)
        return q, -slope, slope * (1 - 2 * q)

    def expected(self, mean: Array, variance: Array) -> Array:
        # By symmetry work in the left tail, where a probability keeps its digits.
        nodes, weights = normal_nodes(np.abs(mean), variance)
        p = 1 / (1 + np.exp(np.minimum(nodes, _MOST_EXPONENT)))
        slope = p * (1 - p)
        value, first = weights @ p, weights @ slope
        second = np.sign(mean) * (2 * (weights @ (slope * p)) - first)
        third = first - 6 * (weights @ slope**2)
        return np.array([np.where(mean > 0, 1 - value, value), first, second, third])


class Probit(Sigmoid):
    name = "probit"

    def inverse(self, f: Array) -> Array:
        return ndtr(f)

    def quantile(self, probability: Array) -> Array:
        return ndtri(probability)

    def log_cdf(self, f: Array) -> Array:
        return log_ndtr(f)

    def log_pdf(self, f: Array) -> Array:
        return -0.5 * (f**2 + np.log(2 * np.pi))

    def pdf_ratios(self, f: Array) -> tuple[Array, Array]:
        return -f, f**2 - 1

    def expected(self, mean: Array, variance: Array) -> Array:
        width = np.sqrt(1 + variance)
        t = mean / width
        slope = np.exp(self.log_pdf(t)) / width
        return np.array([ndtr(t), slope, -slope * t / width, slope * (t**2 - 1) / width**2])


LINKS: dict[str, Link] = {link.name: link for link in (Identity(), Log(), Logit(), Probit())}
