"""The search for an ANOVA model's hyperparameters, and its posterior there.

Products are chosen under the current θ, and θ is fitted to them, first on few rows with few
products. The last choice rests on the last θ alone, so the same θ always gives the same fit.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from polgp.arrays import Array, Indices
from polgp.covariance import Layout
from polgp.inference.conditional import Sites
from polgp.inference.evidence import Evidence
from polgp.inference.laplace import sites_at
from polgp.inference.model import Model
from polgp.inference.optimiser import Optimum, Tick, maximise
from polgp.inference.representation import Policy, block_group, intercept_representation
from polgp.inference.screening import screen
from polgp.inference.search import Lesson, Mode, linear_fit, pearson
from polgp.inference.working import WorkingDesign, WorkingEvidence, WorkingFit
from polgp.terms import Products
from polgp.terms.selection import Widening, choose

_PILOT = 5_000, 150  # distinct rows, and products
_FULL = 20_000, 350
_COARSE_ROWS, _COARSE_STRENGTH = 2_000, 5e3
_MOST_WIDE_PRODUCTS = 600
_DENSE_CELLS = 60_000_000  # beside a block of random intercepts, the features are held whole
_MOST_STAGES, _MOST_ROUNDS = 5, 25
_ROUGH, _CLOSE = 0.1, 0.02  # nats
_LONGEST_MOVE = 1.5  # of a row's f in one round, on a link scale
_MISSED_SHARE = 0.02  # of the products' prior strength


def _information(model: Model, theta: Array) -> float:
    """The rows' total precision about f, to the nearest power of 2 so that it seldom moves."""
    precision = sites_at(model, model.family_at(theta), np.zeros(len(model.offset))).precision
    return float(2 ** np.round(np.log2(precision.sum())))


def _products(
    model: Model,
    theta: Array,
    most: int,
    widening: Widening | None = None,
    favoured: Indices | None = None,
) -> Products:
    return choose(model.anova_at(theta), _information(model, theta), most, widening, favoured)


def _coarsened(model: Model, theta: Array, products: Products) -> Products:
    """Single precision halves the cost of a Gram matrix. It serves where the matrix is solved
    with once, not iterated on, and where its rounding is nothing beside the prior's precision."""
    n, information = len(model.rows), _information(model, theta)
    basis = products.basis(model.anova_at(theta))
    spread = model.family.latent_scale(model.outcomes, model.offset).spread
    strongest = information * max(basis.scale.max(initial=0), spread / 10) ** 2
    return replace(products, coarse=n > _COARSE_ROWS and strongest < _COARSE_STRENGTH * n**0.5)


