"""Small simulated data, and models built from it without a search."""

import numpy as np
import pandas as pd
from scipy.special import expit

from polgp import gp
from polgp.fitting import read_options
from polgp.fitting.model.single import mean_model
from polgp.fitting.priors.default_kernel import with_kernel
from polgp.fitting.rows.designs import read_designs
from polgp.inference.latent.evidence import Evidence
from polgp.inference.search.representation import Policy, exact_layout, ranked_layout


def simulate(n=60, seed=0):
    """One column for each kind of outcome, named for its family. A sixth of the rows repeat."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(-2, 2, n),
            "z": rng.normal(size=n),
            "party": rng.choice(list("abc"), n),
            "g": rng.choice(list("pqrstuvw"), n),
            "h": rng.choice(list("ijklm"), n),
        }
    )
    data.iloc[: n // 6] = data.iloc[n // 6 : 2 * (n // 6)].to_numpy()
    f = np.sin(2 * data.x) + 0.5 * data.z + 0.6 * data.g.isin(list("pqr"))
    trials, exposure = rng.integers(1, 12, n), rng.uniform(0.5, 3, n)
    yes = rng.binomial(trials, expit(f))
    return data.assign(
        w=rng.uniform(0.3, 3, n),
        exposure=exposure,
        gaussian=f + rng.normal(0, 0.5, n),
        student_t=f + 0.4 * rng.standard_t(3, n),
        binomial=rng.binomial(1, expit(f)),
        yes=yes,
        no=trials - yes,
        poisson=rng.poisson(exposure * np.exp(f)),
        negbinomial=rng.poisson(exposure * np.exp(f) * rng.gamma(2, 0.5, n)),
        ordinal=np.digitize(f + rng.logistic(size=n), [-1, 0.3, 1.5]),
    )


def build_model(formula, data, family="gaussian", **given):
    defaults = {name: value for name, value in gp.__kwdefaults__.items() if name != "subset"}
    options = read_options(**defaults | {"kernel": "se"} | given | {"family": family})
    options = with_kernel(options, design := read_designs(formula, data, options).whole)
    return mean_model(design, options)


def build_layout(model, approx="exact", rank=12):
    """`approx` may also be a representation for each term, or None where it should be low rank."""
    theta = model.space.start
    if approx == "exact":
        return exact_layout(model, theta, Policy())
    if isinstance(approx, str):
        return ranked_layout(model, theta, Policy(approx), rank)
    policy = Policy("lowrank", as_features=range(len(approx)))
    ranked = ranked_layout(model, theta, policy, rank).representations
    return model.layout([own or other for own, other in zip(approx, ranked, strict=True)])


def approximate(model, layout, theta=None):
    return Evidence(model, layout)(model.space.start if theta is None else theta)


def dense_covariance(model, theta, left, right):
    """The prior covariance of f between two sets of rows, with nothing approximated."""
    K = left.H @ model.trend.root @ (right.H @ model.trend.root).T
    if model.pairs is not None:
        K += model.pairs.features(left.points) @ model.pairs.features(right.points).T
    return K + sum(kernel(left.points, right.points) for kernel in model.kernels_at(theta))
