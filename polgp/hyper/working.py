"""The evidence of an ANOVA model at fixed sites, at a cost that does not depend on the rows.

The rows are summed once into a Gram matrix. For the Gaussian family that is exact; for the others
it is the working model of iteratively reweighted least squares. The random intercept with the most
levels is eliminated in closed form, and any others are indicator features.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from polgp.arrays import Array, Matrix
from polgp.latent.conditional import Sites
from polgp.latent.model import Model
from polgp.linalg import cholesky, invert_lower, row_dot
from polgp.solvers.fixed import FixedFeatures
from polgp.terms import Products
from polgp.terms.basis import Rows


class WorkingDesign:
    """The features and the groups' indicators at a model's rows. The ANOVA term comes first."""

    def __init__(self, model: Model, products: Products) -> None:
        self.model, self.products = model, products
        self._basis = products.basis(model.anova_at(model.space.start))
        self.features = self._features(model.rows)
        x, edges = model.rows.points.x, model.parameter_edges
        groups = [
            (edges[term], _indicators(x[:, kernel.group]))
            for term, kernel in enumerate(model.kernels)
            if kernel.group is not None
        ]
        groups.sort(key=lambda group: group[1].shape[0])
        # Each is the position of its log standard deviation in θ, and a matrix (levels, rows).
        self.eliminated = groups.pop() if groups else None
        self.kept = groups

    def _features(self, rows: Rows) -> FixedFeatures:
        return FixedFeatures(rows, [self.model.trend], [self._basis])

    def surface(self, weights: Array, rows: Rows) -> Array:
        """The trend and the ANOVA term at any rows, less the prior mean."""
        features = self.features if rows is self.model.rows else self._features(rows)
        return features.times(weights[: features.size])


def _indicators(codes: Array) -> Matrix:
    level = np.unique(codes, return_inverse=True)[1]
    return sparse.csc_array((np.ones(len(level)), level, np.arange(len(level) + 1)))


class WorkingEvidence:
    """`noise` is the position of log σ in θ, if the sites' precisions are to be divided by σ²."""

    def __init__(
        self, design: WorkingDesign, model: Model, sites: Sites, noise: int | None
    ) -> None:
        self.design, self.model, self.sites, self.noise = design, model, sites, noise
        precision, location = sites.collapse(model)
        # Sums of squares are taken about a fitted trend, or a close fit would lose their digits.
        trend, p = model.trend.whiten(model.rows.H), model.trend.size
        weighted = trend.T * precision
        origin = np.linalg.solve(weighted @ trend + np.eye(p), weighted @ location)
        line = trend @ origin
        self.squares = sites.precision @ (sites.location - line[model.row_of]) ** 2
        pulled = precision * (location - line)
        gram = design.features.gram(precision, pulled)
        pull = design.features.transposed_times(pulled)

        def crossed(indicators: Matrix, earlier: list[Matrix]) -> Array:
            weighted = sparse.csc_array(indicators * precision)
            own = sum(weighted[:, part] @ features.T for part, features in design.features)
            return np.hstack([own, *((weighted @ other.T).toarray() for other in earlier)])

        kept = [indicators for _, indicators in design.kept]
        for index, indicators in enumerate(kept):
            cross = crossed(indicators, kept[:index])
            gram = np.block([[gram, cross.T], [cross, np.diag(indicators @ precision)]])
            pull = np.append(pull, indicators @ pulled)
        self.gram, self.pull, self.origin = gram, pull, np.append(origin, np.zeros(len(pull) - p))
        levels = design.eliminated[1] if design.eliminated else sparse.csc_array((0, len(line)))
        self.level_cross = crossed(levels, kept) if design.eliminated else np.empty((0, len(pull)))
        self.levels, self.level_precision, self.level_pull = (
            levels,
            *(levels @ values for values in (precision, pulled)),
        )
        self._last: WorkingFit | None = None

    def __call__(self, theta: Array, tolerance: float = 0.0) -> WorkingFit:
        if self._last is None or not np.array_equal(self._last.theta, theta):
            self._last = WorkingFit(self, theta)
        return self._last


