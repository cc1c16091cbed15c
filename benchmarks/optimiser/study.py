"""Whole fits with polgp's own climb to the mode, and with SciPy's L-BFGS-B in its place.

    python -m benchmarks optimiser

SciPy gets the same starts, coordinates scaled by the same curvature, and the same tolerance.
"Height" is its log evidence plus log hyperprior, minus that of polgp's own climb.
"""

import time
import warnings
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.optimize import Bounds, minimize

from benchmarks.recorded.calls import FITS, simulated
from polgp import gp
from polgp.inference.latent.evidence import TIGHT
from polgp.inference.search import anova_search, mode, optimiser, starts
from polgp.inference.search import stationary_search as search
from polgp.inference.search.optimiser import Optimum
from polgp.linalg import NotPositiveDefinite

CHOSEN = (
    *("default", "exact", "low rank", "hsgp", "rough", "intercepts", "crossed", "curves by group"),
    *("logit", "mixed logit", "negative binomial", "ordinal"),
)


def by_scipy(
    evidence: Any, start: Optimum, tolerance: float, tick: Any, incumbent: Any = None
) -> Optimum:
    space, usual = evidence.model.space, optimiser.usual_curvature(evidence.model)
    curvature = np.diag(usual) if start.curvature is None else start.curvature
    free, scale = space.free, np.sqrt(curvature.diagonal())

    def theta_at(u: np.ndarray) -> np.ndarray:
        theta = start.theta.copy()
        theta[free] = u / scale
        return theta

    def depth(u: np.ndarray) -> tuple[float, np.ndarray]:
        tick()
        try:
            fit = evidence(theta_at(u), max(tolerance / 3, TIGHT))
        except NotPositiveDefinite:
            return 1e10, np.zeros_like(u)
        prior, slope = space.log_prior(theta_at(u))
        return -fit.evidence - prior, -(fit.gradient() + slope)[free] / scale

    def stop_at_rival(u: np.ndarray) -> None:
        if incumbent is not None and np.abs(theta_at(u) - incumbent.theta).max() < 0.7:
            raise StopIteration

    found = minimize(
        depth,
        start.theta[free] * scale,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(space.lower[free] * scale, space.upper[free] * scale),
        callback=stop_at_rival,
        options={"gtol": np.sqrt(2 * tolerance), "maxiter": 300},  # a step would gain slope² / 2
    )
    return Optimum(theta_at(found.x), -found.fun, curvature)


def measure(climb: Any, name: str, data: Any) -> np.ndarray:
    """Evaluations, CPU seconds and height."""
    calls: list[None] = []

    def counted(
        evidence: Any, start: Any, tolerance: float, _: Any, incumbent: Any = None
    ) -> Optimum:
        return climb(evidence, start, tolerance, lambda: calls.append(None), incumbent)

    (formula, options), began = FITS[name], time.process_time()
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for module in (anova_search, mode, search, starts):
            stack.enter_context(patch.object(module, "maximise", counted))
        posterior = gp(formula, data, progress=False, **options)._fitted.posterior
    log_posterior = (
        posterior.log_evidence + posterior.model.space.log_prior(posterior.mode.theta)[0]
    )
    return np.array([len(calls), time.process_time() - began, log_posterior])


def main() -> None:
    data, rows = simulated(1_500), []
    measure(optimiser.maximise, "default", data)  # imports
    print(f"{'own, SciPy':20}{'evaluations':>12}{'seconds':>14}{'height':>9}")

    def show(name: str, own: np.ndarray, theirs: np.ndarray) -> None:
        counts, seconds = f"{own[0]:6.0f}{theirs[0]:6.0f}", f"{own[1]:7.2f}{theirs[1]:7.2f}"
        print(f"{name:20}{counts}{seconds}{theirs[2] - own[2]:9.2f}")

    for name in CHOSEN:
        rows.append([measure(climb, name, data) for climb in (optimiser.maximise, by_scipy)])
        show(name, *rows[-1])
    show("total", *np.sum(rows, axis=0))