def anova_layout(model: Model, theta: Array, widening: Widening | None = None) -> Layout:
    most, group = _MOST_WIDE_PRODUCTS if widening else _FULL[1], block_group(model, Policy())
    if group is not None:
        most = int(np.clip(_DENSE_CELLS // len(model.rows), _PILOT[1], most))
    intercepts = [intercept_representation(model, k.group, group) for k in model.kernels[1:]]
    products = _products(model, theta, most, widening)
    return model.layout([_coarsened(model, theta, products) if widening else products, *intercepts])


def learn_anova(model: Model, tick: Tick, start: Array | None = None) -> Lesson:
    sample = model.subset(_PILOT[0] if start is None else _FULL[0])
    line = linear_fit(sample, tick)
    theta = model.space.start.copy()
    theta[model.space.has_role("family")] = line.theta
    theta, latent = theta if start is None else start, line.solution.latent
    for stage in range(start is not None, _MOST_STAGES):
        sites = sites_at(sample, sample.family_at(theta), latent[sample.row_of])
        precision, location = sites.collapse(sample)
        theta, favoured = screen(sample, theta, precision * (location - latent), precision)
        products = _products(sample, theta, (_FULL if stage else _PILOT)[1], favoured=favoured)
        fit, latent, converged = _climb(
            WorkingDesign(sample, _coarsened(sample, theta, products)),
            theta,
            latent,
            _CLOSE if stage else _ROUGH,
            tick,
        )
        theta = fit.theta
        if stage and _suffices(sample, theta, products):
            break
        if not stage and len(model.rows) > len(sample.rows):
            sample = model.subset(_FULL[0])
            latent = fit.surface(sample.rows)
    fitted = sample.prior_mean + latent[sample.row_of]
    return Lesson(
        theta,
        converged,
        pearson(sample, theta, fitted, fit.freedom),
        len(sample.offset),
        fit.surface,
    )


def _suffices(model: Model, theta: Array, products: Products) -> bool:
    """Whether the products that θ was fitted to are, near enough, those that it would choose."""
    kernel, wanted = model.anova_at(theta), _products(model, theta, _FULL[1]).members
    strength = np.exp(kernel.log_variances(wanted)) * kernel.moments[wanted].prod(axis=1)
    strength *= _information(model, theta)
    freedom, digits = strength / (1 + strength), len(kernel.owner) ** np.arange(3)
    missed = ~np.isin(wanted @ digits, products.members @ digits)
    return bool(freedom[missed].sum() <= 1 + 5 * _MISSED_SHARE * freedom.sum())


def _climb(
    design: WorkingDesign, theta: Array, latent: Array, tolerance: float, tick: Tick
) -> tuple[WorkingFit, Array, bool]:
    """Fit θ to the sites and the sites to f, in turns. The Gaussian family needs one turn."""
    model, share, last_change = design.model, 1.0, np.inf
    of_family = model.space.has_role("family")
    noise = len(theta) - 1 if model.family.gaussian and of_family.any() else None
    for _ in range(_MOST_ROUNDS):
        sites = sites_at(model, model.family_at(theta), latent[model.row_of])
        if noise is not None:
            sites = Sites(model.weights, sites.location)
        held = model.holding(theta, of_family & (not model.family.gaussian))
        evidence = WorkingEvidence(design, held, sites, noise)
        free = held.space.free
        curvature = evidence(theta).information()[np.ix_(free, free)] + np.eye(free.sum())
        optimum = maximise(evidence, Optimum(theta, curvature=curvature), tolerance, tick)
        fit = evidence(optimum.theta)
        theta, move = fit.theta, fit.latent() - latent
        if model.family.gaussian:
            return fit, latent + move, optimum.converged
        change = float(model.collapse(sites.precision) @ move**2)
        if change > last_change:  # the turns have begun to oscillate
            share = max(share / 2, 0.25)
        reach = np.inf if model.family.link.name == "identity" else _LONGEST_MOVE
        latent, last_change = latent + share * np.clip(move, -reach, reach), change
        # Newton's method squares its error, so the next move would be far smaller than this one.
        if change < 10 * tolerance * (5 + fit.freedom):
            break
        theta, latent = _family_step(model, theta, latent, fit.freedom)
    return fit, latent, optimum.converged and change < 5 + fit.freedom


def _family_step(model: Model, theta: Array, latent: Array, freedom: float) -> tuple[Array, Array]:
    """One scoring step in the family's own parameters, and in the level that cutpoints drag."""
    own = np.flatnonzero(model.space.has_role("family") & model.space.free)
    if not own.size:
        return theta, latent
    f, leverage = model.prior_mean + latent[model.row_of], freedom / model.weights.sum()
    unit = 1 / np.sqrt(model.family_at(theta).derivatives(model.outcomes, f)[1].mean())

    def moved(step: Array) -> Array:
        return model.space.clip(theta + np.bincount(own, step[:-1], len(theta)))

    def heights(step: Array) -> Array:
        family, at = model.family_at(moved(step)), f + unit * step[-1]
        precision = np.maximum(family.derivatives(model.outcomes, at)[1], 1e-300)
        return family.log_density(model.outcomes, at) - 0.5 * leverage * np.log(precision)

    here = heights(np.zeros(len(own) + 1))
    scores = np.array([heights(1e-5 * one) - here for one in np.eye(len(own) + 1)]) / 1e-5
    uphill = scores @ model.weights + np.append(model.space.log_prior(theta)[1][own], 0)
    step = np.linalg.solve(scores * model.weights @ scores.T + np.eye(len(scores)), uphill)
    step /= max(np.abs(step).max(), 1)
    if not model.weights @ (heights(step) - here) > 0:
        step /= 4
    return moved(step), latent + unit * step[-1]


def anova_mode(model: Model, lesson: Lesson, polish: bool, tick: Tick) -> Mode:
    """The posterior at the lesson's θ. With `polish`, the family's parameters move first."""
    theta, converged = lesson.theta, lesson.converged

    def evidence(own: Model) -> Evidence:
        start = None if model.family.gaussian or not lesson.surface else lesson.surface(own.rows)
        return Evidence(own, anova_layout(own, theta), start)

    of_family = model.space.has_role("family")
    if polish and (of_family & model.space.free).any():
        held = model.subset(_FULL[0]).holding(theta, ~of_family)
        optimum = maximise(evidence(held), Optimum(theta), _CLOSE, tick)
        theta, converged = optimum.theta, converged and optimum.converged
    fit = evidence(model)(theta, 1e-8 if len(model.rows) <= _PILOT[0] else 1e-2)
    return Mode(fit, converged and fit.converged)