class WorkingFit:
    """The working model at one θ. Weights and intercepts are in units of their prior sd."""

    def __init__(self, sums: WorkingEvidence, theta: Array) -> None:
        self.sums, self.theta, design, model = sums, theta, sums.design, sums.model
        self._basis = design.products.basis(model.anova_at(theta))
        kept = [np.full(own.shape[0], np.exp(theta[index])) for index, own in design.kept]
        self._scale = np.concatenate([np.ones(model.trend.size), self._basis.scale, *kept])
        log_sigma = 0.0 if sums.noise is None else theta[sums.noise]
        scale = self._scale / np.exp(log_sigma)
        tau = np.exp(theta[design.eliminated[0]] - log_sigma) if design.eliminated else 0.0
        self._level_precision = 1 + tau**2 * sums.level_precision
        shrink = tau / np.sqrt(self._level_precision)
        cross, level_pull = shrink[:, None] * sums.level_cross * scale, shrink * sums.level_pull
        level_pull /= np.exp(log_sigma)
        P = sums.gram * scale
        P *= scale[:, None]
        if design.eliminated:
            P -= cross.T @ cross
        P[np.diag_indices_from(P)] += 1
        factor = cholesky(P)
        self._root = invert_lower(factor)
        pull = scale * sums.pull / np.exp(log_sigma) - level_pull @ cross - sums.origin
        step = (self._root @ pull) @ self._root
        self._weights = sums.origin + step
        self._intercepts = (level_pull - cross @ step) / np.sqrt(self._level_precision)
        self._cross = cross
        self._misfit = (
            sums.squares / np.exp(2 * log_sigma)
            + sums.origin @ sums.origin
            - level_pull @ level_pull
            - pull @ step
        )
        log_det = 2 * np.log(factor.diagonal()).sum() + np.log(self._level_precision).sum()
        self.evidence = float(-0.5 * (self._misfit + log_det) - model.weights.sum() * log_sigma)

    @property
    def height(self) -> float:
        """The log posterior of θ, up to a constant that the sites decide."""
        return self.evidence + self.sums.model.space.log_prior(self.theta)[0]

    @cached_property
    def _shrinkages(self) -> tuple[Array, Array]:
        """How much of each weight's prior variance the data remove, and of each intercept's."""
        spread = self._cross @ self._root.T
        levels = (1 + row_dot(spread, spread)) / self._level_precision
        return 1 - row_dot(self._root.T, self._root.T), 1 - levels

    @property
    def freedom(self) -> float:
        return float(sum(own.sum() for own in self._shrinkages))

    @cached_property
    def _jacobian(self) -> Array:
        """Of the weights' log prior sd in θ; then a row for the eliminated intercepts'."""
        design, start = self.sums.design, self.sums.model.trend.size
        jacobian = np.zeros((len(self._scale) + 1, len(self.theta)))
        own = self._basis.log_scale_gradient
        jacobian[start : start + len(own), : own.shape[1]] = own
        start += len(own)
        for index, indicators in design.kept:
            jacobian[start : start + indicators.shape[0], index] = 1
            start += indicators.shape[0]
        if design.eliminated:
            jacobian[-1, design.eliminated[0]] = 1
        if self.sums.noise is not None:  # more noise is less of all else, on a larger scale
            jacobian[:, self.sums.noise] = -1
        return jacobian

    def gradient(self) -> Array:
        weights, levels = self._shrinkages
        slopes = np.append(self._weights**2 - weights, (self._intercepts**2 - levels).sum())
        gradient = slopes @ self._jacobian
        if self.sums.noise is not None:
            gradient[self.sums.noise] += self._misfit - self.sums.model.weights.sum()
        return gradient

    def information(self) -> Array:
        """Fisher's, in θ, with the eliminated intercepts taken as independent of all else."""
        weights, levels = self._shrinkages
        squares = np.zeros((len(weights) + 1,) * 2)
        squares[:-1, :-1] = (np.eye(len(weights)) - self._root.T @ self._root) ** 2
        squares[-1, -1] = levels @ levels
        information = 2 * self._jacobian.T @ squares @ self._jacobian
        if (noise := self.sums.noise) is not None:
            shared = 2 * np.append(weights, levels.sum()) @ self._jacobian
            information[noise] += shared
            information[:, noise] += shared
            information[noise, noise] += 2 * self.sums.model.weights.sum()
        return information

    def surface(self, rows: Rows) -> Array:
        return self.sums.design.surface(self._scale * self._weights, rows)

    def latent(self) -> Array:
        """At the model's rows, random intercepts included."""
        design, weights = self.sums.design, self._scale * self._weights
        latent, start = self.surface(design.model.rows), design.features.size
        for _, indicators in design.kept:
            latent += weights[start : start + indicators.shape[0]] @ indicators
            start += indicators.shape[0]
        if design.eliminated:
            latent += np.exp(self.theta[design.eliminated[0]]) * self._intercepts @ self.sums.levels
        return latent
