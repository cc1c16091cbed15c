"""The evidence's gradient against finite differences, for every way of computing it."""

import inside
import numpy as np
import pytest
from inside import approximate, build_layout, build_model
from models import simulate

from polgp.solvers.exact import Exact

LIKELIHOODS = {
    "gaussian": ("gaussian ~ {}", "gaussian", None),
    "logit": ("binomial ~ {}", "binomial", "logit"),
    "probit counts": ("cbind(yes, no) ~ {}", "binomial", "probit"),
    "poisson": ("poisson ~ {} + offset(log(exposure))", "poisson", None),
    "negbinomial": ("negbinomial ~ {}", "negbinomial", None),
    "student_t": ("student_t ~ {}", "student_t", None),
    "ordered logit": ("ordinal ~ {}", "ordinal", "logit"),
    "ordered probit": ("ordinal ~ {}", "ordinal", "probit"),
}
PRIORS = {
    "dense": ("x + z + party", "exact", {}),
    "no features": ("x + z", "exact", {"mean": "zero"}),
    "blocks": ("gp(x, by=g) + (1 | g)", "exact", {}),
    "low rank": ("x + z + party", "lowrank", {"kernel": "matern32"}),
    "uncached": ("x + z", "lowrank", {"ard": False}),
    "hsgp": ("gp(x, z) + gp(w, kernel='matern52')", "hsgp", {}),
    "fourier": ("gp(x, kernel='periodic', period=3)", "lowrank", {}),
    "indicators": ("z + (1 | g) + (1 | h)", [None, None, None], {}),
    "mixed": ("gp(x):gp(z) + gp(z, by=g) + (1 | h)", [None, Exact(), None], {}),
}
CASES = [
    (likelihood, latent)
    for likelihood in LIKELIHOODS
    for latent in ("laplace", "ep", "vi")
    if latent == "laplace" or likelihood not in ("gaussian", "student_t")
]


@pytest.mark.parametrize("structure", PRIORS)
@pytest.mark.parametrize(("likelihood", "latent"), CASES)
def test_gradient_matches_finite_differences(likelihood, latent, structure, monkeypatch):
    (formula, family, link), (terms, approx, options) = LIKELIHOODS[likelihood], PRIORS[structure]
    if structure == "uncached":
        inside.override(monkeypatch, costly_cells=0)
    model = build_model(
        formula.format(terms),
        simulate(),
        family,
        link=link,
        latent=latent,
        weights="w",
        cov_type="posterior",
        **options,
    )
    layout, rng, free = build_layout(model, approx), np.random.default_rng(1), model.space.free
    theta = model.space.start + free * rng.normal(-0.2, 0.2, len(free))
    fit = approximate(model, layout, theta)
    assert fit.converged
    # No coordinate of the direction is small, so an error in any of them shows.
    direction = free * rng.choice([-1, 1], len(free)) * rng.uniform(0.5, 1.5, len(free))
    up, down = (approximate(model, layout, theta + s * direction).evidence for s in (2e-3, -2e-3))
    assert fit.gradient() @ direction == pytest.approx((up - down) / 4e-3, rel=2e-4, abs=2e-3)
